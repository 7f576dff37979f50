import { messageOf } from '../core/errors';
import { dispatchesOf, type Run, surveyOf } from '../core/run/state';
import { partitions } from './keys';
import type { SandboxJob } from './ports/sandbox';
import type { Services } from './services';

export function sandboxLimits(run: Run): Pick<SandboxJob, 'preparation' | 'timeoutSeconds' | 'memoryMb'> {
  const { setup, setupNetwork, timeoutSeconds, memoryMb } = surveyOf(run).policy.sandbox;
  return {
    preparation: { setup: setup ? { command: setup, network: setupNetwork } : undefined },
    timeoutSeconds,
    memoryMb,
  };
}

/** A run at rest may stay so for days. Its session holds nothing that its next command cannot make again. */
export async function releaseSession(services: Services, run: Run): Promise<void> {
  if (!dispatchesOf(run).some(({ commands }) => commands.length)) return;
  try {
    await (await services.sandbox())?.release(partitions.job(run));
  } catch (error) {
    services.log('sandbox-release-failed', { tenant: run.tenant, run: run.id, cause: messageOf(error) });
  }
}
