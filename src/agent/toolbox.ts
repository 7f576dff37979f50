import type { Assignment } from './assignment';
import { addDependency } from './tools/add-dependency';
import { askUser } from './tools/ask-user';
import { deleteFile } from './tools/delete-file';
import { editFile } from './tools/edit-file';
import { finish } from './tools/finish';
import { listFiles } from './tools/list-files';
import { moveFile } from './tools/move-file';
import { ownTool } from './tools/own';
import { readFile } from './tools/read-file';
import { run } from './tools/run';
import { search } from './tools/search';
import type { Tool } from './tools/tool';
import { writeFile } from './tools/write-file';
import { canWrite } from './veto';

export const WRITING_TOOLS = [writeFile, editFile, moveFile, deleteFile];

/** Only the tools that the role can use, always in the same order. */
export function toolsFor({ filesAtAll, scope, canRun, canAdd, canAsk, result, own }: Assignment): Tool[] {
  if (!filesAtAll) return [finishTool(result, false)];
  return [
    readFile,
    listFiles,
    search,
    ...(canWrite(scope) ? WRITING_TOOLS : []),
    ...(canRun ? [run] : []),
    ...(canAdd ? [addDependency] : []),
    ...(own?.specs.map(ownTool) ?? []),
    ...(canAsk ? [askUser] : []),
    finishTool(result, true),
  ];
}

const finishTools = new Map<string, Tool>();

/** Kept, since making its JSON Schema is much of the work of a call. */
function finishTool(result: Assignment['result'], withReport: boolean): Tool {
  const key = `${result} ${withReport}`;
  const tool = finishTools.get(key) ?? finish(result, withReport);
  finishTools.set(key, tool);
  return tool;
}
