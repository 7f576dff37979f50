import type { RunEvent } from '../run/events';

// The one place where what an earlier release wrote becomes what this one reads. It loads no schema, so a journal is
// read at the speed of `JSON.parse`; the tests check that what comes out of here fits the schemas.

// biome-ignore lint/suspicious/noExplicitAny: an old value has the shape of its own release, which no live type gives
type Old = Record<string, any>;

/** Each entry takes an event of one format to the next: the first from 1 to 2. */
const UPGRADES: ((event: Old) => Old)[] = [fromFormat1];

/** The version of the stored events. A release refuses rows of a later one. */
export const FORMAT = UPGRADES.length + 1;

export function upgraded(format: number, events: unknown[]): RunEvent[] {
  return UPGRADES.slice(format - 1).reduce((old, upgrade) => old.map(upgrade), events as Old[]) as RunEvent[];
}

function fromFormat1(event: Old): Old {
  switch (event.type) {
    case 'turn-started':
      return { ...event, pipeline: 1 };
    case 'policy-changed':
      return { ...event, policy: policyFromFormat1(event.policy) };
    case 'action-finished':
      // Only a survey's result has a policy.
      return event.result.policy
        ? { ...event, result: { ...event.result, policy: policyFromFormat1(event.result.policy) } }
        : event;
    default:
      return event;
  }
}

function policyFromFormat1(policy: Old): Old {
  // A sandbox that was allowed no network fetches nothing either.
  return {
    ...policy,
    protectedPaths: [],
    sandbox: { ...policy.sandbox, fetch: policy.sandbox.setupNetwork, hosts: [], feeds: [] },
  };
}
