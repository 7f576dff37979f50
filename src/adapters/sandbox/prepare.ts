import { randomBytes } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { z } from 'zod';
import { sha256 } from '../../core/hash';
import { sum } from '../../core/sum';
import type { FileChange } from '../../service/ports/repository';
import type { PackageFetch, Preparation, PreparationFault, SandboxJob } from '../../service/ports/sandbox';
import { Checkout } from './checkout';
import { type Attempt, accessFor, attempt, missingPrograms, parsed, runFetch } from './fetching';
import type { Access } from './machine';
import { textIn } from './read-back';
import { AFTER_INSTALL, BEFORE_INSTALL, checkoutScript, commandScript } from './scripts';
import { type Box, cannotKeepFiles, checked, folderOf, listFile, taskId, textFile } from './tasks';

/** Raise it when the scripts lay a box out differently, so that no earlier warm start is used. */
const LAYOUT = 1;
const STAGE_SECONDS = 1800;
export const MAX_RECORD_BYTES = 2_000_000;
const CLAIM_SECONDS = 20;
/** Saving costs about as much as this, so a warm start that was quicker to bring up to date is left as it is. */
const WORTH_SAVING_SECONDS = 5;

const faultSchema = z.object({
  kind: z.enum([
    'missing-program',
    'image-unavailable',
    'registry-unreachable',
    'fetch-failed',
    'install-failed',
    'setup-failed',
  ]),
  subject: z.string(),
  index: z.number().optional(),
  output: z.string(),
  timedOut: z.boolean().optional(),
  refusedHosts: z.array(z.string()).optional(),
});
const stageSchema = z.object({ faults: z.array(faultSchema), seconds: z.number() });
const installedSchema = z.object({
  commit: z.string(),
  key: z.string(),
  // It makes the record differ after each preparation, even one that goes back to an earlier key.
  round: z.string(),
  faults: z.array(faultSchema),
});

type Stage = z.infer<typeof stageSchema>;
type Installed = z.infer<typeof installedSchema>;

export interface Boxes {
  work: Box;
  fetch: Box;
}

export function installedIn(text: string): Installed | undefined {
  return parsed(installedSchema, text);
}

function digestOf(files: FileChange[] = []): unknown[] {
  return files.map(({ path, mode, bytes }) => [path, mode, bytes && sha256(bytes)]);
}

export function fetchDigest({ files, command }: { files: FileChange[]; command: string }): string {
  return taskId(command, digestOf(files));
}

/** Changes with anything that could change what is installed. A feed's credential, which rotates, is no such thing. */
export function keyOf({ fetches = [], manifests, feeds = [], ...rest }: Preparation = {}): string {
  const { image, programs, optionalPrograms, installs, setup, variables, path, hosts, fixtures } = rest;
  const plain = [image, programs, optionalPrograms, installs, setup, variables, path, hosts, fixtures];
  return taskId(
    LAYOUT,
    fetches.map(fetchDigest),
    digestOf(manifests),
    feeds.map(({ url }) => url),
    plain,
  );
}

/**
 * Brings a session's work box to where commands may run. Each stage leaves a note in the box, so a call that runs out
 * of time is carried on by the next, from any process.
 */
export class Preparer {
  private readonly preparation: Preparation;
  private readonly key: string;
  private readonly work: Box;
  /** Tells this preparation's tasks from those of earlier ones in the same box. */
  private round = '';
  private notes = new Map<string, Stage | undefined>();
  private readonly stages: Stage[] = [];

  constructor(
    private readonly boxes: Boxes,
    private readonly job: SandboxJob,
  ) {
    this.preparation = job.preparation ?? {};
    this.key = keyOf(job.preparation);
    this.work = boxes.work;
  }

  /** Leaves `ready` in the file of that name. */
  async prepare(ready: string): Promise<PreparationFault[]> {
    const { machine, name } = this.work;
    const warmKeys = await this.warmKeys();
    for (;;) {
      await this.work.open(warmKeys);
      const installed = await this.whileClaimed(async () => {
        // Asked again, since whoever held the claim may have sealed it.
        const { isSealed } = await this.work.open(warmKeys);
        const now = await this.bringUpToDate(isSealed, warmKeys[0]);
        if (!now) return undefined;
        await machine.seal(name);
        await this.work.step(`echo ${ready} > ready`);
        return now;
      });
      if (installed) return installed.faults;
      await machine.remove(name);
    }
  }

  /** A branch may start from what the default branch saved, but never the other way round. */
  private async warmKeys(): Promise<string[]> {
    const { fetches = [], installs = [], setup } = this.preparation;
    if (!this.job.owner || (fetches.length + installs.length === 0 && !setup)) return [];
    const { tenant, repository, branch } = this.job.owner;
    const toolchain = await this.work.machine.toolchain(this.work.spec);
    const branches = branch === undefined ? [null] : [branch, null];
    return branches.map((each) =>
      sha256(JSON.stringify([tenant, repository, this.work.checkout, each, toolchain, this.key])),
    );
  }

  /** Undefined if it takes a new box. */
  private async bringUpToDate(isSealed: boolean, warmKey?: string): Promise<Installed | undefined> {
    const { commit } = this.job.base;
    const earlier = await this.look();
    const [hasCommit, hasKey] = [earlier?.commit === commit, earlier?.key === this.key];
    if (hasCommit && hasKey) return earlier;
    const { setup, fetches = [], installs = [] } = this.preparation;
    if (isSealed && (!hasCommit || setup?.network)) return undefined;
    // A preparation that was given up half way may have left anything, even a script that has access.
    if (!isSealed && [...this.notes.keys()].some((note) => !note.startsWith(this.round))) return undefined;

    if (!hasKey) {
      await this.stage('programs', async () => ({
        faults: await missingPrograms(this.work, this.preparation.programs),
      }));
      for (const [index, fetch] of fetches.entries()) await this.stage(`fetch${index}`, () => this.fetch(fetch, index));
      if (fetches.length > 0) await this.stage('caches', () => this.copyCaches(isSealed));
    }
    await this.stage('checkout', (id) => this.checkOut(id, hasCommit, hasKey));
    for (const [index, { command, refresh }] of installs.entries()) {
      const blame = {
        kind: 'install-failed',
        subject: (hasKey && refresh ? refresh : { command }).command,
        index,
      } as const;
      if (blame.subject) await this.stage(`install${index}`, (id) => this.command(id, blame));
    }
    if (setup) {
      await this.stage('setup', async (id) => {
        const reach = setup.network ? await accessFor(this.work, fetches, this.preparation) : undefined;
        return this.command(
          id,
          { kind: 'setup-failed', subject: setup.command },
          reach && { ...reach.access, anyHost: true },
        );
      });
    }
    const manifests = (this.preparation.manifests ?? []).map(({ path }) => path);
    await this.stage('settle', (id) =>
      this.keepFiles(id, AFTER_INSTALL, async () => [listFile('manifests', manifests)]),
    );
    return this.conclude(isSealed, hasKey, warmKey);
  }

  private async conclude(isSealed: boolean, wasWarm: boolean, warmKey?: string): Promise<Installed> {
    const { machine, name } = this.work;
    const faults = this.stages.flatMap((stage) => stage.faults);
    const installed = { commit: this.job.base.commit, key: this.key, round: this.round, faults };
    // What an install leaves running would be there on a cold start only.
    if (!isSealed) await machine.halt(name);
    const clear = isSealed ? 'notes' : 'notes tasks';
    await this.work.step(`cat > installed; rm -rf ${clear}`, { input: Buffer.from(JSON.stringify(installed)) });
    const isWorthSaving = !wasWarm || sum(this.stages.map(({ seconds }) => seconds)) >= WORTH_SAVING_SECONDS;
    if (warmKey && !isSealed && faults.length === 0 && isWorthSaving) await machine.save(name, warmKey);
    return installed;
  }

  private async look(): Promise<Installed | undefined> {
    const script = String.raw`
for tool in git flock setsid timeout tar find xargs sed; do command -v $tool > /dev/null || { echo $tool; exit; }; done
echo; cat installed 2> /dev/null || true
for note in notes/*; do [ ! -f $note ] || printf '\n%s %s' $(basename $note) "$(cat $note)"; done`;
    const [lacking, installed = '', ...notes] = (await this.work.step(script, { maxOutputBytes: MAX_RECORD_BYTES }))
      .toString()
      .split('\n');
    if (lacking) throw new Unusable({ kind: 'missing-program', subject: lacking, output: '' });
    this.round = taskId(installed, this.key, this.job.base.commit);
    const parts = notes.map((note) => [note.slice(0, note.indexOf(' ')), note.slice(note.indexOf(' '))] as const);
    this.notes = new Map(parts.map(([id, text]) => [id, parsed(stageSchema, text)]));
    return installedIn(installed);
  }

  private async stage(name: string, work: (id: string) => Promise<Attempt>): Promise<void> {
    const id = `${this.round}-${name}`;
    let stage = this.notes.get(id);
    if (!stage) {
      const { result, faults } = await work(id);
      stage = { faults, seconds: Number(result && textIn(result, 'seconds')) || 0 };
      await this.work.step(`mkdir -p notes; cat > notes/${id}`, { input: Buffer.from(JSON.stringify(stage)) });
    }
    this.stages.push(stage);
  }

  private async fetch(fetch: PackageFetch, index: number): Promise<Attempt> {
    const box = this.boxes.fetch;
    await box.open();
    return runFetch(box, {
      id: fetchDigest(fetch),
      fetch,
      index,
      preparation: this.preparation,
      seconds: STAGE_SECONDS,
    });
  }

  /** Nothing ever travels the other way. A box that had the earlier caches gets only what is new. */
  private async copyCaches(hasEarlier: boolean): Promise<Attempt> {
    const { fetch: from } = this.boxes;
    const printing = `set -eo pipefail
touch sending
[ -f sent ] && ${hasEarlier} && newer='-cnewer sent' || newer=
find home ! -type s $newer -print0 | tar -c --null --no-recursion -T - -f -`;
    const reading = '[ ! -d home ] || chmod -R u+w home; tar -x --no-same-owner -f -';
    checked(await from.machine.pipe(from.name, printing, this.work.name, reading));
    await from.step('mv sending sent');
    return { faults: [] };
  }

  private checkOut(id: string, hasCommit: boolean, isWarm: boolean): Promise<Attempt> {
    const checkout = new Checkout(this.job);
    const keeps = isWarm ? (this.preparation.installs ?? []).flatMap(({ refresh }) => refresh?.keeps ?? []) : [];
    const script = hasCommit ? '' : checkoutScript(this.job.owner?.branch ?? 'main', keeps);
    return this.keepFiles(id, script + BEFORE_INSTALL, async () => {
      const manifests = folderOf('manifests', await checkout.working(this.preparation.manifests ?? []));
      if (hasCommit) return manifests;
      const { files, submodules } = await checkout.listing();
      const input = files.length > 0 ? { directory: await this.job.base.directory(), paths: files } : undefined;
      const extract = input ? 'tar -x -m --no-same-owner -C incoming -f -' : '';
      await this.work.step(`umask 022; rm -rf incoming; mkdir incoming; ${extract}`, { input });
      return [...manifests, ...folderOf('converted', await checkout.converted()), listFile('submodules', submodules)];
    });
  }

  private async keepFiles(id: string, script: string, inputs: () => Promise<FileChange[]>): Promise<Attempt> {
    const result = await this.work.run({ id, script, inputs, seconds: STAGE_SECONDS });
    if (!('stopped' in result) && result.has('complete')) return { result, faults: [] };
    await this.work.machine.remove(this.work.name);
    throw cannotKeepFiles('stopped' in result ? result.stopped : textIn(result, 'errors'));
  }

  private command(
    id: string,
    blame: Pick<PreparationFault, 'kind' | 'subject' | 'index'>,
    access?: Access,
  ): Promise<Attempt> {
    const script = commandScript(STAGE_SECONDS, this.preparation);
    const inputs = async (): Promise<FileChange[]> => [textFile('command', blame.subject)];
    return attempt(this.work, { id, script, inputs, access, seconds: STAGE_SECONDS }, blame);
  }

  /** One call prepares a box at a time. The claim of a process that died runs out. */
  private async whileClaimed<Result>(work: () => Promise<Result>): Promise<Result> {
    const [me, file] = [randomBytes(8).toString('hex'), `/tmp/.claim-${this.work.name}`];
    const take = `exec 9< .; flock 9
[ -n "$(find ${file} -newermt '${CLAIM_SECONDS} seconds ago' 2> /dev/null)" ] || echo ${me} > ${file}
cat ${file}`;
    while ((await this.work.step(take)).toString().trim() !== me) {
      this.work.checkTime();
      await setTimeout(250);
    }
    // A box that is gone has no claim to keep or to give up.
    const ifMine = (action: string): Promise<unknown> =>
      this.work.step(`! grep -qsx ${me} ${file} || ${action} ${file}`).catch(() => undefined);
    const renewal = setInterval(ifMine, (CLAIM_SECONDS * 1000) / 4, 'touch -c');
    try {
      return await work();
    } finally {
      clearInterval(renewal);
      await ifMine('rm -f');
    }
  }
}

/** No command can run in the box. */
export class Unusable extends Error {
  constructor(readonly fault: PreparationFault) {
    super(fault.subject);
  }
}
