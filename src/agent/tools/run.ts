import { z } from 'zod';
import { fingerprintOf } from '../../core/run/testing';
import type { FileChange } from '../../service/ports/repository';
import { tooManyBytes, tooManyFiles } from '../change-limits';
import { changesOf } from '../diff';
import { impactfulIn } from '../impactful';
import { ToolError } from '../refusal';
import { keepChanges } from './save-file';
import { defineTool, type Turn } from './tool';

/** A step must end well inside the host's own time limit. */
const MAX_COMMANDS_A_REPLY = 2;
const MAX_LISTED = 10;

export const run = defineTool({
  name: 'run',
  description: 'Run a bash command at the repository root, in a sandbox with no network or git history.',
  input: z.object({ command: z.string().trim().min(1).max(20_000) }),
  async run({ command }, turn) {
    const actions = impactfulIn(command);
    if (actions.length > 0) {
      turn.attempted.push(...actions);
      const steps = actions.map((action) => action.what).join('; ');
      throw new ToolError(`Nothing was run: "${steps}" needs a person's approval and is recorded. Go on without it.`);
    }
    if (!turn.sandbox) throw new ToolError('There is no sandbox. Say in your report that nothing was run.');
    if (turn.commands.length >= MAX_COMMANDS_A_REPLY) {
      throw new ToolError(`Not run: a reply may run ${MAX_COMMANDS_A_REPLY} commands. Send it again.`);
    }

    const { port, ...limits } = turn.sandbox;
    const { snapshot, blobs } = turn.workspace;
    const current = Object.fromEntries(turn.workspace.edits());
    const edits = await changesOf(snapshot, current, blobs);
    const { exitCode, output, changes } = await port.run({ ...limits, base: snapshot, edits, command });
    turn.commands.push({ command, files: fingerprintOf(current), ...(exitCode !== undefined && { exitCode }) });
    const status = exitCode === undefined ? 'Ended at the time limit.' : `Exit code ${exitCode}.`;
    const paths = changes.map(({ path }) => path);
    const excess = tooManyFiles(turn.workspace, paths) ?? tooManyBytes([...edits, ...changes]);
    const refused = excess && `No change was kept: the command ${excess}.`;
    if (refused) turn.refusals.push(`run: ${refused}`);
    const notes = refused ? [`[${refused}]`] : await keepAllowed(changes, turn);
    return [status, output.trimEnd(), ...notes].filter(Boolean).join('\n');
  },
});

/** Applies what the role could have written by hand, and says what became of each change. */
async function keepAllowed(changes: FileChange[], turn: Turn): Promise<string[]> {
  const { kept, dropped } = await keepChanges(turn, changes);
  const some = (items: string[], separator: string): string =>
    items.slice(0, MAX_LISTED).join(separator) + (items.length > MAX_LISTED ? ` (${items.length} in all)` : '');
  if (dropped.length > 0) turn.refusals.push(`run: changes were dropped. ${some(dropped, ' ')}`);
  return [
    kept.length > 0 ? `[Changes kept: ${some(kept, ', ')}]` : '',
    dropped.length > 0 ? `[Changes dropped: ${some(dropped, ' ')}]` : '',
  ];
}
