"""Reads the resolver's requests and reports from files, with errors that name the file at fault."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from liminate_coverage import (
    CoverageError,
    CoverageReport,
    CoverageRequest,
    Evidence,
    drop_orphans,
    read_json,
    resolve,
    validate,
)

from .._coverage.merging import merged
from .._models.errors import InputError, first_fault
from .._models.result import InvariantResult
from .files import STDIN, name_of, read_json_object, read_up_to
from .results import result_from


def load_request(
    path: Path,
    more: Sequence[Path],
    max_bytes: int,
    drop: bool,
    read: CoverageRequest | None = None,
) -> tuple[CoverageRequest, int]:
    """The request with the evidence of `more` merged in, and how many orphans were dropped.

    `read` stands in for what `path` holds.
    """
    if [path, *more].count(STDIN) > 1:
        raise InputError("standard input can be read only once: give - for one file.")
    with naming(path):
        request, dropped = _usable(read or _read(path, max_bytes), drop)
    records: list[Evidence] = []
    for other in more:
        with naming(other):
            given = _records(_read(other, max_bytes))
            parts = {"graph": request.graph, "invariants": request.invariants, "evidence": given}
            part, orphans = _usable(parts, drop)
        records += part.evidence
        dropped += orphans
    if more:
        request = merged(request, records)
    return request, dropped


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except CoverageError as error:
        hint = ""
        if error.code == "EVIDENCE_WITHOUT_OBLIGATION":
            hint = "\nhint: if the graph has changed, `coverage --drop-orphans` skips such records."
        raise InputError(f"{name_of(path)}: {error}{hint}") from None


def _read(path: Path, max_bytes: int) -> Any:
    data = read_up_to(path, max_bytes + 1)
    if len(data) > max_bytes:
        message = f"The file is over the limit of {max_bytes:,} bytes. Raise it with --max-bytes."
        raise CoverageError("INVALID_INPUT", message)
    return read_json(data)


def _records(data: Any) -> Any:
    if isinstance(data, dict) and "evidence" in data:
        return data["evidence"]
    if not isinstance(data, list):
        message = 'Give a list of records, or an object that has one under "evidence".'
        raise CoverageError("INVALID_INPUT", message)
    return data


def _usable(request: Any, drop: bool) -> tuple[CoverageRequest, int]:
    cleaned, orphans = drop_orphans(request)
    if orphans and not drop:
        resolve(request)  # Raises for the first orphan, with its place in this file.
    return cleaned, orphans


def read_for_report(
    file: Path, request: Path | None
) -> tuple[InvariantResult | CoverageReport, CoverageRequest | None]:
    """The result or coverage that a file holds, and the request whose graph goes with it."""
    data = read_json_object(file)
    if "format_version" in data:
        result = result_from(data, file)
        return result, _matching_request(request, result.coverage, file)
    if "schema_version" in data:
        coverage = _coverage_report(data, file)
        return coverage, _matching_request(request, coverage, file)
    if "graph" not in data:
        raise InputError(
            f"{name_of(file)} is not a run's result, a coverage report or a resolver request.\n"
            "hint: `run --save`, `coverage --json` and `run --coverage-file` write those."
        )
    if request is not None:
        raise InputError(f"{name_of(file)} is a request and has its own graph: drop --request.")
    with naming(file):
        own = validate(data)
        return resolve(own), own


def _coverage_report(data: dict[str, Any], path: Path) -> CoverageReport:
    try:
        return CoverageReport.model_validate_json(json.dumps(data), strict=True)
    except ValidationError as error:
        why = first_fault(error)
        raise InputError(f"{name_of(path)} is not a coverage report: {why}.") from None


def _matching_request(
    path: Path | None, report: CoverageReport | None, file: Path
) -> CoverageRequest | None:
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
        "invariants": {(one.invariant_id, one.invariant_signature) for one in report.invariants},
        "entrypoints": set(report.entrypoints),
        "obligations": {(one.invariant_id, one.mode, one.condition) for one in report.obligations},
    }
