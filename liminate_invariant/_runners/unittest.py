"""Python's own runner, and Django's."""

import posixpath
import re
from collections.abc import Sequence

from .command import Command, starts
from .project import Project, Tool
from .python import PythonRunner, configures_pytest, says
from .python_support.commands import PYTHON, tests_in, tools
from .python_support.request import selecting
from .python_support.tox import read_tox
from .results import Run, Test

_WRITER = "invariant_unittest"
_TEST_FILE = re.compile(r"(?:^|/)(?:test[^/]*|[^/]*_test|conftest)\.py$")
_FOR_PYTEST = re.compile(r"^(?:(?:async )?def test|class Test\w*(?:\(\))?:)", re.MULTILINE)


class Unittest(PythonRunner):
    name = "unittest"

    def commands(self, project: Project) -> list[Tool]:
        usual = unittest_command(project)
        return tools(project, self.name, _reporting, usual) if usual else []

    def is_named_in(self, argv: Sequence[str]) -> bool:
        return starts(argv, _WRITER)

    def select(self, command: Command, tests: Sequence[Test], like: Run) -> Command | None:
        return selecting(command, tests, like)


def unittest_command(project: Project) -> list[str] | None:
    """How the project runs its tests. None if it does not use unittest, or uses pytest too."""
    tox = read_tox(project)
    steps = tests_in(tox, _reporting)
    if steps and "pytest" not in project.text("runtests.py"):
        return tox.steps[steps[0]].line.split()
    if configures_pytest(project):
        return None
    for script in ("runtests.py", "tests/runtests.py"):
        text = project.text(script)
        if re.search("django|unittest", text) and "pytest" not in text:
            return [PYTHON, script]
    files = [path for path in project.files if _TEST_FILE.search(path)]
    lists = [path for path in project.files if re.search(r"requirements.*\.txt$", path)]
    if says(project, "pytest") or any("pytest" in project.text(path) for path in [*lists, *files]):
        return None
    for script in ("manage.py", "src/manage.py"):
        if files and "django" in project.text(script):
            labels = ["src"] if "/" in script else []
            return [PYTHON, script, "test", "--noinput", *labels]
    return _discovery(project, files)


def _discovery(project: Project, files: list[str]) -> list[str] | None:
    """Return the command with which unittest discovers the tests.

    Return None unless it would find every test that pytest would.
    """
    for path in files:
        is_found = posixpath.basename(path).startswith("test")
        if not is_found or _FOR_PYTEST.search(project.text(path)):
            return None
    if not any("unittest" in project.text(path) for path in files):
        return None
    folders = {posixpath.dirname(path) for path in files}
    for start in ("", posixpath.commonpath(list(folders))):
        if all(_is_package(project, folder, start) for folder in folders):
            argv = [PYTHON, "-m", "unittest", "discover"]
            if start:
                argv += ["-s", start]
            return argv
    return None


def _is_package(project: Project, folder: str, start: str) -> bool:
    """Whether discovery reaches a folder from `start`."""
    while folder != start:
        if project.read(f"{folder}/__init__.py") is None:
            return False
        folder = posixpath.dirname(folder)
    return True


def _reporting(words: list[str]) -> list[str] | None:
    for index, word in enumerate(words):
        name = posixpath.basename(word)
        following = words[index + 1 :]
        is_module = words[index - 1 : index] == ["-m"]
        if is_module and (word == "unittest" or (word == "django" and "test" in following)):
            before, started = words[: index - 1], ["-m", word]
        elif name == "django-admin" and "test" in following:
            before, started = words[:index], ["-m", "django"]
        elif name == "runtests.py" or (name == "manage.py" and "test" in following):
            before, started = words[:index], [word]
        else:
            continue
        if before and not re.search(r"python|coverage", " ".join(before)):
            return None  # A linter may be given the script's name.
        following = _without_xmlrunner(following)
        return [*(before or [PYTHON]), "-m", _WRITER, "--report={report}", *started, *following]
    return None


def _without_xmlrunner(words: list[str]) -> list[str]:
    """Drop xmlrunner, which only writes reports and would take the place of our writer."""
    for index, word in enumerate(words):
        if word.startswith("--testrunner=xmlrunner."):
            return words[:index] + words[index + 1 :]
        if word.startswith("xmlrunner.") and words[index - 1] == "--testrunner":
            return words[: index - 1] + words[index + 1 :]
    return words
