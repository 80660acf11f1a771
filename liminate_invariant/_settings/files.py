"""Reads the files that a user names, with errors that give the file and the cause."""

import contextlib
import io
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from liminate_coverage import CoverageError, read_json

from .._models.errors import InputError
from .._models.values import MAX_DEPTH
from .._support.files import TextLine, decode, decode_lines
from .._support.strict_json import BadJSON, kind_of, loads

MAX_BYTES = 64 * 1024 * 1024
STDIN = Path("-")
_PIECE = 1024 * 1024
_SAVED = re.compile(r'\s*\{\s*"(format_version|batch_format)"')
"""How our own results begin. They have no limit: whatever we save, we can open."""
_JSON_DEPTH = 2 * MAX_DEPTH  # A result holds the deepest values some levels down.


def read_bytes(path: Path) -> bytes:
    """All of a file, or of standard input for `-`."""
    data = read_up_to(path, MAX_BYTES + 1, whole_results=True)
    if len(data) > MAX_BYTES and not is_saved(data):
        raise InputError(f"{name_of(path)} is larger than {MAX_BYTES >> 20} MiB.")
    return data


def is_saved(start: bytes | bytearray) -> bool:
    return bool(_SAVED.match(decode(bytes(start[:100]), "replace")))


def read_text(path: Path) -> str:
    try:
        return decode(read_bytes(path))
    except ValueError as error:
        raise InputError(f"{path}: {error}.") from None


def read_json_object(path: Path) -> dict[str, Any]:
    """A file's one JSON object. What parsers disagree on, such as a repeated key, is refused."""
    return parse_json_object(read_bytes(path), path)


def read_values(path: Path) -> dict[str, Any]:
    """`read_json_object` for values that are to be judged, whose numbers keep all their digits."""
    content = read_bytes(path)
    parse_json_object(content, path)
    try:
        return dict(loads(decode(content)))
    except BadJSON as error:
        raise InputError(f"{name_of(path)}: {error}.") from None


def parse_json_object(content: bytes, path: Path) -> dict[str, Any]:
    try:
        data = read_json(content, max_depth=_JSON_DEPTH)
    except CoverageError as error:
        where = f", at {error.path}" if error.path else ""
        raise InputError(f"{name_of(path)}{where}: {error.message}") from None
    if not isinstance(data, dict):
        found = kind_of(data)
        raise InputError(f'{name_of(path)} holds {found}, not a JSON object like {{"name": 1}}.')
    return data


def read_up_to(path: Path, limit: int, *, whole_results: bool = False) -> bytes:
    """The first bytes of a file, or of standard input for `-`."""
    data = bytearray()
    with open_binary(path) as file:
        # In pieces: one read would reserve all of a generous limit.
        while len(data) < limit:
            wanted = min(limit - len(data), _PIECE)
            piece = file.read(wanted)
            data += piece
            if len(piece) < wanted:  # A terminal gives its end of file only once.
                break
            if whole_results and is_saved(data):
                limit = sys.maxsize
    return bytes(data)


@contextlib.contextmanager
def open_binary(path: Path) -> Iterator[io.BufferedReader]:
    """Opens a file, or standard input for `-`, which it leaves open."""
    source = 0 if path == STDIN else path
    with reading(path), open(source, "rb", closefd=path != STDIN) as file:
        yield file


def name_of(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def read_lines(path: Path) -> Iterator[TextLine]:
    """The lines that are not blank. The file is opened at once, and read only as they are taken."""
    return _lines(open_descriptor(path), path)


def open_descriptor(path: Path) -> int:
    """Opens a file, or standard input for `-`. The caller must close it."""
    with reading(path):
        if path == STDIN:
            descriptor = os.dup(0)
        else:
            descriptor = os.open(path, os.O_RDONLY)
    if os.path.isdir(descriptor):
        os.close(descriptor)
        raise InputError(f"cannot read {name_of(path)}: it is a folder.")
    return descriptor


def _lines(descriptor: int, path: Path) -> Iterator[TextLine]:
    with reading(path), open(descriptor, "rb") as file:
        limit = sys.maxsize if is_saved(file.peek()) else MAX_BYTES
        yield from decode_lines(file, limit)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {name_of(path)}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        why = f"it is not all {error.encoding.upper()}. Save the file as UTF-8"
        raise InputError(f"cannot read {name_of(path)}: {why}.") from None
