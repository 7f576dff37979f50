import type { SourceFiles } from './environment';
import { join, Manifests, textAt, unique } from './manifests';

/** The files from which a task runner takes what it runs. */
const TASK_FILES: Record<string, string[]> = {
  make: ['GNUmakefile', 'makefile', 'Makefile'],
  just: ['justfile', 'Justfile'],
  task: ['Taskfile.yml', 'Taskfile.yaml'],
  tox: ['tox.ini', 'tox.toml'],
  nox: ['noxfile.py'],
};

/**
 * The files in which a change has edited what a test command runs: a script of a `package.json`, a shell script or a
 * task runner's file. The command may start in any of the folders.
 */
export async function editedTestScripts(
  command: string,
  folders: string[],
  before: SourceFiles,
  after: SourceFiles,
): Promise<string[]> {
  const [old, now] = [new Manifests(before), new Manifests(after)];
  const edited = unique(folders).map(async (folder) => {
    const manifest = join(folder, 'package.json');
    const [was, is] = await Promise.all([old.json(manifest), now.json(manifest)]);
    const reached = wordsReached(command, was);
    const isEdited = reached.some((name) => textAt(was, 'scripts', name) !== textAt(is, 'scripts', name));
    const paths = reached
      .flatMap((word) => (/\.(ba)?sh$/.test(word) ? word : Object.hasOwn(TASK_FILES, word) ? TASK_FILES[word] : []))
      .map((name = '') => join(folder, name));
    const found = paths.map(async (path) => ((await old.text(path)) === (await now.text(path)) ? [] : path));
    // A member that is removed takes its tests with it, which shows in the result.
    return [isEdited && now.has(manifest) ? manifest : [], ...(await Promise.all(found))].flat();
  });
  return unique((await Promise.all(edited)).flat());
}

/** The words of a command and of every script that it starts, with the names of those scripts' hooks. */
function wordsReached(command: string, manifest: unknown): string[] {
  const wordsOf = (text: string): string[] => text.match(/[\w:./-]+/g) ?? [];
  const reached = new Set(wordsOf(command));
  for (const name of reached) {
    const script = textAt(manifest, 'scripts', name);
    if (script) for (const word of [`pre${name}`, `post${name}`, ...wordsOf(script)]) reached.add(word);
  }
  return [...reached];
}
