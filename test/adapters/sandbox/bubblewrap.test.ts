import { join } from 'node:path';
import { describe, expect, it, vi } from 'vitest';
import { bubblewrap } from '../../../src/adapters/sandbox/bubblewrap';
import { scratch } from '../../agent/rig';
import { sandboxContract } from './contract';
import { sessionOn } from './rig';

const sandbox = await bubblewrap({ workDir: join(scratch, 'sessions') });

it('is absent where bubblewrap is not installed', async () => {
  vi.stubEnv('PATH', scratch);
  const found = await bubblewrap({ workDir: scratch }).finally(() => vi.unstubAllEnvs());
  expect(found).toBeUndefined();
});

describe.skipIf(!sandbox)('bubblewrap', () => {
  sandboxContract(() => sandbox);

  it('limits the memory of all processes together, and goes on afterwards', async () => {
    const run = sessionOn(sandbox, { memoryMb: 200 });
    const hold = `node -e "held = Buffer.alloc(80 * 2 ** 20, 1); setTimeout(() => held, 60000)" &`;
    expect(await run(`${hold.repeat(3)} wait`)).toMatchObject({
      exitCode: 137,
      output: expect.stringContaining('memory limit'),
    });
    expect(await run.output('echo fine')).toBe('fine\n');
  });
});
