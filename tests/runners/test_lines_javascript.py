"""The lines that JavaScript tests run, against the real tools."""

import json
import subprocess
from dataclasses import replace

import anyio
import pytest

from liminate_invariant._runners.command import Command
from liminate_invariant._runners.execution import execute
from liminate_invariant._runners.known import RUNNERS, runner_of
from liminate_invariant._runners.project import Project
from liminate_invariant._runners.results import Test as Outcome

pytestmark = pytest.mark.slow
SCRIPTS = ["jest", "vitest --globals", "mocha", "node --test"]
CODE = """function sign(x) { if (x === '😀😀😀😀😀😀😀😀😀😀😀😀') return 2;
  if (x < 0) return -1;
  const half = x ? 1 : 0;
  return half || 0;
}
/* istanbul ignore next */ /* v8 ignore next 3 */
function unused() {
  return 3;
}
const never = () => 4;
"""
UNRUN = {"src/a.js": [1, 2, 8, 10]}


@pytest.fixture
def folder(tmp_path, node_modules):
    (tmp_path / "node_modules").symlink_to(node_modules)
    subprocess.run(["git", "init", "-q", tmp_path / "a project"], check=True)
    return (tmp_path / "a project").resolve()


def project(folder, script, files=None, body="", **manifest):
    start = "const {it} = require('node:test');" if script.startswith("node") else ""
    load, export = "const {sign} = require('../src/a.js');", "module.exports = {sign};"
    if "vitest" in script:
        load, export = "import {sign} from '../src/a';", "export {sign};"
    files = {
        "package.json": json.dumps({"scripts": {"test": script}, **manifest}),
        "src/a.js": CODE + export,
        "src/b.js": "module.exports = 1;",
        "test/a.test.js": f"{start}{load} it('x', () => {{ sign(1); {body} }})",
        **(files or {}),
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content)
    (tool,) = (tool for runner in RUNNERS for tool in runner.commands(Project.at(folder)))
    return Command(tool.command, tool.env, None, folder, "", folder, ["src/a.js", "src/b.js"])


def run(command):
    return anyio.run(execute, command)


def through_npm(command):
    (command.folder / "package.json").write_text(json.dumps({"scripts": {"test": command.argv[3]}}))
    return replace(command, argv=["npm", "test", "--", *command.argv[4:]])


@pytest.mark.parametrize("script", [*SCRIPTS, "vitest --globals --pool=threads"])
def test_statements_that_never_ran_are_listed_and_nothing_else_changes(folder, script):
    command = project(folder, script, body="new Function(`return ${sign}`)()(1)")
    if not script.startswith("node"):
        command = through_npm(command)
    before = set(folder.rglob("*"))
    result = run(command)
    assert (result.unrun, result.unmeasured) == (UNRUN, "")
    assert [test.passed for test in result.tests.values()] == [True]
    assert not result.coverage
    assert not result.doubt
    assert {path for path in folder.rglob("*") if "node_modules" not in path.parts} == before


@pytest.mark.parametrize("script", ["jest", "node --test"])
def test_lines_that_a_child_process_runs_count(folder, script):
    body = (
        """require('child_process').execFileSync('node', ['-e', """
        """'require("./src/a.js").sign(-1)'])"""
    )
    assert run(project(folder, script, body=body)).unrun == {"src/a.js": [1, 8, 10]}


@pytest.mark.parametrize("provider", ["babel", "v8"])
def test_jests_own_threshold_still_fails(folder, provider):
    settings = {
        "collectCoverage": True,
        "coverageProvider": provider,
        "coverageThreshold": {"global": {"branches": 100}},
    }
    result = run(project(folder, "jest", jest=settings))
    assert result.unrun == UNRUN
    assert result.coverage
    assert "threshold" in result.doubt


@pytest.mark.parametrize("enabled", [True, False])
def test_vitests_own_threshold_counts_only_if_its_coverage_is_on(folder, enabled):
    coverage = {"enabled": enabled, "exclude": ["src/a.js"], "thresholds": {"lines": 100}}
    files = {"vitest.config.mjs": f"export default {json.dumps({'test': {'coverage': coverage}})}"}
    result = run(project(folder, "vitest --globals", files))
    assert result.unrun == UNRUN
    assert (result.coverage, bool(result.doubt)) == (enabled, enabled)


def test_nodes_own_coverage_has_the_same_totals(folder):
    command = project(folder, "node --test --experimental-test-coverage")
    command = replace(
        command, argv=[word.replace("=stdout", "=totals.txt") for word in command.argv]
    )
    totals = []
    for measured in ((), command.measured):
        result = run(replace(command, measured=measured))
        totals.append((folder / "totals.txt").read_text().partition("coverage report")[2])
    assert result.unrun == UNRUN
    assert "all files" in totals[0]
    assert totals[0] == totals[1]


def test_typescript_is_traced_back_to_its_lines(folder):
    code = (
        "interface A {\n"
        "  a: 1\n"
        "}\n\n"
        "export function f(x: number): number {\n"
        "  if (x) return 1;\n"
        "  return 2;\n"
        "}\n"
    )
    files = {
        "src/c.ts": code,
        "test/a.test.js": "import {f} from '../src/c'; it('x', () => { f(1) })",
    }
    command = replace(project(folder, "vitest --globals", files), measured=["src/c.ts"])
    assert run(command).unrun == {"src/c.ts": [7]}


def test_code_that_is_transpiled_without_a_map_is_not_measured(folder):
    hook = (
        "require.extensions['.js'] = (m, f) => m._compile(require('fs').readFileSync(f, "
        "'utf8').replace('const half', 'var half'), f)"
    )
    result = run(project(folder, "mocha --require ./hook.cjs", {"hook.cjs": hook}))
    assert result.unrun is None
    assert "src/a.js is transpiled" in result.unmeasured


def test_a_build_of_the_source_is_not_measured(folder):
    files = {"dist/all.js": CODE, "test/a.test.js": "require('../dist/all'); it('x', () => {})"}
    result = run(project(folder, "mocha", files))
    assert result.unrun is None
    assert "dist/all.js" in result.unmeasured


@pytest.mark.parametrize("script", SCRIPTS)
def test_whole_files_are_selected_with_the_ids_of_a_whole_run(folder, script):
    start = "const {it} = require('node:test');" if script.startswith("node") else ""
    names = ("test/a.test.js", "test/b.test.js", "test/b.test.js.test.js")
    files = {
        name: f"{start} it('same', () => {{}}); it('own {at}', () => {{}})"
        for at, name in enumerate(names)
    }
    command = replace(project(folder, script, files), measured=())
    whole = run(command)
    file = Outcome(names[1], names[1], whole=True)
    again = run(runner_of(whole.runner).select(command, [file], whole))
    expected = {key for key, test in whole.tests.items() if test.file == file.file}
    assert {key for key, test in again.tests.items() if test.file == file.file} == expected
    # Node's ids depend on the earlier file with a test of the same name, so that runs too.
    others = {test.file for test in again.tests.values()} - {file.file}
    assert others == ({names[0]} if start else set())
    assert set(again.tests) <= set(whole.tests)
