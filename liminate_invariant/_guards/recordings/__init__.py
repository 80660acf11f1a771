"""Finds the calls and replies in recorded conversations. Each format has a reader of its own.

What a reader does not know may hold a call, so it is refused or listed as unjudged, never skipped.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from ..._models.errors import OptionError
from . import chat, claude, codex, gemini
from .recording import Conversation, Fields, RecordedCall, Recording
from .results import parsed, stands_for_an_exception, was_not_approved

__all__ = [
    "Conversation",
    "RecordedCall",
    "is_message",
    "parsed",
    "read_conversation",
    "stands_for_an_exception",
    "was_not_approved",
]


class Reader(Protocol):
    def recognises(self, entry: Fields) -> bool:
        """Whether this JSON is an entry in the reader's format."""

    def read(self, recording: Recording, entry: Any) -> None:
        """Add an entry's calls, results and text. A bad one raises `ValueError` with the reason."""


# The session logs come first, since their entries look like chat messages as well.
_READERS: tuple[Reader, ...] = (gemini, claude, codex, chat)


def read_conversation(messages: Iterable[Any]) -> Conversation:
    """Raises `OptionError` for what is not a list of messages."""
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise OptionError(f"messages must be a list of messages, not {type(messages).__name__}.")
    recording = Recording()
    for index, message in enumerate(messages):
        recording.index = index
        try:
            reader = _reader_of(message) or chat
            reader.read(recording, message)
        except ValueError as error:
            raise OptionError(f"Message {index} cannot be read: {error}.") from None
    return recording.finish()


def is_message(value: Any) -> bool:
    """Whether this JSON is meant as one message, and not as a conversation."""
    return _reader_of(value) is not None


def _reader_of(entry: Any) -> Reader | None:
    if isinstance(entry, dict):
        for reader in _READERS:
            if reader.recognises(entry):
                return reader
    return None
