"""Follows one run, new or resumed, to its end, then shows and saves what it found."""

import contextlib
import functools
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TextIO

from .._models.events import RunFinished
from .._models.result import InvariantResult
from .._runtime.run import stream_of
from .._runtime.setup import Setup
from .contract_flags import ContractFlags
from .coverage_flags import CoverageFlags, save_tracker
from .exits import status_of
from .files import check_writable, write_text
from .logs import LogFlags
from .matrix import show_tracker
from .options import JsonFlag, ProgressFlag, option
from .progress import show_progress
from .signals import run_until_stopped
from .table import show_result, show_verdict
from .terminal import as_json, console_for


@dataclass(frozen=True)
class OutputFlags:
    json: JsonFlag = False
    save: Annotated[
        Path | None, option("--save", "FILE", "Also write the result to FILE, as JSON.", "Output")
    ] = None
    progress: ProgressFlag = None


class Follower:
    """Made before the user's modules are imported, since they may change the current folder."""

    def __init__(
        self,
        output: OutputFlags,
        contract_flags: ContractFlags,
        coverage_flags: CoverageFlags,
        log_flags: LogFlags,
        resumed: Path | None = None,
    ) -> None:
        self._output, self._coverage, self._logs = output, coverage_flags, log_flags
        save, read = output.save, contract_flags.files()
        self.coverage_file = coverage_flags.target([*read, resumed] if resumed else read, save)
        if save is not None:
            check_writable(save, keep=read)
        self._save = save and save.absolute()
        # Saved over, the only checkpoint must survive a full disk.
        self._in_place = bool(save and resumed and save.resolve() == resumed.resolve())

    def follow(self, setup: Setup, out: TextIO) -> int:
        tracker = setup.options.get("coverage")
        self._logs.configure()
        self._logs.warn_of_text(setup.rules)
        for warning in self._coverage.warnings(tracker, setup.rules):
            self._logs.warn(warning)
        # Nothing is lost because something else could not be written, nor evidence to a signal.
        with contextlib.ExitStack() as saves:
            if tracker is not None and self.coverage_file is not None:
                saves.callback(save_tracker, tracker, self.coverage_file)
            result = run_until_stopped(functools.partial(self._result_of, setup))
            record = as_json(result.model_dump(mode="json"))
            if self._save is not None:
                saves.callback(write_text, self._save, record, atomically=self._in_place)
            if self._output.json:
                out.write(record)
            else:
                _show(out, result, setup)
        return status_of(result)

    async def _result_of(self, setup: Setup) -> InvariantResult:
        shown = self._logs.wants_progress(self._output.progress)
        display = show_progress(console_for(sys.stderr)) if shown else contextlib.nullcontext()
        async with stream_of(setup) as events:
            with display as show:
                async for event in events:
                    if show is not None:
                        show(event)
        assert isinstance(event, RunFinished)
        return event.result


def _show(out: TextIO, result: InvariantResult, setup: Setup) -> None:
    console = console_for(out)
    show_result(console, result)
    if (tracker := setup.options.get("coverage")) is not None:
        show_tracker(console, tracker, setup.rules)
    show_verdict(console, result)
