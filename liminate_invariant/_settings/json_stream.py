"""Splits a file of any size into its JSON values, holding one in memory at a time.

`raw_decode` finds where each value ends. A streaming parser such as ijson would not do: it gives
no line numbers, and cannot go on after a broken value.
"""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from .._support.files import TextLine, decode_stream, is_garbled
from .._support.strict_json import BadJSON
from .files import MAX_BYTES, is_saved, open_binary

_PIECE = 256 * 1024
_NEXT = re.compile(r"[^\s,\u200b\ufeff\x1a]")
_FRESH_LINE = re.compile(r"\n[{\[]")
_DECODER = json.JSONDecoder()


@contextlib.contextmanager
def open_json_stream(path: Path) -> Iterator["JSONStream"]:
    """A file, or standard input for `-`."""
    with open_binary(path) as file:
        limited = not is_saved(file.peek())
        with decode_stream(file) as text:
            yield JSONStream(text, limited=limited)


class JSONStream:
    """JSON values that follow each other in a text, with or without commas."""

    def __init__(self, file: TextIO, *, limited: bool) -> None:
        self._file = file
        self._limited = limited
        self._text = ""
        self._at = 0
        self.line = 1

    def peek(self) -> str:
        """The first character of what comes next, or nothing at the end."""
        if not self._seek(_NEXT):
            return ""
        return self._text[self._at]

    def skip(self, length: int) -> None:
        self.line += self._text.count("\n", self._at, self._at + length)
        self._at += length

    def take(self) -> TextLine:
        """The value that `peek` has found.

        A broken one has a `fault`, and reaches to the next line that starts an object or a list.
        """
        line = self.line
        fault = None
        try:
            length = self._length()
        except BadJSON as error:
            fault = f"It is not JSON: {error}."
            fresh = _FRESH_LINE.search(self._text, self._at)
            end = fresh.start() if fresh else len(self._text)
            text = self._text[self._at : end].rstrip()
            self._seek(_FRESH_LINE)
        else:
            text = self._text[self._at : self._at + length]
            self.skip(length)
        if is_garbled(text):
            return TextLine(line, "", "It is not all UTF-8. Save the file as UTF-8.")
        return TextLine(line, text, fault)

    def _length(self) -> int:
        while True:
            try:
                return _DECODER.raw_decode(self._text, self._at)[1] - self._at
            except json.JSONDecodeError as error:
                if self._limited and len(self._text) - self._at > MAX_BYTES:
                    raise BadJSON(f"it does not end within {MAX_BYTES >> 20} MiB") from None
                # An error in the last line that has been read may only mean that more is to come.
                if "\n" in self._text[error.pos :] or not self._read_on():
                    raise BadJSON(error.msg.removesuffix(" at").lower()) from None
            except (ValueError, RecursionError):
                raise BadJSON("it is nested too deeply, or a number is too long") from None

    def _seek(self, pattern: re.Pattern[str]) -> bool:
        while True:
            found = pattern.search(self._text, self._at)
            if found:
                self.skip(found.start() - self._at)
                return True
            self.skip(max(len(self._text) - self._at - 1, 0))  # A match may span two pieces.
            if not self._read_on():
                self.skip(len(self._text) - self._at)
                return False

    def _read_on(self) -> bool:
        # As much again as is held, so that a long value is not parsed over and over.
        more = self._file.read(max(_PIECE, len(self._text) - self._at))
        self._text = self._text[self._at :] + more
        self._at = 0
        return bool(more)
