/** A repository on GitHub is its id. Its names and its installation are as they were last seen. */
interface HostedRepo {
  kind: 'github';
  owner: string;
  name: string;
  installation: number;
  /** Both are absent from what format 1 stored, which knew a repository by its name. */
  id?: number;
  /** The id of the account that owned it. Under another account it is another repository. */
  account?: number;
  /** The key that it keeps from format 1. */
  key?: string;
  /** Its earlier names, as `owner/name`, oldest first. Policy that was written for them still holds it. */
  formerNames?: string[];
  /** Its first name had been another repository's, for which policy may have been written. */
  tookName?: boolean;
}

export type RepoRef = { kind: 'git'; path: string } | HostedRepo;

export function repoName(repo: RepoRef): string {
  return repo.kind === 'git' ? repo.path : `${repo.owner}/${repo.name}`;
}

/** The repository event behind an unattended run, as `state.json` records it. */
export interface Trigger {
  source: string;
  ref: string;
  eventId: string;
  actor: string;
  receivedAt: string;
}
