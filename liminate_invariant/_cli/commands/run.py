"""`run` and `resume`: the verification loop, from its start or from a saved result."""

import contextlib
import dataclasses
import functools
import sys
from pathlib import Path
from typing import Annotated, TextIO

from ..._config.coverage import TrackerFile
from ..._config.files import check_writable, write_file
from ..._config.results import dump_result, read_result
from ..._models.errors import InputError
from ..._models.events import RunFinished
from ..._models.result import InvariantResult, status_of
from ..._reports.terminal.console import as_json, console_for
from ..._reports.terminal.coverage import show_tracker
from ..._reports.terminal.run import show_progress, show_result, show_verdict
from ..._runtime.run import stream_of
from ..._runtime.setup import Setup
from ..._support.files import replaceable
from ..exits import EXIT_STATUS, run_until_stopped
from ..options.common import ContractFlags, ResultArgument, check_range, option
from ..options.output import LogFlags, OutputFlags
from ..options.run import CoverageFlags, RunFlags
from ..streams import reserve_stdout


def run(
    flags: RunFlags,
    coverage_flags: CoverageFlags,
    log_flags: LogFlags,
    output_flags: OutputFlags,
) -> int:
    """Ask an agent until the contract's claims pass, or say why they do not.

    Exits with 0 if the run converged, 3 if it is pending, 1 otherwise, and 2 on bad input.
    """
    out = reserve_stdout()  # Before the user's modules are imported: they may print.
    config = flags.config(log_flags.log_values)
    cwd = config.agent.folder()
    output = _RunOutput(output_flags, flags.contract, coverage_flags, log_flags)
    return output.follow(config.prepare(cwd, output.load_tracker), out)


HintOption = Annotated[
    str | None, option("--hint", "TEXT", "Tell the agent this. It buys at least one cycle.")
]
MoreCyclesOption = Annotated[int | None, option("--more-cycles", "N", "Allow N further cycles.")]


def resume(
    result: ResultArgument,
    flags: RunFlags,
    coverage_flags: CoverageFlags,
    log_flags: LogFlags,
    output_flags: OutputFlags,
    hint: HintOption = None,
    more_cycles: MoreCyclesOption = None,
) -> int:
    """Sample pending ground again, or give escalated claims another chance.

    Tuning options that are not typed keep the run's values. Exits as `run` does.
    """
    out = reserve_stdout()
    config = flags.config(log_flags.log_values)
    _check_changes(config.agent.read_goal(), hint, more_cycles, config.options.get("max_cycles"))
    cwd = config.agent.folder()
    output = _RunOutput(output_flags, flags.contract, coverage_flags, log_flags, resumed=result)
    setup = config.prepare_resume(cwd, output.load_tracker, read_result(result), hint, more_cycles)
    return output.follow(setup, out)


def _check_changes(goal: str | None, hint: str | None, more: int | None, most: int | None) -> None:
    if goal is not None:
        raise InputError("--goal: a resumed run keeps its goal. Add to it with --hint.")
    if hint is not None and not hint.strip():
        raise InputError("--hint must be some text.")
    if more is not None:
        check_range("--more-cycles", more, 1)
        if most is not None:
            raise InputError("give only one of --more-cycles and --max-cycles.")


class _RunOutput:
    """Follows a run to its end, then shows and saves what it found.

    It is made before the user's modules are imported, since they may change the current folder.
    """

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
        self._coverage_file = coverage_flags.target([*read, resumed] if resumed else read, save)
        self.load_tracker = functools.partial(coverage_flags.load, self._coverage_file)
        if save is not None:
            check_writable(save, keep=read)
        self._save = save and save.absolute()
        self._evidence: TrackerFile | None = None
        self._begun = self._behind = False

    def follow(self, setup: Setup, out: TextIO) -> int:
        tracker = setup.options.get("coverage")
        self._logs.configure()
        self._logs.warn_of_text(setup.rules)
        for warning in self._coverage.warnings(tracker, setup.rules):
            self._logs.warn(warning)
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
