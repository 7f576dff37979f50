import { act, type Environment, type Exchange, type Next, promptFor } from '../../agent/loop';
import { Workspace } from '../../agent/workspace';
import { once } from '../../core/once';
import type { Command, ReplyCommand } from '../../core/run/commands';
import type { Dispatch, Run } from '../../core/run/state';
import { surveyOf } from '../../core/run/state';
import { mask } from '../../core/text/outgoing';
import { contentOf, type HashedBlobs, hashedBlobs } from '../blobs';
import { blobKeys, partitions } from '../keys';
import { sandboxLimits } from '../sandbox-session';
import type { Services } from '../services';
import { specialistTools } from '../specialist-tools';
import { readBlob, storedExchange } from '../stored-blobs';
import { assignmentFor } from './assignment';
import { payForCall } from './pay-for-call';

/** Parsed exchanges, kept for as long as their bytes stay cached, so that a long role does not parse them all each call. */
const parsed = new WeakMap<Uint8Array, Exchange>();

/** One step of a role: one model call and the tools that it asks for. */
export async function callRole(
  services: Services,
  run: Run,
  work: Dispatch,
  step: string,
): Promise<Command | undefined> {
  const content = contentOf(services.store, run.tenant);
  const transcript = hashedBlobs(services.store, (hash) => blobKeys.transcript(run, hash));
  const [assignment, exchanges] = await Promise.all([
    assignmentFor(services, run, work),
    Promise.all(work.exchanges.map(async (hash) => exchangeOf(await transcript.get(hash)))),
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
  const workspace = new Workspace((await services.repository(run.repo)).snapshot(base.commit), run.edits, content);
  const port = assignment.canRun ? await services.sandbox() : undefined;
  const sandbox: Environment['sandbox'] = port && { port, session: partitions.job(run), ...sandboxLimits(run) };
  const ownTools = once(() => specialistTools({ services, run, work }, assignment.own?.kits ?? []));
  const env = { workspace, sandbox, ownTools };
  const { exchange, next, ...observed } = await act(assignment, exchanges, paid.reply, env);
  const effects = { ...observed, exchange: await transcript.put(JSON.stringify(exchange)), edits: workspace.changed() };
  return {
    type: 'reply',
    work: work.id,
    step,
    call: paid.call,
    effects,
    before: run.edits,
    next: await journaled(next, content),
  };
}

function exchangeOf(bytes: Uint8Array): Exchange {
  const exchange = parsed.get(bytes) ?? readBlob(storedExchange, bytes);
  parsed.set(bytes, exchange);
  return exchange;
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
      return { finish: { report: await content.put(mask(next.report)), fields: next.fields, notes: next.notes } };
  }
}
