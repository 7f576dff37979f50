import { loadCatalog } from '../../src/adapters/model/catalog';
import { loadTemplates } from '../../src/adapters/role-texts';
import { Transient } from '../../src/core/errors';
import type { Policy } from '../../src/core/policy/policy';
import { background } from '../../src/host/background';
import { LostReply, type ModelReply, type Prompt } from '../../src/service/ports/model';
import type { Services } from '../../src/service/services';
import { sweep } from '../../src/service/sweep';
import { memoryGitHub, REPO } from './memory-github';
import { memoryStore } from './memory-store';
import type { Scheduler } from './scheduler';

export const MODEL = 'claude-sonnet-5.5';
export const catalog = loadCatalog({});
const templates = loadTemplates();
const NEVER = new Promise<never>(() => {});
const installations = { accounts: async () => [], repositories: async () => [REPO], deliveries: async () => [] };
const SWEEP_MS = 60_000;

/** The chance of each fault, for each call that it can strike. */
export interface Weather {
  crash: number;
  refuse: number;
  landThenTimeOut: number;
  /** A call outlasts its step's lease, so that another instance performs the same step meanwhile. */
  stall: number;
  loseWakeUp: number;
}

export const CALM: Weather = { crash: 0, refuse: 0, landThenTimeOut: 0, stall: 0, loseWakeUp: 0 };

export type Responder = (role: string, prompt: Prompt) => ModelReply;

/** Two instances of the real service over one store, one repository and one model, with faults between them. */
export class World {
  readonly store = memoryStore();
  readonly github;
  readonly instances: { services: Services; died: Promise<void> }[] = [];
  readonly faults: Record<string, number> = {};
  readonly logs: string[] = [];
  weather = CALM;
  private started = 0;

  constructor(
    readonly time: Scheduler,
    readonly policy: Policy,
    readonly respond: Responder,
  ) {
    this.github = memoryGitHub({ 'README.md': '# Shop\n' }, time.iso);
    this.start(0);
    this.start(1);
  }

  /** Calls an entrance as a client would, and again until it gets an answer. */
  async call<T>(entrance: (services: Services) => Promise<T>): Promise<T> {
    for (;;) {
      const { services, died } = this.time.pick(this.instances);
      const answered = await Promise.race([entrance(services).then((value) => ({ value }), this.onlyOutages), died]);
      if (answered) return answered.value;
      await this.time.sleep(5000);
    }
  }

  private onlyOutages = (error: unknown) => {
    if (!(error instanceof Transient)) throw error;
  };

  private strikes(fault: keyof Weather) {
    const struck = this.time.chance(this.weather[fault]);
    if (struck) this.faults[fault] = (this.faults[fault] ?? 0) + 1;
    return struck;
  }

  private start(slot: number) {
    const { time } = this;
    let dead = false;
    let onDeath: () => void;
    const died = new Promise<void>((resolve) => {
      onDeath = resolve;
    });
    // A dead process runs no more code, not even a `finally`.
    const passes = async (ms: number) => {
      await time.sleep(this.strikes('stall') ? time.between(90_000, 200_000) : ms);
      if (!dead && this.strikes('crash')) {
        dead = true;
        onDeath();
        void time.sleep(time.between(1000, 30_000)).then(() => this.start(slot));
      }
      if (dead) await NEVER;
    };
    const across = async <T>(work: () => Promise<T>, ms: number, lost = new Transient('The reply was cut off.')) => {
      await passes(time.between(1, ms));
      if (this.strikes('refuse')) {
        throw time.pick([new Transient('429', 2000), new Transient('403, rate limited', 60_000), new Transient('500')]);
      }
      const result = await work();
      await passes(time.between(1, ms));
      if (this.strikes('landThenTimeOut')) throw lost;
      return result;
    };
    const remote = <Port extends object>(port: Port, ms: number, local: string[] = []) =>
      Object.fromEntries(
        Object.entries(port).map(([name, method]) => [
          name,
          local.includes(name) ? method : (...args) => across(() => method(...args), ms),
        ]),
      ) as Port;

    const repository = { ...remote(this.github.repository, 150, ['snapshot']), forge: remote(this.github.forge, 150) };
    const call = (_model, role, prompt) =>
      across(async () => this.respond(role, prompt), 4000, new LostReply('The reply was cut off.'));
    const jobs = background(() => services);
    const services = {
      store: remote(this.store, 10, ['listBlobs', 'listPartitions']),
      clock: { now: time.iso, sleep: (ms, signal) => time.sleep(ms, signal).then(() => (dead ? NEVER : undefined)) },
      tenants: ['acme'],
      defaultPolicy: this.policy,
      process: `instance-${this.started++}`,
      hasEnded: () => false,
      templates: async () => templates,
      catalog: async () => catalog,
      models: async () => ({ port: { call }, deployment: { defaultModel: MODEL, tiers: {}, available: [MODEL] } }),
      repository: async () => repository,
      installations: async () => installations,
      sandbox: async () => undefined,
      channels: async () => [],
      wake: async (job) => (this.strikes('loseWakeUp') ? undefined : jobs.wake(job)),
      log: (event, fields) => void this.logs.push(`${time.iso()} ${event} ${JSON.stringify(fields)}`),
    } as Services;
    this.instances[slot] = { services, died };
    void (async () => {
      for (;;) {
        await services.clock.sleep(time.between(SWEEP_MS / 2, SWEEP_MS * 1.5));
        await sweep(services);
      }
    })();
  }
}
