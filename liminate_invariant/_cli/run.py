"""`run`: the verification loop."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

from rich.console import Console

from .._contract import Rules
from .._coverage.tracker import CoverageTracker
from .._drivers.entry import stream
from .._models.events import RunFinished
from .._models.result import InvariantResult
from .agent_flags import AgentFlags
from .contract_flags import ContractFlags
from .coverage_flags import CoverageFlags, save_tracker
from .exits import NOT_PASSED, PASSED, InputError
from .files import check_writable, write_text
from .logs import LogFlags
from .matrix import show_tracker
from .options import JsonFlag, PolicyFlags, option
from .probe_flags import ProbeFlags
from .progress import show_progress
from .proposer_flags import ProposerFlags
from .signals import run_until_stopped
from .streams import reserve_stdout
from .table import show_result, show_verdict
from .terminal import as_json, console_for, say

SaveOption = Annotated[
    Path | None, option("--save", "FILE", "Also write the result to FILE, as JSON.", "Output")
]
ProgressFlag = Annotated[
    bool | None,
    option("--progress/--no-progress", "", "Show each cycle. Default: on a terminal.", "Output"),
]


def run(
    contract_flags: ContractFlags,
    agent_flags: AgentFlags,
    probe_flags: ProbeFlags,
    policy_flags: PolicyFlags,
    proposer_flags: ProposerFlags,
    coverage_flags: CoverageFlags,
    log_flags: LogFlags,
    json: JsonFlag = False,
    save: SaveOption = None,
    progress: ProgressFlag = None,
) -> int:
    """Ask an agent until the contract's claims pass, or say why they do not.

    Exits with 0 if the run converged, 1 if it did not, and 2 on bad input.
    """
    out = reserve_stdout()  # Before the user's modules are imported: they may print.
    policy = policy_flags.keywords() | proposer_flags.keywords()
    if policy_flags.token_budget is not None and agent_flags.agent_cmd is not None:
        raise InputError("--token-budget cannot limit --agent-cmd: a command reports no tokens.")
    cwd = agent_flags.folder()
    read = [contract_flags.contract, *(contract_flags.packs or ())]
    coverage_file = coverage_flags.target(read, save)
    if save is not None:
        check_writable(save, keep=read)
        save = save.absolute()  # A Python agent may change the current folder.
    probes = probe_flags.load(cwd)
    rules = contract_flags.load(list(probes))
    tracker = coverage_flags.load(coverage_file, rules.contract, list(probes))
    agent = agent_flags.load(rules, cwd)
    narratia = proposer_flags.load(cwd)
    log_flags.configure()
    if progress is None:
        progress = sys.stderr.isatty() and not log_flags.log_json

    async def follow() -> InvariantResult:
        display = show_progress(console_for(sys.stderr)) if progress else contextlib.nullcontext()
        async with stream(
            rules.contract,
            agent,
            goal=agent_flags.goal,
            probes=probes,
            narratia=narratia,
            coverage=tracker,
            log_values=log_flags.log_values,
            **policy,
        ) as events:
            # By now every option is checked, and the agent waits for its events to be read.
            _warn(rules, log_flags)
            with display as show:
                async for event in events:
                    if show is not None:
                        show(event)
        assert isinstance(event, RunFinished)
        return event.result

    # Nothing is lost because something else could not be written, nor evidence to a signal.
    with contextlib.ExitStack() as saves:
        if tracker is not None and coverage_file is not None:
            saves.callback(save_tracker, tracker, coverage_file)
        result = run_until_stopped(follow)
        record = as_json(result.model_dump(mode="json"))
        if save is not None:
            saves.callback(write_text, save, record)
        if json:
            out.write(record)
        else:
            _show(console_for(out), result, tracker, rules)
    return PASSED if result.converged else NOT_PASSED


def _warn(rules: Rules, log_flags: LogFlags) -> None:
    if log_flags.log_json:  # Every line of standard error must then be JSON.
        return
    console = console_for(sys.stderr)
    words = [
        (line, f'{word} is read as text. Write "{word}", or declare it with --input.')
        for word, line in rules.text_words
    ]
    for line, remark in sorted([*words, *rules.notes]):
        say(console, f"warning: line {line}: {remark}", "yellow")


def _show(
    console: Console, result: InvariantResult, tracker: CoverageTracker | None, rules: Rules
) -> None:
    show_result(console, result)
    if tracker is not None:
        show_tracker(console, tracker, rules)
    show_verdict(console, result)
