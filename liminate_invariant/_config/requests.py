"""Reads a resolver request from files, with errors that name the file at fault."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from liminate_coverage import (
    CoverageError,
    CoverageRequest,
    Evidence,
    drop_orphans,
    read_json,
    resolve,
    validate,
)

from .._models.errors import InputError
from .files import STDIN, name_of, read_up_to


def load_request(
    path: Path, more: Sequence[Path], max_bytes: int, drop: bool
) -> tuple[CoverageRequest, int]:
    """The request with the evidence of `more` merged in, and how many orphans were dropped."""
    if [path, *more].count(STDIN) > 1:
        raise InputError("standard input can be read only once: give - for one file.")
    with naming(path):
        base = validate(_read(path, max_bytes))
        kept = dict.fromkeys(_usable(base, drop))
    given = set(base.evidence)
    for other in more:
        with naming(other):
            part = _with_evidence(base, _records(_read(other, max_bytes)))
            kept |= dict.fromkeys(_usable(part, drop))
        given.update(part.evidence)
    try:
        return _with_evidence(base, list(kept)), len(given) - len(kept)
    except CoverageError as error:
        raise InputError(f"the merged files: {error}") from None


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


def _with_evidence(request: CoverageRequest, records: Any) -> CoverageRequest:
    return validate({"graph": request.graph, "invariants": request.invariants, "evidence": records})


def _usable(request: CoverageRequest, drop: bool) -> Sequence[Evidence]:
    cleaned, orphans = drop_orphans(request)
    if orphans and not drop:
        resolve(request)  # Raises for the first orphan, with its place in this file.
    return cleaned.evidence
