import { LRUCache } from 'lru-cache';

/** A pure function that keeps its results. Seeds read and write the same few tables, which was a third of their time. */
export function remembered<Args extends unknown[], Result extends {}>(pure: (...args: Args) => Result) {
  const results = new LRUCache<string, Result>({ max: 2000 });
  return (...args: Args): Result => {
    const key = JSON.stringify(args);
    if (!results.has(key)) results.set(key, pure(...args));
    return structuredClone(results.get(key));
  };
}
