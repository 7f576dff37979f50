import { sha256 } from '../hash';
import { type Policy, sameId } from '../policy/policy';

export type ChannelName = 'cli' | 'github' | 'teams' | 'http' | 'mcp' | 'timer';

/** Someone whom an entrance has authenticated. */
export interface Actor {
  /** How the ledger and the channels name this person. Never an email address or an Entra id. */
  name: string;
  /** What the person's directory calls them, where `name` is an id. It proves nothing, so only Teams shows it. */
  displayName?: string;
  channel: ChannelName;
  /** Someone who has taken a login that was another person's is `login#id`, which no policy can list. */
  github?: string;
  /** The logins that this person had before. Policy that lists one still means them. */
  formerLogins?: string[];
  entra?: string;
  /** Whether the entrance confirmed write access to the repository. */
  writer: boolean;
}

/** What stands for an Entra id in the ledger. Whoever has the id can work it out, and nobody can work back from it. */
export function digestOf(id: string): string {
  return sha256(id.toLowerCase()).slice(0, 8);
}

/** Names a person by what policy matches: two people can share a display name, and one can take another's. */
export function identified(actor: Actor, { approvers }: Pick<Policy, 'approvers'>): Actor {
  if (!actor.entra) return actor;
  const login = approvers.find(({ entra }) => sameId(entra, actor.entra))?.github?.replace(/#\d+$/, '');
  if (login) return { ...actor, name: login };
  const digest = digestOf(actor.entra);
  const isId = [`user-${digest}`, `application-${digest}`].includes(actor.name);
  return isId ? actor : { ...actor, name: `user-${digest}`, displayName: actor.name };
}
