import { z } from 'zod';
import { repoPath } from '../paths';
import { vetoWrite } from '../veto';
import { checkPlace } from './existing';
import { removeFile } from './save-file';
import { defineTool } from './tool';

export const deleteFile = defineTool({
  name: 'delete_file',
  description: 'Delete a file.',
  input: z.object({ path: z.string() }),
  async run(input, turn) {
    const path = repoPath(input.path);
    await vetoWrite(turn.workspace, turn.scope, path);
    await checkPlace(turn.workspace, path);
    await removeFile(turn, path);
    return `Deleted ${path}.`;
  },
});
