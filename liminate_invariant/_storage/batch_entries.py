"""The stored form of a line of a batch's output. An unknown key or version is refused by name."""

import json
from typing import Literal, Self

from pydantic import ValidationError, model_validator

from .._models.base import Record
from .._models.errors import InputError, first_fault
from .._models.result import InvariantResult

_OPENING = '{"batch_format":'


class BatchEntry(Record):
    """A job's result, or why it has none."""

    batch_format: Literal[1]
    id: str | int | None
    line: int
    """In the jobs' file, as it was then."""
    error: str | None = None
    """Why the job could not start."""
    job_digest: str | None = None
    setup_digest: str | None = None
    """Only in lines of release 0.3. A result's state now says what judged it."""
    result: InvariantResult | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.error:
            is_valid = self.result is None
        else:
            is_valid = self.result is not None and self.id is not None
        if not is_valid:
            raise ValueError("it needs either an error, or an id and a result")
        return self

    def encode(self) -> bytes:
        data = self.model_dump(mode="json")
        return json.dumps(data, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def parse_entry(line: str | bytes) -> BatchEntry:
    try:
        return BatchEntry.model_validate_json(line, strict=True)
    except ValidationError as error:
        raise InputError(first_fault(error)) from None


def is_torn(line: str) -> bool:
    """Whether a last line is the start of an entry. A power cut may leave zeros in its place."""
    start = line.rstrip("\0")
    if not (start.startswith(_OPENING) or _OPENING.startswith(start)):
        return False
    try:
        json.JSONDecoder().raw_decode(line)
    except (ValueError, RecursionError):
        return True
    return False
