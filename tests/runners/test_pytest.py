"""Selection and reports, against the real pytest."""

import sys

import anyio
import pytest

from liminate_invariant._runners.command import Command
from liminate_invariant._runners.execution import execute
from liminate_invariant._runners.known import OTHER
from liminate_invariant._runners.pytest import Pytest
from liminate_invariant._runners.results import Test as Entry

pytestmark = pytest.mark.slow

PYTEST = [sys.executable, "-m", "pytest", "--junitxml={report}"]
TOTALS = """
import pytest
def test_total(): assert 0
def test_total_live(): pass
class TestCart:
    def test_total(self): pass
    @pytest.mark.parametrize("text", ["a or b", "x::y[0]", "é"])
    def test_text(self, text): pass
"""


@pytest.fixture
def project(tmp_path):
    def make(files, argv=PYTEST, **env):
        for path, text in {"pytest.ini": "[pytest]\n", **files}.items():
            (tmp_path / path).parent.mkdir(exist_ok=True)
            (tmp_path / path).write_text(text, encoding="utf-8")
        env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "", **env}
        return Command(argv, env, None, tmp_path, "", tmp_path)

    return make


def run(command):
    return anyio.run(execute, command)


def selected(command, like, *keys):
    return run(Pytest().select(command, [like.tests[key] for key in keys], like))


@pytest.mark.parametrize(
    "argv",
    [
        PYTEST,
        [*PYTEST, "test_total.py", "other/test_other.py"],
        ["sh", "-c", f'{sys.executable} -m pytest . --junitxml="$0"', "{report}"],
        [*PYTEST, "-p", "xdist.plugin", "-n1", "-o", "junit_family=xunit1"],
    ],
    ids=["plain", "paths", "wrapper", "xdist"],
)
def test_tests_are_selected_by_exact_id(project, tmp_path, argv):
    files = {
        "pytest.ini": '[pytest]\naddopts = -k "not live"',
        "test_total.py": TOTALS,
        "other/test_other.py": "open('loaded', 'w').close()\ndef test_total(): pass",
    }
    command = project(files, argv, PYTEST_DISABLE_PLUGIN_AUTOLOAD="" if argv[0] == "sh" else "1")
    whole = run(command)
    (tmp_path / "loaded").unlink()
    keys = [k for k in whole.tests if k.endswith(("test_total::test_total", "y[0]]", "9]"))]
    assert len(keys) == 3
    assert list(selected(command, whole, *keys).tests) == keys
    assert not (tmp_path / "loaded").exists()


def test_a_whole_test_selects_its_file_less_what_the_user_leaves_out(project):
    files = {"test_total.py": TOTALS, "test_b.py": "def test_b(): pass"}
    command = project(files, [*PYTEST, "-k", "not live and not text"])
    entry = Entry("test_total.py", "test_total.py", whole=True)
    again = run(Pytest().select(command, [entry], run(command)))
    assert list(again.tests) == ["test_total::test_total", "test_total.TestCart::test_total"]


def test_a_pytest_that_a_selected_test_starts_runs_its_own_tests(project):
    outer = "import pytest\ndef test_a(): assert pytest.main(['inner.py']) == 0"
    command = project({"test_a.py": outer, "inner.py": "def test_inner(): pass"})
    assert selected(command, run(command), "test_a::test_a").tests["test_a::test_a"].passed


@pytest.mark.parametrize("option", ["--lf", "--sw"])
def test_what_pytest_remembers_makes_no_test_vanish(project, option):
    files = {"pytest.ini": f"[pytest]\naddopts = {option}", "test_total.py": TOTALS}
    command = project(files, PYTEST_ADDOPTS=option)
    assert [len(run(command).tests) for _ in range(2)] == [6, 6]


def test_subtests_that_all_become_skips_are_no_pass(project):
    source = """import os, pytest
def test_a(subtests):
    for n in range(3):
        with subtests.test(n=n):
            if n < int(os.environ["SKIPS"]): pytest.skip()
"""
    before, after = (run(project({"test_a.py": source}, SKIPS=skips)) for skips in "13")
    assert {key: test.passed for key, test in before.tests.items()} == {
        "test_a::test_a": True,
        "test_a::test_a (skipped subtest 1)": False,
    }
    assert not after.tests["test_a::test_a"].ran


def test_ids_that_shift_or_hold_the_time_keep_their_family(project):
    source = """import pytest, random, time
@pytest.mark.parametrize("x", [time.time(), random.random(), ["a::b"]])
def test_a(x): pass
"""
    keys = run(project({"test_a.py": source})).tests
    assert [Pytest().family_of(key) for key in keys] == ["test_a::test_a"] * 3
    assert OTHER.family_of("a1.js::at 2027-01-02T15:06:10.5Z in v2") == "a1.js::at ... in v2"


def test_an_import_error_is_shown_whole_and_once(project):
    files = {"cart.py": "import absent", "test_a.py": "import cart", "test_b.py": "import cart"}
    first, second = (test.why for test in run(project(files)).tests.values())
    assert second == "ModuleNotFoundError: No module named 'absent'"
    assert first.startswith(second)
    assert "cart.py:1: in <module>\n    import absent" in first
    assert "importlib" not in first


def test_a_long_failure_keeps_its_assertion_and_is_not_cut_in_mid_trace(project):
    filler = "    filler = 'a long line of the test that does not matter'\n" * 40
    source = f"def check():\n{filler}    assert 1 == 2\ndef test_a():\n{filler}    check()"
    why = run(project({"test_a.py": source})).tests["test_a::test_a"].why
    assert [" ".join(line.split()) for line in why.splitlines()[1:]] == [
        "> check()",
        "test_a.py:84:",
        "> assert 1 == 2",
        "E assert 1 == 2",
        "test_a.py:42: AssertionError",
    ]


def test_lf_gives_no_verdict_where_a_wrapper_hides_the_plugin(project):
    script = f'PYTHONPATH= {sys.executable} -m pytest --lf --junitxml="$0"'
    command = project({"test_total.py": TOTALS}, ["sh", "-c", script, "{report}"])
    run(command)
    assert "--lf" in run(command).doubt
