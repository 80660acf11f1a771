"""Reads and writes the files that commands are given, with errors that name file and cause."""

import codecs
import contextlib
import io
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from liminate_coverage import CoverageError, read_json

from .._models.errors import InputError
from .._models.values import MAX_DEPTH
from .._support.files import write_atomically

MAX_BYTES = 64 * 1024 * 1024
STDIN = Path("-")
_PIECE = 1024 * 1024
_JSON_DEPTH = 2 * MAX_DEPTH  # A result holds the deepest values some levels down.
_JSON_NAMES = {
    dict: "an object",
    list: "a list",
    str: "text",
    bool: "a boolean",
    type(None): "null",
}


def read_bytes(path: Path) -> bytes:
    """All of a file, or of standard input for `-`."""
    data = read_up_to(path, MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{name_of(path)} is larger than {MAX_BYTES >> 20} MiB.")
    return data


def read_json_object(path: Path) -> dict[str, Any]:
    """A file's one JSON object. What parsers disagree on, such as a repeated key, is refused."""
    return parse_json_object(read_bytes(path), path)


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


def kind_of(value: Any) -> str:
    """A JSON value's kind, in words."""
    return _JSON_NAMES.get(type(value), "a number")


def check_writable(path: Path, *, keep: Iterable[Path] = ()) -> None:
    """Refuse a path before the work whose result would be lost, without touching the file.

    `keep` names the command's own input files, which a slip must not overwrite.
    """
    try:
        if path.is_dir():
            problem = "it is a folder"
        elif path.exists() and any(other.exists() and path.samefile(other) for other in keep):
            problem = "this command reads it"
        elif not path.parent.is_dir():
            problem = f"there is no folder {path.parent}"
        elif not os.access(path if path.exists() else path.parent, os.W_OK):
            problem = "permission denied"
        else:
            return
    except OSError as error:
        problem = str(error.strerror)
    raise InputError(f"cannot write {path}: {problem}.")


def write_text(path: Path, text: str, *, atomically: bool = False) -> None:
    try:
        if atomically:
            write_atomically(path, text.encode())
        else:
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None


def read_up_to(path: Path, limit: int) -> bytes:
    """The first bytes of a file, or of standard input for `-`."""
    data = bytearray()
    try:
        with open(0 if path == STDIN else path, "rb", closefd=path != STDIN) as file:
            # In pieces: one read would reserve all of a generous limit.
            while piece := file.read(min(limit - len(data), _PIECE)):
                data += piece
                if len(piece) < _PIECE:  # A terminal gives its end of file only once.
                    break
    except OSError as error:
        raise InputError(f"cannot read {name_of(path)}: {error.strerror}.") from None
    return bytes(data)


def name_of(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


# No decoder gives a lone surrogate, so one can mark bad bytes without ending the file for them.
_MARK = "\udcff"
codecs.register_error("invariant-mark", lambda error: (_MARK, getattr(error, "end", 0)))
_BLANK = " \t\n\f\v\xa0\u200b\ufeff\x1a"


class Line(NamedTuple):
    number: int
    text: str
    fault: str | None = None
    """Why the line cannot be read."""


def read_lines(path: Path) -> Iterator[Line]:
    """The lines that are not blank. The file is opened at once, and read only as they are taken."""
    with _reading(path):
        descriptor = os.dup(0) if path == STDIN else os.open(path, os.O_RDONLY)
    if os.path.isdir(descriptor):
        os.close(descriptor)
        raise InputError(f"cannot read {name_of(path)}: it is a folder.")
    return _lines(descriptor, path)


def _lines(descriptor: int, path: Path) -> Iterator[Line]:
    with _reading(path), open(descriptor, "rb") as file:
        encoding = json.detect_encoding(file.peek(4)[:4])
        with io.TextIOWrapper(file, encoding, "invariant-mark") as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_BYTES), ""), start=1):
                if len(line) == MAX_BYTES and not line.endswith("\n"):
                    while (rest := text.readline(MAX_BYTES)) and not rest.endswith("\n"):
                        pass
                    yield Line(number, "", f"The line is longer than {MAX_BYTES >> 20} MiB.")
                elif _MARK in line:
                    name = encoding.removesuffix("-sig").upper()
                    yield Line(number, "", f"The line is not {name}. Save the file as UTF-8.")
                elif content := line.strip(_BLANK):
                    yield Line(number, content)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {name_of(path)}: {error.strerror}.") from None
