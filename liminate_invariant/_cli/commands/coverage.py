"""`coverage`: which checks of an agent graph nobody has made yet."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from liminate_coverage import resolve, suggest_tests

from ..._config.requests import load_request
from ..._reports.terminal.console import as_json, console_for, say
from ..._reports.terminal.coverage import shortfall, show_coverage
from ..._support.text import count
from ..exits import NOT_PASSED, PASSED
from ..options.common import JsonFlag, check_range, option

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


def coverage(
    request: RequestArgument,
    evidence: EvidenceOption = None,
    drop_orphans: DropFlag = False,
    fail_under: FailUnderOption = None,
    max_bytes: MaxBytesOption = 16 * 1024 * 1024,
    json: JsonFlag = False,
) -> int:
    """Show which checks of an agent graph nobody has made yet.

    Exits with 0 on any report, 1 if it does not meet --fail-under, and 2 on bad input.
    """
    check_range("--max-bytes", max_bytes, 1)
    if fail_under is not None:
        check_range("--fail-under", fail_under, 0, 1)
    merged, dropped = load_request(request, evidence or (), max_bytes, drop_orphans)
    report = resolve(merged)
    notes = console_for(sys.stderr)
    if drop_orphans:
        say(notes, f"Dropped {count(dropped, 'orphaned record')}.")
    if json:
        sys.stdout.write(as_json(report.model_dump(mode="json")))
    else:
        show_coverage(console_for(sys.stdout), report, suggest_tests(merged))
    if fail_under is not None and (why := shortfall(report, fail_under)):
        say(notes, f"--fail-under {fail_under:g} is not met: {why}.", "red")
        return NOT_PASSED
    return PASSED
