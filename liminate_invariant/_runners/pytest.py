"""pytest."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from .._support.text import uncoloured
from .command import Command, starts
from .project import Project, Tool
from .python import PythonRunner, python_tool, says
from .python_support.request import selecting
from .reports.junit_xml import Case
from .reports.running import Results
from .results import Run, Test

_STOPPED = re.compile(r"!! stopping after \d+ failures? !!|!! Interrupted: ")
_REMEMBERED = re.compile(
    r"^(?:run-last-failure: (?:rerun previous \d+ failures?(?! first|s)|.*, deselecting all)"
    r"|stepwise: skipping)",
    re.MULTILINE,
)
_PYTHON_TEST = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test|conftest)\.py$")


class Pytest(PythonRunner):
    name = "pytest"

    def commands(self, project: Project) -> list[Tool]:
        if not _is_used(project):
            return []
        # So that the tests import this tree, whether or not it is installed.
        path = "src" if any(re.match(r"src/.*\.py$", p) for p in project.files) else "."
        path = path if path == "." else os.pathsep.join([path, "."])
        command = [python_tool(project, "pytest"), "--junitxml={report}"]
        return [Tool("pytest", command, {"PYTHONPATH": path})]

    def is_named_in(self, argv: Sequence[str]) -> bool:
        return starts(argv, "pytest", "py.test")

    def holds_code_too(self, test: Test, key: str) -> bool:
        module = Path(test.file.removesuffix("/__init__.py")).stem
        named_for_module = not test.name.startswith("test") and module in test.name.split(".")
        return test.file.endswith(".py") and named_for_module

    def prepared(self, command: Command) -> Command:
        # Every test must be tried, or one known failure would hide the rest.
        options = "--continue-on-collection-errors --maxfail=0"
        command = super().prepared(command).with_options("PYTEST_ADDOPTS", options)
        if command.variable("PYTEST_DISABLE_PLUGIN_AUTOLOAD"):
            plugins = filter(None, [command.variable("PYTEST_PLUGINS"), "invariant_pytest"])
            command = command.with_variable("PYTEST_PLUGINS", ",".join(plugins))
        if self.is_named_in(command.argv) and "--" not in command.argv:
            return command.with_words("--maxfail=0")
        return command

    def select(self, command: Command, tests: Sequence[Test], like: Run) -> Command | None:
        # A part of the tests must not overwrite the coverage of them all.
        if like.coverage:
            command = command.with_options("PYTEST_ADDOPTS", "--no-cov")
        return selecting(command, tests, like)

    def read(self, results: Results, command: Command) -> Run:
        run = super().read(results, command)
        if not run.doubt and _REMEMBERED.search(uncoloured(results.finished.stdout)):
            run.doubt = (
                "pytest left tests out because of --lf or --sw. Remove that option, or let the "
                "test command keep PYTHONPATH."
            )
        return run

    def stopped_early(self, output: str) -> bool:
        return bool(_STOPPED.search(output))

    def file_of(self, case: Case, command: Command) -> str:
        # pytest spells a path with dots, and may put classes after it.
        parts = (case.classname or case.name).split(".")
        forms = ["/".join(parts[:end]) + ".py" for end in range(len(parts), 0, -1)]
        forms.append(f"{'/'.join(parts[:-1])}.{parts[-1]}")
        return next(filter(None, map(command.find, forms)), "")

    def test_of(self, case: Case, file: str, command: Command) -> Test:
        test = super().test_of(case, file, command)
        test.whole = not case.classname
        return test

    def stands_for(self, whole: str, key: str) -> bool | None:
        return key.startswith((f"{whole}::", f"{whole}."))


def _is_used(project: Project) -> bool:
    if project.has("pytest.ini", "pytest.toml") or says(project, r"^\[(?:tool[.:])?pytest\b"):
        return True
    # A stray script in a project of another language is no suite.
    other = project.has("package.json", "go.mod") and not project.has("pyproject.toml", "setup.*")
    return not other and any(map(_PYTHON_TEST.search, project.files))
