import { squadOfKey } from '../../federation/parts';
import type { Diff } from '../actions';
import { type Change, changeOf } from '../change';
import type { Flow, Progress } from '../flow';
import type { Attachment, Stage } from '../gates';
import type { Action } from '../state';

/** The project files as they differ from the base at this point of the pipeline. */
export function* currentDiff(flow: Flow, stage: Stage, name: string, whole = false): Progress<Change> {
  yield* flow.act(stage, `${name}-diff`, 'diff', whole ? { whole } : {});
  return changeOf(flow.run.work[flow.key(stage, `${name}-diff`)] as Action<'diff'>) as Change;
}

/** Whether a role that comes before this point of the pipeline has changed a project file since that version. */
export function changedSince(flow: Flow, version: number, whole: boolean): boolean {
  return flow.passed.some(({ id, wroteAt = 0 }) => wroteAt > version && (whole || squadOfKey(id) === flow.part?.name));
}

export function diffAttachment(diff: Diff): Attachment | undefined {
  return diff.files.length ? { label: 'The change', format: 'diff', blob: diff.blob } : undefined;
}

export function diffLine({ files }: Diff): string {
  if (!files.length) return 'No project file changed.';
  const sum = (side: 'added' | 'removed'): number => files.reduce((total, file) => total + file[side], 0);
  const names = files.slice(0, 5).map(({ path }) => path);
  const more = files.length > names.length ? ` and ${files.length - names.length} more` : '';
  return `Changed ${names.join(', ')}${more} (+${sum('added')} -${sum('removed')}).`;
}
