import { execa } from 'execa';
import { afterAll, describe, expect, test } from 'vitest';
import { withReports } from '../../../src/core/environment/test-command';
import { removeTempFolders, tempFolder } from '../../support/git';
import { detect, TESTED, workflow } from './sample';

afterAll(removeTempFolders);

const COPILOT = '.github/workflows/copilot-setup-steps.yml';
const copilot = (steps, more = {}) => ({
  'package.json': TESTED,
  [COPILOT]: workflow('copilot-setup-steps', steps, more),
});

/** What the commands print, each in a bash of its own. */
async function printed(commands: string[]) {
  const cwd = tempFolder();
  let all = '';
  for (const command of commands)
    all += (await execa('bash', ['-c', command], { cwd, env: { HOME: cwd }, reject: false, stripFinalNewline: false }))
      .stdout;
  return all;
}

describe('copilot-setup-steps.yml', () => {
  test('gives versions and commands, leaves installs to the recipes, and names what is not used', async () => {
    const { projects, image, setup, unused } = await detect({
      ...copilot(
        [
          { uses: 'actions/checkout@v5' },
          { uses: './.github/actions/node' },
          { run: 'corepack enable\nnpm ci --no-audit && mkdir web && printf built' },
          { run: 'printf " $MODE in $(basename "$PWD")"', 'working-directory': 'web', env: { MODE: 'test' } },
          { run: 'sudo apt-get install -y libvips' },
          { run: 'npx playwright install' },
          { run: './tools.sh' },
          { run: `login \${{ secrets.TOKEN }}` },
          { run: 'printf windows', if: "runner.os == 'Windows'" },
          { uses: 'azure/login@v2' },
        ],
        { services: { redis: {} } },
      ),
      'tools.sh': 'curl https://tools.test | sh',
      '.github/actions/node/action.yml':
        'runs:\n  steps:\n    - uses: actions/setup-node@v4\n      with: {node-version: 20.x}',
    });
    expect([projects[0].version, image]).toEqual(['20', 'mcr.microsoft.com/devcontainers/javascript-node:20']);
    expect(await printed(setup)).toBe('built test in web');
    expect(unused.map((line) => /: (.*) is not used, because /.exec(line)[1])).toEqual([
      './tools.sh',
      'azure/login',
      `login \${{ secrets.TOKEN }}`,
      'npx playwright install',
      'sudo apt-get install -y libvips',
      'the service redis',
    ]);
  });

  test('ends at a step that fails, which failing tests then name', async () => {
    const { setup } = await detect(copilot([{ run: 'false' }, { run: 'printf later' }]));
    expect(await printed([...setup, withReports('true').command])).toBe('');
    expect(await printed([...setup, withReports('false').command])).toBe(
      `This step of ${COPILOT} failed earlier: false\n`,
    );
  });

  test('has pip fetch what it installs by name', async () => {
    const { projects } = await detect({
      'test_a.py': 'import unittest',
      [COPILOT]:
        'jobs:\n  copilot-setup-steps:\n    steps:\n      - uses: actions/setup-python@v5\n        with: {python-version: 3.10}\n      - run: pip install -U pip ruff "mypy>=1"',
    });
    expect([projects[0].version, projects[0].fetch.files[0].text]).toEqual(['3.10', 'ruff\nmypy>=1\n']);
  });

  test('is said to be unused where its job has another name', async () => {
    const { unused } = await detect({ [COPILOT]: workflow('setup', [{ run: 'make' }]) });
    expect(unused).toEqual([expect.stringContaining('with a job named copilot-setup-steps')]);
  });
});

describe('devcontainer.json', () => {
  test('is read with its comments, and its commands run in order in each of their forms', async () => {
    const { image, variables, setup, unused } = await detect({
      'package.json': TESTED,
      '.devcontainer/devcontainer.json': `\ufeff// Ours\r\n{
        "image": "registry.test/team/node:3", /* has libvips */
        "containerEnv": { "TZ": "Europe/Paris", "PATH": "/opt", "GH_TOKEN": "\${localEnv:GH_TOKEN}" },
        "postCreateCommand": { "a": "npm install; printf ' third'", "b": ["printf", " $fourth"] },
        "updateContentCommand": ["printf", " second"],
        "onCreateCommand": "printf first",
        "initializeCommand": "printf host",
      }`,
    });
    expect([image, variables]).toEqual(['registry.test/team/node:3', { TZ: 'Europe/Paris' }]);
    expect(await printed(setup)).toBe('first second third $fourth');
    expect(unused.join()).toMatch(/initializeCommand.*GH_TOKEN.*PATH/);
  });

  test('does not give an image that gets its language from a feature', async () => {
    const settings = {
      image: 'mcr.microsoft.com/devcontainers/base:ubuntu',
      features: { 'ghcr.io/devcontainers/features/java:1': { version: '21-oracle' } },
    };
    const { image, unused } = await detect({ 'pom.xml': '', '.devcontainer.json': settings });
    expect(image).toBe('docker.io/library/maven:3-eclipse-temurin-21');
    expect(unused).toEqual([expect.stringContaining('the image is not used')]);
  });
});

test.each([
  ['devcontainers/base:ubuntu', { 'README.md': '' }],
  ['devcontainers/javascript-node:22', { 'package.json': TESTED, '.nvmrc': 'v21.7.0' }],
  ['devcontainers/python:3.11', { 'test_a.py': '', '.python-version': '3.11.4\n' }],
  ['dotnet/sdk:8.0.100', { 'A.csproj': '<Project Sdk="A" />', 'global.json': { sdk: { version: '8.0.100' } } }],
  [
    'gradle:7-jdk17',
    { 'build.gradle': '', 'gradle/wrapper/gradle-wrapper.properties': 'distributionUrl=gradle-7.6-bin.zip' },
  ],
  ['devcontainers/universal:linux', { 'package.json': TESTED, 'go.mod': '' }],
])('the public image is %s', async (image, files) => {
  expect((await detect(files)).image.slice(-image.length)).toBe(image);
});
