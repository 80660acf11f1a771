"""The jobs of the `batch` command: how the text of a JSON object becomes one.

A text that is not a job becomes an `InvalidJob`, and stops no other.
"""

import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from liminate_coverage import CoverageError, read_json

from .._models.errors import InputError, did_you_mean
from .._models.values import brief
from .._support.files import TextLine
from .._support.strict_json import kind_of

_KEYS = ("id", "goal", "data", "cwd")
_FORM = 'Each job is one whole object, like {"id": 1, "goal": "..."}.'


class BatchJob(NamedTuple):
    line: int
    id: str | int
    goal: str | None
    cwd: Path
    """Relative to `--cwd`."""
    digest: str
    """Differs if the job would be run differently."""


class InvalidJob(NamedTuple):
    line: int
    id: str | int | None
    problem: str


def _digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:32]


def read_jobs(
    lines: Iterable[TextLine], goal: str | None, cwd: Path | None
) -> Iterator[BatchJob | InvalidJob]:
    """`goal` and `cwd` are the command's own, which come before each job's."""
    seen: dict[str, int] = {}
    for place, line in _placed(lines):
        known: str | int | None = None
        job: BatchJob | InvalidJob
        try:
            fields = _object(line)
            given = _id(fields)
            # A spreadsheet turns 7 into "7", and it is still the same job.
            if str(given) in seen:
                raise InputError(f"The id {brief(given)} is taken by line {seen[str(given)]}.")
            seen[str(given)] = line.number
            known = given
            job = _job(line.number, given, fields, goal, cwd or Path())
        except InputError as error:
            problem = str(error)
            if place > 1:
                problem = f"Job {place} of this line: {problem}"
            job = InvalidJob(line.number, known, problem)
        yield job


def _placed(jobs: Iterable[TextLine]) -> Iterator[tuple[int, TextLine]]:
    """Each job with its place on its line, from 1, since a whole list may be on one line."""
    for _, neighbours in itertools.groupby(jobs, key=lambda job: job.number):
        yield from enumerate(neighbours, start=1)


def _object(line: TextLine) -> dict[str, Any]:
    if line.fault:
        raise InputError(line.fault)
    if "\0" in line.text:
        raise InputError("The line holds a NUL character. Save the whole file as UTF-8.")
    try:
        fields = read_json(line.text.encode())
    except CoverageError as error:
        message = error.message
        whole = line.text.startswith("{") and line.text.endswith("}")
        if not whole:
            message += f" {_FORM}"
        raise InputError(message) from None
    if not isinstance(fields, dict):
        raise InputError(f"The line holds {kind_of(fields)}. {_FORM}")
    return fields


def _id(fields: dict[str, Any]) -> str | int:
    given = fields.get("id")
    if isinstance(given, float) and given.is_integer() and abs(given) < 2**53:
        return int(given)
    if type(given) is int:
        return given
    if isinstance(given, str) and given.strip():
        return given.strip()
    if given is None:
        raise InputError('The job has no "id", by which to know that it is finished.')
    raise InputError(f'"id" must be some text or a whole number, not {brief(given)}.')


def _job(
    line: int, name: str | int, fields: dict[str, Any], common: str | None, base: Path
) -> BatchJob:
    for key in fields:
        if key not in _KEYS:  # Ignored, a misspelt "goal" would send the agent off without one.
            hint = did_you_mean(key.lower(), _KEYS) + ' Put your own values under "data".'
            raise InputError(f"A job has no key {brief(key)}.{hint}")
    own = _text(fields, "goal")
    cwd = Path(_text(fields, "cwd") or "")
    data = fields.get("data")
    paragraphs = [text for text in (common, own) if text]
    if data is not None:
        paragraphs.append(json.dumps(data, ensure_ascii=False))
    goal = "\n\n".join(paragraphs) or None
    if goal is None and cwd == Path():
        raise InputError('The job has no "goal", "data" or "cwd", and there is no --goal.')
    return BatchJob(line, name, goal, cwd, _digest([common, own, data, str(base / cwd)]))


def _text(fields: dict[str, Any], key: str) -> str | None:
    value = fields.get(key)
    if value is not None and not isinstance(value, str):
        raise InputError(f'"{key}" must be text, not {kind_of(value)}.')
    if value is None or not value.strip():
        return None
    return value
