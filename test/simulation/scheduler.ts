import { setImmediate } from 'node:timers/promises';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';

export const START = Date.parse('2027-03-10T09:00:00Z');

/** Virtual time and seeded chance. Only one waiter runs at a time, so a seed always gives the same history. */
export class Scheduler {
  now = START;
  private readonly waiting: { at: number; wake: () => void }[] = [];
  private readonly generator;
  private spelled = { at: 0, iso: '' };

  constructor(seed: number) {
    this.generator = xoroshiro128plus(seed);
    this.generator.jump();
  }

  random = () => (this.generator.next() >>> 0) / 2 ** 32;
  chance = (probability: number) => this.random() < probability;
  between = (least: number, most: number) => least + Math.floor(this.random() * (most - least + 1));
  pick = <T>(options: T[]) => options[this.between(0, options.length - 1)];
  iso = () => {
    if (this.spelled.at !== this.now) this.spelled = { at: this.now, iso: new Date(this.now).toISOString() };
    return this.spelled.iso;
  };

  sleep = (ms: number, signal?: AbortSignal) =>
    new Promise<void>((wake, reject) => {
      if (signal?.aborted) return reject(signal.reason);
      signal?.addEventListener('abort', () => reject(signal.reason), { once: true });
      const at = this.now + Math.max(0, Math.ceil(ms));
      this.waiting.splice(this.waiting.findLastIndex((other) => other.at <= at) + 1, 0, { at, wake });
    });

  /** Lets time pass until `done` holds or the deadline comes. */
  async run(done: () => boolean, deadline: number) {
    for (await setImmediate(); !done() && this.waiting[0]?.at <= deadline; await setImmediate()) {
      const next = this.waiting.shift();
      this.now = next.at;
      next.wake();
    }
  }
}
