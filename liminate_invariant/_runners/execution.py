"""Runs a test command, and says how each test did."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .._models.probing import ProbeError, ending
from .._support.calls import call
from .._worktree.space import temporary_folder, writing_in
from .base import NotMeasured
from .command import Command
from .known import RUNNERS, recognise_runner, runner_of
from .reports.running import run_tests
from .results import Run


async def execute(command: Command) -> Run:
    for runner in RUNNERS:
        command = runner.prepared(command)
    if not command.measured:
        return await _run(command)
    parent = temporary_folder()
    with writing_in(parent):
        records = tempfile.TemporaryDirectory(prefix="invariant-", dir=parent)
    with records as folder:
        for runner in RUNNERS:
            command = runner.measuring(command, Path(folder))
        run = await _run(command)
        try:
            run.unrun = await call(runner_of(run.runner).unrun_lines, command, Path(folder))
        except NotMeasured as why:
            run.unmeasured = str(why)
    return run


async def _run(command: Command) -> Run:
    with _left_as_it_was(command.report and command.folder / command.report):
        results = await run_tests(
            command.argv, report=command.report, cwd=command.folder, env=command.env
        )
    if results.finished.returncode < 0 or results.report.interrupted:
        raise ProbeError(f"The test run did not finish. {ending(results.finished)}")
    runner = recognise_runner(results.report, command.argv)
    run: Run = await call(runner.read, results, command)
    return run


@contextlib.contextmanager
def _left_as_it_was(report: Path | str | None) -> Iterator[None]:
    """A report file in the project would otherwise count as a change of the agent's."""
    file = Path(report or "")
    old = file.read_bytes() if file.is_file() else None
    try:
        yield
    finally:
        if old is not None and (not file.is_file() or file.read_bytes() != old):
            file.write_bytes(old)
        elif old is None and file.is_file():
            file.unlink()
