import { describe, expect, test } from 'vitest';
import { BadInput } from '../../../src/core/errors';
import { plan, sentBy, TESTED } from './sample';

const REPOSITORIES = {
  node: [{ 'package.json': TESTED }, 'left-pad'],
  python: [{ 'requirements.txt': 'flask\n', 'a.py': '' }, 'requests'],
  go: [{ 'go.mod': 'module a' }, 'github.com/google/uuid'],
  rust: [{ 'Cargo.toml': '[package]\nname = "a"' }, 'serde'],
  java: [{ 'pom.xml': '<project></project>' }, 'org.slf4j:slf4j-api'],
  dotnet: [{ 'A.csproj': '<Project Sdk="A" />' }, 'Serilog'],
} as const;

const edited = async (files, request) => {
  const addition = await plan(files, request);
  return sentBy(addition, files)[addition.manifests[0]];
};

describe.each(Object.entries(REPOSITORIES))('in %s', (_, [files, name]) => {
  test('a name and a version from the registry pass', async () => {
    expect((await plan(files, { name: ` ${name} `, version: '1.2.3' })).fetch.command).toBeTruthy();
  });

  test('no flag, address, path or shell passes as a name or a version', async () => {
    const bad = [
      '--registry=x',
      '-e',
      'https://a.test/b.tgz',
      'git+ssh://a.test/b',
      'github:a/b/c',
      'file:..',
      '../a',
      './a',
      'a b',
      '1;id',
      '$(id)',
      '1`id`',
      '1\n2',
      "1'",
      '1"',
      '1</version>',
      'a@b',
      'ａ',
      '1'.repeat(200),
    ];
    for (const text of bad) {
      await expect(plan(files, { name: text }), text).rejects.toThrow(BadInput);
      await expect(plan(files, { name, version: text }), text).rejects.toThrow(/is not a package's version/);
    }
  });
});

test.each([
  ['node', 'someone/repository'],
  ['node', 'archive.tgz'],
  ['python', 'local.whl'],
  ['go', 'github.com/../x'],
] as const)('a name that %s would take for another source is refused: %s', async (ecosystem, name) => {
  await expect(plan(REPOSITORIES[ecosystem][0], { name })).rejects.toThrow(/is not a package's name/);
});

test('a Go module on an unfamiliar host is for a person to approve, unless it is required already', async () => {
  const files = { 'go.mod': 'module a\n\nrequire modules.test/known v1.0.0\n' };
  const cautionFor = async (name: string) => (await plan(files, { name })).caution;
  expect(await cautionFor('modules.test/secret-words')).toContain('modules.test');
  expect(await cautionFor('github.com.modules.test/a')).toBeDefined();
  expect([await cautionFor('modules.test/known'), await cautionFor('golang.org/x/text')]).toEqual([
    undefined,
    undefined,
  ]);
});

test('a request that could mean two projects, or none, says what to give', async () => {
  const files = { ...REPOSITORIES.node[0], ...REPOSITORIES.python[0] };
  await expect(plan(files, { name: 'yaml' })).rejects.toThrow('Give the ecosystem: node or python.');
  await expect(plan(files, { name: 'yaml', folder: '../x' })).rejects.toThrow('Give one of: ..');
  expect((await plan(files, { name: '@types/node' })).project.manager).toBe('npm');
  expect((await plan(files, { name: 'yaml', ecosystem: 'python' })).project.manager).toBe('pip');
});

test.each([
  [{ 'package.json': { dependencies: { a: 'catalog:' } } }, 'a', /takes a from catalog:/],
  [{ 'go.mod': '', 'vendor/modules.txt': '' }, 'github.com/a/b', /kept in vendor/],
  [{ 'requirements.txt': 'a==1 --hash=sha256:00', 'a.py': '' }, 'a', /holds hashes/],
  [{ 'setup.py': 'setup(install_requires=["b"])' }, 'a', /setup\.py is code/],
])('what cannot be done without the source is left to a person (%#)', async (files, name, line) => {
  await expect(plan(files, { name })).rejects.toThrow(line);
});

describe('an edit for pip', () => {
  const pyproject = (body: string) => ({ 'pyproject.toml': `[project]\nname = "s"\n${body}`, 'a.py': '' });
  test.each([
    ['dependencies = []\n', 'dependencies = ["new==2"]\n'],
    ['dependencies = ["a[x]"] # ]\n', 'dependencies = ["a[x]", "new==2"] # ]\n'],
    ['dependencies = [\r\n  "a" # why\r\n]\r\n', 'dependencies = [\r\n  "a", # why\r\n  "new==2",\r\n]\r\n'],
    ['dependencies = ["New[x] >=1 ; os_name == \'nt\'"]\n', 'dependencies = ["New[x]>=2 ; os_name == \'nt\'"]\n'],
  ])('keeps the layout of pyproject.toml (%#)', async (before, after) => {
    expect(await edited(pyproject(before), { name: 'new', version: '2' })).toBe(pyproject(after)['pyproject.toml']);
  });

  test('puts a tool for development in its own list', async () => {
    const request = { name: 'new', version: '>=2', dev: true };
    expect(await edited(pyproject('[dependency-groups]\ndev = ["a"]'), request)).toContain('dev = ["a", "new>=2"]');
    expect(await edited({ 'requirements.txt': 'a', 'requirements-dev.txt': 'b', 'a.py': '' }, request)).toBe(
      'b\nnew>=2\n',
    );
  });
});

describe('an edit for Maven', () => {
  const request = { name: 'g:a', version: '2' };
  const entry = (more = '') =>
    `<dependencies><dependency><groupId>g</groupId><artifactId>a</artifactId>${more}</dependency></dependencies>`;

  test("adds a dependency to the project's own list, in the file's style", async () => {
    const pom = (added: string) =>
      `\ufeff<project>\r\n\t<artifactId>s</artifactId>\r\n\t<!-- <dependencies></dependencies> -->\r\n\t<build><plugins><plugin>${entry()}</plugin></plugins></build>${added}\r\n</project>\r\n`;
    const lines = [
      '<dependencies>',
      '\t<dependency>',
      '\t\t<groupId>g</groupId>',
      '\t\t<artifactId>a</artifactId>',
      '\t\t<version>2</version>',
      '\t\t<scope>test</scope>',
      '\t</dependency>',
      '</dependencies>',
    ];
    expect(await edited({ 'pom.xml': pom('') }, { ...request, dev: true })).toBe(
      pom(lines.map((line) => `\r\n\t${line}`).join('')),
    );
  });

  test("changes a version where it is set, in a parent's property too", async () => {
    expect(await edited({ 'pom.xml': `<project>${entry('<version>1</version>')}</project>` }, request)).toBe(
      `<project>${entry('<version>2</version>')}</project>`,
    );
    const parent = (version: string) =>
      `<project><modules><module>m</module></modules><properties><a.v>${version}</a.v></properties><dependencyManagement>${entry(`<version>\${a.v}</version>`)}</dependencyManagement></project>`;
    expect(
      await edited(
        { 'pom.xml': parent('1'), 'm/pom.xml': `<project><parent/>${entry()}</project>` },
        { ...request, folder: 'm' },
      ),
    ).toBe(parent('2'));
  });
});

test.each([
  [
    'build.gradle.kts',
    'buildscript {\n  dependencies {\n  }\n}\ndependencies {\n  api("x:y:1")\n}\n',
    'buildscript {\n  dependencies {\n  }\n}\ndependencies {\n  implementation("g:a:2")\n  api("x:y:1")\n}\n',
  ],
  ['build.gradle', 'dependencies { api "g:a:$v"; api \'g:ab:1\' }', 'dependencies { api "g:a:2"; api \'g:ab:1\' }'],
  ['build.gradle', "api group: 'g', name: 'a', version: '1'", "api group: 'g', name: 'a', version: '2'"],
  [
    'gradle/libs.versions.toml',
    '[versions]\na = "1"\n[libraries]\na = { module = "g:a", version.ref = "a" }',
    '[versions]\na = "2"\n[libraries]\na = { module = "g:a", version.ref = "a" }',
  ],
  ['gradle/libs.versions.toml', '[libraries]\na = "g:a:1"', '[libraries]\na = "g:a:2"'],
])('an edit for Gradle changes only the dependency in %s (%#)', async (path, before, after) => {
  expect(await edited({ 'settings.gradle': '', [path]: before }, { name: 'g:a', version: '2' })).toBe(after);
});
