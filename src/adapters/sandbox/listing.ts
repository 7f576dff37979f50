import { posix } from 'node:path';
import ignore, { type Ignore } from 'ignore';
import { pathFault } from '../../agent/paths';
import { textOf } from '../../agent/text';
import { foldersAbove, isTameGlob } from '../../core/folders';
import type { FileChange, FileMode, Snapshot } from '../../service/ports/repository';

/** Made by common tools, and wanted in no pull request even if the repository forgot to ignore them. */
const ALWAYS_IGNORED = ['node_modules/', '__pycache__/', '.pytest_cache/', '.mypy_cache/', '.ruff_cache/', '.venv/'];

/** The files that a job starts from. */
export interface Tree {
  /** Undefined if there is no such file. */
  modeOf(path: string): FileMode | undefined;
  read(path: string): Promise<Uint8Array | undefined>;
}

export async function treeOf(base: Snapshot, edits: FileChange[]): Promise<Tree> {
  const entries = await base.entries();
  const edited = new Map(edits.map((edit) => [edit.path, edit]));
  const modeOf = (path: string): FileMode | undefined => {
    const edit = edited.get(path);
    return edit ? edit.bytes && edit.mode : entries.get(path)?.mode;
  };
  return { modeOf, read: async (path) => modeOf(path) && (edited.get(path)?.bytes ?? base.read(path)) };
}

export interface Touched {
  path: string;
  /** Absent if the file is gone. */
  size?: number;
}

/** Reads the difference between two listings, leaving out what git would not report. */
export async function touchedFiles(records: string[], tree: Tree): Promise<Touched[]> {
  const touched = new Map<string, Touched>();
  for (const record of records) {
    // `comm` indents the lines that only the later listing has.
    const [, isLater, size, path] = /^(\t?)\w \d+ (\d+) \S+ \S+ \S+ (.+)$/s.exec(record) ?? [];
    if (path === undefined || pathFault(path)) continue;
    if (isLater) touched.set(path, { path, size: Number(size) });
    else if (!touched.has(path)) touched.set(path, { path });
  }
  const isIgnored = ignoreRules(tree);
  const kept: Touched[] = [];
  for (const file of touched.values()) if (tree.modeOf(file.path) || !(await isIgnored(file.path))) kept.push(file);
  return kept.sort((a, b) => (a.path < b.path ? -1 : 1));
}

/** As in git: the innermost `.gitignore` with an opinion decides, and nothing in an ignored folder comes back. */
function ignoreRules(tree: Tree): (path: string) => Promise<boolean> {
  const rules = new Map<string, Ignore>();
  const verdicts = new Map<string, boolean>();

  async function rulesOf(folder: string): Promise<Ignore> {
    let found = rules.get(folder);
    if (!found) {
      const text = textOf((await tree.read(posix.join(folder, '.gitignore'))) ?? new Uint8Array());
      const lines = [...(folder === '' ? ALWAYS_IGNORED : []), ...text.split(/\r?\n/).filter(isTameGlob)];
      found = ignore({ ignorecase: false, allowRelativePaths: true }).add(lines);
      rules.set(folder, found);
    }
    return found;
  }

  async function judge(path: string, slash: string): Promise<boolean> {
    for (const folder of ['', ...foldersAbove(path)].reverse()) {
      const relative = folder === '' ? path : path.slice(folder.length + 1);
      const { ignored, unignored } = (await rulesOf(folder)).test(relative + slash);
      if (ignored || unignored) return ignored;
    }
    return false;
  }

  return async (path) => {
    for (const folder of foldersAbove(path)) {
      if (!verdicts.has(folder)) verdicts.set(folder, await judge(folder, '/'));
      if (verdicts.get(folder)) return true;
    }
    return judge(path, '');
  };
}
