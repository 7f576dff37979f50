import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, vi } from 'vitest';
import { bubblewrap } from '../../../src/adapters/sandbox/bubblewrap';
import { scratch } from '../../agent/rig';
import { loopbackServer, sandboxContract, sessionOn } from './contract';

const sandbox = await bubblewrap({ workDir: join(scratch, 'sessions') });

it('is absent where bubblewrap is not installed', async () => {
  vi.stubEnv('PATH', scratch);
  const found = await bubblewrap({ workDir: scratch }).finally(() => vi.unstubAllEnvs());
  expect(found).toBeUndefined();
});

describe.skipIf(!sandbox)('bubblewrap', () => {
  sandboxContract(() => sandbox);

  it("has the host's node and python3, read-only", async () => {
    const versions = 'node -v; python3 -c "import sys, ssl, sqlite3; print(sys.version)"';
    const hostFile = join(scratch, 'written');
    const { output } = await sessionOn(sandbox)(
      `${versions}; for f in "$(command -v node)" "$(command -v python3)" /etc /; do test -w $f && echo $f; done; touch ${hostFile} 2>&-`,
    );
    expect(output).toBe(execFileSync('sh', ['-c', versions], { cwd: '/' }).toString());
    expect(existsSync(hostFile)).toBe(false);
  });

  it('gives the network to the set-up alone, and only if allowed', async () => {
    const { seen, command } = await loopbackServer();
    await sessionOn(sandbox, { preparation: { setup: { command, network: false } } })('true');
    expect(seen).toHaveLength(0);
    expect((await sessionOn(sandbox, { preparation: { setup: { command, network: true } } })(command)).exitCode).toBe(
      1,
    );
    expect(seen).toHaveLength(1);
  });

  it('limits the processes of a command, and their memory together', async () => {
    const run = sessionOn(sandbox);
    expect((await run('for n in $(seq 300); do sleep 20 & done; wait')).output).toContain('too many processes');
    const hold = `python3 -c "import time; held = b'x' * 80 * 2**20; time.sleep(20)" &`;
    expect((await run(`${hold.repeat(3)} wait`, { memoryMb: 200 })).output).toContain('memory limit');
    expect((await run('echo fine')).output).toBe('fine\n');
  });
});
