"""pytest."""

import re
from collections.abc import Sequence
from itertools import pairwise

from .._support.text import uncoloured
from .command import Command, starts
from .project import Project, Tool
from .python import PythonRunner, configures_pytest
from .python_support.commands import tests_in, tools
from .python_support.request import selecting
from .python_support.tox import read_tox
from .reports.junit_xml import ParsedReport
from .reports.running import Results
from .reports.tally import is_titled_pytest
from .results import Run, Test
from .unittest import unittest_command

_STOPPED = re.compile(
    r"!! stopping after \d+ failures? !!|!! (?:Interrupted|_pytest\.outcomes\.Exit): "
)
_REMEMBERED = re.compile(
    r"^(?:run-last-failure: (?:rerun previous \d+ failures?(?! first|s)|.*, deselecting all)"
    r"|stepwise: skipping)",
    re.MULTILINE,
)
_PYTHON_TEST = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test|conftest)\.py$")
_COVERAGE_OPTIONS = ("--cov", "--cov-report", "--cov-config", "--cov-context")


class Pytest(PythonRunner):
    name = "pytest"

    def commands(self, project: Project) -> list[Tool]:
        if not _is_used(project):
            return []
        return tools(project, self.name, _reporting, ["pytest"])

    def wrote(self, listing: ParsedReport) -> bool:
        return is_titled_pytest(listing) or bool(listing.pytest_totals)

    def is_named_in(self, argv: Sequence[str]) -> bool:
        return starts(argv, "pytest", "py.test")

    def prepared(self, command: Command) -> Command:
        # Every test must be tried, or one known failure would hide the rest.
        options = "--continue-on-collection-errors --maxfail=0"
        command = super().prepared(command).with_options("PYTEST_ADDOPTS", options)
        if command.variable("PYTEST_DISABLE_PLUGIN_AUTOLOAD") and _gets_our_path(command.argv):
            command = command.with_words("-p", "invariant_pytest")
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

    def stopped_early(self, results: Results, command: Command) -> bool:
        return bool(_STOPPED.search(uncoloured(results.finished.stdout)))


def _gets_our_path(argv: Sequence[str]) -> bool:
    """Whether nothing stands before pytest that could drop PYTHONPATH, and so make `-p` fail."""
    is_direct = starts(argv[:1], "pytest", "py.test") or list(argv[1:3]) == ["-m", "pytest"]
    return is_direct and "--" not in argv


def _reporting(words: list[str]) -> list[str] | None:
    named = [index for index, word in enumerate(words) if word in ("pytest", "py.test")]
    if not named or (named[0] and words[named[0] - 1] not in ("-m", "run")):
        return None
    # Of two such options, pytest takes the later.
    return [*_without_coverage_reports(words), "--junitxml={report}"]


def _without_coverage_reports(words: list[str]) -> list[str]:
    """Drop the coverage flags, unless one sets a threshold.

    They then judge nothing, and their plugin may be installed only in tox's environment.
    """
    if any(word.startswith("--cov-fail-under") for word in words):
        return words
    kept = []
    for last, word in pairwise(["", *words]):
        is_value = last in _COVERAGE_OPTIONS and not word.startswith("-")
        if not (is_value or word.startswith("--cov")):
            kept.append(word)
    return kept


def _is_used(project: Project) -> bool:
    if tests_in(read_tox(project), _reporting):
        return True
    if unittest_command(project):
        return False
    if configures_pytest(project):
        return True
    # A stray script in a project of another language is no suite.
    other = project.has("package.json", "go.mod") and not project.has("pyproject.toml", "setup.*")
    return not other and any(map(_PYTHON_TEST.search, project.files))
