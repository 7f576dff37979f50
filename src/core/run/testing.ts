import { type Hash, sha256 } from '../hash';
import type { ChecksResult } from './actions';
import { projectEdits } from './artifacts';
import { currentTurn, dispatchesOf, type Run } from './state';
import type { Edits, ObservedCommand } from './work';

/** The commands that the service saw run during this turn's implementation and review, in order. */
export function observedCommands(run: Run): (ObservedCommand & { role: string })[] {
  return dispatchesOf(run)
    .filter(({ turn, stage }) => turn === currentTurn(run).number && (stage === 'implement' || stage === 'review'))
    .flatMap(({ commands, order }) => commands.map((command) => ({ ...command, role: order.member.role })));
}

/** Equal for equal project files, in whatever order they were written. */
export function fingerprintOf(edits: Edits): Hash {
  const files = Object.entries(projectEdits(edits)).map(([path, { blob, mode }]) => JSON.stringify([path, blob, mode]));
  return sha256(files.sort().join());
}

export function exitText({ exitCode }: ObservedCommand): string {
  return exitCode === undefined ? 'timed out' : `exit ${exitCode}`;
}

/** What is known of whether the change works. Only what the service observed counts, never a role's word. */
export function testLines(run: Run): string[] {
  const sandbox = sandboxLine(run);
  return run.repo.kind === 'github' && run.delivery ? [sandbox, checksLine(run)] : [sandbox];
}

function sandboxLine(run: Run): string {
  const last = observedCommands(run).at(-1);
  if (!last)
    return `Sandbox: not tested, as ${run.survey?.hasSandbox ? 'no command was run' : 'no sandbox is set up'}.`;
  const ran = `${last.command} (${exitText(last)})`;
  return last.files === fingerprintOf(run.edits)
    ? `Last command in the sandbox: ${ran}.`
    : `Sandbox: not tested, as files changed after the last command began: ${ran}.`;
}

/** The lines that the turn ended with. What they say of checks is kept current, since one may report later. */
export function endingLines(run: Run): string[] {
  return (currentTurn(run).ending?.lines ?? []).map((line) => (line.startsWith('Checks: ') ? checksLine(run) : line));
}

function checksLine(run: Run): string {
  const work = Object.values(run.work).findLast(
    (each) => each.kind === 'action' && ['deliver', 'checks'].includes(each.action),
  );
  const result =
    work?.kind === 'action' && work.action === 'checks' ? (work.result as ChecksResult | undefined) : undefined;
  const names = result?.names.join(', ');
  switch (result?.state ?? (run.delivery?.expectsChecks ? 'waiting' : 'none')) {
    case 'passed':
      return `Checks: passed (${names}).`;
    case 'failed':
      return `Checks: failed (${names}).`;
    case 'unfinished':
      return `Checks: not tested, as ${names} did not finish in time.`;
    case 'waiting':
      return 'Checks: waiting for them to finish.';
    default:
      return 'Checks: not tested, as the repository ran none.';
  }
}
