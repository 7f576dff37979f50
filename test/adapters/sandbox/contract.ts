import { randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, it, onTestFinished, vi } from 'vitest';
import { listenOnLoopback } from '../../../src/host/loopback';
import { role, scratch, snapshotWith } from '../../agent/rig';

const FILES = {
  'sum.js': 'module.exports = (a, b) => a - b;\n',
  'sum.test.js': "require('node:assert').equal(require('./sum')(1, 2), 3);\n",
  'run.sh': { mode: '100755', content: '#!/bin/sh\necho ran\n' },
  'docs/a.md': 'a\n',
  '@odd name.txt': 'odd\n',
  alias: { mode: '120000', content: 'docs/a.md' },
  vendor: { mode: '160000' },
  '.gitignore': 'out/\r\n*.log\r\n',
  'docs/.gitignore': '!keep.log\n',
  'tracked.log': 'old\n',
  '.env': 'CANARY-IN-REPO',
};

export const edit = (path, text) => ({ path, mode: '100644', bytes: text === undefined ? text : Buffer.from(text) });

/** Runs commands in one new session. */
export function sessionOn(sandbox, defaults = {}) {
  const job = { session: randomUUID(), base: snapshotWith(FILES), edits: [], timeoutSeconds: 30, memoryMb: 1024 };
  const run = (command, overrides = {}) => sandbox.run({ ...job, ...defaults, command, ...overrides });
  return Object.assign(run, job);
}

/** A server on loopback, and a command that tries to reach it. */
export async function loopbackServer() {
  const seen = [];
  const server = createServer((request, response) => response.end(String(seen.push(request.url))));
  const origin = await listenOnLoopback(server);
  onTestFinished(() => void server.close());
  return { seen, command: `node -e "fetch('${origin}/').then((r) => r.text())"` };
}

export function sandboxContract(sandboxOf) {
  it('runs node and python on the base with the edits laid over it', async () => {
    const run = sessionOn(sandboxOf());
    expect(await run('node sum.test.js')).toMatchObject({ exitCode: 1, output: expect.stringContaining('-1 == 3') });
    const edits = [edit('sum.js', 'module.exports = (a, b) => a + b;'), edit('tracked.log')];
    const command = `node sum.test.js && ./run.sh && cat alias @odd* && python3 -c 'print("é")' && ! test -e tracked.log`;
    expect(await run(command, { edits })).toEqual({ exitCode: 0, output: 'ran\na\nodd\né\n', changes: [] });
  });

  it('reports what changed, without ignored files and without following links', async () => {
    const hostFile = join(scratch, 'linked.txt');
    writeFileSync(hostFile, 'CANARY-ON-HOST');
    const { changes } = await sessionOn(sandboxOf())(`
      mkdir out node_modules; touch out/a node_modules/a a.log docs/keep.log sum.js .env.local; mkfifo pipe
      echo new > tracked.log; rm docs/a.md; chmod -x run.sh; ln -s ${hostFile} leak; printf '\\0\\377' > ${'n'.repeat(120)}`);
    expect(changes.map(({ path, mode, bytes }) => [path, mode, bytes?.toString('latin1')])).toEqual([
      ['docs/a.md', '100644', undefined],
      ['docs/keep.log', '100644', ''],
      ['leak', '120000', hostFile],
      ['n'.repeat(120), '100644', '\0\xff'],
      ['run.sh', '100644', FILES['run.sh'].content],
      ['tracked.log', '100644', 'new\n'],
    ]);
  });

  it("starts each command from the job's files, and leaves the snapshot alone", async () => {
    const run = sessionOn(sandboxOf());
    const edits = [edit('extra', 'x'), edit('tracked.log')];
    await run('echo x >> sum.js; rm -r docs; ln -s /tmp docs; touch stray; mkdir out; touch out/kept', { edits });
    const { output } = await run('cat sum.js docs/a.md tracked.log; ls -d extra stray out/* 2> /dev/null');
    expect(output).toBe(`${FILES['sum.js']}a\nold\nout/kept\n`);
    expect(readFileSync(join(await run.base.directory(), 'sum.js'), 'utf8')).toBe(FILES['sum.js']);
  });

  it('sets up once, on the base alone, and again after a release', async () => {
    const setup = { command: 'mkdir -p out; ls sum.js extra >> out/seen 2> /dev/null; echo broken; exit 3' };
    const run = sessionOn(sandboxOf(), {
      preparation: { setup: { ...setup, network: false } },
      edits: [edit('extra', 'x')],
    });
    await run('echo used >> out/seen');
    expect((await run('cat out/seen')).output).toBe(
      '[The set-up command failed with exit code 3: broken\n]\nsum.js\nused\n',
    );
    await sandboxOf().release(run.session);
    expect((await run('cat out/seen')).output).not.toContain('used');
  });

  it("hides the service's environment, host files, secret files and loopback servers", async () => {
    vi.stubEnv('SQUAD_TEST_SECRET', 'CANARY-IN-ENV');
    onTestFinished(() => void vi.unstubAllEnvs());
    const hostFile = join(scratch, 'canary.txt');
    writeFileSync(hostFile, 'CANARY-ON-HOST');
    const server = await loopbackServer();
    const run = sessionOn(sandboxOf(), { edits: [edit('new.pem', 'CANARY-IN-EDIT')] });
    const { output } = await run(
      `grep -aoh -e HOME= -e CANARY /proc/[0-9]*/environ; cat ${hostFile} .env new.pem; ${server.command}`,
    );
    expect(output).toMatch(/HOME=[\s\S]*canary.txt: No such file[\s\S]*ECONNREFUSED/);
    expect(output).not.toContain('CANARY');
    expect(server.seen).toEqual([]);
  });

  it('ends a command and what it started at the time limit', async () => {
    const run = sessionOn(sandboxOf());
    const command = "mkdir out; setsid sh -c 'while :; do echo >> out/beat; sleep 0.05; done' & echo started; sleep 60";
    expect(await run(command, { timeoutSeconds: 1 })).toEqual({ output: 'started\n', changes: [] });
    expect((await run('sleep 60 & rm out/beat && sleep 0.2 && ! test -e out/beat && exit 7')).exitCode).toBe(7);
  });

  it('bounds memory, output and the changes read back', async () => {
    const run = sessionOn(sandboxOf());
    const greedy = await run('python3 -c "bytearray(400 * 2**20)"', { memoryMb: 200 });
    expect(greedy.output).toContain('MemoryError');
    const { output, changes } = await run('seq 300000; truncate -s 30M big; touch small');
    expect(output.length).toBeLessThan(17_000);
    expect(output).toMatch(/^1\n2\n[\s\S]*output was cut[\s\S]*\n300000\n\n\[No change was kept.*largest: big/);
    expect(changes).toEqual([]);
  });

  it("drops a command's changes outside the role's scope", async () => {
    const limits = { port: sandboxOf(), session: randomUUID(), timeoutSeconds: 30, memoryMb: 1024 };
    const writer = role(FILES, { scope: { writes: 'root', roots: ['docs/'] } }, limits);
    const command = 'echo b > docs/b.md; echo x > sum.js; rm run.sh; ln -s a.md docs/link; exit 2';
    const { outputs, commands, refusals } = await writer.reply([['run', { command }]]);
    expect(commands).toEqual([{ command, exitCode: 2, files: expect.stringMatching(/^[0-9a-f]{64}$/) }]);
    expect(Object.keys(writer.edits)).toEqual(['docs/b.md']);
    expect(outputs[0]).toMatch(/kept: docs\/b.md.*\n.*dropped: run.sh .* docs\/link .* sum.js /);
    expect(refusals).toHaveLength(1);
    expect(await writer.call('run', { command: './run.sh; cat docs/b.md' })).toBe('Exit code 0.\nran\nb');
  });

  it('keeps two jobs of one session apart', async () => {
    const run = sessionOn(sandboxOf());
    const outcomes = await Promise.all(['a', 'b'].map((text) => run('cat mine', { edits: [edit('mine', text)] })));
    expect(outcomes.map(({ output }) => output)).toEqual(['a', 'b']);
  });
}
