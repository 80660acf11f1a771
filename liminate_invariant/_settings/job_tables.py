"""Reads the jobs of `batch` from CSV.

Every cell is text. A job's data is only shown to its agent, so nothing is gained by guessing at a
type, and a guess would turn the postcode 01234 into 1234.
"""

import csv
import itertools
import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, TextIO

from .._models.errors import InputError
from .._models.values import brief
from .._support.files import BLANK, TextLine, is_garbled
from .._support.text import count
from .files import MAX_BYTES

_DELIMITERS = ",;\t|"
_OWN_COLUMNS = ("id", "goal", "cwd")
_TOTALS = ("total", "totals", "subtotal", "grand total")
_EXCEL_HINT = "sep="
"""A first line such as `sep=;` tells Excel the delimiter."""
_SAVE_AS = 'Save the file as "CSV UTF-8".'


def begins_a_table(line: str) -> bool:
    return line.startswith(_EXCEL_HINT) or _delimiter_of(line) is not None


def _delimiter_of(header: str) -> str | None:
    """The delimiter by which a line has a column `id`, if there is one."""
    for delimiter in _DELIMITERS:
        try:
            cells = next(csv.reader([header], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            return None
        if "id" in _column_names(cells):
            return delimiter
    return None


def jobs_in_table(file: TextIO, name: str) -> Iterator[TextLine]:
    """Each row as the text of a JSON object. A row that does not fit the header has a `fault`."""
    rows = _rows(file, name)
    number, header = next(rows, (0, []))
    columns = _column_names(header)
    for column, times in Counter(filter(None, columns)).items():
        if times > 1:
            raise InputError(f"{name}, line {number}: {times} columns are named {brief(column)}.")
    for number, cells in rows:
        if cells == header:  # Files that were joined repeat it.
            continue
        fault = _fault_in(cells, columns)
        if fault:
            yield TextLine(number, "", fault)
        else:
            yield TextLine(number, json.dumps(_job(cells, columns)))


def _rows(file: TextIO, name: str) -> Iterator[tuple[int, list[str]]]:
    """The header and each row that is not empty, with the line on which it begins."""
    lines = _lines(file, name)
    skipped = 0
    for header in lines:
        if header.strip(BLANK + _DELIMITERS) not in ("", _EXCEL_HINT):
            break
        skipped += 1
    else:
        return
    delimiter = _delimiter_of(header)
    if is_garbled(header):
        raise InputError(f"{name}, line {skipped + 1}, is not UTF-8. {_SAVE_AS}")
    if delimiter is None:
        raise InputError(
            f"{name}, line {skipped + 1}, has no column named id: {brief(header.strip())}.\n"
            "hint: the first line must name the columns, as in id,goal."
        )

    csv.field_size_limit(MAX_BYTES)  # The default of 128 KiB is less than a document may have.
    reader = csv.reader(
        itertools.chain([header], lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    number = skipped + 1
    try:
        for row in reader:
            cells = [cell.strip(BLANK) for cell in row]
            if any(cells):
                yield number, cells
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, the row at line {number}, is not CSV: {error}.\n"
            'hint: put a cell in quotes as a whole, and write a quote inside it as "".'
        ) from None


def _lines(file: TextIO, name: str) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_BYTES), ""), start=1):
        if "\0" in line:
            raise InputError(f"{name}, line {number}, is not text. {_SAVE_AS}")
        if len(line) == MAX_BYTES:
            raise InputError(f"{name}, line {number}, is longer than {MAX_BYTES >> 20} MiB.")
        yield line


def _column_names(header: list[str]) -> list[str]:
    names = []
    for cell in header:
        name = cell.strip(BLANK)
        if name.lower() in _OWN_COLUMNS:
            name = name.lower()
        names.append(name)
    return names


def _fault_in(cells: list[str], columns: list[str]) -> str | None:
    if any(map(is_garbled, cells)):
        return f"The row is not UTF-8. {_SAVE_AS}"
    if any(cells[len(columns) :]) or any(columns[len(cells) :]):
        return (
            f"The row has {count(len(cells), 'cell')}, and the header has {len(columns)}. "
            "A cell that holds the delimiter or a line break needs quotes."
        )
    for place, (cell, column) in enumerate(zip(cells, columns, strict=False), start=1):
        if cell and not column:
            return f"Column {place} holds {brief(cell)}, but has no name in the header."
        if column == "id" and cell.lower() in _TOTALS:
            return f"{brief(cell)} looks like a row of totals. Delete it, or give it another id."
    return None


def _job(cells: list[str], columns: list[str]) -> dict[str, Any]:
    job: dict[str, Any] = {}
    data = {}
    for cell, column in zip(cells, columns, strict=False):
        if column in _OWN_COLUMNS:
            job[column] = cell or None
        elif column:
            data[column] = cell
    if any(data.values()):
        job["data"] = data
    return job
