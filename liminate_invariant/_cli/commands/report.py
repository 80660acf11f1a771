"""`report`: a run's result or coverage as a page, as Markdown or as JUnit XML."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..._models.errors import InputError
from ..._support.text import no_ci_commands
from ..exits import PASSED
from ..options.common import option

_STDOUT = Path("-")

FileArgument = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="A run's result, a coverage report or a resolver request; - reads standard input.",
    ),
]
HtmlOption = Annotated[Path | None, option("--html", "OUT", "Write one self-contained page.")]
MarkdownOption = Annotated[
    Path | None, option("--markdown", "OUT", "Write Markdown for a pull request.")
]
JunitOption = Annotated[Path | None, option("--junit", "OUT", "Write JUnit XML for CI.")]
RequestOption = Annotated[
    Path | None, option("--request", "FILE", "The request whose graph to draw.")
]


def report(
    file: FileArgument,
    html: HtmlOption = None,
    markdown: MarkdownOption = None,
    junit: JunitOption = None,
    request: RequestOption = None,
) -> int:
    """Turn a run's result or coverage into a page, Markdown or JUnit XML.

    An OUT of - is standard output. Exits with 0 whatever the report says, and 2 on bad input.
    """
    from liminate_coverage import CoverageReport

    from ..._config.files import write_file
    from ..._config.requests import read_for_report

    # Other commands need not load these.
    from ..._reports.coverage import describe_coverage
    from ..._reports.run import describe_run
    from ..._reports.writers import to_html, to_junit, to_markdown

    formats = (html, to_html), (markdown, to_markdown), (junit, to_junit)
    wanted = [(path, write) for path, write in formats if path is not None]
    _check_targets([path for path, _ in wanted], [file, request] if request else [file])
    found, graph = read_for_report(file, request)
    if isinstance(found, CoverageReport):
        described = describe_coverage(found, graph)
    else:
        described = describe_run(found, graph)
    for path, text in [(path, write(described)) for path, write in wanted]:
        if path == _STDOUT:
            # UTF-8 as declared, whatever the locale.
            sys.stdout.buffer.write(no_ci_commands(text).encode())
        else:
            write_file(path, text.encode())
    return PASSED


def _check_targets(targets: list[Path], sources: list[Path]) -> None:
    from ..._config.files import STDIN, check_writable

    if not targets:
        raise InputError("give --html, --markdown or --junit, each with a file to write or -.")
    if len({os.path.realpath(path) for path in targets}) < len(targets):
        raise InputError("two formats would go to one place. Give each its own file.")
    if sources.count(STDIN) > 1:
        raise InputError("standard input can be read only once: give - for one file.")
    for path in targets:
        if path != _STDOUT:
            check_writable(path, keep=sources)
