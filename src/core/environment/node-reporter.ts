/**
 * Loaded into each Node process of a test command through NODE_OPTIONS, so it finds the runner however deep a script
 * hides it: after a linter, under a coverage tool, in each member of a workspace. It does nothing in any other process.
 * In a runner it takes itself out of the environment and puts `process.argv` back, because tests read both.
 *
 * It leaves lines of JSON where the runner has events or a report, and otherwise a copy of what the runner printed.
 */
export const NODE_REPORTER = String.raw`
const fs = require('fs');
const path = require('path');
const Emitter = require('events');

const reports = path.join(__dirname, 'reports');
const root = fs.readFileSync(path.join(__dirname, 'root'), 'utf8').trim();
const stem = path.join(reports, Date.now() + '-' + process.pid);
const { appendFileSync, readFileSync, unlinkSync } = fs;
const from = (file) => path.relative(root, String(file).replace(/^file:\/\//, ''));
const line = (names, outcome, unloaded) =>
  JSON.stringify({ name: names.filter(Boolean).join(' > '), outcome, unloaded: unloaded || undefined }) + '\n';
const record = (text) => appendFileSync(stem + '.node.jsonl', text);
const given = (pattern) => process.argv.some((argument) => pattern.test(argument));

function leave() {
  const rest = (process.env.NODE_OPTIONS || '').replace('--require=' + __filename, '').trim();
  if (rest) process.env.NODE_OPTIONS = rest;
  else delete process.env.NODE_OPTIONS;
}

/** Waits for the first event that is picked, then gives its emitter to the listener and is gone. */
function onFirst(picks, listen) {
  const { emit } = Emitter.prototype;
  Emitter.prototype.emit = function (type) {
    if (picks(this, type)) {
      Emitter.prototype.emit = emit;
      listen(this);
    }
    return emit.apply(this, arguments);
  };
}

/** Jest's format, which Vitest writes too. */
function convertAtExit(file) {
  process.on('exit', () => {
    let report;
    try {
      report = JSON.parse(readFileSync(file, 'utf8'));
      unlinkSync(file);
    } catch {
      return;
    }
    for (const { name, status, assertionResults: tests } of report.testResults) {
      const outcome = (test) => (test.status === 'passed' || test.status === 'failed' ? test.status : 'skipped');
      record(tests.map((test) => line([from(name), ...test.ancestorTitles, test.title], outcome(test))).join(''));
      if (status === 'failed' && !tests.some((test) => test.status === 'failed')) {
        record(line([from(name)], 'failed', true));
      }
    }
  });
}

function copyOutput(kind) {
  const { write } = process.stdout;
  appendFileSync(stem + kind, from(process.cwd()) + '\n');
  process.stdout.write = function (chunk) {
    appendFileSync(stem + kind, chunk);
    return write.apply(this, arguments);
  };
}

const runners = {
  jest() {
    leave();
    if (given(/^--(json|outputFile|listTests|showConfig)/)) return;
    process.argv.splice(2, 0, '--json', '--outputFile=' + stem + '.tmp');
    process.nextTick(() => process.argv.splice(2, 2));
    convertAtExit(stem + '.tmp');
  },
  vitest() {
    leave();
    if (given(/^(--outputFile(=|$|\.json)|bench$|list$)/)) return;
    const flags = [...(given(/^--reporter/) ? [] : ['--reporter=default']), '--reporter=json'];
    const end = process.argv.includes('--') ? process.argv.indexOf('--') : process.argv.length;
    process.argv.splice(end, 0, ...flags, '--outputFile.json=' + stem + '.tmp');
    convertAtExit(stem + '.tmp');
  },
  // Mocha may start itself again with Node's flags, so this stays in the environment until the tests begin.
  mocha() {
    onFirst(
      (emitter, type) => type === 'start' && emitter.suite && typeof emitter.grep === 'function',
      (runner) => {
        leave();
        const titles = (test) => (typeof test.titlePath === 'function' ? test.titlePath() : [test.fullTitle()]);
        const note = (outcome) => (test) =>
          record(line([test.file && from(test.file), ...titles(test)], outcome, test.type === 'hook'));
        runner.on('pass', note('passed')).on('fail', note('failed')).on('pending', note('skipped'));
      },
    );
  },
  node() {
    leave();
    onFirst(
      (emitter, type) => typeof type === 'string' && type.startsWith('test:'),
      (stream) => {
        const open = [];
        const note = (outcome) => (test) => {
          const details = test.details || {};
          const ofParts = details.error && details.error.failureType === 'subtestsFailed';
          const isFile = test.nesting === 0 && path.resolve(test.name) === test.file;
          if (details.type === 'suite' && (outcome === 'passed' || ofParts)) return;
          const names = [test.file && from(test.file), ...(isFile ? [] : [...open.slice(0, test.nesting), test.name])];
          const unloaded = outcome === 'failed' && (isFile || details.type === 'suite');
          record(line(names, test.skip || test.todo ? 'skipped' : outcome, unloaded));
        };
        stream.on('test:start', (test) => open.splice(test.nesting, open.length, test.name));
        stream.on('test:pass', note('passed')).on('test:fail', note('failed'));
      },
    );
  },
  ava() {
    if (!given(/^(--tap|-t)$/)) process.argv.splice(2, 0, '--tap');
    if (process.argv[3] && !process.argv[3].startsWith('-')) process.argv.push(...process.argv.splice(2, 1));
    runners.tap();
  },
  tap() {
    leave();
    copyOutput('.tap');
  },
  uvu() {
    leave();
    copyOutput('.uvu');
  },
};

const known = {
  jest: /\/(\.bin|jest(-cli)?\/bin)\/jest$|\/react-scripts\/scripts\/test$/,
  vitest: /\/(\.bin|vitest)\/vitest$/,
  mocha: /\/(\.bin|mocha\/bin)\/_?mocha$|\/mocha\/lib\/cli\/cli$/,
  ava: /\/\.bin\/ava$|\/ava\/(entrypoints\/)?cli$/,
  tap: /\/\.bin\/tape?$|\/tape\/bin\/tape$|\/tap\/(bin|dist\/esm)\/run$/,
  uvu: /\/\.bin\/uvu$|\/uvu\/bin$/,
  node: /\/(\.bin|borp)\/borp$/,
};
/** A file of Node's tests can also be run as a plain script. */
function isTestFile() {
  try {
    return !process.argv[1].includes('/node_modules/') && /(from |require\()['"]node:test['"]/.test(readFileSync(process.argv[1], 'utf8'));
  } catch {
    return false;
  }
}
function attach() {
  const main = (process.argv[1] || '').replace(/\.[cm]?js$/, '');
  const name = process.execArgv.includes('--test') || isTestFile() ? 'node' : Object.keys(known).find((key) => known[key].test(main));
  if (name) runners[name]();
  return name;
}

// Older coverage tools start as a wrapper, and then run the real program as the main one of the same process.
if (require('worker_threads').isMainThread && !attach() && /spawn-wrap|istanbul/.test(process.argv[1])) {
  const Module = require('module');
  const { runMain } = Module;
  let isAttached = false;
  Module.runMain = function () {
    isAttached = isAttached || attach();
    return runMain.apply(this, arguments);
  };
}
`;
