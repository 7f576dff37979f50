import { failingPart } from '../agent/failing-part';
import type { Project, TestCommand } from '../core/environment/environment';
import { explainFault } from '../core/environment/faults';
import { word } from '../core/environment/shell';
import { readTestReports } from '../core/environment/test-reports';
import { sha256 } from '../core/hash';
import { type SuiteRun, showsAnything } from '../core/run/evidence';
import { surveyOf } from '../core/run/state';
import { between, HOUR } from '../core/run/time';
import { decodeText } from '../core/text/decode';
import { plain } from '../core/text/outgoing';
import type { ActionContext } from './actions/action';
import { faultLine, hashOfChanges, type Prepared, spoiledBy } from './environment';
import { blobKeys, partitions } from './keys';
import type { FileChange } from './ports/repository';
import type { Sandbox, SandboxOutcome } from './ports/sandbox';
import { changeRow, readRow } from './rows';
import { endSession, finished, sessionOf, stepTimer } from './sandbox-session';

const LOG_CHARACTERS = 8000;
const BASES_ROW = 'tested-bases';
const BASES_KEPT = 10;
/** Tests that read the date, and dependencies with no lockfile, drift while a commit stands still. */
const BASE_HOLDS_MS = 24 * HOUR;

/** One test command. */
export interface Suite extends TestCommand {
  /** As a person would type it. */
  shown: string;
  /** Absent for the command that policy names, which stands for all projects. */
  project?: Project;
}

/** Some files, and the commands to test them with. */
export interface Trial {
  prepared: Prepared;
  edits: FileChange[];
  /** Installs that have to run again on these files, each with the line to give if it fails. */
  installs: { project: Project; ifFailed: string }[];
  suites: Suite[];
  /** Sets a second run of the same files apart from the first. */
  again?: boolean;
}

export interface SuiteEnd {
  /** Absent if the command did not run to its end. */
  run?: SuiteRun;
  /** Why it shows nothing, with the next step. */
  gap?: string;
  /** Whether the files themselves may be the cause of the gap. */
  ofFiles?: boolean;
  log: string;
}

export interface TrialEnd {
  /** In the order of the suites. */
  ends: SuiteEnd[];
  withheld: string[];
  notes: string[];
}

/** A trial so far: the gaps that its preparation left, and then each suite that has ended. */
interface Saved extends TrialEnd {
  obstacles: (SuiteEnd | null)[];
  /** A fault of the machine or a registry may be mended by the next time, so it holds for this action alone. */
  heldFor?: string;
}

type TestedBases = { key: string; run: string; at: string }[];

/** Runs tests for one step of the evidence action. What has ended is saved, so no step and no later action repeats it. */
export class TestRuns {
  private readonly secondsLeft: () => number;

  constructor(
    private readonly context: ActionContext<'evidence'>,
    private readonly port: Sandbox,
  ) {
    this.secondsLeft = stepTimer(context.services);
  }

  /** Throws `Unfinished` while a command is running. */
  async of(trial: Trial): Promise<TrialEnd> {
    const { services, run, work } = this.context;
    const key = this.keyOf(trial);
    const found = (await this.read(run.id, key)) ?? (trial.edits.length ? undefined : await this.sharedBase(key));
    const isUsable = found && (found.heldFor ?? work.id) === work.id;
    const saved = isUsable ? found : await this.makeReady(trial, key);
    const save = (value: Saved): Promise<void> =>
      services.store.putBlob(blobKeys.transcript(run, `tests-${key}`), Buffer.from(JSON.stringify(value)));

    if (saved.ends.length === trial.suites.length) return saved;
    for (const [index, suite] of [...trial.suites.entries()].slice(saved.ends.length)) {
      if (index > 0 || !isUsable) await save({ ...saved, heldFor: work.id });
      saved.ends.push(saved.obstacles[index] ?? (await this.test(trial, suite, `${key}-${index}`)));
    }
    // The next trial starts from nothing, so that nothing built from these files can pass for another's.
    await endSession(services, run, work);
    const isLasting = saved.obstacles.every((obstacle) => !obstacle || obstacle.ofFiles);
    await save({ ...saved, heldFor: isLasting ? undefined : work.id });
    if (!trial.edits.length && saved.ends.every(({ gap }) => !gap)) await this.shareBase(key);
    return saved;
  }

  private keyOf({ prepared, edits, installs, suites, again }: Trial): string {
    const { preparation, ...job } = prepared.job;
    const { fetches = [], manifests = [], feeds = [], ...rest } = preparation;
    const commands = [...installs.map(({ project }) => project.install), ...suites.map(({ command }) => command)];
    const files = [edits, manifests, ...fetches.map(({ files }) => files)].map(hashOfChanges);
    const { commit } = surveyOf(this.context.run).base;
    return sha256(JSON.stringify([commit, files, commands, job, rest, feeds.map(({ url }) => url), again]));
  }

  private async read(run: string, key: string): Promise<Saved | undefined> {
    const { services, run: own } = this.context;
    const bytes = await services.store.getBlob(blobKeys.transcript({ tenant: own.tenant, id: run }, `tests-${key}`));
    return bytes && (JSON.parse(Buffer.from(bytes).toString()) as Saved);
  }

  private async sharedBase(key: string): Promise<Saved | undefined> {
    const { services, run } = this.context;
    const bases = await readRow<TestedBases>(services.store, partitions.repo(run.tenant, run.repo), BASES_ROW);
    const base = bases?.findLast((it) => it.key === key && between(it.at, this.context.work.startedAt) < BASE_HOLDS_MS);
    return base && this.read(base.run, key);
  }

  private async shareBase(key: string): Promise<void> {
    const { services, run } = this.context;
    await changeRow<TestedBases>(services.store, partitions.repo(run.tenant, run.repo), BASES_ROW, (bases = []) =>
      [...bases, { key, run: run.id, at: services.clock.now() }].slice(-BASES_KEPT),
    );
  }

  private async command(trial: Trial, id: string, command: string, collect?: string[]): Promise<SandboxOutcome> {
    const { repository, run, work } = this.context;
    const base = repository.snapshot(surveyOf(run).base.commit);
    const job = { ...trial.prepared.job, session: sessionOf(run, work), base, edits: trial.edits, command, collect };
    return finished(await this.port.run({ ...job, id, discardChanges: true, waitSeconds: this.secondsLeft() }));
  }

  /** Prepares the session, and finds out which suites are not worth starting. */
  private async makeReady(trial: Trial, key: string): Promise<Saved> {
    const { prepared, installs, suites } = trial;
    const script = installs
      .map(({ project }, index) => `bash -o pipefail -c ${word(project.install)} || exit ${index + 1}`)
      .join('\n');
    const { exitCode, output, withheld = [], ...outcome } = await this.command(trial, key, script || 'true');
    const faults = outcome.fault ? [outcome.fault] : [];
    const uninstalled = exitCode === 0 ? undefined : (installs[(exitCode ?? 1) - 1] ?? installs[0]);

    const obstacles = suites.map(({ project }): SuiteEnd | null => {
      const concerns = (spoiled: Project[]): boolean => spoiled.some((it) => !project || isSameProject(it, project));
      const fault = faults.find(
        (it) => ['image-unavailable', 'setup-failed'].includes(it.kind) || concerns(spoiledBy(prepared, it)),
      );
      if (fault) return { gap: faultLine(prepared, fault, project), log: '' };
      if (!uninstalled || !concerns([uninstalled.project])) return null;
      return { gap: uninstalled.ifFailed, ofFiles: true, log: failingPart(plain(output), LOG_CHARACTERS) };
    });
    const told = new Set(obstacles.map((obstacle) => obstacle?.gap));
    const notes = faults.map((fault) => faultLine(prepared, fault)).filter((line) => !told.has(line));
    return { obstacles, ends: [], withheld, notes };
  }

  private async test(trial: Trial, { command, reports, shown, project }: Suite, id: string): Promise<SuiteEnd> {
    const { exitCode, output, collected = [] } = await this.command(trial, id, command, [reports]);
    const files = collected.map(({ path, bytes = new Uint8Array() }) => ({ path, text: decodeText(bytes) }));
    const whole = files.find(({ path }) => path.endsWith('/output.log'))?.text ?? output;
    const log = exitCode === 0 ? '' : failingPart(plain(whole), LOG_CHARACTERS);
    const { policy } = trial.prepared;
    if (exitCode === undefined) {
      const gap = `${shown} did not end within ${policy.timeoutSeconds} s. Mend the test that hangs, or raise sandbox.timeoutSeconds.`;
      return { gap, ofFiles: true, log };
    }
    const run = { exitCode, tests: readTestReports(files) };
    if (showsAnything(run)) return { run, log };
    if (exitCode === 0) return { run, log, gap: `${shown} ran no test. Add one, or name the command in sandbox.test.` };
    const gap =
      policy.fetch || policy.setup
        ? explainFault({ stage: 'test', project, output: whole })
        : `${shown} passes no test, and policy has turned fetching off. Set sandbox.fetch, or install the dependencies with sandbox.setup.`;
    return { run, log, gap };
  }
}

export function isSameProject(a: Project, b: Project): boolean {
  return a.folder === b.folder && a.ecosystem === b.ecosystem;
}
