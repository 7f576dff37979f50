import { posix } from 'node:path';
import { squadOfKey } from '../federation/parts';
import { approvalsOf, type Change } from './change';
import { listed } from './push-reasons';
import { type Done, resultOf } from './stages/delegate';
import { dispatchesOf, type Run } from './state';

// What a reader of the change would not expect from its request and its plan, and should see first.

/** The plans that a person approved in this turn and that still stand: the latest of each sub-squad. */
export function approvedPlans(run: Run): Done<'plan'>[] {
  const approved = dispatchesOf(run).filter(
    ({ id, order }) =>
      order.result === 'plan' && approvalsOf(run, id).some(({ kind, stage }) => stage === 'plan' && kind !== 'risk'),
  );
  const latest = new Map(approved.map((work) => [squadOfKey(work.id), work]));
  return [...latest.values()].flatMap((work) => resultOf(work, 'plan') ?? []);
}

/**
 * The paths that a plan's words do not name. It names a file by its path or by the end of it, such as `cart.ts`, and
 * names all that is in a folder by `src/cart/` or `src/cart/*`.
 */
export function pathsOutside(plan: string, paths: string[]): string[] {
  const text = plan.replace(/\\(?=[_*[\]])/g, '').replaceAll('\\', '/');
  const quoted = [...text.matchAll(/`([^`\n]+)`/g)].map(([, span = '']) => span);
  const words = [...quoted, ...text.split(/[\s`"<>,;|]+/), ...text.split(/[\s`"'<>,;|()[\]#:]+/)];
  const named = new Set(
    words.map((word) => word.replace(/^(\*\*|\.?\/)+|(?<!\/\*?)[*.,:!?]{1,5}$/g, '').replace(/\/\*{1,2}$/, '/')),
  );
  return paths.filter((path) => {
    const parts = path.split('/');
    const names = parts.flatMap((_, at) => [
      parts.slice(at).join('/'),
      ...(at ? [`${parts.slice(0, at).join('/')}/`] : []),
    ]);
    return !names.some((name) => named.has(name));
  });
}

/** By the folder or the name, as test runners of the common languages find them. */
function isTestPath(path: string): boolean {
  return (
    /(^|[/._-])(tests?|specs?|e2e|cy)[/._-]|\.feature$/i.test(path) || /[a-z\d](Tests?|Specs?|IT)(\/|\.\w+$)/.test(path)
  );
}

export function surprisesIn({ files, edits, unplanned = [] }: Change): string[] {
  const tests = files.map(({ path }) => path).filter(isTestPath);
  const kept = new Set(tests.filter((path) => edits[path]?.blob).map((path) => posix.basename(path)));
  // A test that has only moved to another folder still runs.
  const deleted = tests.filter((path) => !edits[path]?.blob && !kept.has(posix.basename(path)));
  return [
    ...(deleted.length ? [`Deletes tests: ${listed(deleted)}.`] : []),
    ...(unplanned.length ? [`Changes files that the approved plan does not name: ${listed(unplanned)}.`] : []),
  ];
}
