import { dotnet } from './dotnet';
import type { Environment, Manager, Project, SourceFiles } from './environment';
import { go } from './go';
import { gradle } from './gradle';
import { imageFor, lacksPrograms } from './images';
import { depth, Manifests, unique } from './manifests';
import { maven } from './maven';
import { node } from './node';
import { python } from './python';
import { MAX_PROJECTS, type Recipe } from './recipe';
import { rust } from './rust';
import { readSetupFile } from './setup-files';
import { readJobs } from './workflows';

/** In the order of their installs: a Python or Node package may build an extension in Rust. */
export const RECIPES: [Recipe, ...Manager[]][] = [
  [rust, 'cargo'],
  [go, 'go'],
  [node, 'npm', 'pnpm', 'yarn', 'berry'],
  [python, 'uv', 'poetry', 'pip'],
  [maven, 'maven'],
  [gradle, 'gradle'],
  [dotnet, 'dotnet'],
];

/** Finds what a commit needs in order to be built and tested. No file, however broken, makes it throw. */
export async function detectEnvironment(files: SourceFiles): Promise<Environment> {
  const repo = new Manifests(files);
  const [setupFile, jobs] = await Promise.all([readSetupFile(repo), readJobs(repo)]);
  const habits = { jobs, setup: setupFile?.written ?? [] };
  const found = (await Promise.all(RECIPES.map(([recipe]) => recipe.find(repo, habits)))).flat();
  const projects = withinLimit(repo, found).map((project) => ({
    ...project,
    version: setupFile?.versions[project.ecosystem] ?? project.version,
  }));
  const isImageShort = setupFile?.image !== undefined && lacksPrograms(setupFile.image, projects);
  if (isImageShort) {
    repo.unused.push(`${setupFile.path}: the image is not used, because it lacks programs that the projects need.`);
  }
  return {
    projects,
    setup: setupFile?.commands ?? [],
    variables: setupFile?.variables ?? {},
    image: (isImageShort ? undefined : setupFile?.image) ?? imageFor(projects),
    setupFile: setupFile?.path,
    unused: unique(repo.unused).sort(),
  };
}

/** Keeps those with tests, then the outermost. */
function withinLimit(repo: Manifests, found: Project[]): Project[] {
  if (found.length <= MAX_PROJECTS) return found;
  const ranked = [...found].sort((a, b) => Number(!a.test) - Number(!b.test) || depth(a.folder) - depth(b.folder));
  const left = ranked.slice(MAX_PROJECTS);
  const folders = left.map(({ folder }) => folder || '.').join(', ');
  repo.unused.push(`Only ${MAX_PROJECTS} projects are set up. Among those left out: ${folders}.`);
  return found.filter((project) => !left.includes(project));
}
