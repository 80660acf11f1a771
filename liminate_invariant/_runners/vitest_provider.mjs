// A coverage provider that reports nothing. It tells v8_recorder.cjs when tests begin and end.
const recorder = () => process[Symbol.for("invariant.recorder")];

function getProvider() {
  let options;
  return {
    name: "invariant",
    async initialize(vitest) {
      options = vitest.config.coverage;
      const own = (vitest.vite ?? vitest.server).config.test?.coverage;
      if (own?.enabled && !process.env.INVARIANT_V8_ONLY) {
        // The project's settings turn coverage on, so its provider and its thresholds must run.
        options.provider = own.provider ?? "v8";
        options.customProviderModule = own.customProviderModule;
        vitest.coverageProvider = undefined;
        await vitest.initCoverageProvider();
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
}

export default {
  getProvider,
  startCoverage: () => recorder()?.start(),
  takeCoverage: () => recorder()?.take(),
};
