import { readdir, readFile } from 'node:fs/promises';
import { join, relative, sep } from 'node:path';
import type { LocalAccess } from '../../service/ports/repository';
import { branchHead } from './branches';
import { mergedInto } from './merged';

/** The plain files under a folder that `wanted` picks, by their path from it. Links in it are not followed. */
export async function filesIn(folder: string, wanted: (path: string) => boolean): Promise<Map<string, Uint8Array>> {
  const files = new Map<string, Uint8Array>();
  const entries = await readdir(folder, { recursive: true, withFileTypes: true }).catch(
    (error: NodeJS.ErrnoException) => {
      if (error.code === 'ENOENT' || error.code === 'ENOTDIR') return [];
      throw error;
    },
  );
  for (const entry of entries.filter((each) => each.isFile())) {
    const file = join(entry.parentPath, entry.name);
    const path = relative(folder, file).replaceAll(sep, '/');
    if (wanted(path)) files.set(path, await readFile(file));
  }
  return files;
}

export function localAccess(dir: string): LocalAccess {
  return {
    workingFiles: (folder, wanted) => filesIn(join(dir, folder), wanted),
    originHead: (branch) => branchHead(dir, branch, 'refs/remotes/origin'),
    mergedInto: (branch, commits) => mergedInto(dir, branch, commits),
  };
}
