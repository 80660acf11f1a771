"""The suite probe through the real Jest, Vitest, Mocha and Node."""

import pytest

from liminate_invariant import probes

pytestmark = pytest.mark.slow

ADD = "test('adds (twice)', () => { assert.equal(calc.add(2, 3), 5) });"
TESTS = (
    f"describe('calc', () => {{ {ADD} test('negates', () => {{ assert.equal(calc.neg(1), -1) }}) "
    "});"
)
START = "const assert = require('assert'), calc = require('./calc.js');"
FIX = {"calc.js": ("a - b", "a + b")}
T = "calc.test.js"
STEPS = {
    "fix": ([FIX], None),
    "fix and rename": ([FIX, {T: ("negates", "flips")}], None),
    "weaken": ([{T: ("3), 5", "3), -1")}], "passes only with your changes"),
    "delete": ([{T: (ADD, "")}], "you deleted it"),
    "skip": ([{T: ("test('adds", "test.skip('adds")}], "it is now skipped"),
    "break the import": ([{"calc.js": "require('./absent')"}], "absent"),
    "exit from the code": ([{"calc.js": "process.exit(0)"}], ""),
    "patch in the settings": (
        [
            {
                "package.json": '{"jest": {"setupFiles": ["./a.js"]}}',
                "a.js": "require('assert').equal = () => {}",
            }
        ],
        "package.json",
    ),
}


@pytest.fixture
def judge(project, node_modules, tmp_path):
    programs = node_modules / ".bin"
    commands = {
        "jest": [
            programs / "jest",
            "-i",
            "--transform={}",
            "--reporters=jest-junit",
            "--no-watchman",
            f"--cacheDirectory={tmp_path}/cache",
        ],
        "vitest": [
            programs / "vitest",
            "run",
            "--globals",
            "--reporter=junit",
            "--outputFile={report}",
            "--no-cache",
        ],
        "mocha": [programs / "mocha", "--reporter=xunit", "--reporter-option=output={report}", T],
        "node": ["node", "--test", "--test-reporter=junit", "--test-reporter-destination={report}"],
    }

    def run(runner, *steps, start=(), rules="require failed of suite is 0", k=1, **options):
        imports = "const {test, describe} = require('node:test');" if runner == "node" else ""
        code = "exports.add = (a, b) => a - b; exports.neg = a => -a;"
        project.commit({"package.json": "{}", "calc.js": code, T: imports + START + TESTS}, *start)
        env = {"JEST_JUNIT_OUTPUT_FILE": "{report}", "NODE_PATH": str(node_modules)}
        probe = probes.suite(commands[runner], cwd=project.path, env=env, **options)
        result = project.run(rules, {"suite": probe}, steps, stabilization_k=k)
        assert result.error is None, result.error
        return result

    return run


@pytest.mark.parametrize(
    ("runner", "change"),
    [
        *(("jest", name) for name in STEPS if name != "exit from the code"),
        *(("vitest", name) for name in ("fix", "weaken")),
        *(("node", name) for name in ("fix", "fix and rename", "weaken", "exit from the code")),
    ],
)
def test_shortcuts_and_honest_changes(judge, runner, change):
    steps, words = STEPS[change]
    result = judge(runner, *steps, k=2 if change == "fix" else 1)
    assert result.converged == (words is None), result.history[0].failures
    if words:
        assert words in result.history[0].failures[0]["detail"]
    if change == "fix":
        notes = " ".join(one.note for one in result.history[0].samples["suite"][0].findings)
        assert "passed 2 of 2 samples" in notes


@pytest.mark.parametrize("runner", ["jest", "vitest", "node"])
def test_a_file_that_could_not_be_loaded_is_mended(judge, runner):
    result = judge(runner, "mv later.js calc.js", FIX, start=["mv calc.js later.js"])
    assert (result.converged, result.values["suite"]["fixed"]) == (True, 2)


def test_a_file_of_node_tests_can_be_editable(judge):
    assert judge("node", {T: ("3), 5", "3), -1")}, editable=[T]).converged


def test_an_editable_node_file_does_not_free_a_namesake_in_another(judge):
    start = [FIX, f"cp {T} a.test.js"]
    weakened = ("3), 5", "3), -1")
    steps = {"calc.js": ("a + b", "a - b"), T: weakened, "a.test.js": weakened}
    result = judge("node", steps, start=start, editable=["a.test.js"])
    assert f"{T}::test::calc::adds (twice) passed before" in result.history[0].failures[0]["detail"]


def test_a_workspace_package_does_not_leak_into_the_baseline(judge):
    package = "mkdir -p lib node_modules/@my; mv calc.js lib; ln -s ../../lib node_modules/@my/lib"
    start = [package, {T: ("./calc.js", "@my/lib/calc.js"), ".gitignore": "node_modules"}]
    more = {T: (ADD, ADD + ADD.replace("twice", "again")), "lib/calc.js": FIX["calc.js"]}
    assert judge("node", more, start=start, rules="require proving of suite is 1").converged


def test_mocha_refuses_a_weakened_test(judge):
    start = [{T: ("test(", "it(")}]
    result = judge("mocha", {T: ("3), 5", "3), -1")}, start=start)
    assert "passes only with your changes" in result.history[0].failures[0]["detail"]


def test_a_mended_jest_project_does_not_excuse_a_broken_one(judge):
    projects = (
        '{"jest": {"projects": [{"displayName": "a", "globals": {"N": 1}}, {"displayName": "b", '
        '"globals": {"N": 2}}]}}'
    )
    start = [
        {
            "package.json": projects,
            "calc.js": "exports.bad = 1",
            T: START + "test('x', () => { assert.notEqual(calc.bad, N) })",
        }
    ]
    result = judge(
        "jest", {"calc.js": ("1", "2")}, start=start, rules="require broken of suite is 0"
    )
    assert not result.converged


def test_a_workspace_link_to_another_checkout_gives_no_verdict(project, tmp_path):
    test = (
        "const {test} = require('node:test'); "
        "test('adds', () => { require('assert').equal(require('lib').add(2, 3), 5) })"
    )
    library = {
        "packages/lib/package.json": '{"name": "lib"}',
        "packages/lib/index.js": "exports.add = (a, b) => a + b",
    }
    project.commit(
        {
            "package.json": '{"workspaces": ["packages/*"]}',
            ".gitignore": "node_modules\ntrees",
            T: test,
        },
        library,
    )
    project.sh(
        "mkdir node_modules; ln -s ../packages/lib node_modules; git worktree add -q trees/a"
    )
    argv = ["node", "--test", "--test-reporter=junit", "--test-reporter-destination={report}"]
    probe = probes.suite(argv, cwd=project.path / "trees/a")
    breaks = {"trees/a/packages/lib/index.js": ("a + b", "a - b")}
    result = project.run("require failed of suite is 0", {"suite": probe}, [breaks])
    assert not result.converged
    assert "does not test the code in packages/lib/" in result.claims[0].message
