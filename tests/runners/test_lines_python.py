"""The lines that Python's tests do not run, against the real tools."""

import os
import sys

import anyio
import pytest

from liminate_invariant._runners.command import Command
from liminate_invariant._runners.execution import execute
from liminate_invariant._runners.project import Project
from liminate_invariant._runners.pytest import Pytest

pytestmark = pytest.mark.slow

PYTEST = [sys.executable, "-m", "pytest", "--junitxml={report}"]
UNITTEST = [sys.executable, "-m", "invariant_unittest", "--report={report}"]
SHOP = '''"""A shop."""
def price(count):
    if count > 9:  # pragma: no cover
        return max(
            # A discount.
            count - 1, 0)
    return count
def tax():
    return 2
'''
TEST = """
import unittest, shop
class TestShop(unittest.TestCase):
    def test_price(self): assert shop.price(1) == 1
"""
UNRUN = {"shop.py": [4, 6, 9]}


@pytest.fixture
def measure(tmp_path):
    def run(files, argv=PYTEST, **env):
        usual = {"pytest.ini": "[pytest]\nfilterwarnings = error\n", "shop.py": SHOP}
        for path, text in {**usual, "idle.py": "x = 1\n", "test_shop.py": TEST, **files}.items():
            (tmp_path / path).write_text(text, encoding="utf-8")
        env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "", **env}
        command = Command(argv, env, None, tmp_path, "", tmp_path, ["shop.py", "idle.py"])
        done = anyio.run(execute, command)
        assert done.tests and not done.doubt
        assert [test.why for test in done.tests.values() if not test.passed] == []
        return done

    return run


def test_lines_are_measured_from_the_start_whatever_the_project_excludes(measure, tmp_path):
    files = {"conftest.py": "import shop", ".coveragerc": "[run]\nomit = shop.py\n"}
    assert measure(files, COVERAGE_FILE="data").unrun == UNRUN
    assert not [*tmp_path.glob("data*"), *tmp_path.glob(".coverage"), *tmp_path.glob(".coverage.*")]


def test_unittest_is_measured(measure):
    assert measure({}, [*UNITTEST, "-m", "unittest"]).unrun == UNRUN


def test_django_is_measured_in_its_parallel_workers(measure):
    files = {"settings.py": "SECRET_KEY = 'x'", "test_more.py": TEST.replace("(1) == 1", "(10)")}
    argv = [*UNITTEST, "-m", "django", "test", "--settings=settings", "--parallel=2"]
    assert measure(files, argv).unrun == {"shop.py": [9]}


def test_workers_threads_and_subprocesses_are_followed(measure):
    test = """
import subprocess, sys, threading, shop
def test_thread():
    thread = threading.Thread(target=shop.tax)
    thread.start()
    thread.join()
def test_process():
    for words in (["-c", "import shop; shop.price(10)"], ["idle.py"]):
        done = subprocess.run([sys.executable, "-Werror", *words], capture_output=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
"""
    run = measure({"test_more.py": test}, [*PYTEST, "-p", "xdist.plugin", "-n1"])
    assert run.unrun == {"shop.py": [], "idle.py": []}


def test_a_child_process_that_cannot_be_measured_does_not_void_the_rest(measure):
    test = """
import subprocess, sys
CHILD = '''
import builtins
usual = builtins.__import__
builtins.__import__ = lambda name, *more: 1 / 0 if "coverage" in name else usual(name, *more)
import shop
'''
def test_child():
    subprocess.run([sys.executable, "-c", CHILD], check=True)
"""
    assert measure({"test_more.py": test}).unrun == UNRUN


def test_the_project_keeps_its_own_coverage_module_and_sitecustomize(measure):
    test = "import builtins, coverage\ndef test_own(): assert coverage.own and builtins.own"
    files = {"coverage.py": "own = 1", "sitecustomize.py": "import builtins; builtins.own = 1"}
    assert measure({**files, "test_own.py": test}, PYTHONPATH=".").unrun == UNRUN


@pytest.mark.parametrize("options", ["--branch --include=shop.py", "--include=test_shop.py"])
def test_the_projects_own_coverage_reports_the_same(measure, tmp_path, options):
    own = f'"$1" -m coverage run {options} -m pytest --junitxml="$0"'
    script = f'{own} && "$1" -m coverage report > after'
    plain = f'env -u INVARIANT_LINES {own} && "$1" -m coverage report > before'
    assert measure({}, ["sh", "-c", f"{plain} && {script}", "{report}", PYTEST[0]]).unrun == UNRUN
    assert (tmp_path / "after").read_text() == (tmp_path / "before").read_text()


def test_tests_that_load_no_measured_file_give_no_entry(measure):
    assert measure({"test_shop.py": "def test_nothing(): pass"}).unrun == {}


def test_a_wrapper_that_drops_the_path_is_not_measured(measure):
    run = measure({}, ["env", "-u", "PYTHONPATH", *PYTEST])
    assert run.unrun is None
    assert "PYTHONPATH" in run.unmeasured


def test_lines_are_never_guessed_after_a_test_removes_the_tracer(measure):
    run = measure({"test_a.py": "import sys\ndef test_off(): sys.settrace(None)"})
    assert run.unrun == UNRUN or (run.unrun is None and "sys.settrace" in run.unmeasured)


def test_a_python_that_is_too_old_is_named(tmp_path):
    project = Project(tmp_path, [], lambda _: None)
    python = tmp_path / ".venv/bin/python3"
    python.parent.mkdir(parents=True)
    (tmp_path / ".venv/pyvenv.cfg").touch()
    os.symlink(sys.executable, python)
    assert Pytest().cannot_measure(project) == ""
    python.unlink()
    python.write_text("#!/bin/sh\necho Python 3.7.1\n")
    python.chmod(0o755)
    assert "or later" in Pytest().cannot_measure(project)
