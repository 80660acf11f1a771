"""A real runner that gives up at a failure counts too few, so no limit on failures may pass."""

import json
import shutil
from pathlib import Path
from textwrap import dedent

import pytest

import liminate_invariant as invariant
from liminate_invariant import probes

pytestmark = pytest.mark.slow

# With an empty cache, Go first compiles its own library.
GO_ENV = {"GOCACHE": str(Path(__file__).parents[2] / ".tools/go-cache"), "GOFLAGS": "-vet=off"}
TWO_FAILURES = "it('a', () => { throw Error('no') })\nit('b', () => { throw Error('no') })\n"
JAVASCRIPT = {
    "jest": ["--json", "--outputFile={report}", "--runInBand"],
    "mocha": ["--reporter=xunit", "--reporter-option=output={report}", "a.test.js"],
    "vitest": ["run", "--globals", "--reporter=junit", "--outputFile={report}"],
}


def is_refused(folder, files, argv, env=None):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    probe = probes.junit(argv, cwd=folder, env=env, samples=1)
    rule = "require failed of tests is below 5"
    result = invariant.verify_sync(rule, probes={"tests": probe}, stabilization_k=1)
    assert result.values["tests"]["failed"] > 0
    assert result.converged or "stopped at a failure" in str(result.history[-1].failures)
    return not result.converged


@pytest.mark.skipif(not shutil.which("go"), reason="needs Go")
@pytest.mark.parametrize(
    ("flag", "stops"), [("", False), ("-failfast", True), ("-failfast=false", False)]
)
def test_go(tmp_path, flag, stops):
    tests = "".join(f"func Test{name}(t *testing.T) {{ t.Fail() }}\n" for name in "AB")
    files = {"go.mod": "module m\ngo 1.20\n", "a_test.go": f'package m\nimport "testing"\n{tests}'}
    argv = ["sh", "-c", f'go test -json {flag} ./... > "$0"', "{report}"]
    assert is_refused(tmp_path, files, argv, GO_ENV) == stops


@pytest.mark.skipif(not shutil.which("cargo"), reason="needs Cargo")
@pytest.mark.parametrize(("flag", "stops"), [("", True), ("--no-fail-fast", False)])
def test_cargo(tmp_path, flag, stops):
    test = "#[test]\nfn fails() { panic!() }\n"
    manifest = dedent("""\
        [package]
        name = "calc"
        version = "0.1.0"
        edition = "2021"
        """)
    files = {"Cargo.toml": manifest, "tests/a.rs": test, "tests/b.rs": test}
    script = f'cargo test {flag} --message-format=json-render-diagnostics > "$0" 2>&1'
    assert is_refused(tmp_path, files, ["sh", "-c", script, "{report}"]) == stops


@pytest.mark.parametrize(
    ("tool", "flags", "stops"),
    [
        ("jest", "--bail=0", False),
        ("mocha", "--bail", True),
        ("mocha", "-b", True),
        ("mocha", "--no-bail", False),
        ("vitest", "--bail 1", True),
        ("vitest", "--bail=0", False),
    ],
)
def test_javascript(tmp_path, node_modules, tool, flags, stops):
    files = {"package.json": "{}", "a.test.js": TWO_FAILURES}
    argv = [str(node_modules / ".bin" / tool), *JAVASCRIPT[tool], *flags.split()]
    assert is_refused(tmp_path, files, argv) == stops


@pytest.mark.skipif(not shutil.which("go"), reason="needs Go")
@pytest.mark.parametrize(("flag", "stops"), [("", True), ("-failfast=false", False)])
def test_go_with_failfast_in_goflags(tmp_path, flag, stops):
    tests = "".join(f"func Test{name}(t *testing.T) {{ t.Fail() }}\n" for name in "AB")
    files = {"go.mod": "module m\ngo 1.20\n", "a_test.go": f'package m\nimport "testing"\n{tests}'}
    argv = ["sh", "-c", f'go test -json {flag} ./... > "$0"', "{report}"]
    assert is_refused(tmp_path, files, argv, GO_ENV | {"GOFLAGS": "-vet=off -failfast"}) == stops


@pytest.mark.parametrize(
    ("tool", "name", "settings", "flags", "stops"),
    [
        ("mocha", ".mocharc.yml", "bail: true", "", True),
        ("mocha", ".mocharc.yml", "bail: true", "--no-bail", False),
        ("mocha", ".mocharc.yml", "# bail: true\nexit: true", "", False),
        ("mocha", "package.json", '{"mocha": {"bail": true}}', "", True),
        ("mocha", "ci.json", '{"bail": true}', "--config ci.json", True),
        ("vitest", "vitest.config.mjs", "export default {test: {bail: 1}}", "", True),
        ("vitest", "vitest.config.mjs", "export default {test: {bail: 3}}", "", False),
    ],
)
def test_bail_in_settings(tmp_path, node_modules, tool, name, settings, flags, stops):
    files = {"package.json": "{}", "a.test.js": TWO_FAILURES, name: settings}
    argv = [str(node_modules / ".bin" / tool), *JAVASCRIPT[tool], *flags.split()]
    assert is_refused(tmp_path, files, argv) == stops


@pytest.mark.parametrize(("script", "stops"), [("--bail", True), ("&& webpack --bail", False)])
def test_bail_in_an_npm_script(tmp_path, node_modules, script, stops):
    mocha = f"{node_modules}/.bin/mocha -R xunit -O output=$REPORT a.test.js"
    manifest = json.dumps({"scripts": {"test": "npm run unit", "unit": f"{mocha} {script}"}})
    files = {"package.json": manifest, "a.test.js": TWO_FAILURES}
    env = {"REPORT": "{report}", "npm_config_update_notifier": "false"}
    assert is_refused(tmp_path, files, ["npm", "test"], env) == stops


@pytest.mark.parametrize("tool", ["jest", "vitest"])
def test_a_summary_shows_a_bail_that_the_settings_import(tmp_path, node_modules, tool):
    files = {
        "package.json": "{}",
        "a.test.js": TWO_FAILURES,
        "b.test.js": TWO_FAILURES,
        "shared.cjs": "module.exports = {bail: 1}",
        "jest.config.js": "module.exports = require('./shared.cjs')",
        "vitest.config.mjs": "import test from './shared.cjs'; export default {test}",
    }
    flags = {
        "jest": ["--runInBand", "--reporters=default", f"--reporters={node_modules}/jest-junit"],
        "vitest": [*JAVASCRIPT["vitest"], "--reporter=default"],
    }
    argv = [str(node_modules / ".bin" / tool), *flags[tool]]
    assert is_refused(tmp_path, files, argv, {"JEST_JUNIT_OUTPUT_FILE": "{report}"})
