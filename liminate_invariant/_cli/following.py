"""Follows a run to its end: its progress, its files and its result."""

import contextlib
import dataclasses
import functools
import sys
from pathlib import Path
from typing import TextIO

from .._models.errors import InputError
from .._models.events import RunFinished
from .._models.result import InvariantResult, JudgedChange, status_of
from .._reports.terminal.change import show_change, show_measuring
from .._reports.terminal.console import as_json, console_for
from .._reports.terminal.coverage import show_tracker
from .._reports.terminal.run import show_progress, show_result, show_verdict
from .._runtime.run import stream_of
from .._runtime.setup import Setup
from .._settings.coverage import CoverageConfig, TrackerFile
from .._settings.files import check_writable, write_file
from .._settings.model import Config
from .._settings.results import dump_result
from .._support.files import claim_output, replaceable
from .._support.signals import run_until_stopped
from .exits import EXIT_STATUS
from .github import publish
from .options.output import LogFlags, OutputFlags
from .options.run import CoverageFlags


class RunOutput:
    """Follows a run to its end, then shows and saves what it found.

    It is made before the user's modules are imported, since they may change the current folder.
    """

    def __init__(
        self,
        output: OutputFlags,
        config: Config,
        coverage_flags: CoverageFlags,
        log_flags: LogFlags,
        resumed: Path | None = None,
    ) -> None:
        self._output, self._logs = output, log_flags
        self._coverage = coverage = CoverageConfig(**vars(coverage_flags))
        save, read = output.save, config._input_files()
        self._contract_file = read[0].absolute()
        self._coverage_file = coverage.target([*read, resumed] if resumed else read, save)
        self.load_tracker = functools.partial(coverage.load, self._coverage_file)
        if save is not None:
            check_writable(save, keep=[*read, *config._store_files()])
        self._save = save and save.absolute()
        for own in filter(None, (self._save, self._coverage_file, resumed)):
            claim_output(own)
        self._evidence: TrackerFile | None = None
        self._change: JudgedChange | None = None
        self._begun = self._behind = False

    def follow(self, setup: Setup, out: TextIO) -> int:
        self._change = setup.change
        tracker = setup.options.get("coverage")
        self._logs.configure()
        self._logs.warn_of_text(setup.rules)
        for warning in self._coverage.warnings(tracker, setup.rules):
            self._logs.warn(warning)
        if self._save and not setup.change and _shows_hidden_tests(self._save, setup):
            self._logs.warn("The saved result names hidden tests, and lies where the agent works.")
        if tracker is not None and self._coverage_file is not None:
            only = setup.rules.contract if self._coverage.drop_other_contracts else None
            self._evidence = TrackerFile(self._coverage_file, tracker, only)
        if self._save or self._evidence:
            setup = dataclasses.replace(setup, save=self._save_so_far)
        # Nothing is lost because something else could not be written.
        with contextlib.ExitStack() as saves:
            if self._evidence is not None:
                saves.callback(self._evidence.save)
            result = run_until_stopped(functools.partial(self._result_of, setup))
            if self._save is not None:
                saves.callback(lambda path: write_file(path, dump_result(result)), self._save)
            if self._output.json:
                out.write(as_json(result.model_dump(mode="json")))
            else:
                _show(out, result, setup)
            publish(result, self._contract_file, self._logs.warn)
        return EXIT_STATUS[status_of(result)]

    def _save_so_far(self, result: InvariantResult) -> None:
        """A file that cannot be written keeps a run from starting, but stops no work under way."""
        try:
            if self._evidence is not None:
                self._evidence.save()
            # A pipe cannot take back what it was given, so it gets only the final result.
            if self._save is not None and replaceable(self._save):
                write_file(self._save, dump_result(result))
        except InputError as error:
            if not self._begun:
                raise
            if not self._behind:
                self._logs.warn(f"{error} The run goes on, and will try again.")
            self._behind = True
        self._begun = True

    async def _result_of(self, setup: Setup) -> InvariantResult:
        shown = self._logs.wants_progress(self._output.progress)
        console, change = console_for(sys.stderr), self._change
        progress = show_measuring(console, change) if change else show_progress(console)
        display = progress if shown else contextlib.nullcontext()
        async with stream_of(setup) as events:
            with display as show:
                async for event in events:
                    if show is not None:
                        show(event)
        assert isinstance(event, RunFinished)
        result = event.result
        return result.model_copy(update={"change": self._change}) if self._change else result


def _shows_hidden_tests(file: Path, setup: Setup) -> bool:
    secretive = (probe for probe in setup.probes.values() if getattr(probe.fn, "hidden", None))
    return any(file.resolve().is_relative_to(Path(p.folder or "").resolve()) for p in secretive)


def _show(out: TextIO, result: InvariantResult, setup: Setup) -> None:
    console = console_for(out)
    if result.change:
        show_change(console, result)
        return
    show_result(console, result)
    if (tracker := setup.options.get("coverage")) is not None:
        show_tracker(console, tracker, setup.rules)
    show_verdict(console, result)
