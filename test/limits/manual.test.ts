import { readFileSync } from 'node:fs';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { readTables } from '../../src/core/text/tables';

/** For each row of the manual, its file under src/ and the words that come just before each of its figures there. */
const SOURCES = {
  'A request': ['core/roster/request', 'MAX_CHARACTERS ='],
  'A note with /changes': ['core/run/answer-text', 'MAX_NOTE ='],
  'An answer to a question': ['core/run/answer-text', 'MAX_REPLY ='],
  'Requests waiting on one run': ['core/run/decide', 'MAX_QUEUED ='],
  'Turns of one run': ['core/run/decide', 'MAX_TURNS ='],
  'A webhook body': ['http/app', 'WEBHOOK_BYTES ='],
  'An API or MCP body': ['http/api', 'BODY_BYTES ='],
  'A Teams activity': ['adapters/teams/bot', 'MAX_BYTES ='],
  'API requests of one caller to one instance': ['http/api', "'SQUAD_API_RATE_LIMIT',"],
  'Writes to GitHub for one tenant': ['core/watch/ration', '60_000, notice:', 'HOUR, notice:'],
  'Runs at work for one tenant': ['core/policy/policy', 'concurrentRuns:'],
  'A policy or squad.yml': ['core/policy/settings-file', 'MAX_CHARACTERS ='],
  'YAML aliases in such a file': ['core/policy/settings-file', 'MAX_ALIASES ='],
  'A role file': ['core/roster/role-file', 'MAX_FILE_CHARACTERS ='],
  "A role's charter": ['core/roster/role-file', 'MAX_CHARTER_TOKENS ='],
  "A repository's own roles": ['core/roster/library', 'MAX_OWN_ROLES ='],
  'Members of a team': ['core/roster/team', 'MAX_MEMBERS ='],
  'Keywords in routing.md': ['core/roster/routing-file', 'MAX_KEYWORDS ='],
  'A team, routing, rates or federation file': ['core/text/tables', 'MAX_CHARACTERS ='],
  'Marks in such a file': ['core/text/tables', 'LIMITS = \\[\\s+{ most:', '},\\s+{ most:'],
  'Lines of a federation file, with those of Watch': ['core/federation/table-file', 'MAX_LINES ='],
  'Sub-squads made at once': ['core/federation/specs', 'MAX_AT_ONCE ='],
  'A ledger file': ['service/ledger/read-files', 'MAX_FILE_BYTES ='],
  'Model calls of one dispatch': ['service/calls/assignment', 'MAX_CALLS ='],
  'Tool calls in one reply': ['agent/loop', 'MAX_CALLS_A_REPLY ='],
  'Output of one tool call': ['agent/tools/tool', 'MAX_OUTPUT_CHARACTERS ='],
  'A file that a role opens': ['agent/tools/existing', 'MAX_FILE_BYTES ='],
  'Time of one command': ['core/policy/sandbox', 'timeoutSeconds:'],
  'The most time that policy can give a command': ['core/policy/policy', 'MAX_COMMAND_SECONDS ='],
  'Dependencies that one request tries to add': ['service/add-dependency', 'MAX_ADDITIONS ='],
  'Fixes for failing tests in a row': ['core/run/stages/evidence', 'MAX_TEST_FIXES ='],
  'Test names kept of each kind': ['core/run/evidence', 'NAMES_KEPT ='],
  'Files that one command changes': ['adapters/sandbox/read-back', 'MAX_CHANGED_FILES ='],
  'Bytes that one command changes': ['adapters/sandbox/read-back', 'MAX_CHANGED_BYTES ='],
  "Files in a run's change, with its reports": ['agent/change-limits', 'MAX_FILES ='],
  "Bytes in a run's change": ['agent/change-limits', 'MAX_BYTES ='],
  'A journal row': ['service/journal-entry', 'MAX_ROW_CHARACTERS ='],
  'Cached commits on disk': ['adapters/snapshot-cache', 'MAX_BYTES ='],
};

// Most limits are private to their modules, so they are read from the source.
function figuresIn([file, ...leads]) {
  const source = readFileSync(`src/${file}.ts`, 'utf8');
  return leads.map((lead) => runInNewContext(new RegExp(`${lead} (\\d[\\d_ *]*)`).exec(source)?.[1] ?? 'undefined'));
}

test('every value in the manual is the one in the code', () => {
  const [{ rows }] = readTables(readFileSync('docs/limits.md', 'utf8'));
  const stated = rows.map(({ cells: [limit, value] }) => [limit, value.replaceAll(',', '').match(/\d+/g).map(Number)]);
  const coded = Object.entries(SOURCES).map(([limit, source]) => [limit, figuresIn(source)]);
  expect(Object.fromEntries(stated)).toEqual(Object.fromEntries(coded));
});
