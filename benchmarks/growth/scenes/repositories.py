"""Judging a repository: `verify`, its probes, `init` and the hooks."""

import json
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random

import liminate_invariant as invariant
from liminate_invariant import probes

from ..scene import Way, Work, command, scene

# Lists each test as passed, and costs next to nothing. It must notice a spoiled file, as `suite`
# demands. It names no file in full, since a named script is protected.
LISTER = """
head -qn1 test*/*.py sho*/*.py | grep -q spoiled && exit 1
awk -F '[ (]' '
BEGIN { print "<testsuite>" }
/^def test/ { printf "<testcase file=\\"%s\\" name=\\"%s\\"/>\\n", FILENAME, $2 }
END { print "</testsuite>" }' test*/*.py > "$0"
"""
FREE_TESTS = ["sh", "-c", LISTER, "{report}"]
# Only a real runner can tell which lines were run.
PYTEST = [sys.executable, "-m", "pytest", "-p", "no:unraisableexception", "--junitxml={report}"]
NO_PLUGINS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
RULES = """\
require failed of suite is 0
require weakened of suite is 0
require fitted of suite is 0
require files of diff is above 0
require outside of diff is 0
"""
UNTESTED = "require untested of suite is 0\n"
TEST_OF_ALL = """\
import importlib
import pkgutil

import shop


def test_all():
    for found in pkgutil.iter_modules(shop.__path__):
        module = importlib.import_module(f"shop.{found.name}")
        for name, function in vars(module).items():
            if name.startswith("price"):
                assert function(0) == 0
"""

Files = Mapping[str, str]


@dataclass(frozen=True)
class Change:
    before: Files
    after: Files
    """The files that the change writes."""
    measures_lines: bool = False

    @property
    def argv(self) -> list[str]:
        return PYTEST if self.measures_lines else FREE_TESTS

    @property
    def rules(self) -> str:
        return RULES + UNTESTED if self.measures_lines else RULES


def write(folder: Path, files: Files) -> None:
    for name, text in files.items():
        file = folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)


def commit(folder: Path, files: Files) -> None:
    write(folder, files)
    settings = ["-c", "user.name=b", "-c", "user.email=b@b.test", "-c", "gc.auto=0"]
    settings += ["-c", "core.bigFileThreshold=1"]  # One pack, and not a loose object for each file.
    for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "start"]):
        subprocess.run(["git", *settings, *words], cwd=folder, check=True)


def settings_for(change: Change) -> Files:
    settings = f"""\
contract = "done.limn"
[probes.suite]
kind = "suite"
command = {json.dumps(change.argv)}
env.PYTEST_DISABLE_PLUGIN_AUTOLOAD = "1"
[probes.diff]
kind = "changes"
allow = ["*.py"]
"""
    return {"invariant.toml": settings, "done.limn": change.rules}


def module(functions: int, draw: Random) -> str:
    parts = []
    for number in range(functions):
        rate = draw.randrange(2, 10**6)
        parts.append(f"def price_{number}(count):\n    total = count * {rate}\n    return total\n")
    return "\n\n".join(parts)


def file_of_tests(name: str, tests: int, draw: Random) -> str:
    parts = ["from shop import prices\n"]
    for number in range(tests):
        given = draw.randrange(10**6)
        check = f"assert prices.price_0({given}) == {given * 7}"
        parts.append(f"def test_{name}_{number}():\n    {check}\n")
    return "\n\n".join(parts)


def small_project(draw: Random) -> dict[str, str]:
    return {
        "shop/__init__.py": "",
        "shop/prices.py": module(3, draw),
        "tests/test_all.py": TEST_OF_ALL,
    }


def many_files(size: int, draw: Random) -> Change:
    files = small_project(draw)
    for number in range(size):
        files[f"shop/part_{number // 25}/module_{number}.py"] = module(5, draw)
    return Change(files, {"shop/prices.py": module(3, draw)})


def many_changed_files(size: int, draw: Random) -> Change:
    names = [f"shop/module_{number}.py" for number in range(size)]
    before = {name: module(3, draw) for name in names}
    after = {name: module(3, draw) for name in names}
    return Change(small_project(draw) | before, after, measures_lines=True)


def many_changed_functions(size: int, draw: Random) -> Change:
    before = small_project(draw) | {"shop/prices.py": module(size, draw)}
    return Change(before, {"shop/prices.py": module(size, draw)}, measures_lines=True)


def many_new_functions(size: int, draw: Random) -> Change:
    """Each new function has a slow test, so that a needless rerun costs more than start-up."""
    functions, tests = [], ["from shop import fees\n"]
    for number in range(size):
        rate = draw.randrange(2, 10**6)
        functions.append(f"def fee_{number}(count):\n    return count * {rate}\n")
        check = f"assert fees.fee_{number}(count) == count * {rate}"
        tests.append(f"def test_fee_{number}():\n    count = sum(range(10**7))\n    {check}\n")
    after = {"shop/fees.py": "\n\n".join(functions), "tests/test_fees.py": "\n\n".join(tests)}
    return Change(small_project(draw), after, measures_lines=True)


def many_tests(size: int, draw: Random) -> Change:
    """The change edits a tenth of the test files. It renames their tests, and adds as many."""
    before, after = small_project(draw), {"shop/prices.py": module(3, draw)}
    for number in range(max(1, size // 20)):
        name = f"tests/test_part_{number}.py"
        before[name] = file_of_tests("old", 20, draw)
        if number % 10 == 0:
            renamed = before[name].replace("test_old", "test_renamed")
            after[name] = renamed + file_of_tests("new", 20, draw)
    return Change(before, after)


def verify_in_python(change: Change, folder: Path) -> Work:
    commit(folder, change.before)
    write(folder, change.after)
    both = {
        "suite": probes.suite(change.argv, cwd=folder, env=NO_PLUGINS, base="HEAD"),
        "diff": probes.changes(cwd=folder, allow=["*.py"], base="HEAD"),
    }
    return lambda: invariant.verify_sync(change.rules, probes=both).raise_for_status()


def verify_by_command(change: Change, folder: Path) -> Work:
    commit(folder, {**change.before, **settings_for(change)})
    write(folder, change.after)
    return partial(command, folder, "verify")


@scene("verify, in a large repository", Way.PYTHON, 200, "files")
def files_in_python(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield verify_in_python(many_files(size, draw), folder)


@scene("verify, in a large repository", Way.COMMAND_LINE, 500, "files")
def files_by_command(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield verify_by_command(many_files(size, draw), folder)


@scene("verify, of a wide change", Way.COMMAND_LINE, 50, "changed files")
def changed_files_by_command(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield verify_by_command(many_changed_files(size, draw), folder)


@scene("verify, of a change to one long file", Way.PYTHON, 100, "changed functions")
def changed_functions_in_python(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield verify_in_python(many_changed_functions(size, draw), folder)


@scene("verify, of new functions with their tests", Way.COMMAND_LINE, 3, "new functions")
def new_functions_by_command(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield verify_by_command(many_new_functions(size, draw), folder)


@scene("verify, with tests renamed and added", Way.PYTHON, 300, "tests")
def tests_in_python(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield verify_in_python(many_tests(size, draw), folder)


@scene("verify, with tests renamed and added", Way.COMMAND_LINE, 1_000, "tests")
def tests_by_command(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield verify_by_command(many_tests(size, draw), folder)


@scene("a JUnit report, in which a fifth fail", Way.PYTHON, 1_000, "tests")
def junit_report(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    failing = set(draw.sample(range(size), size // 5))
    cases = []
    for number in range(size):
        failure = ""
        if number in failing:
            error = f"assert {draw.randrange(1000)} == -1"
            frames = f"shop/prices.py:{number}: in price\n    return total(count)\n" * 8
            failure = f'<failure message="{error}">{frames}E   {error}</failure>'
        names = f'classname="tests.test_{number // 20}" name="test_{number}"'
        cases.append(f'<testcase {names} time="0.001">{failure}</testcase>')
    write(folder, {"made.xml": f'<testsuite name="pytest">{"".join(cases)}</testsuite>'})
    tests = {"tests": probes.junit(["cp", "made.xml", "{report}"], cwd=folder, samples=1)}
    rule = f"require failed of tests is {len(failing)}"
    yield lambda: invariant.verify_sync(rule, probes=tests).raise_for_status()


@scene("probes.changes", Way.PYTHON, 100, "changed files")
def changed_paths(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    change = many_changed_files(size, draw)
    commit(folder, change.before)
    write(folder, change.after)
    diff = {"diff": probes.changes(cwd=folder, allow=["shop/**"], base="HEAD")}
    rules = f"require files of diff is {size}\nrequire outside of diff is 0"
    yield lambda: invariant.verify_sync(rules, probes=diff).raise_for_status()


@scene("a command's output", Way.PYTHON, 20_000, "lines")
def long_output(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    lines = [f"\x1b[32mok\x1b[0m step {draw.randrange(10**6)}\n" for _ in range(size)]
    write(folder, {"log.txt": "".join(lines) + "finished"})
    both = {
        "build": probes.command(["cat", "log.txt"], cwd=folder),
        "log": probes.output(["tail", "-n", str(size // 10), "log.txt"], cwd=folder),
    }
    rules = 'require build is "pass"\nrequire log contains "finished"'
    yield lambda: invariant.verify_sync(rules, probes=both).raise_for_status()


@scene("init", Way.COMMAND_LINE, 500, "files")
def init(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    settings = '[project]\nname = "shop"\n[tool.pytest.ini_options]\ntestpaths = ["tests"]\n'
    settings += 'pythonpath = ["."]\naddopts = "--disable-plugin-autoload"\n'
    commit(folder, {**many_files(size, draw).before, "pyproject.toml": settings})
    (folder / ".venv").symlink_to(sys.prefix)

    def work() -> None:
        assert "1 passed" in command(folder, "init")

    yield work


def send(folder: Path, name: str, expected: str) -> None:
    """Sends one of Claude Code's events. `expected` is a part of what the person is told."""
    event = {"hook_event_name": name, "session_id": folder.name, "cwd": str(folder)}
    reply = json.loads(command(folder, "hook", "run", "claude", stdin=json.dumps(event)) or "{}")
    assert "decision" not in reply, reply
    assert expected in reply.get("systemMessage", ""), reply


def gated_project(size: int, draw: Random, folder: Path) -> Change:
    change = many_files(size, draw)
    commit(folder, {**change.before, **settings_for(change)})
    return change


@scene("SessionStart", Way.HOOK, 300, "files")
def session_start(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    gated_project(size, draw, folder)
    yield partial(send, folder, "SessionStart", "done.limn")


@scene("Stop, with nothing changed", Way.HOOK, 300, "files")
def idle_stop(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    gated_project(size, draw, folder)
    send(folder, "SessionStart", "done.limn")
    yield partial(send, folder, "Stop", "No file has changed")


@scene("Stop, after a change", Way.HOOK, 300, "files")
def stop_after_a_change(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    change = gated_project(size, draw, folder)
    send(folder, "SessionStart", "done.limn")
    write(folder, change.after)
    yield partial(send, folder, "Stop", "Verified: 5 rules passed")
