"""`run` and `resume`: the verification loop, from its start or from a saved result."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from ..._models.errors import InputError
from ..._support.signals import run_until_stopped
from ..options.common import check_range, option
from ..options.output import LogFlags, OutputFlags
from ..options.run import AcceptFlag, CoverageFlags, RunFlags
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
    from ..._settings.run import describe_run
    from ..following import RunOutput
    from ..overrides import run_config

    config = run_config(flags)
    cwd, output = config._workdir(), RunOutput(output_flags, config, coverage_flags, log_flags)
    spec, _ = describe_run(config, cwd, {"log_values": log_flags.log_values}, output.load_tracker)
    return output.follow(spec, out)


HintOption = Annotated[
    str | None, option("--hint", "TEXT", "Tell the agent this. It buys at least one cycle.")
]
MoreCyclesOption = Annotated[int | None, option("--more-cycles", "N", "Allow N further cycles.")]


SavedArgument = Annotated[
    Path | None,
    typer.Argument(
        metavar="RESULT",
        help="From `run --save`; - reads standard input. Leave it out for a stored run's --run-id.",
    ),
]


def resume(
    result: SavedArgument = None,
    *,
    flags: RunFlags,
    coverage_flags: CoverageFlags,
    log_flags: LogFlags,
    output_flags: OutputFlags,
    hint: HintOption = None,
    more_cycles: MoreCyclesOption = None,
    accept_changes: AcceptFlag = False,
) -> int:
    """Sample pending ground again, or give escalated claims another chance.

    Tuning options that are not typed keep the run's values. Exits as `run` does.
    """
    out = reserve_stdout()
    from ..._runtime.spec import Resume
    from ..._settings.results import read_result
    from ..._settings.run import describe_resume
    from ..following import RunOutput
    from ..overrides import resume_config

    if (run_id := flags.stored.run_id) is not None and flags.contract.contract is None:
        # The id names the run, so a lone argument is the contract.
        result, flags = None, replace(flags, contract=replace(flags.contract, contract=result))
    config = resume_config(flags, accept_changes=accept_changes)
    if result is not None:
        saved = read_result(result)
    elif run_id is not None and (store := config.store):
        saved = run_until_stopped(lambda: store.result(run_id))
    else:
        raise InputError("give RESULT, or a stored run's --store and --run-id.")
    goal = config.goal if "goal" in config._flags else None
    _check_changes(goal, hint, more_cycles, config.policy.get("max_cycles"))
    cwd = config._workdir()
    output = RunOutput(output_flags, config, coverage_flags, log_flags, resumed=result)
    if saved.converged and not accept_changes:
        log_flags.warn("The run had converged, so its old result is shown and nothing is measured.")
    resuming = Resume(saved, hint, more_cycles, accept_changes)
    spec = describe_resume(
        config, cwd, {"log_values": log_flags.log_values}, resuming, output.load_tracker
    )
    return output.follow(spec, out)


def _check_changes(goal: str | None, hint: str | None, more: int | None, most: int | None) -> None:
    if goal is not None:
        raise InputError("--goal: a resumed run keeps its goal. Add to it with --hint.")
    if hint is not None and not hint.strip():
        raise InputError("--hint must be some text.")
    if more is not None:
        check_range("--more-cycles", more, 1)
        if most is not None:
            raise InputError("give only one of --more-cycles and --max-cycles.")
