import { setTimeout } from 'node:timers/promises';
import { Transient } from '../../core/errors';
import { sha256 } from '../../core/hash';
import type { Sandbox, SandboxJob, SandboxOutcome } from '../../service/ports/sandbox';
import { Job, SessionBusy } from './job';
import { treeOf } from './listing';
import { type Machine, SessionLost } from './step-machine';

const MAX_RESTARTS = 2;
const MAX_WAIT_MS = 240_000;

/** Session ids can hold any character and can name a repository, so only their hash leaves the service. */
const nameOf = (session: string): string => sha256(session).slice(0, 40);

/** A sandbox on any machine. Jobs of one session take turns, whichever process they come from. */
export function sandboxOn(machine: Machine): Sandbox {
  async function run(job: SandboxJob): Promise<SandboxOutcome> {
    const tree = await treeOf(job.base, job.edits);
    const deadline = Date.now() + MAX_WAIT_MS;
    for (let restarts = 0; ; ) {
      try {
        return await new Job(machine, nameOf(job.session), job, tree).run();
      } catch (error) {
        if (error instanceof SessionBusy) {
          if (Date.now() > deadline) throw new Transient('The sandbox session is busy with another command.');
          await setTimeout(machine.pauseSeconds * 100);
        } else if (!(error instanceof SessionLost)) throw error;
        else if (++restarts > MAX_RESTARTS) {
          throw new Transient("The sandbox session keeps being reset. Check the pool's lifetime and memory.");
        }
      }
    }
  }
  const fetch = () => Promise.reject(new Transient('This sandbox cannot fetch.'));
  return { run, fetch, release: (session) => machine.release(nameOf(session)) };
}
