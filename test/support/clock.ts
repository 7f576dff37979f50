/** A `Clock` that stands still until a test moves it. Give it to `makeServices`. */
export function virtualClock(start = '2026-07-01T00:00:00Z') {
  let now = Date.parse(start);
  const sleepers = new Set<{ until: number; wake: () => void }>();
  return {
    now: () => new Date(now).toISOString(),
    sleep: (ms: number, signal?: AbortSignal) =>
      new Promise<void>((resolve, reject) => {
        signal?.throwIfAborted();
        if (ms <= 0) return resolve();
        const abort = () => sleepers.delete(sleeper) && reject(signal.reason);
        const sleeper = { until: now + ms, wake: () => resolve(signal?.removeEventListener('abort', abort)) };
        sleepers.add(sleeper);
        signal?.addEventListener('abort', abort, { once: true });
      }),
    /** Milliseconds until the first sleeper is due. Infinity if nothing sleeps. */
    untilNext: () => Math.min(...[...sleepers].map(({ until }) => until - now)),
    advance(ms: number) {
      now += ms;
      for (const sleeper of sleepers) if (sleeper.until <= now && sleepers.delete(sleeper)) sleeper.wake();
    },
  };
}
