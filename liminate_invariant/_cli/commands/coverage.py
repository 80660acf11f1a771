"""`coverage` and `serve`: the coverage resolver, on a file and over HTTP."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..._models.errors import InputError
from ..._support.signals import run_until_stopped
from ..._support.text import count
from ..exits import NOT_PASSED, PASSED
from ..listening import address_of, listen
from ..options.common import JsonFlag, check_range, option

if TYPE_CHECKING:
    from liminate_coverage import CoverageRequest

    from ..._runtime.exercise import Exercised

_MAX_BYTES = 16 * 1024 * 1024

RequestArgument = Annotated[
    Path, typer.Argument(metavar="REQUEST", help="The request's file; - reads standard input.")
]
EvidenceOption = Annotated[
    list[Path] | None, option("--evidence", "FILE", "More records to merge in. May be repeated.")
]
DropFlag = Annotated[
    bool, option("--drop-orphans", "", "Drop the records that match no obligation any more.")
]
FailUnderOption = Annotated[
    float | None, option("--fail-under", "RATIO", "Exit with 1 under this ratio, from 0 to 1.")
]
MaxBytesOption = Annotated[int, option("--max-bytes", "N", "The largest file to read.")]
ExerciseFlag = Annotated[
    bool,
    option("--exercise", "", "Try every case with made-up values. REQUEST may be MODULE:NAME."),
]
GuardOption = Annotated[
    str | None,
    option("--guard", "GUARD", "The Guard to exercise: MODULE:NAME, or a policy's .toml."),
]
ContractOption = Annotated[Path | None, option("--contract", "FILE", "The contract to exercise.")]
SaveOption = Annotated[
    Path | None, option("--save", "FILE", "Write the request with its evidence.")
]


def coverage(
    request: RequestArgument,
    evidence: EvidenceOption = None,
    drop_orphans: DropFlag = False,
    fail_under: FailUnderOption = None,
    max_bytes: MaxBytesOption = _MAX_BYTES,
    json: JsonFlag = False,
    exercise: ExerciseFlag = False,
    guard: GuardOption = None,
    contract: ContractOption = None,
    save: SaveOption = None,
) -> int:
    """Show which checks of an agent graph nobody has made yet.

    No --fail-under is met if a required check has failed, or if nothing is required.

    A record from --evidence is stale if it was made under another text of the rules than REQUEST's
    own evidence. If REQUEST has none, the files must agree on one text.

    --exercise takes each effect for the guard's tool of that name, or else for an answer under the
    contract. It uses a copy of the guard whose tools do nothing. Its witnesses begin with made-up:,
    and the next exercise replaces them.

    Exits with 1 if an exercised case fails or --fail-under is not met, and 2 on bad input.
    """
    from liminate_coverage import resolve, suggest_tests

    from ..._coverage.threshold import shortfall
    from ..._coverage.tracker_file import dump_tracker
    from ..._reports import terminal
    from ..._reports.console import as_json, console_for, say
    from ..._reports.coverage import describe_coverage
    from ..._settings.requests import load_request
    from ..._storage.writing import check_writable, write_file

    check_range("--max-bytes", max_bytes, 1)
    if fail_under is not None:
        check_range("--fail-under", fail_under, 0, 1)
    if exercise != bool(guard or contract):
        raise InputError(
            "--exercise goes with the rules to try: --guard GUARD, --contract FILE or both.\n"
            "hint: invariants that are derived, or that tracker.effect enforces, could not fail."
        )
    if save:
        inputs = [contract] if contract else []
        check_writable(save, keep=inputs)
    declared = exercised = None
    with contextlib.redirect_stdout(sys.stderr):  # What users' code prints must not spoil ours.
        if exercise:
            declared = _declared(request)
        merged, dropped = load_request(request, evidence or (), max_bytes, drop_orphans, declared)
        if exercise:
            exercised = _exercise(merged, guard, contract)
            merged = exercised.request
    if save:
        write_file(save, dump_tracker(merged))
    report = resolve(merged)
    notes = console_for(sys.stderr)
    if drop_orphans:
        say(notes, f"Dropped {count(dropped, 'orphaned record')}.")
    if json:
        console = notes
        sys.stdout.write(as_json(report.model_dump(mode="json")))
    else:
        console = console_for(sys.stdout)
        terminal.show(console, describe_coverage(report, tests=suggest_tests(merged)))
    status = PASSED
    if exercised:
        from ..._reports.tracker import describe_exercise  # It loads the engine.

        terminal.show(console, describe_exercise(exercised.failed, exercised.left_open))
        if exercised.failed:
            status = NOT_PASSED
    if fail_under is not None:
        why = shortfall(report, fail_under)
        if why:
            say(notes, f"--fail-under {fail_under:g} is not met: {why}.", "red")
            status = NOT_PASSED
    return status


def _declared(request: Path) -> "CoverageRequest | None":
    """That of the tracker which the argument names, if it names no file."""
    from ..._settings.coverage import import_tracker

    if ":" not in request.name or request.exists():
        return None
    return import_tracker(str(request), "coverage").request()


def _exercise(request: "CoverageRequest", reference: str | None, path: Path | None) -> "Exercised":
    from ..._contract import as_contract
    from ..._guards.guard import Guard
    from ..._runtime.exercise import exercise
    from ..._settings.files import read_text
    from ..._settings.guards import load_guard

    contract = None
    if path:
        contract = as_contract(read_text(path))
    guard = load_guard("--guard", reference) if reference else Guard()
    return run_until_stopped(lambda: exercise(request, guard, contract))


def serve(
    host: Annotated[str, option("--host", "ADDRESS", "The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, option("--port", "N", "The port; 0 picks a free one.")] = 8000,
    max_bytes: Annotated[int, option("--max-bytes", "N", "The largest request body.")] = _MAX_BYTES,
) -> int:
    """Answer POST /v1/coverage over HTTP until stopped. Needs the `server` extra."""
    from ..._reports.console import console_for, say

    check_range("--port", port, 0, 65535)
    check_range("--max-bytes", max_bytes, 1)
    try:
        import uvicorn

        from liminate_coverage.server import create_app
    except ModuleNotFoundError as error:
        raise InputError(
            f"serve needs the `server` extra: {error}.\n"
            'hint: in the project\'s folder, run: pip install ".[server]"'
        ) from None
    config = uvicorn.Config(create_app(max_bytes), ws="none")
    with listen(host, port) as listener:
        say(console_for(sys.stderr), f"Listening on {address_of(listener)}")
        uvicorn.Server(config).run([listener])
    return PASSED
