"""`replay`: judges recorded runs under an edited contract."""

import itertools
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..._models.errors import InputError, InvariantError
from ..._support.text import count
from ..exits import NOT_PASSED, PASSED
from ..options.common import ContractFlags, JsonFlag
from ..options.sources import SelectionFlags

if TYPE_CHECKING:
    from ..._models.replays import Replay
    from ..._models.result import InvariantResult
    from ..._reports.replay import ReplayTotals
    from ..._storage.batch_entries import BatchEntry


FileArgument = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="A store, or a file from `run --save` or `batch --out`; - reads standard input.",
    ),
]


def replay(
    file: FileArgument,
    contract_flags: ContractFlags,
    selection_flags: SelectionFlags,
    json: JsonFlag = False,
) -> int:
    """Show which verdicts an edited contract would change. It calls no agent and no probe.

    For many runs, it counts how each claim changes on the last answer. A claim that only one
    contract has counts as passing under the other. "Cannot tell" means that the claim is now
    unknown or pending. "Other" is any other change, such as one in an earlier cycle.

    Exits with 0 if none changes, 1 if one does, and 2 on bad input.
    """
    from ..._reports import terminal
    from ..._reports.console import as_json, console_for, warn
    from ..._reports.replay import describe_replay, describe_replays
    from ..._settings.files import read_lines
    from ..._settings.replaying import replayer
    from ..._settings.results import join_lines, parse_result, read_entries
    from ..._settings.sources import Selection, holds_several, read_runs, source_at
    from ..overrides import contract_config

    judge = replayer(contract_config(contract_flags))
    console = console_for(sys.stdout)
    source = source_at(file)
    selection = selection_flags.read()

    def conclude(totals: "ReplayTotals") -> int:
        if json:
            sys.stdout.write(as_json(totals.as_data()))
        else:
            terminal.show(console, describe_replays(totals))
        if totals.claims or totals.now_fail or totals.now_pass:
            return NOT_PASSED
        return PASSED

    if not isinstance(source, Path) or selection != Selection():
        return conclude(_over_runs(read_runs([source], selection, warn), judge))
    lines = read_lines(source)
    head = list(itertools.islice(lines, 1))
    lines = itertools.chain(head, lines)
    if head and '"batch_format":' in head[0].text:
        return conclude(_over_batch(read_entries(lines, source, warn), judge, source))
    if holds_several(source):
        return conclude(_over_runs(read_runs([source], selection, warn), judge))
    result = parse_result(join_lines(lines, source), source)
    found = judge(result)
    if json:
        sys.stdout.write(as_json(found.model_dump(mode="json")))
    else:
        terminal.show(console, describe_replay(found, result.total_cycles))
    if found.changes or found.converged != found.converged_before:
        return NOT_PASSED
    return PASSED


def _over_runs(
    results: "Iterable[InvariantResult]", judge: "Callable[[InvariantResult], Replay]"
) -> "ReplayTotals":
    from ..._reports.console import warn
    from ..._reports.replay import ReplayedRun, ReplayTotals

    totals = ReplayTotals()
    unfinished = 0
    for result in results:
        if not result.finished:
            unfinished += 1
            continue
        try:
            totals.add(ReplayedRun(result.run_id, result.total_cycles, judge(result)))
        except InvariantError as error:
            raise InputError(
                f"the run {result.run_id!r} cannot be replayed: {error}\n"
                "hint: choose the runs with --tag or --since."
            ) from None
    if unfinished:
        warn(f"left out {count(unfinished, 'unfinished run')}.")
    if not totals.runs:
        raise InputError("there is no such run to replay.")
    return totals


def _over_batch(
    entries: "Iterable[BatchEntry]", judge: "Callable[[InvariantResult], Replay]", file: Path
) -> "ReplayTotals":
    # A batch that was stopped may hold two lines for one job, of which the last counts.
    from ..._reports.replay import ReplayedRun, ReplayTotals
    from ..._settings.files import name_of

    latest: dict[str | int, ReplayedRun | None] = {}
    for entry in entries:
        job = entry.line if entry.id is None else str(entry.id)
        if entry.result is None:
            latest[job] = None
        else:
            latest[job] = ReplayedRun(entry.id, entry.result.total_cycles, judge(entry.result))
    totals = ReplayTotals()
    for run in latest.values():
        if run is None:
            totals.without_result += 1
        else:
            totals.add(run)
    if not totals.runs:
        raise InputError(f"{name_of(file)} holds no result to replay.")
    return totals
