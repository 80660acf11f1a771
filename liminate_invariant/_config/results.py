"""Reads a run's result from where `run --save` or `model_dump_json()` put it."""

import json
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from .._models.errors import InputError
from .._models.result import InvariantResult
from .._reports.terminal.console import brief
from .._support.text import count, one_line
from .files import name_of, parse_json_object, read_bytes

_VERSION = InvariantResult.model_fields["format_version"].default

ResultArgument = Annotated[
    Path, typer.Argument(metavar="RESULT", help="From `run --save`; - reads standard input.")
]


def read_result(path: Path) -> InvariantResult:
    """The result in a file, or on standard input for `-`."""
    return parse_result(read_bytes(path), path)


def parse_result(content: bytes, path: Path) -> InvariantResult:
    data = parse_json_object(content, path)
    if "format_version" not in data:
        raise _not_a_result(path, "it has no format_version")
    if type(version := data["format_version"]) is not int or version != _VERSION:
        raise InputError(
            f"{name_of(path)} has format_version {brief(version)}, and this release reads only "
            f"{_VERSION}.\nhint: read it with the release that wrote it."
        )
    try:
        # Strictly, or "converged": "yes" would read as true. Only from JSON is text then a date.
        return InvariantResult.model_validate_json(json.dumps(data), strict=True)
    except ValidationError as error:
        raise _not_a_result(path, first_fault(error)) from None


def probe_names(result: InvariantResult) -> list[str]:
    """The inputs that probes supplied."""
    return list({name: None for report in result.history for name in report.samples})


def first_fault(error: ValidationError) -> str:
    first, *others = error.errors()
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
    more = f" (and {count(len(others), 'other fault')})" if others else ""
    where = f"{one_line(place.removeprefix('.'))}: " if place else ""
    return f"{where}{first['msg']}{more}"


def _not_a_result(path: Path, why: str) -> InputError:
    return InputError(
        f"{name_of(path)} is not a run's result: {why}.\nhint: `run --save FILE` writes one."
    )
