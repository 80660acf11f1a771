"""Runs the commands that `init` is about to write."""

import functools
import math
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from .._models.errors import InputError
from .._models.probing import ProbeError
from .._runners.base import Runner
from .._runners.execution import execute
from .._runners.known import RUNNERS
from .._runners.project import Project, Tool
from .._runners.results import Run, Test
from .._support.signals import run_until_stopped
from .._support.text import excerpt
from .._worktree.git import find_root
from ..probes._repository.suite import copy_of
from .detection import projects_in

_DEFAULT_SECONDS = 600
# CI and a busy laptop are slower than the machine on which the suite was tried.
_MARGIN = 5
_LINT_SECONDS = 120
_MOST_OUTPUT = 2_000


@dataclass
class Suite:
    """A test command, and how it did."""

    folder: str
    project: Project
    runner: Runner
    tool: Tool
    source: list[str]
    run: Run = field(default_factory=Run)
    error: str = ""
    """Why the command gave no report."""
    seconds: float = 0

    @property
    def tests(self) -> dict[str, Test]:
        """Without the entries for files that could not be loaded."""
        return {key: test for key, test in self.run.tests.items() if not _is_unloaded(test)}

    @property
    def is_empty(self) -> bool:
        return not (self.error or self.run.tests)

    @property
    def timeout(self) -> int | None:
        """None if the default is ample."""
        needed = self.seconds * _MARGIN
        if needed <= _DEFAULT_SECONDS:
            return None
        return math.ceil(needed / 60) * 60

    def outcome(self) -> str:
        tests = self.tests.values()
        passed = sum(test.passed for test in tests)
        failed = sum(bool(test.failures) for test in tests)
        counts = f"{passed} passed, {failed} failed, {len(tests) - passed - failed} skipped"
        lines = ["No test ran."]
        if tests:
            lines = [f"{counts}, in {self.seconds:.0f} s."]
        unloaded = [test for test in self.run.tests.values() if _is_unloaded(test)]
        if unloaded:
            first = unloaded[0]
            lines.append(
                f"{len(unloaded)} could not be loaded, such as {first.file or first.name}:"
            )
            lines.append(excerpt(first.why.strip(), _MOST_OUTPUT))
        elif self.error or self.run.doubt:
            lines.append(self.error or self.run.doubt)
        return "\n".join(lines)


def _is_unloaded(test: Test) -> bool:
    return bool(test.whole and test.failures)


def try_suites(top: Project, say: Callable[[str], None]) -> tuple[list[Suite], list[str]]:
    """The suites that a folder needs, and why any project in it has none."""
    suites: list[Suite] = []
    faults = []
    for folder, project in projects_in(top):
        for runner in RUNNERS:
            # One runner's tests may be run from an outer folder, as those of a workspace are.
            outer = [suite for suite in suites if _is_inside(folder, suite.folder)]
            if _have_tests_in(project, outer, runner.suffixes):
                continue
            try:
                tools = runner.commands(project)
            except InputError as error:
                where = f"{folder}: " if folder else ""
                faults.append(f"{where}{error}")
                continue
            for tool in tools:
                suite = Suite(folder, project, runner, tool, runner.source(project))
                say(f"Trying {called(tool, folder)}")
                run_until_stopped(functools.partial(_try, suite))
                if not _repeats(suite, outer):
                    suites.append(suite)
    return suites, list(dict.fromkeys(faults))


def _is_inside(folder: str, outer: str) -> bool:
    return folder != outer and folder.startswith(outer)


def called(tool: Tool, folder: str) -> str:
    """How a message names a tool of the project in this folder."""
    return f"{tool.name} in {folder}" if folder else tool.name


async def _try(suite: Suite) -> None:
    """In a copy, so that nothing that the tests write is left in the work tree."""
    tool = suite.tool
    started = time.monotonic()
    try:
        async with copy_of(None, tool.command, suite.project.folder, tool.env) as command:
            suite.run = await execute(replace(command, report=tool.report))
    except ProbeError as error:
        suite.error = str(error)
    suite.seconds = time.monotonic() - started


def _have_tests_in(project: Project, suites: list[Suite], suffixes: tuple[str, ...]) -> bool:
    root = find_root(project.folder)
    for suite in suites:
        for file in {test.file for test in suite.tests.values()}:
            if file.endswith(suffixes) and (root / file).is_relative_to(project.folder):
                return True
    return False


def _repeats(suite: Suite, others: list[Suite]) -> bool:
    """Whether it adds no test to the others. Where a report names no files, its ids must tell."""
    known: set[tuple[str, str]] = set()
    for other in others:
        known.update((key, test.file) for key, test in other.run.tests.items())
    own = {(key, test.file) for key, test in suite.run.tests.items()}
    if suite.is_empty:
        return any(other.tool.name == suite.tool.name for other in others)
    return bool(own) and own <= known


def fault_of(linter: Tool, folder: Path) -> str:
    """Why the linter does not pass today, or empty if it does.

    A rule for a linter that already fails would refuse every change.
    """
    try:
        done = subprocess.run(
            linter.command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_LINT_SECONDS,
        )
    except OSError:
        return "is not installed"
    except subprocess.TimeoutExpired:
        return f"took over {_LINT_SECONDS} seconds"
    return "does not pass today" if done.returncode else ""
