import { randomBytes } from 'node:crypto';
import { isSecretFile } from '../../agent/paths';
import { withFiles } from '../../agent/scratch';
import { oneLine } from '../../agent/text';
import { NeedsPerson, Transient } from '../../core/errors';
import { sha256 } from '../../core/hash';
import { MAX_COMMAND_SECONDS } from '../../core/policy/policy';
import { cutMiddle } from '../../core/text/cut';
import type { SandboxJob, SandboxOutcome } from '../../service/ports/sandbox';
import { type Tree, touchedFiles } from './listing';
import { changesIn, MAX_CHANGED_BYTES, MAX_CHANGED_FILES, overLimit } from './read-back';
import * as scripts from './scripts';
import { type Limit, type Machine, SessionLost, type Step, type StepResult } from './step-machine';

const HOUSEKEEPING_SECONDS = 200;
/** The script ends a command on time. This much later the machine ends the script. */
const GRACE_SECONDS = 5;
const TAR_BYTES_A_FILE = 8192;
const STOPPED: Record<Limit, string> = {
  time: '[The command left a process that had to be ended, so its output is lost.]',
  memory: "[Ended: the command's processes together passed the memory limit.]",
  processes: '[Ended: the command started too many processes.]',
};

/** Another job is using the session. */
export class SessionBusy extends Error {}

type Ran = Omit<SandboxOutcome, 'changes'>;

const nulTerminated = (paths: string[]): Buffer => Buffer.from(paths.map((path) => `${path}\0`).join(''));

/** One attempt at one command. All that it knows of the session it learns from the session itself. */
export class Job {
  private readonly id = randomBytes(12).toString('hex');
  private readonly key: string;

  constructor(
    private readonly machine: Machine,
    private readonly session: string,
    private readonly job: SandboxJob,
    private readonly tree: Tree,
  ) {
    this.key = sha256(JSON.stringify([job.base.commit, job.preparation?.setup]));
  }

  async run(): Promise<SandboxOutcome> {
    const { stale, complaint } = (await this.claim()) ?? (await this.provision());
    await this.sync(stale);
    const ran = await this.command(this.job.command, this.job.timeoutSeconds, false);
    const { changes, remark } = await this.readBack();
    return { ...ran, output: [complaint, ran.output, remark].filter(Boolean).join('\n'), changes };
  }

  /** Undefined if the session is new, was reset, or holds another commit. */
  private async claim(): Promise<{ stale: string[]; complaint: string } | undefined> {
    const result = await this.machine.exec(this.session, {
      script: scripts.claimScript(this.id, this.machine.pauseSeconds),
      seconds: HOUSEKEEPING_SECONDS,
      maxOutputBytes: 2 * scripts.MAX_LISTING_BYTES,
    });
    const output = checked(result);
    const [key, complaint = '', ...records] = output.toString().split('\0');
    if (key !== this.key || output.length >= scripts.MAX_LISTING_BYTES) return undefined;
    const end = records.indexOf('');
    const touched = await touchedFiles(records.slice(end), this.tree);
    return {
      stale: [...records.slice(0, end), ...touched.map(({ path }) => path)],
      complaint: cutMiddle(complaint, 2000),
    };
  }

  /** The set-up may have the network, so it runs on the base alone: nothing that a model wrote is there yet. */
  private async provision(): Promise<{ stale: string[]; complaint: string }> {
    const { base } = this.job;
    const setup = this.job.preparation?.setup;
    await this.step(scripts.START);
    await this.copyBase([...(await base.entries()).keys()]);
    const ran = setup && (await this.command(setup.command, MAX_COMMAND_SECONDS, setup.network));
    const how = ran?.exitCode === undefined ? 'passed its time limit' : `failed with exit code ${ran.exitCode}`;
    const complaint = ran && ran.exitCode !== 0 ? `[The set-up command ${how}: ${ran.output.slice(-1500)}]` : '';
    await this.step(scripts.markReady(this.key), { input: Buffer.from(complaint) });
    return { stale: [], complaint };
  }

  /** Puts back whatever earlier jobs changed, then lays this job's edits over it. */
  private async sync(stale: string[]): Promise<void> {
    const edits = this.job.edits.filter(({ path }) => !isSecretFile(path));
    const edited = new Set(edits.map(({ path }) => path));
    await this.step(scripts.REMOVE, { input: nulTerminated([...new Set([...stale, ...edited])].sort()) });
    await this.copyBase([...new Set(stale)].filter((path) => !edited.has(path)));
    const paths = edits.filter(({ bytes }) => bytes).map(({ path }) => path);
    if (paths.length > 0) {
      await withFiles(edits, (directory) => this.step(scripts.EXTRACT, { input: { directory, paths } }));
    }
    await this.step(scripts.MARK_APPLIED, { input: nulTerminated([...edited]) });
  }

  private async copyBase(wanted: string[]): Promise<void> {
    const entries = await this.job.base.entries();
    const paths = wanted.filter((path) => (entries.get(path)?.mode ?? '160000') !== '160000' && !isSecretFile(path));
    if (paths.length === 0) return;
    await this.step(scripts.EXTRACT, { input: { directory: await this.job.base.directory(), paths } });
  }

  private async command(command: string, wanted: number, network: boolean): Promise<Ran> {
    const seconds = Math.max(1, Math.min(Math.ceil(wanted), MAX_COMMAND_SECONDS));
    const memoryMb = Math.ceil(this.job.memoryMb);
    const result = await this.machine.exec(this.session, {
      script: scripts.whileClaimed(this.id, scripts.commandScript(this.id, seconds, memoryMb), false),
      input: Buffer.from(command),
      seconds: seconds + GRACE_SECONDS,
      maxOutputBytes: 2 * (scripts.HEAD_BYTES + scripts.TAIL_BYTES),
      network,
      memoryMb,
    });
    if (result.status === scripts.LOST) throw new SessionLost();
    if (result.stoppedAt === 'time') return { output: STOPPED.time };
    if (result.stoppedAt) return { exitCode: 137, output: STOPPED[result.stoppedAt] };

    const code = /^(time|\d{1,3})\n/.exec(result.output.toString('latin1', 0, 8))?.[1];
    if (result.status !== 0 || !code) return { exitCode: 137, output: '[The command broke the shell that ran it.]' };
    const bytes = result.output.subarray(code.length + 1);
    const output =
      bytes.length > scripts.HEAD_BYTES + scripts.TAIL_BYTES
        ? `${bytes.subarray(0, scripts.HEAD_BYTES)}\n[The middle of the output was cut.]\n${bytes.subarray(-scripts.TAIL_BYTES)}`
        : bytes.toString();
    return code === 'time' ? { output } : { exitCode: Number(code), output };
  }

  private async readBack(): Promise<Pick<SandboxOutcome, 'changes'> & { remark?: string }> {
    const listing = await this.step(scripts.SURVEY, { maxOutputBytes: scripts.MAX_LISTING_BYTES });
    const touched = await touchedFiles(listing.toString().split('\0'), this.tree);
    const shareable = touched.filter(({ path }) => !isSecretFile(path));
    const remark =
      listing.length >= scripts.MAX_LISTING_BYTES
        ? '[No change was kept: the command made too many files to list.]'
        : overLimit(shareable);
    const wanted = remark ? [] : shareable;
    const input = nulTerminated(wanted.filter(({ size }) => size !== undefined).map(({ path }) => `./${path}`));
    const maxOutputBytes = MAX_CHANGED_BYTES + MAX_CHANGED_FILES * TAR_BYTES_A_FILE;
    const archive = await this.step(scripts.PACK, { input, maxOutputBytes }, true);
    return { changes: await changesIn(archive, wanted, this.tree), remark };
  }

  private async step(script: string, options: Partial<Step> = {}, isLast = false): Promise<Buffer> {
    const step = { seconds: HOUSEKEEPING_SECONDS, maxOutputBytes: 4096, ...options };
    return checked(
      await this.machine.exec(this.session, { ...step, script: scripts.whileClaimed(this.id, script, isLast) }),
    );
  }
}

function checked({ status, stoppedAt, output, errors }: StepResult): Buffer {
  if (status === 0) return output;
  if (status === scripts.BUSY) throw new SessionBusy();
  if (status === scripts.LOST) throw new SessionLost();
  const cause = stoppedAt ? `its ${stoppedAt} limit was passed` : oneLine(errors, 300) || `status ${status}`;
  if (status === scripts.TOOL_MISSING) {
    throw new NeedsPerson(`The sandbox has no ${cause}. Use an image with the tools that docs/sandbox.md lists.`);
  }
  throw new Transient(`The sandbox could not keep its files (${cause}). Check its disk space if this goes on.`);
}
