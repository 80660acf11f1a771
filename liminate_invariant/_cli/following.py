"""Follows a run to its end: its progress, its files and its result."""

import contextlib
import functools
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from .._models.errors import InputError
from .._models.events import AgentAnswered, CycleFinished, Event, RunFinished
from .._models.result import InvariantResult, status_of
from .._models.store_errors import StoreError
from .._reports import terminal
from .._reports.console import as_json, console_for
from .._reports.progress import show_measuring, show_progress
from .._reports.run import describe_run
from .._reports.tracker import coverage_in_short
from .._runtime.describing import PreparedRun
from .._runtime.prepare import prepare
from .._runtime.run import RunFeed
from .._runtime.spec import RunSpec
from .._runtime.value_masking import ValueMasking
from .._settings.coverage import CoverageConfig, TrackerFile
from .._settings.model import Settings
from .._settings.run import for_a_command
from .._storage.file import FileRunStore
from .._storage.writing import check_writable
from .._support.files import claim_output
from .._support.signals import run_until_stopped
from .exits import EXIT_STATUS
from .github import publish
from .options.output import LogFlags, OutputFlags
from .options.run import CoverageFlags

_NOT_KEPT = (
    "without --save or --store, this run cannot be resumed. To approve its edits, judge the work "
    "with `verify`."
)


class RunOutput:
    """Follows a run to its end, then shows and saves what it found.

    It is made before the user's modules are imported, since they may change the current folder.
    """

    def __init__(
        self,
        output: OutputFlags,
        config: Settings,
        coverage_flags: CoverageFlags,
        log_flags: LogFlags,
        resumed: Path | None = None,
    ) -> None:
        self._output = output
        self._logs = log_flags
        self._coverage = CoverageConfig(**vars(coverage_flags))
        inputs = config.input_files()
        self._contract_file = inputs[0].absolute()
        read = list(inputs)
        if resumed:
            read.append(resumed)
        self._coverage_file = self._coverage.target(read, output.save)
        self.load_tracker = functools.partial(self._coverage.load, self._coverage_file)
        self._file: FileRunStore | None = None
        if output.save is not None:
            check_writable(output.save, keep=[*inputs, *config.store_files()])
            self._file = FileRunStore(output.save, log_flags.warn)
        for own in (self._coverage_file, resumed):
            if own:
                claim_output(own)
        self._evidence: TrackerFile | None = None

    def follow(self, spec: RunSpec, out: TextIO, confirm: Callable[[], None] | None = None) -> int:
        """`confirm` may raise an error, to keep the result from being shown."""
        if spec.change is None:  # `verify` asks no agent.
            spec = for_a_command(spec)
        if self._file is not None:
            spec = replace(spec, stores=[self._file])
        run = prepare(spec)
        self._logs.configure()
        self._warn_before(run)
        tracker = run.options.get("coverage")
        if tracker is not None and self._coverage_file is not None:
            only = run.rules.contract if self._coverage.drop_other_contracts else None
            self._evidence = TrackerFile(self._coverage_file, tracker, only)
            # A failure to write the store hides no finished result, and the evidence is saved
            # anyway.
            self._evidence.save()
        # Nothing is lost because something else could not be written.
        try:
            result = run_until_stopped(functools.partial(self._result_of, run))
            if confirm:
                confirm()
            self._show(out, result, run)
        except StoreError as error:
            if error.result is not None and error.result.finished:
                self._show(out, error.result, run)
            raise
        finally:
            if self._evidence is not None:
                self._evidence.save()
        return EXIT_STATUS[status_of(result)]

    def _warn_before(self, run: PreparedRun) -> None:
        self._logs.warn_of_text(run.rules)
        for warning in self._coverage.warnings(run.options.get("coverage"), run.rules):
            self._logs.warn(warning)

    async def _result_of(self, run: PreparedRun) -> InvariantResult:
        values = ValueMasking(run.rules.contract.text)
        with self._progress(run) as show:
            async with RunFeed(run) as events:
                async for event in events:
                    if show and isinstance(event, AgentAnswered | CycleFinished):
                        show(values.conceal(event, run.state))
                    elif show:
                        show(event)
                    if isinstance(event, CycleFinished):
                        self._save_evidence_so_far()
        assert isinstance(event, RunFinished)
        return event.result

    def _progress(
        self, run: PreparedRun
    ) -> contextlib.AbstractContextManager[Callable[[Event], None] | None]:
        if not self._logs.wants_progress(self._output.progress):
            return contextlib.nullcontext()
        console = console_for(sys.stderr)
        if run.spec.change:
            return show_measuring(console, run.spec.change)
        return show_progress(console)

    def _save_evidence_so_far(self) -> None:
        """Save the evidence. If that fails, only warn, so that the work under way goes on."""
        if self._evidence is None:
            return
        try:
            self._evidence.save()
        except InputError as error:
            self._logs.warn(f"{error} The run goes on, and will try again.")

    def _show(self, out: TextIO, result: InvariantResult, run: PreparedRun) -> None:
        is_kept = self._file or run.options.get("store") or run.spec.resume
        if result.needs_review and not (result.change or is_kept):
            self._logs.warn(_NOT_KEPT)
        # The JSON is how a script gets the answer. All else is for people, or for a CI's log.
        masked = ValueMasking(result.contract).conceal(result, run.state)
        if self._output.json:
            out.write(as_json(result.model_dump(mode="json")))
        else:
            coverage = None
            tracker = run.options.get("coverage")
            if tracker is not None and not (result.change or result.needs_review or result.waiting):
                coverage = coverage_in_short(tracker, run.rules, masked)
            # Whoever has just started the run needs no facts that say which run it is.
            report = replace(describe_run(masked), facts=(), coverage=coverage)
            terminal.show(console_for(out), report)
        publish(masked, self._contract_file, self._logs.warn)
