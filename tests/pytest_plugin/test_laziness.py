"""The plugin costs nothing until it is asked for, and the package still works as a whole."""

import pickle
import subprocess
import sys

import pytest

import liminate_invariant as invariant

pytest_plugins = ["pytester"]


def python(source, given=b""):
    command = [sys.executable, "-W", "error", "-c", source]
    done = subprocess.run(command, input=given, capture_output=True, timeout=120)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout.decode().strip()


def test_a_plain_run_imports_nothing_heavy(pytester, monkeypatch):
    pytester.makepyfile("""
        import sys

        def test_it(pytestconfig):
            assert pytestconfig.pluginmanager.has_plugin("liminate_invariant")
            heavy = {"pydantic", "liminate", "liminate_coverage", "anyio", "rich", "structlog"}
            assert not heavy & sys.modules.keys()
    """)
    # By its entry point but alone, since LangSmith's plugin imports pydantic.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.runpytest_subprocess("-p", "liminate_invariant").assert_outcomes(passed=1)


def test_pytest_can_be_started_after_the_package_is_imported(pytester):
    pytester.makepyfile("def test_it(): ...")
    source = "import liminate_invariant, pytest; raise SystemExit(pytest.main(['-Werror']))"
    assert "1 passed" in python(source)


def test_threads_that_race_to_the_first_name_all_get_theirs():
    source = f"""
import threading, liminate_invariant as invariant
from concurrent.futures import ThreadPoolExecutor
names = {invariant.__all__}
barrier = threading.Barrier(len(names))
def get(name):
    barrier.wait()
    return getattr(invariant, name)
with ThreadPoolExecutor(len(names)) as pool:
    print(list(pool.map(get, names)) == [getattr(invariant, name) for name in names])
"""
    assert python(source) == "True"


def test_a_fresh_process_unpickles_a_result():
    result = invariant.run_sync("require amount is 1", lambda task: {"amount": 1})
    source = """
import pickle, sys
result = pickle.load(sys.stdin.buffer)
from liminate_invariant import *
print(type(result) is InvariantResult, result.model_dump_json())
"""
    assert python(source, pickle.dumps(result)) == f"True {result.model_dump_json()}"


def test_names_are_listed_and_unknown_ones_refused():
    assert python("import liminate_invariant as i; print('run_sync' in dir(i))") == "True"
    with pytest.raises(AttributeError, match="has no attribute 'rum'"):
        _ = invariant.rum
