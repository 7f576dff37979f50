import { at, entriesAt, join, listAt, type Manifests, textAt } from './manifests';

const MAX_FILES = 60;
const OTHER_CI = /^(azure-pipelines[^/]*|\.gitlab-ci|\.circleci\/config|\.travis)\.ya?ml$/;

/** A job's steps, with those of the repository's own composite actions in place of the steps that use them. */
export async function stepsOf(repo: Manifests, job: unknown): Promise<unknown[]> {
  const expanded = listAt(job, 'steps').map(async (step) => {
    const uses = textAt(step, 'uses');
    const [action] = uses.startsWith('./') ? repo.within(join('', uses), ['action.yml', 'action.yaml']) : [];
    const inner = action ? listAt(await repo.yaml(action), 'runs', 'steps') : [];
    return inner.length > 0 ? inner : [step];
  });
  return (await Promise.all(expanded)).flat();
}

/** The commands of each job that checks a change, in order. Jobs that release or deploy build for other reasons. */
export async function readJobs(repo: Manifests): Promise<string[][]> {
  const workflows = repo
    .under('.github/workflows')
    .filter((path) => /\.ya?ml$/.test(path) && !/release|publish|deploy|copilot-setup/i.test(path))
    .slice(0, MAX_FILES);
  const jobs = (await Promise.all(workflows.map((path) => repo.yaml(path)))).flatMap((file) => entriesAt(file, 'jobs'));
  const ours = jobs
    .filter(([name]) => !/release|publish|deploy/i.test(name))
    .map(async ([, job]) => (await stepsOf(repo, job)).map((step) => textAt(step, 'run')).filter(Boolean));
  const others = repo
    .named(/\.ya?ml$/)
    .filter((path) => OTHER_CI.test(path))
    .slice(0, MAX_FILES)
    .map(async (path) => commandsIn(await repo.yaml(path), 0));
  const all = await Promise.all([...ours, ...others]);
  // The recipes search these with expressions whose time grows as the square of a line's length.
  return all.map((commands) => commands.map((command) => command.replace(/^(.{500}).+/gm, '$1')));
}

/** Other CI systems nest their steps in many ways, and keep commands under a few keys. */
function commandsIn(data: unknown, depth: number): string[] {
  if (depth > 12) return [];
  return entriesAt(data).flatMap(([key, value]) => {
    const texts = [at(data, key)].flat().filter((each) => typeof each === 'string');
    const isCommand = /^(run|command|bash|pwsh|install|(before_)?script)$/.test(key) && texts.length > 0;
    return isCommand ? texts : commandsIn(value, depth + 1);
  });
}
