// Loaded into each Node process of a test run, to write down what V8 counted in the measured files.
// It leaves the code as it is, so tests and the project's own coverage see what they always do.
const { existsSync, readdirSync, readFileSync, renameSync, writeFileSync } = require("node:fs");
const { join, sep } = require("node:path");
const { fileURLToPath } = require("node:url");
const { threadId } = require("node:worker_threads");
const { parse, stringify } = JSON;

const FOLDER = process.env.INVARIANT_V8_RECORDS;
const PROGRAM = (process.argv[1] || "").replaceAll(sep, "/");
// Counting would only slow these down. Jest and Vitest say when their tests begin.
const TOOL = /\/(npm|npx|pnpm|yarn|tsc|tsd|eslint|c8)(-cli)?(\.c?js)?$/;
const JEST = /\/jest(\.js)?$|\/node_modules\/jest-worker\//;
const VITEST = /\/vitest(\.mjs)?$/;
const VITEST_WORKER = /\/node_modules\/(tinypool|vitest)\//;

const ID = `${process.pid}-${threadId}-${process.hrtime.bigint()}`;
const sources = new Map();
let measured, session, post;
let runner = "node";
let records = 0;
let isCounting = false;
// Reading V8's counts resets them. If the project reads them too, we only listen.
let projectCounts = false;

// A failure to record must not fail a test. It is reported with the records instead.
function safely(action) {
  try {
    action();
  } catch (error) {
    try {
      writeFileSync(join(FOLDER, "error"), String(error));
    } catch {
      // The run is over, or this process may not write files.
    }
  }
}

function ask(method, parameters) {
  if (!session) {
    session = new (require("node:inspector").Session)();
    session.connect();
  }
  let answer, failure;
  post.call(session, method, parameters, (error, result) => ([failure, answer] = [error, result]));
  if (failure) throw failure;
  return answer;
}

function write(name, text) {
  // Another process may be writing the same file, or this one may be killed halfway.
  writeFileSync(join(FOLDER, `${ID}.part`), text);
  renameSync(join(FOLDER, `${ID}.part`), join(FOLDER, name));
}

// The name of a file with the code that V8 ran, which a transpiler may have made.
function sourceOf(script, path) {
  if (!sources.has(script.scriptId)) {
    const whole = script.functions[0].ranges[0];
    const version = whole.startOffset === 0 ? whole.endOffset : `${ID}-${script.scriptId}`;
    const name = `${measured.indexOf(path)}-${version}.source`;
    if (!existsSync(join(FOLDER, name))) {
      ask("Debugger.enable");
      write(name, ask("Debugger.getScriptSource", { scriptId: script.scriptId }).scriptSource);
      ask("Debugger.disable");
    }
    sources.set(script.scriptId, name);
  }
  return sources.get(script.scriptId);
}

function record(scripts) {
  const loaded = [];
  const counted = [];
  for (const script of scripts) {
    if (!/^(file:\/\/)?\//.test(script.url) || script.url.includes("/node_modules/")) continue;
    const path = script.url.startsWith("file:") ? fileURLToPath(script.url) : script.url;
    loaded.push(path);
    if (measured.includes(path) && script.functions.length) {
      const ranges = script.functions.flatMap((one) => one.ranges);
      counted.push({ path, source: sourceOf(script, path), ranges });
    }
  }
  write(`${ID}-${records++}.record`, stringify({ runner, loaded, counted }));
}

function listenToProject() {
  const { prototype } = require("node:inspector").Session;
  post = prototype.post;
  prototype.post = function (method, ...rest) {
    if (method === "Profiler.startPreciseCoverage") projectCounts = true;
    if (method === "Profiler.takePreciseCoverage" && typeof rest.at(-1) === "function") {
      const callback = rest.pop();
      let scripts;
      post.call(this, method, ...rest, (error, answer) => {
        scripts = answer && parse(stringify(answer.result));
        callback(error, answer);
      });
      if (scripts) safely(() => record(scripts));
      return;
    }
    return post.call(this, method, ...rest);
  };
}

// The folder for the project's own coverage, which c8 and --experimental-test-coverage set.
const PROJECT_RECORDS = process.env.NODE_V8_COVERAGE;

function start() {
  if (isCounting || projectCounts || PROJECT_RECORDS) return;
  isCounting = true;
  ask("Profiler.enable");
  ask("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
}

function take() {
  if (projectCounts) return;
  if (PROJECT_RECORDS) {
    require("node:v8").takeCoverage();
    const own = new RegExp(`^coverage-${process.pid}-\\d+-${threadId}\\.json$`);
    const newest = readdirSync(PROJECT_RECORDS).filter((name) => own.test(name)).sort().at(-1);
    record(parse(readFileSync(join(PROJECT_RECORDS, newest), "utf8")).result);
  } else if (isCounting) {
    record(ask("Profiler.takePreciseCoverage").result);
  }
}

// Jest makes one runtime for each test file, and drops that file's modules with it.
function followJest() {
  const Module = require("node:module");
  const load = Module._load;
  Module._load = function (request, ...rest) {
    const exported = load.call(this, request, ...rest);
    if (request === "jest-runtime" && exported.default) {
      Module._load = load;
      const { prototype } = exported.default;
      const { requireModule, teardown } = prototype;
      prototype.requireModule = function (...words) {
        safely(start);
        return requireModule.apply(this, words);
      };
      prototype.teardown = function (...words) {
        safely(take);
        return teardown.apply(this, words);
      };
    }
    return exported;
  };
}

// Vitest tells only a coverage provider when tests begin and end.
function addVitestProvider() {
  const off = /^--(no-coverage|coverage(\.enabled)?=false)$/;
  const words = process.argv.filter((word) => !off.test(word));
  if (words.some((word) => /^--coverage(\.enabled)?(=|$)|^--coverage\.provider/.test(word))) return;
  if (words.length < process.argv.length) process.env.INVARIANT_V8_ONLY = "1";
  words.splice(
    words.includes("--") ? words.indexOf("--") : words.length,
    0,
    "--coverage.enabled=true",
    "--coverage.provider=custom",
    `--coverage.customProviderModule=${join(__dirname, "vitest_provider.mjs")}`,
  );
  process.argv = words;
}

function begin() {
  measured = parse(readFileSync(join(FOLDER, "measured.json"), "utf8"));
  listenToProject();
  if (JEST.test(PROGRAM)) {
    runner = "jest";
    followJest();
  } else if (VITEST.test(PROGRAM)) {
    addVitestProvider();
  } else if (VITEST_WORKER.test(PROGRAM) || (threadId && process.env.VITEST)) {
    runner = "vitest";
    const recorder = { start: () => safely(start), take: () => safely(take) };
    Object.defineProperty(process, Symbol.for("invariant.recorder"), { value: recorder });
  } else {
    start();
    process.on("exit", () => safely(take));
  }
}

const onlyStartsTests = process.execArgv.includes("--test") && !process.env.NODE_TEST_CONTEXT;
const isIsolated = !process.execArgv.some((word) => /test-isolation(=none)?$/.test(word));
const isTool = TOOL.test(PROGRAM) && /\/(node_modules|bin)\//.test(PROGRAM);
if (FOLDER && !isTool && !(onlyStartsTests && isIsolated)) safely(begin);
