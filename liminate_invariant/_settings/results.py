"""Reads stored runs, from `run --save` or `batch --out`."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from .._models.checkpoints import FORMAT_VERSION
from .._models.errors import InputError, first_fault
from .._models.exchange import STORED
from .._models.reports import CycleReport
from .._models.result import InvariantResult
from .._models.values import brief
from .._storage.batch_entries import BatchEntry, is_torn, parse_entry
from .._support.files import TextLine
from .files import MAX_BYTES, is_saved, name_of, parse_json_object, read_json_object

M = TypeVar("M", bound=BaseModel)


def read_result(path: Path) -> InvariantResult:
    """The result in a file, or on standard input for `-`."""
    return result_from(read_json_object(path), path)


def parse_result(content: bytes, path: Path) -> InvariantResult:
    return result_from(parse_json_object(content, path), path)


def result_from(data: dict[str, Any], path: Path) -> InvariantResult:
    """It empties the history in `data` cycle by cycle, so that a long one is never held twice."""
    if "format_version" not in data:
        raise _not_a_result(path, "it has no format_version")
    version = data["format_version"]
    if type(version) is not int or not 1 <= version <= FORMAT_VERSION:
        raise InputError(
            f"{name_of(path)} has format_version {brief(version)}, and this release reads only "
            f"1 to {FORMAT_VERSION}.\nhint: read it with the release that wrote it."
        )
    cycles = data.get("history")
    if not isinstance(cycles, list):
        return _validated(InvariantResult, data, path)
    result = _validated(InvariantResult, data | {"history": []}, path)
    for number in range(len(cycles)):
        result.history.append(_validated(CycleReport, cycles.pop(0), path, f"history[{number}]."))
    return result


def _validated(model: type[M], data: Any, path: Path, place: str = "") -> M:
    try:
        # Strictly, or "converged": "yes" would read as true. Only from JSON is text then a date.
        return model.model_validate_json(json.dumps(data), strict=True, context=STORED)
    except ValidationError as error:
        raise _not_a_result(path, place + first_fault(error)) from None


def probe_names(result: InvariantResult) -> list[str]:
    """The inputs that probes supplied."""
    names: dict[str, None] = {}
    for report in result.history:
        names |= dict.fromkeys(report.samples)
    return list(names)


def _not_a_result(path: Path, why: str) -> InputError:
    return InputError(
        f"{name_of(path)} is not a run's result: {why}.\nhint: `run --save FILE` writes one."
    )


def read_entries(
    lines: Iterator[TextLine], file: Path, warn: Callable[[str], None]
) -> Iterator[BatchEntry]:
    """A batch's output. A last line that a kill cut short is left out, with a warning."""
    for line in lines:
        where = f"{name_of(file)}, line {line.number},"
        try:
            yield parse_entry(line.text)
        except InputError as error:
            if line.fault or not is_torn(line.text) or next(lines, None):
                why = line.fault or f"{error}."
                raise InputError(f"{where} is not a batch's output: {why}") from None
            warn(f"{where} is cut short, and left out.")


def join_lines(lines: Iterable[TextLine], file: Path) -> bytes:
    """One JSON document again, with its line numbers. Its texts hold no raw line break."""
    data = bytearray()
    number = 1
    for line in lines:
        if line.fault:
            raise InputError(f"{name_of(file)}, line {line.number}: {line.fault}")
        data += b"\n" * (line.number - number) + line.text.encode()
        number = line.number
        if len(data) > MAX_BYTES and not is_saved(data):
            raise InputError(f"{name_of(file)} is larger than {MAX_BYTES >> 20} MiB.")
    return bytes(data)
