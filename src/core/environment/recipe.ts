import type { DependencyRequest, FetchFile, Project } from './environment';
import type { Manifests } from './manifests';

/** What a repository's own automation tells of how it is built. */
export interface Habits {
  /** For each CI job, its commands in order. */
  jobs: string[][];
  /** The commands of its set-up file. */
  setup: string[];
}

/** A request whose name and version have been checked, and whose folder is the project's or a member's. */
export interface Wanted extends DependencyRequest {
  folder: string;
}

export interface AddPlan {
  command: string;
  /** Manifests that were edited here, for managers that have no add command. */
  edits?: FetchFile[];
  manifests: string[];
  caution?: string;
}

/** How one kind of project is found and added to. */
export interface Recipe {
  find(repo: Manifests, habits: Habits): Promise<Project[]>;
  add(repo: Manifests, project: Project, wanted: Wanted): Promise<AddPlan>;
}

/**
 * Makes a project of each folder in turn, outermost first, unless an earlier project holds it as a member.
 * `make` gives nothing for a folder that is no project.
 */
export async function projectsAt(
  folders: string[],
  make: (folder: string, earlier: Project[]) => Promise<Project | undefined>,
): Promise<Project[]> {
  const projects: Project[] = [];
  const taken = new Set<string>();
  for (const folder of folders) {
    if (taken.has(folder) || projects.length > MAX_PROJECTS) continue;
    const project = await make(folder, projects);
    if (!project) continue;
    projects.push(project);
    for (const member of project.members) taken.add(member);
  }
  return projects;
}

/** Each project costs a fetch and an install before the first command. */
export const MAX_PROJECTS = 12;

/** The first number with up to one dot in a text: `20` of `>=20`, `3.12` of `3.12.1`. */
export function versionIn(text: string): string | undefined {
  return /\d{1,4}(\.\d{1,4})?/.exec(text)?.[0];
}
