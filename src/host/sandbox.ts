import type { Sandbox } from '../service/ports/sandbox';
import { type Env, setting } from './settings';

export async function openSandbox(
  env: Env,
  workDir: string,
  _getToken: (scope: string) => Promise<string>,
): Promise<Sandbox | undefined> {
  if (setting(env, 'SQUAD_SANDBOX')?.toLowerCase() === 'off') return undefined;
  return (await import('../adapters/sandbox/bubblewrap')).bubblewrap({ workDir });
}
