"""Reads a text file a line at a time, however it was saved."""

import codecs
import contextlib
import io
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .exits import InputError
from .files import MAX_BYTES, STDIN, name_of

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
    with _naming(path):
        descriptor = os.dup(0) if path == STDIN else os.open(path, os.O_RDONLY)
    if os.path.isdir(descriptor):
        os.close(descriptor)
        raise InputError(f"cannot read {name_of(path)}: it is a folder.")
    return _lines(descriptor, path)


def _lines(descriptor: int, path: Path) -> Iterator[Line]:
    with _naming(path), open(descriptor, "rb") as file:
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
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {name_of(path)}: {error.strerror}.") from None
