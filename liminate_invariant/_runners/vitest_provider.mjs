// A coverage provider that reports nothing. It tells v8_recorder.cjs when tests begin and end.
import { existsSync } from "node:fs";
import { resolve } from "node:path";

const recorder = () => process[Symbol.for("invariant.recorder")];

// The provider that the project's settings name, which the workers then load in place of ours.
async function projectsProvider(vitest, own) {
  const options = vitest.config.coverage;
  options.provider = own.provider ?? "v8";
  let name = `@vitest/coverage-${options.provider}`;
  if (options.provider === "custom") {
    const path = resolve(vitest.config.root, own.customProviderModule);
    name = existsSync(path) ? path : own.customProviderModule;
    options.customProviderModule = name;
  }
  const module = await (vitest.import ? vitest.import(name) : vitest.runner.executeId(name));
  return module.default.getProvider();
}

function getProvider() {
  let options;
  let provider = {
    name: "invariant",
    async initialize(vitest) {
      options = vitest.config.coverage;
      const own = (vitest.vite ?? vitest.server).config.test?.coverage;
      if (own?.enabled && !process.env.INVARIANT_V8_ONLY) {
        // The project's settings turn coverage on, so its provider and its thresholds must run.
        provider = await projectsProvider(vitest, own);
        await provider.initialize(vitest);
      } else if (vitest.projects.some((project) => project.config.browser?.enabled)) {
        options.enabled = false;
      }
    },
    resolveOptions: () => options,
    clean() {},
    onAfterSuiteRun() {},
    generateCoverage() {},
    reportCoverage() {},
  };

  function get(_, key) {
    const value = provider[key];
    return typeof value === "function" ? value.bind(provider) : value;
  }
  return new Proxy({}, { get });
}

export default {
  getProvider,
  startCoverage: () => recorder()?.start(),
  takeCoverage: () => recorder()?.take(),
};
