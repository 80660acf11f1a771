"""Ten times the tests or the changed code takes at most twelve times the work, counted in calls."""

import cProfile
import pstats
import subprocess
from unittest import mock

import pytest

import liminate_invariant as invariant
from liminate_invariant import probes
from liminate_invariant._runners import results
from liminate_invariant._support.diffs import hunks
from liminate_invariant._syntax.assertions import weakened
from liminate_invariant._syntax.fitting import fitted
from liminate_invariant._syntax.functions import changed_functions
from liminate_invariant._syntax.records import FileEdit, ListedTest
from liminate_invariant.probes._repository.outcomes import RunComparison
from tests.repository import COMMIT, INIT

PYTHON = "def test_{0}():\n    assert price(count_{1}) == {1}\n"
JAVASCRIPT = "it('test_{0}', () => {{ expect(price(count_{1})).toBe({1}) }})\n"


def listed(path, word, size):
    names = [f"test_{word}{number}" for number in range(size)]
    return [ListedTest(f"{path}::{name}", name, path) for name in names]


def written(form, word, size):
    return "".join(form.format(f"{word}{number}", number) for number in range(size)).encode()


def renamed(path, form, size):
    edit = FileEdit(path, written(form, "old", size), written(form, "new", size))
    assert weakened([edit], listed(path, "old", size), listed(path, "new", size)) == []


def renamed_in_python(size):
    renamed("test_a.py", PYTHON, size)


def renamed_in_javascript(size):
    renamed("a.test.js", JAVASCRIPT, size)


def deleted_in_a_language_without_a_parser(size):
    gone, arrived = listed("A.java", "old", size), listed("A.java", "new", size)
    assert len(weakened([], gone, arrived)) == size


def new_test_files(size):
    files = {f"test_{n}.py": PYTHON.format(n, n).encode() for n in range(size)}
    added = [ListedTest(path, path.removesuffix(".py"), path) for path in files]
    assert fitted([FileEdit("a.py", b"", b"x = 1\n")], files, added) == []


def a_table_that_answers_each_test(size):
    rows = "".join(f"{n + 100}: {n + 5000}, " for n in range(size))
    tests = "".join(f"def test_n{n}(): assert f({n + 100}) == {n + 5000}\n" for n in range(size))
    edit = FileEdit("a.py", b"", f"def f(a):\n    return {{{rows}}}[a]\n".encode())
    assert fitted([edit], {"test_a.py": tests.encode()}, listed("test_a.py", "n", size))


def functions_marked_as_uncovered(size):
    code = "".join(f"def f{n}(a):  # pragma: no cover\n    return a\n" for n in range(size))
    assert len(changed_functions([FileEdit("a.py", b"", code.encode())])) == size


def edits_in_one_file(size):
    form = "def f{0}(a):\n    a = g(a, {0}, {1})\n" + "    a = h(a)\n" * 6
    old, new = ("".join(form.format(n, rate) for n in range(size)).encode() for rate in (1, 2))
    found = hunks(old, new)
    assert len(found) == size
    assert sum(line[0] in "+-" for hunk in found for line in hunk) == 2 * size


def files_that_cannot_be_loaded(size):
    before, now = results.Run(runner="pytest"), results.Run(runner="pytest")
    for number in range(size):
        name, file = f"test_{number}", f"test_{number}.py"
        before.tests[f"{name}::test_it"] = results.Test("test_it", file, passes=1)
        now.tests[name] = results.Test(name, file, failures=1, whole=True)

    def none(key, test):
        return False

    outcomes = RunComparison(
        before, now, now, none, none, [], "", False, True, False, []
    ).outcomes()
    assert sum(outcome.failed for outcome in outcomes) == size


def calls_of(work, size):
    with cProfile.Profile() as profile:
        work(size)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize(
    "work",
    [
        renamed_in_python,
        renamed_in_javascript,
        deleted_in_a_language_without_a_parser,
        new_test_files,
        a_table_that_answers_each_test,
        functions_marked_as_uncovered,
        edits_in_one_file,
        files_that_cannot_be_loaded,
    ],
)
def test_the_work_grows_in_step_with_the_change(work):
    work(2)
    assert calls_of(work, 300) <= 12 * calls_of(work, 30)


def test_no_process_is_started_for_each_changed_file(tmp_path):
    report = '<testsuite><testcase file="test_a.py" name="test_a"/></testsuite>'
    argv = ["sh", "-c", f"! grep -qr spoiled --exclude-dir=.git . && echo '{report}' > $0"]

    def processes(size):
        folder = tmp_path / str(size)
        (folder / "shop").mkdir(parents=True)
        (folder / "shop/__init__.py").write_text("")
        (folder / "test_a.py").write_text("import shop\ndef test_a(): pass\n")
        write = f'for n in $(seq {size}); do echo "def f(a): return a + $n" >> shop/m$n.py; done'
        script = " && ".join([INIT, write, COMMIT, write])
        subprocess.run(script, shell=True, cwd=folder, check=True)
        suite = probes.suite([*argv, "{report}"], cwd=folder, base="HEAD")
        rules = "require failed of suite is 0\nrequire fitted of suite is 0"
        with mock.patch("subprocess.run", wraps=subprocess.run) as run:
            invariant.verify_sync(rules, probes={"suite": suite}).raise_for_status()
        return run.call_count

    assert processes(40) < processes(4) + 20
