"""`replay`: judges recorded runs under an edited contract."""

import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from ..._config.contract import ContractFlags
from ..._config.files import MAX_BYTES, Line, name_of, read_lines
from ..._config.results import parse_result
from ..._contract import Contract
from ..._formats.batch import Entry, is_torn, parse_entry
from ..._formats.checkpoint import load
from ..._models.errors import InputError
from ..._models.replays import Replay
from ..._models.result import InvariantResult
from ..._reports.terminal.console import as_json, console_for, say
from ..._reports.terminal.replay import Flips, Replayed, show_replay
from ..._runtime import replay as replaying
from ..exits import NOT_PASSED, PASSED
from ..options.common import JsonFlag

FileArgument = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="From `run --save` or `batch --out`; - reads standard input."
    ),
]
_Judge = Callable[[InvariantResult], Replay]


def replay(file: FileArgument, contract_flags: ContractFlags, json: JsonFlag = False) -> int:
    """Show which verdicts an edited contract would change. It calls no agent and no probe.

    Exits with 0 if none changes, 1 if one does, and 2 on bad input.
    """
    judge, console = _judge_of(contract_flags), console_for(sys.stdout)
    lines = read_lines(file)
    head = list(itertools.islice(lines, 1))
    lines = itertools.chain(head, lines)
    if head and '"batch_format":' in head[0].text:
        flips = _over_batch(_entries(lines, file), judge, file)
        if json:
            sys.stdout.write(as_json(flips.as_data()))
        else:
            flips.show(console)
        return NOT_PASSED if flips.claims or flips.now_fail or flips.now_pass else PASSED
    result = parse_result(_joined(lines, file), file)
    found = judge(result)
    if json:
        sys.stdout.write(as_json(found.model_dump(mode="json")))
    else:
        show_replay(console, found, result.total_cycles)
    return NOT_PASSED if found.changes or found.converged != found.converged_before else PASSED


def _judge_of(flags: ContractFlags) -> _Judge:
    text = flags.text()

    @functools.cache
    def contract_for(inputs: tuple[tuple[str, str], ...], probes: tuple[str, ...]) -> Contract:
        # Without the run's declarations a name could be read as text, and flip verdicts by that.
        declared = flags.inheriting(inputs, text)
        return declared.load(declared.still_read(probes, text), text).contract

    def judge(result: InvariantResult) -> Replay:
        state = load(result.resume_state)
        return replaying.replay(result, contract_for(state.recipe.inputs, tuple(state.probes)))

    return judge


def _over_batch(entries: Iterable[Entry], judge: _Judge, file: Path) -> Flips:
    # A batch that was stopped may hold two lines for one job, of which the last counts.
    latest: dict[str | int, Replayed | None] = {}
    for entry in entries:
        result = entry.result
        run = None if result is None else Replayed(entry.id, result.total_cycles, judge(result))
        latest[entry.line if entry.id is None else str(entry.id)] = run
    flips = Flips()
    for run in latest.values():
        if run is None:
            flips.without_result += 1
        else:
            flips.add(run)
    if not flips.runs:
        raise InputError(f"{name_of(file)} holds no result to replay.")
    return flips


def _entries(lines: Iterator[Line], file: Path) -> Iterator[Entry]:
    for line in lines:
        where = f"{name_of(file)}, line {line.number},"
        try:
            yield parse_entry(line.text)
        except InputError as error:
            if line.fault or not is_torn(line.text) or next(lines, None):
                why = line.fault or f"{error}."
                raise InputError(f"{where} is not a batch's output: {why}") from None
            say(console_for(sys.stderr), f"warning: {where} is cut short, and left out.", "yellow")


def _joined(lines: Iterable[Line], file: Path) -> bytes:
    """One JSON document again, with its line numbers. Its texts hold no raw line break."""
    data, number = bytearray(), 1
    for line in lines:
        if line.fault:
            raise InputError(f"{name_of(file)}, line {line.number}: {line.fault}")
        data += b"\n" * (line.number - number) + line.text.encode()
        number = line.number
        if len(data) > MAX_BYTES:
            raise InputError(f"{name_of(file)} is larger than {MAX_BYTES >> 20} MiB.")
    return bytes(data)
