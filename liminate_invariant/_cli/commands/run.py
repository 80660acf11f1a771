"""`run`: the verification loop."""

import contextlib
import functools
import sys
from pathlib import Path
from typing import Annotated, TextIO, cast

from ..._config.contract import ContractFlags
from ..._config.coverage import CoverageFlags, save_tracker
from ..._config.files import check_writable, write_text
from ..._config.probes import ProbeFlags
from ..._config.results import ResultArgument, read_result
from ..._config.run import AgentFlags, ProposerFlags
from ..._contract import Rules
from ..._models.errors import CheckpointError, InputError
from ..._models.events import RunFinished
from ..._models.result import InvariantResult
from ..._reports.terminal.console import as_json, console_for
from ..._reports.terminal.coverage import show_tracker
from ..._reports.terminal.run import show_progress, show_result, show_verdict
from ..._runtime.run import stream_of
from ..._runtime.setup import Options, Probes, Setup, prepare, prepare_resume
from ..exits import run_until_stopped, status_of
from ..options.common import check_range, option
from ..options.output import LogFlags, OutputFlags
from ..options.policy import PolicyFlags
from ..streams import reserve_stdout


def run(
    contract_flags: ContractFlags,
    agent_flags: AgentFlags,
    probe_flags: ProbeFlags,
    policy_flags: PolicyFlags,
    proposer_flags: ProposerFlags,
    coverage_flags: CoverageFlags,
    log_flags: LogFlags,
    output_flags: OutputFlags,
) -> int:
    """Ask an agent until the contract's claims pass, or say why they do not.

    Exits with 0 if the run converged, 3 if it is pending, 1 otherwise, and 2 on bad input.
    """
    out = reserve_stdout()  # Before the user's modules are imported: they may print.
    policy = policy_flags.keywords() | proposer_flags.keywords()
    agent_flags.check_budget(policy_flags.token_budget)
    cwd = agent_flags.folder()
    follower = Follower(output_flags, contract_flags, coverage_flags, log_flags)
    probes = probe_flags.load(cwd)
    rules = contract_flags.load(list(probes))
    tracker = coverage_flags.load(follower.coverage_file, rules.contract, list(probes))
    agent = agent_flags.load(rules, cwd)
    options = Options(
        narratia=proposer_flags.load(cwd),
        coverage=tracker,
        log_values=log_flags.log_values,
    )
    options.update(cast(Options, policy))
    return follower.follow(prepare(rules.contract, agent, agent_flags.goal, probes, options), out)


HintOption = Annotated[
    str | None, option("--hint", "TEXT", "Tell the agent this. It buys at least one cycle.")
]
MoreCyclesOption = Annotated[int | None, option("--more-cycles", "N", "Allow N further cycles.")]


def resume(
    result: ResultArgument,
    contract_flags: ContractFlags,
    agent_flags: AgentFlags,
    probe_flags: ProbeFlags,
    policy_flags: PolicyFlags,
    proposer_flags: ProposerFlags,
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
    policy = policy_flags.keywords() | proposer_flags.keywords()
    agent_flags.check_budget(policy_flags.token_budget)
    _check_changes(agent_flags.goal, hint, more_cycles, policy_flags.max_cycles)
    cwd = agent_flags.folder()
    follower = Follower(output_flags, contract_flags, coverage_flags, log_flags, resumed=result)
    stored = read_result(result)
    probes = probe_flags.load(cwd)
    rules = _rules_of(stored, contract_flags, probes)
    tracker = coverage_flags.load(follower.coverage_file, rules.contract, list(probes))
    agent = agent_flags.load(rules, cwd)
    options = Options(
        narratia=proposer_flags.load(cwd),
        coverage=tracker,
        log_values=log_flags.log_values,
    )
    options.update(cast(Options, policy))
    setup = prepare_resume(
        stored.checkpoint,
        agent,
        probes,
        options,
        contract=rules.contract,
        hint=hint,
        more_cycles=more_cycles,
    )
    return follower.follow(setup, out)


def _check_changes(goal: str | None, hint: str | None, more: int | None, most: int | None) -> None:
    if goal is not None:
        raise InputError("--goal: a resumed run keeps its goal. Add to it with --hint.")
    if hint is not None and not hint.strip():
        raise InputError("--hint must be some text.")
    if more is not None:
        check_range("--more-cycles", more, 1)
        if most is not None:
            raise InputError("give only one of --more-cycles and --max-cycles.")


def _rules_of(stored: InvariantResult, flags: ContractFlags, probes: Probes) -> Rules:
    """The run's rules, once the contract's file and the probes are known to be the run's.

    The real agent cannot be made without them. Declarations that are not typed are the run's.
    """
    source = flags.load(list(probes)).contract if flags.inputs or flags.strict else flags.text()
    options = Options(domain_packs=flags.domain_packs)
    try:
        return prepare_resume(
            stored.checkpoint, lambda _: None, probes, options, contract=source
        ).rules
    except CheckpointError as error:
        message = str(error).replace("replay()", "`replay`").replace("domain_packs", "--pack files")
        raise InputError(message) from None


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
