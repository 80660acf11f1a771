"""The JavaScript runners' commands and reports, against the real tools."""

import json
import subprocess

import anyio
import pytest

from liminate_invariant._models.errors import InputError
from liminate_invariant._runners.command import Command
from liminate_invariant._runners.execution import execute
from liminate_invariant._runners.known import RUNNERS, runner_of
from liminate_invariant._runners.project import Project
from liminate_invariant._runners.results import Test as Outcome

pytestmark = pytest.mark.slow
NODE = "const {it, describe} = require('node:test');"


@pytest.fixture
def folder(tmp_path, node_modules):
    """As in a new work tree, the dependencies are installed only in a folder above."""
    (tmp_path / "node_modules").symlink_to(node_modules)
    subprocess.run(["git", "init", "-q", tmp_path / "project"], check=True)
    return (tmp_path / "project").resolve()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


def commands(folder, script, files, **manifest):
    scripts = script if isinstance(script, dict) else {"test": script}
    write(folder, {"package.json": {"scripts": scripts, **manifest}, **files})
    tools = [tool for runner in RUNNERS for tool in runner.commands(Project.at(folder))]
    return [Command(tool.command, tool.env, None, folder, "", folder) for tool in tools]


def run(command):
    return anyio.run(execute, command)


def ran(result):
    return sorted((test.file, test.name) for test in result.tests.values() if test.ran)


def test_every_step_of_a_script_is_kept(folder):
    scripts = {
        "pretest": "semver 1.2.3 > a",
        "test": "cp a b && npm run unit",
        "unit": "node --test",
        "posttest": "cp b c",
    }
    test = NODE + "it('built', () => { require('fs').readFileSync('b') })"
    (command,) = commands(folder, scripts, {"a.test.js": test})
    assert run(command).tests["test::built"].passed
    assert (folder / "c").read_text() == "1.2.3\n"


def test_a_file_of_tests_that_node_starts_directly_is_found(folder):
    (command,) = commands(
        folder, "node --no-warnings all.js", {"all.js": NODE + "it('x', () => {})"}
    )
    assert ran(run(command)) == [("all.js", "x")]


def test_two_runs_of_jest_are_two_commands(folder):
    files = {f"{name}.test.js": "it('x', () => {})" for name in ("one", "two")}
    found = commands(folder, "jest one.test && jest two.test", files)
    assert [ran(run(one)) for one in found] == [[("one.test.js", "x")], [("two.test.js", "x")]]


@pytest.mark.parametrize(
    ("script", "step"),
    [
        ("cd a && jest", "cd a"),
        ("jest | tee log", "jest | tee log"),
        ("dotenv -- jest", "dotenv -- jest"),
        ("jest $FLAGS", "jest $FLAGS"),
        ("node run.js", "node run.js"),
    ],
)
def test_a_step_that_cannot_be_kept_is_named(folder, script, step):
    with pytest.raises(InputError) as error:
        commands(folder, script, {}, devDependencies={"jest": "30"})
    assert f"`{step}`" in str(error.value)


def test_flags_that_hide_tests_are_dropped(folder):
    files = {f"{name}.test.js": "it('x', () => { throw 1 }); it('y', () => {})" for name in "ab"}
    (command,) = commands(folder, "vitest run --bail 1 --changed main --shard 1/2 --globals", files)
    assert len(ran(run(command))) == 4


def test_our_flags_do_not_reach_a_jest_test(folder):
    test = (
        "it('x', () => { require('util').parseArgs({args: process.argv.slice(2), "
        "options: {i: {type: 'boolean'}}}) })"
    )
    (command,) = commands(folder, "jest -i", {"a.test.js": test})
    whole = run(command)
    alone = run(runner_of("jest").select(command, list(whole.tests.values()), whole))
    assert [one.tests["a.test.js::x"].passed for one in (whole, alone)] == [True, True]


def test_each_workspace_is_tested_in_its_folder(folder):
    files = {
        "packages/a/package.json": {"name": "a", "scripts": {"test": "vitest --globals"}},
        "packages/a/a.test.js": "it('x', () => {})",
        "packages/b/package.json": {"name": "b", "scripts": {"test": "mocha *.test.js"}},
        "packages/b/b.test.js": "it('y', () => {})",
    }
    found = commands(folder, "npm test --workspaces", files, workspaces=["packages/*"])
    results = [(result.runner, ran(result)) for result in map(run, found)]
    assert results == [
        ("vitest", [("packages/a/a.test.js", "x")]),
        ("mocha", [("packages/b/b.test.js", "y")]),
    ]


@pytest.mark.parametrize(
    "script",
    [
        "jest -t '^(?!.*live)' test/",
        "vitest --globals -t '^(?!.*live)' test/",
        "mocha -g live -i test/",
        "node --test test/",
    ],
)
def test_a_test_is_selected_by_its_file_and_whole_title(folder, script):
    start = NODE if "node" in script else ""
    files = {
        "test/a.test.js": start
        + (
            "describe('d', () => { it('sum (1)', () => {}); it('sum (1) live', () => {}); "
            "it('a sum (1)', () => {}) })"
        ),
        "test/b.test.js": start
        + "describe('d', () => { it('sum (1)', () => {}); it('other', () => {}) })",
    }
    (command,) = commands(folder, script, files)
    whole = run(command)
    runner = runner_of(whole.runner)
    tests = [test for test in whole.tests.values() if test.file == "test/a.test.js"]
    again = run(runner.select(command, tests[:1], whole))
    (key,) = (key for key, test in again.tests.items() if test.ran)
    assert whole.tests[key] is tests[0]
    file = Outcome("test/a.test.js", "test/a.test.js", whole=True)
    expected = sorted((test.file, test.name) for test in tests if test.ran)
    assert ran(run(runner.select(command, [file], whole))) == expected


def test_node_tells_namesakes_apart_by_file_and_keeps_other_ids(folder):
    files = {
        "a.test.js": NODE
        + "it('same', () => {}); describe('d', () => { it('a > <b>', () => {}) })",
        "b.test.mjs": "import {it} from 'node:test'; it('same', () => { throw Error('a > b') })",
        "c.test.js": "require('./absent')",
    }
    (command,) = commands(folder, "node --test", files)
    whole = run(command)
    assert {key: (test.file, test.passed) for key, test in whole.tests.items()} == {
        "test::same": ("a.test.js", True),
        "test::d::a > <b>": ("a.test.js", True),
        "b.test.mjs::test::same": ("b.test.mjs", False),
        "test::c.test.js": ("c.test.js", False),
    }
    again = run(runner_of("node").select(command, [whole.tests["b.test.mjs::test::same"]], whole))
    assert again.tests["b.test.mjs::test::same"].failures


def test_tests_of_one_name_are_not_told_apart_by_their_order(folder):
    projects = [{"displayName": name, "globals": {"NAME": name}} for name in ("one", "two")]
    (command,) = commands(folder, "jest -i", {}, jest={"projects": projects})
    for broken in ("one", "two"):
        write(folder, {"a.test.js": f"it('x', () => {{ expect(NAME).not.toBe('{broken}') }})"})
        found = {key: (test.passed, test.ambiguous) for key, test in run(command).tests.items()}
        assert found == {"a.test.js::x": (True, False), "a.test.js::x (2)": (False, True)}


def test_the_old_in_source_tests_judge(folder):
    old = """export const add = (a, b) => a - b
if (import.meta.vitest) {
  const { it, expect } = import.meta.vitest // A brace: }
  it(`adds ${'}'}`, () => { expect('}').toMatch(/}/); expect(add(2, 3)).toBe(5) })
}
"""
    settings = {"vitest.config.mjs": "export default {test: {includeSource: ['*.js']}}"}
    (command,) = commands(folder, "vitest", settings)
    vitest = runner_of("vitest")
    for edit, passes in ((("toBe(5)", "toBe(-1)"), False), (("a - b", "a + b"), True)):
        new = old.replace(*edit).encode()
        mixed = vitest.with_old_tests("add.js", old.encode(), new, listed=True)
        write(folder, {"add.js": mixed.decode()})
        ((key, test),) = run(command).tests.items()
        assert (test.passed, vitest.holds_code_too(test, key)) == (passes, True)
