"""Reads the jobs of `batch` from JSON Lines, a JSON list or CSV, holding one in memory at a time.

In any format, a job comes out as the text of one JSON object, which `_runtime/jobs.py` checks.
"""

import io
from collections.abc import Iterator
from pathlib import Path

from .._models.errors import InputError
from .._support.files import BLANK, TextLine, decode, decode_lines, decode_stream
from .files import MAX_BYTES, STDIN, name_of, open_descriptor, reading
from .job_tables import begins_a_table, jobs_in_table
from .json_stream import JSONStream

_TABLE_SUFFIXES = (".csv", ".tsv", ".xls", ".xlsx", ".ods")
"""A workbook is taken for a table too, so that it is refused once and not line by line."""


def read_job_file(path: Path) -> Iterator[TextLine]:
    """The file is opened at once, and read only as the jobs are taken."""
    return _jobs(open_descriptor(path), path)


def count_jobs(path: Path) -> int | None:
    """None for a pipe, which cannot be counted without using it up."""
    if path == STDIN or not path.is_file():
        return None
    return sum(1 for _ in read_job_file(path))


def _jobs(descriptor: int, path: Path) -> Iterator[TextLine]:
    with reading(path), open(descriptor, "rb") as file:
        assert isinstance(file, io.BufferedReader)
        start = decode(file.peek(), "replace").replace("\r", "\n").lstrip(BLANK)
        first_line = start.partition("\n")[0].rstrip()
        if _spans_lines(first_line, path):
            with decode_stream(file) as text:
                yield from _jobs_in_json(JSONStream(text, limited=True), name_of(path))
        elif _is_table(first_line, path):
            with decode_stream(file) as text:
                yield from jobs_in_table(text, name_of(path))
        else:
            # By lines, so that a broken one spoils no other, and a pipe's jobs start as they come.
            yield from decode_lines(file, MAX_BYTES)


def _spans_lines(first_line: str, path: Path) -> bool:
    """Whether the file is JSON that does not have one job on each line."""
    if first_line.startswith("{"):
        return first_line == "{"
    return first_line.startswith("[") or path.suffix.lower() == ".json"


def _is_table(first_line: str, path: Path) -> bool:
    if first_line.startswith("{"):
        return False
    return path.suffix.lower() in _TABLE_SUFFIXES or begins_a_table(first_line)


def _jobs_in_json(values: JSONStream, name: str) -> Iterator[TextLine]:
    """The items of a list, or objects that follow each other."""
    in_list = False
    while mark := values.peek():
        closes_or_opens = "]" if in_list else "["
        if mark == closes_or_opens:
            values.skip(1)
            in_list = not in_list
            continue
        job = values.take()
        if job.fault:
            # There is no telling where the next job begins.
            raise InputError(f"{name}, the job at line {job.number}: {job.fault}")
        yield job
    if in_list:
        raise InputError(f"{name} ends before its list of jobs does. It may have been cut short.")
