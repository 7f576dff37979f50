import { readdir, readFile } from 'node:fs/promises';
import { sum } from '../../core/sum';
import type { Limit } from './step-machine';

/** A link to `proc` that exists only in the sandbox's root, so the host's processes are never counted for it. */
export const PROC_LINK = '.processes';

const MAX_PROCESSES = 256;

/**
 * Which limit a sandbox's processes pass together, if any. The kernel's own limits count memory one process at a
 * time, and do not count processes at all when the service runs as root.
 */
export async function passedLimit(firstPid: number, memoryMb: number): Promise<Limit | undefined> {
  const proc = `/proc/${firstPid}/root/${PROC_LINK}`;
  const pids = (await readdir(proc).catch(() => [])).filter((name) => /^\d+$/.test(name));
  if (pids.length > MAX_PROCESSES) return 'processes';
  const statuses = await Promise.all(pids.map((pid) => readFile(`${proc}/${pid}/status`, 'utf8').catch(() => '')));
  const sizes = [...statuses.join('').matchAll(/^Rss(?:Anon|Shmem):\s+(\d+) kB/gm)];
  return sum(sizes.map((match) => Number(match[1]))) > memoryMb * 1024 ? 'memory' : undefined;
}
