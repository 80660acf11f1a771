"""Reads recorded conversations from JSON or JSON Lines, holding one in memory at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .._guards.recordings import is_message
from .._support.files import TextLine
from .._support.strict_json import BadJSON, kind_of, loads
from .files import name_of
from .json_stream import JSONStream, open_json_stream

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
    with open_json_stream(path) as values:
        try:
            yield from _conversations(values, name_of(path))
        except UnicodeDecodeError as error:
            name = error.encoding.upper()
            why = f"The rest is not all {name}, and was not read. Save the file as UTF-8."
            yield Conversation(name_of(path), values.line, [], fault=why)


def _conversations(values: JSONStream, file: str) -> Iterator[Conversation]:
    """Messages that follow each other are one conversation, up to the end of their list."""
    loose: Conversation | None = None
    opened = 0  # The line on which the outermost list began, while it has not ended.
    while mark := values.peek():
        line = values.line
        if mark == "]" or (mark == "[" and not opened):
            values.skip(1)
            if loose:
                yield loose
            loose = None
            opened = line if mark == "[" else 0
            continue
        value, fault = _parsed(values.take())
        if fault:
            yield Conversation(file, line, [], fault=fault)
            opened = 0
            continue
        if is_message(value) and "messages" not in value:
            loose = loose or Conversation(file, opened or line, [])
            loose.messages.append(value)
        else:
            yield _whole(value, file, line)
    if loose:
        yield loose
    if opened:
        yield Conversation(file, opened, [], fault="The file ends before this list does.")


def _parsed(part: TextLine) -> tuple[Any, str | None]:
    """The value, or why there is none."""
    if part.fault:
        return None, part.fault
    try:
        return loads(part.text), None
    except BadJSON as error:
        return None, f"It is not JSON: {error}."


def _whole(value: Any, file: str, line: int) -> Conversation:
    fields = value if isinstance(value, dict) else {"messages": value}
    messages = fields.get("messages")
    if not isinstance(messages, list):
        return Conversation(file, line, [], fault=f"It is {kind_of(value)}, but not {_SHAPES}.")
    if fields.get("id") is None:
        return Conversation(file, line, messages)
    return Conversation(file, line, messages, str(fields["id"]))
