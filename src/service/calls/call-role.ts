import { act, type Environment, type Next, promptFor } from '../../agent/loop';
import { Workspace } from '../../agent/workspace';
import { once } from '../../core/once';
import { editsOpenTo } from '../../core/run/artifacts';
import type { Command, ReplyCommand } from '../../core/run/commands';
import type { Dispatch, Run } from '../../core/run/state';
import { surveyOf } from '../../core/run/state';
import { maskAll } from '../../core/text/secrets';
import { contentOf, type HashedBlobs } from '../blobs';
import { partitions } from '../keys';
import { sandboxLimits } from '../sandbox-session';
import type { Services } from '../services';
import { specialistTools } from '../specialist-tools';
import { assignmentFor } from './assignment';
import { payForCall } from './pay-for-call';
import { exchangesOf, secretsSeen, transcriptOf, withDocumentsMasked } from './secrets-seen';

/** One step of a role: one model call and the tools that it asks for. */
export async function callRole(
  services: Services,
  run: Run,
  work: Dispatch,
  step: string,
): Promise<Command | undefined> {
  const content = contentOf(services.store, run.tenant);
  const [assignment, exchanges] = await Promise.all([
    assignmentFor(services, run, work),
    exchangesOf(services.store, run, work),
  ]);
  const paid = await payForCall(
    services,
    run,
    work,
    step,
    promptFor(assignment, exchanges, work.answers, work.overflows),
  );
  if (!paid || 'type' in paid) return paid;

  const { base } = surveyOf(run);
  const snapshot = (await services.repository(run.repo)).snapshot(base.commit);
  const workspace = new Workspace(snapshot, editsOpenTo(run, work), content);
  const port = assignment.canRun ? await services.sandbox() : undefined;
  const sandbox: Environment['sandbox'] = port && { port, session: partitions.job(run), ...sandboxLimits(run) };
  const ownTools = once(() => specialistTools({ services, run, work }, assignment.own?.kits ?? []));
  const env = { workspace, sandbox, ownTools };
  const { exchange, next, ...observed } = await act(assignment, exchanges, paid.reply, env);
  const seen = once(async () => secretsSeen(assignment.brief, [...exchanges, exchange]));
  const masked = async <T extends object>(said: T): Promise<T> => maskAll(said, await seen());
  const effects = {
    ...(Object.values(observed).flat().length ? await masked(observed) : observed),
    exchange: await transcriptOf(services.store, run).put(JSON.stringify(exchange)),
    edits: await withDocumentsMasked(workspace.changed(), content, seen),
  };
  return {
    type: 'reply',
    work: work.id,
    step,
    call: paid.call,
    effects,
    before: run.edits,
    next: await journaled(next.kind === 'continue' ? next : await masked(next), content),
  };
}

async function journaled(next: Next, content: HashedBlobs): Promise<ReplyCommand['next']> {
  switch (next.kind) {
    case 'continue':
      return undefined;
    case 'ask':
      return { block: { kind: 'question', question: next.question, options: next.options } };
    case 'gave-up':
      return { finish: { gaveUp: next.why } };
    case 'finished':
      return { finish: { report: await content.put(next.report), fields: next.fields, notes: next.notes } };
  }
}
