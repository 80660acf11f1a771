"""`run` and `resume`: the verification loop, from its start or from a saved result."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from ..._models.errors import CheckpointError, InputError
from ..._support.signals import run_until_stopped
from ..options.common import check_range, option
from ..options.output import LogFlags, OutputFlags
from ..options.run import AcceptFlag, ApproveOption, CoverageFlags, FreshFlag, RunFlags
from ..streams import reserve_stdout


def run(
    flags: RunFlags,
    coverage_flags: CoverageFlags,
    log_flags: LogFlags,
    output_flags: OutputFlags,
    fresh: FreshFlag = False,
) -> int:
    """Ask an agent until the contract's claims pass, or say why they do not.

    Exits with 0 if the run converged, 3 if it needs a person or is pending, 1 otherwise, and 2 on
    bad input.
    """
    out = reserve_stdout()  # Before the user's modules are imported: they may print.
    from ..._settings.run import describe_run
    from ..following import RunOutput
    from ..overrides import run_config, with_fresh_suites

    config = with_fresh_suites(run_config(flags), fresh)
    cwd = config.workdir()
    output = RunOutput(output_flags, config, coverage_flags, log_flags)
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
    approve: ApproveOption = None,
    fresh: FreshFlag = False,
) -> int:
    """Approve edits, sample pending ground again, or give escalated claims another chance.

    Tuning options that are not typed keep the run's values. Exits as `run` does.
    """
    out = reserve_stdout()
    from ..._runtime.spec import Options, Resume
    from ..._settings.results import read_result
    from ..._settings.run import describe_resume
    from ..._support.files import claim_output
    from .. import approving
    from ..following import RunOutput
    from ..overrides import resume_config, with_fresh_suites

    run_id = flags.stored.run_id
    if run_id is not None and flags.contract.contract is None:
        # The id names the run, so a lone argument is the contract.
        flags = replace(flags, contract=replace(flags.contract, contract=result))
        result = None
    config = resume_config(flags, accept_changes=accept_changes)
    store = config.store
    if result is not None:
        saved = read_result(result)
    elif run_id is not None and store:
        saved = run_until_stopped(lambda: store.result(run_id))
    else:
        raise InputError("give RESULT, or a stored run's --store and --run-id.")
    goal = config.goal if config.flag_of("goal") else None
    _check_changes(goal, hint, more_cycles, config.policy.get("max_cycles"))
    if saved.converged and not accept_changes:
        log_flags.warn("The run had converged, so its old result is shown and nothing is measured.")
    resuming = Resume(saved, hint, more_cycles, accept_changes)
    if approve is not None and saved.change and not accept_changes:
        for own in (result, output_flags.save):
            if own:
                claim_output(own)  # A saved result is no part of the change.
        change, config = approving.change_again(flags, saved.change)
        output = RunOutput(output_flags, config, coverage_flags, log_flags, resumed=result)
        spec = change.describe(with_fresh_suites(config, fresh), saved.answer or None, approve)
        return output.follow(approving.as_resumed(spec, saved.change, resuming), out)

    config = with_fresh_suites(config, fresh)
    earlier: dict[str, bytes | None] = {}
    if not accept_changes:
        config, earlier = approving.with_stored_contract(config, saved)
    cwd = config.workdir()
    options = Options(log_values=log_flags.log_values, approve=approve)
    output = RunOutput(output_flags, config, coverage_flags, log_flags, resumed=result)
    try:
        spec = describe_resume(config, cwd, options, resuming, output.load_tracker)
        return output.follow(replace(spec, earlier=earlier), out)
    except CheckpointError as error:
        if approving.has_edited_settings(config, saved):
            raise CheckpointError(f"{error}\n{approving.EDITED_SETTINGS}") from None
        raise


def _check_changes(goal: str | None, hint: str | None, more: int | None, most: int | None) -> None:
    if goal is not None:
        raise InputError("--goal: a resumed run keeps its goal. Add to it with --hint.")
    if hint is not None and not hint.strip():
        raise InputError("--hint must be some text.")
    if more is not None:
        check_range("--more-cycles", more, 1)
        if most is not None:
            raise InputError("give only one of --more-cycles and --max-cycles.")
