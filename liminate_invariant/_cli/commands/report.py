"""`report`: a run's result or coverage as a page, as Markdown or as JUnit XML."""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import ValidationError

from liminate_coverage import CoverageReport, CoverageRequest, resolve, validate

from ..._config.files import (
    STDIN,
    check_writable,
    name_of,
    parse_json_object,
    read_bytes,
    read_json_object,
    write_text,
)
from ..._config.requests import naming
from ..._config.results import first_fault, parse_result
from ..._models.errors import InputError
from ..exits import PASSED
from ..options.common import option

if TYPE_CHECKING:
    from ..._reports.document import Report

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
    from ..._reports.html import to_html
    from ..._reports.junit import to_junit
    from ..._reports.markdown import to_markdown

    formats = (html, to_html), (markdown, to_markdown), (junit, to_junit)
    wanted = [(path, write) for path, write in formats if path is not None]
    _check_targets([path for path, _ in wanted], [file, request] if request else [file])
    described = _describe(file, request)
    for path, text in [(path, write(described)) for path, write in wanted]:
        if path == _STDOUT:
            sys.stdout.buffer.write(text.encode())  # UTF-8 as declared, whatever the locale.
        else:
            write_text(path, text)
    return PASSED


def _check_targets(targets: list[Path], sources: list[Path]) -> None:
    if not targets:
        raise InputError("give --html, --markdown or --junit, each with a file to write or -.")
    if len({os.path.realpath(path) for path in targets}) < len(targets):
        raise InputError("two formats would go to one place. Give each its own file.")
    if sources.count(STDIN) > 1:
        raise InputError("standard input can be read only once: give - for one file.")
    for path in targets:
        if path != _STDOUT:
            check_writable(path, keep=sources)


def _describe(file: Path, request: Path | None) -> "Report":
    from ..._reports.coverage import describe_coverage
    from ..._reports.run import describe_run

    content = read_bytes(file)
    data = parse_json_object(content, file)
    if "format_version" in data:
        result = parse_result(content, file)
        return describe_run(result, _lender(request, result.coverage, file))
    if "schema_version" in data:
        coverage = _coverage_report(data, file)
        return describe_coverage(coverage, _lender(request, coverage, file))
    if "graph" not in data:
        raise InputError(
            f"{name_of(file)} is not a run's result, a coverage report or a resolver request.\n"
            "hint: `run --save`, `coverage --json` and `run --coverage-file` write those."
        )
    if request is not None:
        raise InputError(f"{name_of(file)} is a request and has its own graph: drop --request.")
    with naming(file):
        own = validate(data)
        return describe_coverage(resolve(own), own)


def _coverage_report(data: dict[str, Any], path: Path) -> CoverageReport:
    try:
        return CoverageReport.model_validate_json(json.dumps(data), strict=True)
    except ValidationError as error:
        why = first_fault(error)
        raise InputError(f"{name_of(path)} is not a coverage report: {why}.") from None


def _lender(path: Path | None, report: CoverageReport | None, file: Path) -> CoverageRequest | None:
    """The request at `path`, if `report` could have come from it.

    Its evidence plays no part, since a tracker's file goes on growing after a run.
    """
    if path is None:
        return None
    if report is None:
        raise InputError(f"{name_of(file)} is of a run without coverage: drop --request.")
    with naming(path):
        request = validate(read_json_object(path)).model_copy(update={"evidence": ()})
        expected = _shape(resolve(request))
    for part, found in _shape(report).items():
        if found != expected[part]:
            raise InputError(
                f"{name_of(path)} does not match {name_of(file)}: their {part} differ.\n"
                "hint: give the request that the report was made from."
            )
    return request


def _shape(report: CoverageReport) -> dict[str, set[Any]]:
    return {
        "invariants": {(i.invariant_id, i.invariant_signature) for i in report.invariants},
        "entrypoints": set(report.entrypoints),
        "obligations": {(o.invariant_id, o.mode, o.condition) for o in report.obligations},
    }
