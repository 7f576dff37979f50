// Git's binary patch: a file's bytes, or the steps that make them from the old ones, deflated and written in base 85.
import { deflateSync } from 'node:zlib';
import { blobId } from '../core/hash';

/** A stretch of the old file, or new bytes. */
export type Piece = { from: number; length: number } | Uint8Array;

const DIGITS = Buffer.from('0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~');
const LINE_BYTES = 52;
const LONGEST_INSERT = 127;
const LONGEST_COPY = 0xffffff;

/**
 * What follows a file's header. `pieces` are absent for a deletion. Bytes that are copied from the old file stay out
 * of the patch, and with them any secret that it holds.
 */
export function binaryPatch(old: Uint8Array | undefined, pieces: Piece[] | undefined, idLength: number): string {
  const bytesOf = (piece: Piece): Uint8Array =>
    piece instanceof Uint8Array ? piece : (old as Uint8Array).subarray(piece.from, piece.from + piece.length);
  const fresh = Buffer.concat((pieces ?? []).map(bytesOf));
  const copies = old && pieces?.some((piece) => !(piece instanceof Uint8Array));
  const data = copies ? Buffer.concat([size(old.length), size(fresh.length), ...(pieces ?? []).flatMap(steps)]) : fresh;
  const id = (bytes: Uint8Array | undefined): string => (bytes ? blobId(bytes, idLength) : '0'.repeat(idLength));
  const index = `index ${id(old)}..${id(pieces && fresh)}`;
  return `${index}\nGIT binary patch\n${copies ? 'delta' : 'literal'} ${data.length}\n${base85(deflateSync(data))}\n`;
}

/** Seven bits to a byte, lowest first. */
function size(value: number): Uint8Array {
  return value < 128 ? Uint8Array.of(value) : Uint8Array.of(128 | (value & 127), ...size(value >>> 7));
}

function steps(piece: Piece): Uint8Array[] {
  const made: Uint8Array[] = [];
  const longest = piece instanceof Uint8Array ? LONGEST_INSERT : LONGEST_COPY;
  for (let done = 0; done < piece.length; done += longest) {
    const length = Math.min(longest, piece.length - done);
    if (piece instanceof Uint8Array) {
      made.push(Uint8Array.of(length), piece.subarray(done, done + length));
      continue;
    }
    const copy = Buffer.alloc(8, 0xff);
    copy.writeUInt32LE(piece.from + done, 1);
    copy.writeUIntLE(length, 5, 3);
    made.push(copy);
  }
  return made;
}

/** Each line starts with a letter for its number of bytes. */
function base85(bytes: Buffer): string {
  const padded = Buffer.concat([bytes, Buffer.alloc(3)]);
  const text = Buffer.alloc(Math.ceil(bytes.length / LINE_BYTES) * 67);
  let end = 0;
  for (let start = 0; start < bytes.length; start += LINE_BYTES) {
    const count = Math.min(LINE_BYTES, bytes.length - start);
    text[end++] = DIGITS[9 + count] as number;
    for (let at = start; at < start + count; at += 4, end += 5) {
      for (let value = padded.readUInt32BE(at), digit = 4; digit >= 0; digit--, value = Math.floor(value / 85)) {
        text[end + digit] = DIGITS[value % 85] as number;
      }
    }
    text[end++] = 0x0a;
  }
  return text.toString('latin1', 0, end);
}
