import { expect, test } from 'vitest';
import { role } from '../agent/rig';

const filesOf = (count, bytes = Buffer.from('x')) =>
  Array.from({ length: count }, (_, index) => ({ path: `made/${index}.txt`, mode: '100644', bytes }));

/** A developer whose every command makes these changes, in a run that has changed `earlier` files already. */
async function developerAfter(earlier, changes) {
  const developer = role({}, {}, { run: async () => ({ exitCode: 0, output: '', changes }) });
  const edit = { blob: await developer.blobs.put(Buffer.from('old')), mode: '100644' };
  developer.edits = Object.fromEntries(Array.from({ length: earlier }, (_, index) => [`old/${index}.txt`, edit]));
  return developer;
}

test('a change stops growing at 3,000 files, and a command that would pass that keeps nothing', async () => {
  const developer = await developerAfter(2999, filesOf(2));
  expect(await developer.call('run', { command: 'make' })).toMatch(/No change was kept.*past 3000 files/);
  expect(await developer.file('made/0.txt')).toBeUndefined();

  await developer.call('write_file', { path: 'last.txt', content: 'a' });
  expect(await developer.call('write_file', { path: 'more.txt', content: 'a' })).toContain('past 3000 files');
  await developer.call('write_file', { path: 'last.txt', content: 'b' });
  expect([await developer.file('last.txt'), await developer.file('more.txt')]).toEqual(['b', undefined]);
});

test('a command that would take the change past 100 MB keeps nothing', async () => {
  const developer = await developerAfter(1, filesOf(100, Buffer.alloc(1_000_000)));
  expect(await developer.call('run', { command: 'make' })).toMatch(/No change was kept.*past 100000000 bytes/);
  expect(Object.keys(developer.edits)).toEqual(['old/0.txt']);
});
