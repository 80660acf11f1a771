"""The counts and the feedback, against the real runners."""

import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant import probes
from liminate_invariant._models.probing import ProbeError

pytestmark = pytest.mark.slow

RETRIED = """
tries = []
def test_third_try():
    tries.append(1)
    assert len(tries) == 3
def test_steady(): pass
def test_never(): assert 0
"""
SUBTESTS = """
def test_parts(subtests):
    for n in range(4):
        with subtests.test(n=n):
            assert n != 4
"""
SKIPS_A_PART = """
def test_a(subtests):
    with subtests.test(): pytest.skip()
"""


def counts(reading):
    return {name: number for name, number in reading.value.items() if number}


# Four subtests make pytest's total equal the number of entries, as it is without reruns.
@pytest.mark.parametrize("more", ["", SUBTESTS], ids=["plain", "subtests"])
def test_pytest_counts_a_rerun_test_once(suite_of, more):
    reading = anyio.run(suite_of(RETRIED + more, "-p", "pytest_rerunfailures", "--reruns=2").fn)
    extra = bool(more)
    assert counts(reading) == {"tests": 3 + extra, "passed": 1 + extra, "failed": 2, "flaky": 1}
    assert reading.flaky == ("test_it::test_third_try",)
    assert reading.failing == ("test_it::test_never",)


@pytest.mark.parametrize(
    ("source", "flag", "expected"),
    [
        (SKIPS_A_PART, "-v", {"tests": 2, "passed": 1, "skipped": 1}),
        (SKIPS_A_PART, "-q", {"tests": 2, "passed": 1, "skipped": 1}),
        (SUBTESTS + "def test_b(): pytest.skip()", "-v", {"tests": 2, "passed": 1, "skipped": 1}),
    ],
    ids=["summary", "no summary", "a true skip beside subtests"],
)
def test_pytest_with_a_skipped_subtest(suite_of, source, flag, expected):
    assert counts(anyio.run(suite_of(source, flag).fn)) == expected


def test_pytest_shows_why_conftest_cannot_be_imported(suite_of, tmp_path):
    (tmp_path / "conftest.py").write_text("import cart")
    (tmp_path / "cart.py").write_text("def total(:")
    with pytest.raises(ProbeError, match=r"(?s)cart\.py.*SyntaxError"):
        anyio.run(suite_of("def test_a(): pass").fn)


@pytest.fixture
def js_suite(tmp_path, node_modules):
    commands = {
        "jest": [node_modules / ".bin/jest", "-i", "--reporters=jest-junit"],
        "vitest": [node_modules / ".bin/vitest", "run", "--globals", "--reporter=junit"],
        "node": ["node", "--test", "--test-reporter=junit", "--test-reporter-destination={report}"],
    }
    commands["jest"] += ["--no-watchman", f"--cacheDirectory={tmp_path / '.cache'}"]
    commands["vitest"] += ["--outputFile={report}", "--no-cache"]
    commands["node"] += ["--test-reporter=spec", "--test-reporter-destination=stdout"]

    def make(runner, files, *flags, **env):
        (tmp_path / "package.json").write_text("{}")
        (tmp_path / "node_modules").symlink_to(node_modules)
        start = "const {test, describe} = require('node:test');" if runner == "node" else ""
        for name, source in files.items():
            (tmp_path / f"{name}.test.js").write_text(start + source)
        env["JEST_JUNIT_OUTPUT_FILE"] = "{report}"
        return probes.junit([*commands[runner], *flags], cwd=tmp_path, env=env, samples=1)

    return make


@pytest.fixture
def run_js(js_suite):
    return lambda runner, **files: anyio.run(js_suite(runner, files).fn)


@pytest.mark.parametrize("runner", ["jest", "vitest"])
def test_a_javascript_failure_shows_the_assertion_and_its_own_frame(run_js, runner):
    source = """test('same', () => { expect(1 + 1).toBe(31) }); test('same', () => {});
        test('', () => {}); test.todo('later'); test.skip('off', () => {});"""
    reading = run_js(runner, sum=source)
    assert counts(reading) == {"tests": 5, "passed": 2, "failed": 1, "skipped": 2}
    assert "31" in reading.detail.splitlines()[1]
    assert "sum.test.js:1:" in reading.detail
    assert "node_modules" not in reading.detail


@pytest.mark.parametrize(
    ("flags", "listed"), [([], "true"), (["--reporters=default"], "false")], ids=["xml", "output"]
)
def test_jest_shows_why_a_file_was_not_loaded_beside_a_failure(js_suite, flags, listed):
    files = {
        "cart": "console.log('hi'); require('./absent');" + " " * 500,
        "noisy": "test('a', () => { console.log('noise\\n'.repeat(900)); throw new Error('no') })",
    }
    suite = js_suite("jest", files, *flags, JEST_JUNIT_REPORT_TEST_SUITE_ERRORS=listed)
    with pytest.raises(ProbeError, match=r"(?s)cart\.test\.js could not be loaded.*'\./absent'"):
        anyio.run(suite.fn)


def test_a_module_that_jest_cannot_parse_goes_back_to_the_agent(js_suite, tmp_path):
    suite = js_suite("jest", {"cart": "require('./cart'); test('a', () => {})"})
    filler = f"// {'filler ' * 12}\n" * 4
    heard = []

    def agent(task):
        heard.extend(task.failures)
        (tmp_path / "cart.js").write_text("" if task.failures else f"{filler}let = = 1\n{filler}")

    result = invariant.run_sync("require failed of suite is 0", agent, probes={"suite": suite})
    assert (result.claims[0].status, result.total_cycles) == ("corrected", 2)
    assert all(part in heard[0]["detail"] for part in ("cart.js: Unexpected", "> 5 | let = = 1"))


def test_node_counts_no_todo_as_failed_and_no_describe_as_passed(run_js):
    source = """test('ok', () => {}); describe('empty', () => {});
        describe('d', () => { test('later', {todo: true}, () => { throw new Error('no') }) });"""
    assert counts(run_js("node", a=source)) == {"tests": 2, "passed": 1, "skipped": 1}


def test_node_failures_are_counted_and_explained(run_js):
    source = r"""describe('d', () => { test('c', () => { throw new Error('\x1b[31mred\x07') }) });
        test('parent', async t => { await t.test('kid', () => {}); throw new Error('late') });"""
    reading = run_js("node", a=source, b="require('./absent')")
    assert counts(reading) == {"tests": 4, "passed": 1, "failed": 3}
    assert "d::c: red\\x07" in reading.detail
    assert "Cannot find module './absent'" in reading.detail
