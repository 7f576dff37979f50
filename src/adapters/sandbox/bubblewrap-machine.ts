import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdir, readdir, rm, stat, utimes } from 'node:fs/promises';
import { join } from 'node:path';
import type { Readable, Writable } from 'node:stream';
import { HOUR } from '../../core/run/time';
import { WIPE } from './scripts';
import type { Files, Limit, Machine, Step, StepResult } from './step-machine';
import { findOnPath, findToolchain, type Toolchain } from './toolchain';
import { PROC_LINK, passedLimit } from './watchdog';

const WATCH_EVERY_MS = 200;
const ABANDONED_AFTER_MS = HOUR;
const INFO_FD = 3;
/** Stand-ins for the host's own, which name its people and machines. */
const ETC_FILES = Object.entries({
  '/etc/passwd': 'squad:x:1000:1000::/squad/home:/bin/bash\n',
  '/etc/group': 'squad:x:1000:\n',
  '/etc/hosts': '127.0.0.1 localhost sandbox\n::1 localhost\n',
});

/** Undefined if bubblewrap is not installed, or the kernel does not let it make namespaces. */
export async function bubblewrapMachine(workDir: string): Promise<Machine | undefined> {
  const program = findOnPath('bwrap');
  if (!program) return undefined;
  const toolchain = await findToolchain();
  const probe: Step = { script: 'true', seconds: 10, maxOutputBytes: 0 };
  const tried = await runInside(program, toolchain, ['--dir', '/squad'], probe).catch(() => undefined);
  if (tried?.status !== 0) return undefined;

  const inSession: Machine['exec'] = (session, step) =>
    runInside(program, toolchain, ['--bind', join(workDir, session), '/squad'], step);

  async function release(session: string): Promise<void> {
    if (!existsSync(join(workDir, session))) return;
    // From inside, where read-only folders can be opened up and no link leads to the host.
    await inSession(session, { script: WIPE, seconds: 200, maxOutputBytes: 0 });
    await rm(join(workDir, session), { recursive: true, force: true });
  }

  /** A process that died could not release its sessions, so they go when a new one needs the room. */
  async function releaseAbandoned(): Promise<void> {
    for (const session of await readdir(workDir)) {
      const { mtimeMs } = await stat(join(workDir, session));
      if (Date.now() - mtimeMs > ABANDONED_AFTER_MS) await release(session);
    }
  }

  return {
    pauseSeconds: 3,
    release,
    async exec(session, step) {
      const folder = join(workDir, session);
      const isNew = await mkdir(folder, { recursive: true, mode: 0o700 });
      await utimes(folder, new Date(), new Date());
      // Another process may be clearing the same folders, and the next new session tries again.
      if (isNew) await releaseAbandoned().catch(() => undefined);
      return inSession(session, step);
    },
  };
}

function argumentsFor(toolchain: Toolchain, folder: string[], step: Step): string[] {
  const scratch = (path: string): string[] => ['--size', `${(step.memoryMb ?? 1024) * 2 ** 20}`, '--tmpfs', path];
  return [
    ...['--unshare-all', '--unshare-user', '--disable-userns', '--cap-drop', 'ALL'],
    ...['--uid', '1000', '--gid', '1000', '--hostname', 'sandbox', '--die-with-parent', '--new-session'],
    ...(step.network ? ['--share-net', '--ro-bind-try', '/etc/resolv.conf', '/etc/resolv.conf'] : []),
    ...['--proc', '/proc', '--symlink', 'proc', `/${PROC_LINK}`, '--dev', '/dev'],
    ...[...scratch('/dev/shm'), ...scratch('/tmp'), ...toolchain.mounts, ...folder],
    ...ETC_FILES.flatMap(([path], index) => ['--ro-bind-data', `${INFO_FD + 1 + index}`, path]),
    ...['/', '/dev', '/proc'].flatMap((path) => ['--remount-ro', path]),
    ...['--chdir', '/squad', '--setenv', 'PATH', toolchain.path, '--info-fd', `${INFO_FD}`],
    ...['bash', '--norc', '-c', step.script],
  ];
}

/** Keeps the start of a stream and drains the rest. */
function collect(stream: Readable, maxBytes: number): () => Buffer {
  const chunks: Buffer[] = [];
  let size = 0;
  stream.on('data', (chunk: Buffer) => {
    if (size < maxBytes) chunks.push(chunk);
    size += chunk.length;
  });
  return () => Buffer.concat(chunks).subarray(0, maxBytes);
}

/** A reader that has ended is reported by its exit status, not by the broken pipe. */
function feed(stream: Writable, data?: Uint8Array | string): void {
  stream.on('error', () => {}).end(data);
}

/** The files reach the sandbox as a stream, so their folder is never mounted there. */
function pack({ directory, paths }: Files): ChildProcessWithoutNullStreams {
  const options = ['-c', '-C', directory, '--null', '--no-recursion', '--hard-dereference', '--mode=u+w'];
  const tar = spawn('tar', [...options, '-T', '-', '-f', '-'], { env: { PATH: process.env.PATH } });
  feed(tar.stdin, paths.map((path) => `./${path}\0`).join(''));
  return tar;
}

async function runInside(program: string, toolchain: Toolchain, folder: string[], step: Step): Promise<StepResult> {
  // Not `--clearenv`: bubblewrap stays on as process 1, and a command can read the environment it was started with.
  const child = spawn(program, argumentsFor(toolchain, folder, step), {
    env: {},
    stdio: Array(INFO_FD + 1 + ETC_FILES.length).fill('pipe'),
  }) as ChildProcessWithoutNullStreams;
  const streams: unknown[] = child.stdio;
  for (const [index, [, text]] of ETC_FILES.entries()) feed(streams[INFO_FD + 1 + index] as Writable, text);
  const info = collect(streams[INFO_FD] as Readable, 4096);
  const [output, errors] = [collect(child.stdout, step.maxOutputBytes), collect(child.stderr, 4096)];

  const tar = step.input && 'paths' in step.input ? pack(step.input) : undefined;
  const tarErrors = tar && collect(tar.stderr, 4096);
  if (tar) tar.stdout.pipe(child.stdin.on('error', () => {}));
  else feed(child.stdin, step.input as Uint8Array | undefined);
  child.once('close', () => tar?.stdout.unpipe().resume());

  let stoppedAt: Limit | undefined;
  const stop = (limit?: Limit): void => {
    if (limit && child.kill('SIGKILL')) stoppedAt ??= limit;
  };
  const timer = setTimeout(stop, step.seconds * 1000, 'time');
  const watch = setInterval(async () => {
    const firstPid = /"child-pid": *(\d+)/.exec(info().toString())?.[1];
    if (firstPid && step.memoryMb) stop(await passedLimit(Number(firstPid), step.memoryMb));
  }, WATCH_EVERY_MS);
  try {
    const [[status], [tarStatus]] = await Promise.all([once(child, 'close'), tar ? once(tar, 'close') : [0]]);
    return {
      ...(stoppedAt ? { stoppedAt } : { status: status === 0 ? tarStatus : status }),
      output: output(),
      errors: `${errors()}${tarErrors?.() ?? ''}`,
    };
  } finally {
    clearTimeout(timer);
    clearInterval(watch);
    child.kill('SIGKILL');
  }
}
