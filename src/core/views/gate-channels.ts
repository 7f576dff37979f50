import type { Gate } from '../run/gates';
import type { Run } from '../run/state';

/** The channel that is always there: the command line, the API or the chat that asked. */
export const IN_CHAT = 'in-chat';

function startedInTeams(run: Run): boolean {
  return run.turns[0]?.request.by.channel === 'teams';
}

/** Where a gate is put to people who can answer it, by the names that the ledger uses. */
export function channelsFor(run: Run, gate: Gate): string[] {
  const teams = startedInTeams(run) || run.survey?.policy.teams?.channel !== undefined;
  // A squad that is proposed in a chat is confirmed there, before anything is written to the repository.
  const github = run.repo.kind === 'github' && !(gate.kind === 'init' && startedInTeams(run));
  return [github ? 'github-issue' : IN_CHAT, ...(teams ? ['teams'] : [])];
}
