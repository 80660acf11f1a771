"""Reads recorded conversations from JSON or JSON Lines, holding one in memory at a time."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from .._effects.messages import is_message
from .._support.strict_json import BadJSON, kind_of, loads
from .files import MAX_BYTES, STDIN, name_of, reading

_PIECE = 256 * 1024
_NEXT = re.compile(r"[^\s,\ufeff]")
_FRESH_LINE = re.compile(r"\n[{\[]")
_SHAPES = 'a message, a list of messages, or an object with "messages"'


class Conversation(NamedTuple):
    file: str
    line: int
    """Where it starts."""
    messages: list[Any]
    id: str = ""
    fault: str = ""
    """Why it cannot be read."""


def read_conversations(path: Path) -> Iterator[Conversation]:
    """A part that cannot be read has a `fault`, and does not stop the lines after it."""
    with reading(path), open(0 if path == STDIN else path, "rb", closefd=path != STDIN) as file:
        assert isinstance(file, io.BufferedReader)
        values = _Values(io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4])))
        try:
            yield from _conversations(values, name_of(path))
        except UnicodeDecodeError:
            why = "The rest is not all UTF-8, and was not read. Save the file as UTF-8."
            yield Conversation(name_of(path), values.line, [], fault=why)


def _conversations(values: "_Values", file: str) -> Iterator[Conversation]:
    """Messages that follow each other are one conversation, up to the end of their list."""
    loose: Conversation | None = None
    opened = 0  # The line on which the outermost list began, while it has not ended.
    while mark := values.peek():
        line = values.line
        if mark == "]" or (mark == "[" and not opened):
            values.skip(1)
            yield from [loose] if loose else []
            loose, opened = None, line if mark == "[" else 0
            continue
        try:
            value = values.take()
        except BadJSON as error:
            yield Conversation(file, line, [], fault=f"It is not JSON: {error}.")
            opened = 0
            continue
        if is_message(value) and "messages" not in value:
            loose = loose or Conversation(file, opened or line, [])
            loose.messages.append(value)
        else:
            yield _whole(value, file, line)
    yield from [loose] if loose else []
    if opened:
        yield Conversation(file, opened, [], fault="The file ends before this list does.")


def _whole(value: Any, file: str, line: int) -> Conversation:
    fields = value if isinstance(value, dict) else {"messages": value}
    if not isinstance(messages := fields.get("messages"), list):
        return Conversation(file, line, [], fault=f"It is {kind_of(value)}, but not {_SHAPES}.")
    return Conversation(file, line, messages, "" if fields.get("id") is None else str(fields["id"]))


class _Values:
    """JSON values that follow each other in a text, with or without commas."""

    def __init__(self, file: TextIO) -> None:
        self._file, self._text, self._at = file, "", 0
        self.line = 1

    def peek(self) -> str:
        """The first character of what comes next, or nothing at the end."""
        return self._text[self._at] if self._seek(_NEXT) else ""

    def skip(self, length: int) -> None:
        self.line += self._text.count("\n", self._at, self._at + length)
        self._at += length

    def take(self) -> Any:
        """After `BadJSON`, it stands before the next line that starts an object or a list."""
        try:
            length = self._length()
        except BadJSON:
            self._seek(_FRESH_LINE)
            raise
        self.skip(length)
        return loads(self._text[self._at - length : self._at])

    def _length(self) -> int:
        while True:
            try:
                return json.JSONDecoder().raw_decode(self._text, self._at)[1] - self._at
            except json.JSONDecodeError as error:
                if len(self._text) - self._at > MAX_BYTES:
                    raise BadJSON(f"it does not end within {MAX_BYTES >> 20} MiB") from None
                # An error in the last line that has been read may only mean that more is to come.
                if "\n" in self._text[error.pos :] or not self._read_on():
                    raise BadJSON(error.msg.removesuffix(" at").lower()) from None
            except (ValueError, RecursionError):
                raise BadJSON("it is nested too deeply, or a number is too long") from None

    def _seek(self, pattern: re.Pattern[str]) -> bool:
        while not (found := pattern.search(self._text, self._at)):
            self.skip(max(len(self._text) - self._at - 1, 0))  # A match may span two pieces.
            if not self._read_on():
                self.skip(len(self._text) - self._at)
                return False
        self.skip(found.start() - self._at)
        return True

    def _read_on(self) -> bool:
        # As much again as is held, so that a long value is not parsed over and over.
        more = self._file.read(max(_PIECE, len(self._text) - self._at))
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
