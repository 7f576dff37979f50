import type { DependencyRequest, FetchFile, Project } from './environment';
import type { Manifests } from './manifests';
import { lines, words } from './shell';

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
  let tried = 0;
  for (const folder of folders) {
    if (taken.has(folder)) continue;
    if (projects.length > MAX_PROJECTS || ++tried > MAX_TRIED) break;
    const project = await make(folder, projects);
    if (!project) continue;
    projects.push(project);
    for (const member of project.members) taken.add(member);
  }
  return projects;
}

/** Each project costs a fetch and an install before the first command. */
export const MAX_PROJECTS = 12;
const MAX_TRIED = 100;

/** The first number with up to one dot in a text: `20` of `>=20`, `3.12` of `3.12.1`. */
export function versionIn(text: string): string | undefined {
  return /\d{1,4}(\.\d{1,4})?/.exec(text)?.[0];
}

/** Stands for the version in an edited manifest until the fetch sandbox has asked the registry. */
export const NEWEST = 'SQUAD_NEWEST_VERSION';

/** Sets `newest` to what `ask` prints, and writes it into the files. */
export function fillInNewest(ask: string, files: string[]): string {
  return lines(
    `newest=$(${ask})`,
    `[[ $newest =~ ^[0-9][0-9A-Za-z.+!_-]*$ ]] || { echo 'Could not find a version of that package.'; exit 1; }`,
    files.length > 0 && `sed -i "s/${NEWEST}/$newest/" ${words(files.map((file) => `./${file}`))}`,
  );
}

/** The text with a part replaced. What goes in gets the text's own line endings. */
export function spliced(text: string, start: number, end: number, part: string): string {
  return text.slice(0, start) + (text.includes('\r\n') ? part.replaceAll('\n', '\r\n') : part) + text.slice(end);
}

/** The text with lines added at its end. */
export function appended(text: string, part: string): string {
  return spliced(text, text.length, text.length, `${/(^\ufeff?|\n)$/.test(text) ? '' : '\n'}${part}\n`);
}
