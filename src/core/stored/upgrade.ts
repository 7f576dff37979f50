import type { RunEvent } from '../run/events';

// The one place where what an earlier release wrote becomes what this one reads. It loads no schema, so a journal is
// read at the speed of `JSON.parse`; the tests check that what comes out of here fits the schemas.

/** An event of any format. Only its type can be relied on. */
// biome-ignore lint/suspicious/noExplicitAny: an old event has the shape of its own release, which no live type gives
type OldEvent = { type: string } & Record<string, any>;

/** Each entry takes an event of one format to the next: the first from 1 to 2. */
const UPGRADES: ((event: OldEvent) => OldEvent)[] = [fromFormat1];

/** The version of the stored events. A release refuses rows of a later one. */
export const FORMAT = UPGRADES.length + 1;

export function upgraded(format: number, events: unknown[]): RunEvent[] {
  return UPGRADES.slice(format - 1).reduce((old, upgrade) => old.map(upgrade), events as OldEvent[]) as RunEvent[];
}

function fromFormat1(event: OldEvent): OldEvent {
  switch (event.type) {
    case 'turn-started':
      return { ...event, pipeline: 1 };
    default:
      return event;
  }
}
