import { groupBy } from '../group-by';
import type { TestResult } from './environment';
import { at, descendants, elementsAt, rootElement, textAt, type XmlElement } from './manifests';
import { plainLines, readCargo, readTap, readUnittest, readUvu } from './test-output';

export interface ReportFile {
  path: string;
  text: string;
}

const OUTCOMES = ['passed', 'failed', 'skipped'] as const;
const MAX_NAME = 500;

/**
 * Each test's outcome, from the files that a `TestCommand` left. An empty list means that only the exit code is known.
 * A report that was cut short is left out whole, since a test that lost its failure would read as passed.
 */
export function readTestReports(files: readonly ReportFile[]): TestResult[] {
  const sorted = [...files].sort((a, b) => (a.path < b.path ? -1 : 1));
  const results = sorted.flatMap(readReport);
  const output = plainLines(sorted.find(({ path }) => path.endsWith('output.log'))?.text ?? '');
  // Node's runners print TAP too, and those have been read already.
  const tap = sorted.some(({ path }) => /\.(tap|node\.jsonl)$/.test(path)) ? [] : readTap(output);
  return numberRepeats([...results, ...readCargo(output), ...readUnittest(output), ...tap]);
}

function readReport({ path, text }: ReportFile): TestResult[] {
  if (path.endsWith('.node.jsonl')) return readNode(text);
  if (path.endsWith('go.jsonl')) return readGo(text);
  if (path.endsWith('.xml')) return readXml(text);
  if (!/\.(tap|uvu)$/.test(path)) return [];
  const [folder, ...printed] = plainLines(text);
  const results = path.endsWith('.tap') ? readTap(printed) : readUvu(printed);
  return folder ? results.map((result) => ({ ...result, name: `${folder} > ${result.name}` })) : results;
}

function numberRepeats(results: TestResult[]): TestResult[] {
  const uses = new Map<string, number>();
  return results.map((result) => {
    const first = result.name.slice(0, MAX_NAME).replace(/\s+/g, ' ');
    let name = first;
    while (uses.has(name)) {
      const count = (uses.get(first) ?? 1) + 1;
      uses.set(first, count);
      name = `${first} (${count})`;
    }
    uses.set(name, 1);
    return { ...result, name };
  });
}

function jsonLines(text: string): unknown[] {
  return text.split('\n').flatMap((line) => {
    try {
      return line.startsWith('{') ? [JSON.parse(line)] : [];
    } catch {
      return [];
    }
  });
}

function readNode(text: string): TestResult[] {
  return jsonLines(text).flatMap((entry) => {
    const outcome = OUTCOMES.find((each) => each === at(entry, 'outcome'));
    if (!outcome) return [];
    return [
      { name: textAt(entry, 'name'), outcome, ...(at(entry, 'unloaded') === true && { unloaded: true as const }) },
    ];
  });
}

function readGo(text: string): TestResult[] {
  const outcomes: Record<string, TestResult['outcome']> = { pass: 'passed', fail: 'failed', skip: 'skipped' };
  const events = jsonLines(text).filter((event) => /^(run|pass|fail|skip)$/.test(textAt(event, 'Action')));
  const byPackage = groupBy(events, (event) => textAt(event, 'Package'));
  const results = [...byPackage].flatMap(([name, own]): TestResult[] => {
    const tests = new Map<string, TestResult['outcome']>();
    // A test that began and never ended was running when its package panicked or timed out.
    for (const event of own) tests.set(textAt(event, 'Test'), outcomes[textAt(event, 'Action')] ?? 'failed');
    const packageFailed = tests.get('') === 'failed';
    tests.delete('');
    const listed = [...tests].map(([test, outcome]) => ({ name: `${name} > ${test}`, outcome }));
    const isExplained = listed.some(({ outcome }) => outcome === 'failed');
    return packageFailed && !isExplained ? [...listed, { name, outcome: 'failed', unloaded: true }] : listed;
  });
  // Before Go 1.24 a package that does not compile is named in plain text.
  const unbuilt = [...text.matchAll(/^FAIL\s+(\S+) \[(?:build|setup) failed\]/gm)]
    .map(([, name = '']): TestResult => ({ name, outcome: 'failed', unloaded: true }))
    .filter(({ name }) => !byPackage.has(name));
  return [...results, ...unbuilt];
}

function readXml(text: string): TestResult[] {
  if (!/<\/(testsuites?|TestRun)>\s*$/.test(text.slice(-200))) return [];
  const root = rootElement(text);
  return root?.name === 'TestRun' ? readTrx(root) : descendants(root, 'testcase').map(readJunitCase);
}

function readJunitCase(test: XmlElement): TestResult {
  const name = [test.attribs.classname, test.attribs.name].filter(Boolean).join(' > ');
  const [fault] = [...elementsAt(test, 'failure'), ...elementsAt(test, 'error')];
  if (!fault) return { name, outcome: elementsAt(test, 'skipped').length > 0 ? 'skipped' : 'passed' };
  const unloaded =
    fault.attribs.message === 'collection failure' ||
    /^(initializationError|classMethod)?$/.test(test.attribs.name ?? '');
  return { name, outcome: 'failed', ...(unloaded && { unloaded }) };
}

function readTrx(run: XmlElement): TestResult[] {
  const classes = new Map(
    elementsAt(run, 'TestDefinitions', 'UnitTest').map((test) => [
      test.attribs.id,
      elementsAt(test, 'TestMethod')[0]?.attribs.className?.split(',')[0] ?? '',
    ]),
  );
  const results = elementsAt(run, 'Results', 'UnitTestResult').map(({ attribs }): TestResult => {
    const { testId, testName = '', outcome = '' } = attribs;
    const owner = classes.get(testId) ?? '';
    return {
      // xUnit's names start with the class, and MSTest's and NUnit's do not.
      name: testName.startsWith(owner) ? testName : `${owner}.${testName}`,
      outcome: /^Passed/.test(outcome)
        ? 'passed'
        : /^(Failed|Error|Timeout|Aborted)$/.test(outcome)
          ? 'failed'
          : 'skipped',
    };
  });
  return results;
}
