"""`report`: a run's result or coverage as a page, as Markdown or as JUnit XML."""

from pathlib import Path
from typing import Annotated

import typer

from ..._models.errors import InputError
from ..exits import PASSED
from ..options.common import option
from ..options.formats import FormatFlags

FileArgument = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="A run's result, a coverage report or a resolver request; - reads standard input.",
    ),
]
RequestOption = Annotated[
    Path | None, option("--request", "FILE", "The request whose graph to draw.")
]


def report(file: FileArgument, formats: FormatFlags, request: RequestOption = None) -> int:
    """Turn a run's result or coverage into a page, Markdown or JUnit XML.

    An OUT of - is standard output. Exits with 0 whatever the report says, and 2 on bad input.

    Each list stops at 20 entries in Markdown, 100 in JUnit XML and 200 on the page.

    On the page, each claim has a cell for each cycle, and a mark for each sample. A disc is a pass,
    and a cross is a failure. A stalled claim is a row of crosses in solid frames, and a flaky one
    mixes both marks in hatched frames. In the coverage graph, an edge is thick if some path over it
    reaches an effect in a mode that has an uncovered check.

    For a run, the XML's case `the run converged` fails unless it did, and its system-out holds what
    changed and what became of the tests. Each claim is a case, whose system-out names its flaky
    tests. It fails if it was escalated, with its cause as the type, and is skipped if it is pending
    or outside its dates.

    A run also gets a failing case for each effect that was blocked in the last cycle or whose total
    fell short, each changed contract or pack, and each misreport that counts. An error that ended
    the run is an error, and each rule that coverage leaves out is skipped.

    For coverage, the case `every obligation is covered` fails if any is not, or if there are none.
    Each obligation is a case, which fails as `gap`, `failed` or `conflict` unless it is covered.
    Each rule that coverage leaves out fails.
    """
    from liminate_coverage import CoverageReport

    # Other commands need not load these.
    from ..._reports.coverage import describe_coverage
    from ..._reports.run import describe_run
    from ..._settings.requests import read_for_report

    if not formats.targets:
        raise InputError("give --html, --markdown or --junit, each with a file to write or -.")
    sources = [file]
    if request:
        sources.append(request)
    formats.check(sources)
    try:
        found, graph = read_for_report(file, request)
    except InputError:
        from ..._settings.sources import holds_several  # It loads the whole runtime.

        if not holds_several(file):
            raise
        raise InputError(
            f"{file} holds many runs, and report takes one.\n"
            f"hint: `runs stats {file} --html OUT` sums them up, and `runs show` reports on one."
        ) from None
    if isinstance(found, CoverageReport):
        described = describe_coverage(found, graph)
    else:
        described = describe_run(found, graph)
    formats.write(described)
    return PASSED
