"""`run` and `resume`: the verification loop, from its start or from a saved result."""

from typing import Annotated

from ..._models.errors import InputError
from ..options.common import ResultArgument, check_range, option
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
    from ..._config.run import prepare_run
    from ..following import RunOutput
    from ..overrides import run_config

    config = run_config(flags)
    cwd, output = config._workdir(), RunOutput(output_flags, config, coverage_flags, log_flags)
    setup = prepare_run(config, cwd, {"log_values": log_flags.log_values}, output.load_tracker)
    return output.follow(setup, out)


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
    from ..._config.results import read_result
    from ..._config.run import prepare_resumed
    from ..following import RunOutput
    from ..overrides import resume_config

    config = resume_config(flags)
    goal = config.goal if "goal" in config._flags else None
    _check_changes(goal, hint, more_cycles, config.policy.get("max_cycles"))
    cwd = config._workdir()
    output = RunOutput(output_flags, config, coverage_flags, log_flags, resumed=result)
    setup = prepare_resumed(
        config,
        cwd,
        {"log_values": log_flags.log_values},
        output.load_tracker,
        read_result(result),
        hint,
        more_cycles,
    )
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
