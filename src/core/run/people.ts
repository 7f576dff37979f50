export type ChannelName = 'cli' | 'github' | 'teams' | 'http' | 'mcp' | 'timer';

/** Someone whom an entrance has authenticated. */
export interface Actor {
  /** How the ledger and the channels name this person. Never an email address or an Entra id. */
  name: string;
  channel: ChannelName;
  /** Someone who has taken a login that was another person's is `login#id`, which no policy can list. */
  github?: string;
  /** The logins that this person had before. Policy that lists one still means them. */
  formerLogins?: string[];
  entra?: string;
  /** Whether the entrance confirmed write access to the repository. */
  writer: boolean;
}
