import { createHash } from 'node:crypto';

/** Lower-case hex SHA-256. */
export type Hash = string;

export function sha256(data: string | Uint8Array): Hash {
  return createHash('sha256').update(data).digest('hex');
}

/** A hash that, once fed the file's bytes, gives git's id for it. */
export function blobHash(size: number, idLength = 40): ReturnType<typeof createHash> {
  return createHash(idLength === 64 ? 'sha256' : 'sha1').update(`blob ${size}\0`);
}

export function blobId(bytes: Uint8Array, idLength?: number): string {
  return blobHash(bytes.length, idLength).update(bytes).digest('hex');
}
