// Records each test of Jest, Vitest and Mocha in healhost's report, and can leave tests out. Node
// loads this into every process, through NODE_OPTIONS. It prints nothing, and lets no error of its
// own reach the check.
'use strict';
const fs = require('fs');
const Module = require('module');
const path = require('path');

const report = process.env.HEALHOST_TEST_REPORT;

function harmless(work) {
  try {
    work();
  } catch {}
}

// Calls `observer` before each call of a method.
function observe(prototype, method, observer) {
  const original = prototype[method];
  if (typeof original !== 'function') return;
  prototype[method] = function (...args) {
    harmless(() => observer.apply(this, args));
    return original.apply(this, args);
  };
}

// Calls `hook` with the exports of the first module that `isIt` picks.
function onLoad(isIt, hook) {
  const load = Module._load;
  let isDone = false;
  Module._load = function watch(request, parent) {
    const exports = load.apply(this, arguments);
    harmless(() => {
      if (isDone || !isIt(request, parent)) return;
      isDone = true;
      if (Module._load === watch) Module._load = load;
      hook(exports);
    });
    return exports;
  };
}

// Gives `use` a pattern for the titles of the tests that a probe runs, unless it runs them all.
function withOnlyTests(use) {
  harmless(() => {
    const names = fs.readFileSync('@ONLY_TESTS@', 'utf8').trimEnd().split('\n');
    const titles = names.map((name) => name.split(/ [›>] /).pop());
    use(titles.map((title) => title.replace(/[^\w\s]/g, (c) => (c < '\x7f' ? `\\${c}` : c))).join('|'));
  });
}

function addNamePattern() {
  withOnlyTests((pattern) => process.argv.splice(2, 0, `--testNamePattern=${pattern}`));
}

// Returns the function that ends a run. A run that one of its tests starts is not recorded.
function begin(runner) {
  process.env.HEALHOST_TEST_REPORT = '';
  return (tests) => {
    // A lone surrogate would not be valid JSON.
    for (const test of tests) test.name = Buffer.from(test.name).toString();
    fs.appendFileSync(report, JSON.stringify({ runner, tests }) + '\n');
  };
}

function hookJest({ SummaryReporter }) {
  const end = begin('jest');
  observe(SummaryReporter.prototype, 'onRunComplete', function (_, { testResults }) {
    const tests = [];
    for (const suite of testResults) {
      const relative = path.relative(this._globalConfig.rootDir, suite.testFilePath);
      // As Jest prints it, with `./` before a file in the root.
      const file = `${path.dirname(relative)}/${path.basename(relative)}`;
      if (suite.testExecError) tests.push({ name: file, outcome: 'broken' });
      for (const { ancestorTitles, title, status } of suite.testResults) {
        const outcome = status === 'passed' || status === 'failed' ? status : 'skipped';
        tests.push({ name: [file, ...ancestorTitles, title].join(' › '), outcome });
      }
    }
    end(tests);
  });
}

function hookVitest(dist) {
  const end = begin('vitest');
  const record = (files) => {
    const tests = [];
    const visit = (task, name) => {
      const { state, errors } = task.result || {};
      if (!task.tasks) {
        const outcome = { pass: task.fails ? 'skipped' : 'passed', fail: 'failed' }[state];
        return tests.push({ name, outcome: outcome || 'skipped' });
      }
      if (errors && errors.length) tests.push({ name, outcome: 'broken' });
      for (const inner of task.tasks) visit(inner, `${name} > ${inner.name}`);
    };
    for (const file of files) visit(file, file.name);
    end(tests);
  };
  // The reporters moved to node.js, and their old module then began to print a warning.
  const hasMoved = fs.readFileSync(path.join(dist, 'node.js'), 'utf8').includes('DefaultReporter');
  const url = require('url').pathToFileURL(path.join(dist, hasMoved ? 'node.js' : 'reporters.js'));
  import(url.href)
    .then(({ DefaultReporter }) => {
      observe(Object.getPrototypeOf(DefaultReporter.prototype), 'reportSummary', record);
    })
    .catch(() => {});
}

function hookMocha(exports) {
  // Before Mocha 12, the module was the class itself.
  const Runner = exports.Runner || exports;
  let isRunning = false;
  observe(Runner.prototype, 'run', function () {
    if (isRunning) return;
    isRunning = true;
    withOnlyTests((pattern) => this.grep(new RegExp(pattern)));
    const end = begin('mocha');
    const tests = [];
    const add = (test, outcome) => harmless(() => tests.push({ name: test.fullTitle(), outcome }));
    this.on('pass', (test) => add(test, 'passed'));
    this.on('pending', (test) => add(test, 'skipped'));
    this.on('fail', (test) => add(test, test.type === 'test' ? 'failed' : 'error'));
    this.once('end', () => harmless(() => end(tests)));
  });
}

harmless(() => {
  if (!report) return;
  const main = fs.realpathSync(process.argv[1]);
  if (/\/(jest|jest-cli|react-scripts)\/(bin|scripts)\//.test(main)) {
    onLoad((request) => request === '@jest/reporters', hookJest);
    if (!main.includes('/react-scripts/')) addNamePattern();
  } else if (main.endsWith('/vitest/vitest.mjs')) {
    hookVitest(path.join(path.dirname(main), 'dist'));
    addNamePattern();
  } else if (/\/mocha\/(bin|lib)\//.test(main)) {
    const isRunner = (request, parent) =>
      /^\.\/runner(\.c?js)?$/.test(request) && parent.filename.includes('/mocha/lib/');
    onLoad(isRunner, hookMocha);
  }
});
