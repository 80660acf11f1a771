"""Gemini CLI."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from .base import CodingAgent, EventKind, Places
from .output import (
    UNFINISHED,
    Envelope,
    Printed,
    Reader,
    Spent,
    at,
    is_type,
    last_text,
    members,
    text_at,
    total,
)

_KEYS = {"session_id", "response", "stats", "error", "warnings"}
_TYPES = {
    "init": {"session_id"},
    "message": {"role", "content"},
    "tool_use": {"tool_id"},
    "tool_result": {"tool_id"},
    "result": {"status", "stats"},
}
_EVENTS: dict[str, EventKind] = {
    "SessionStart": "start",
    "BeforeAgent": "prompt",
    "AfterAgent": "stop",
}


class Gemini(CodingAgent):
    name = "gemini"

    mode = ("--approval-mode", "auto_edit")
    mode_flags = ("--approval-mode", "-y", "--yolo")
    # Its plain JSON loses the session and the tokens at a turn limit.
    output = ("--output-format", "stream-json")
    resume = "--resume"

    hooks_file = ".gemini/settings.json"
    events = _EVENTS
    after_install = "Start a new session of Gemini CLI there, and trust the folder."
    message_key = "prompt_response"
    ticks = 1_000
    switches = ("hooksConfig",)

    def reader(self, printed: Printed) -> Reader | None:
        return _reader(printed)

    def settings_files(self, places: Places) -> list[Path]:
        home = Path(os.environ.get("GEMINI_CLI_HOME") or "~").expanduser()
        return [folder / self.hooks_file for folder in (places.project, places.started, home)]

    def windows_hook_command(self, words: Sequence[str], otherwise: str) -> str:
        # It runs hooks in PowerShell, which calls a quoted program only after an ampersand.
        return " ".join(["&", *map(_for_powershell, words)])


def _for_powershell(word: str) -> str:
    if re.fullmatch(r"[\w-]+", word):
        return word
    return "'{}'".format(word.replace("'", "''"))


def _reader(printed: Printed) -> Reader | None:
    kind = text_at(printed, "type")
    keys = printed.keys()
    if kind in _TYPES and keys & {"timestamp", "stats"} and keys >= _TYPES[kind]:
        return _read_stream
    answers = isinstance(printed.get("response"), str) or text_at(printed, "error", "message")
    if kind or not answers:
        return None
    known = keys <= _KEYS and ("session_id" in keys or at(printed, "stats") is not None)
    if known or at(printed, "stats", "models") is not None:
        return _read_object
    return None


def _last_own_event(events: list[Printed]) -> Printed:
    return next(event for event in reversed(events) if _reader(event))


def _read_object(events: list[Printed]) -> Envelope:
    result = _last_own_event(events)
    counts = [at(model, "tokens") for model in members(at(result, "stats", "models"))]
    usage = Spent(total(counts, "prompt", "tool"), total(counts, "candidates", "thoughts"))
    return _ending(result, text_at(result, "response"), usage, last_text(events, "session_id"))


def _read_stream(events: list[Printed]) -> Envelope:
    session = last_text(events, "session_id")
    result = _last_own_event(events)
    if not is_type(result, "result"):
        return Envelope(session=session, error=UNFINISHED)
    said: list[str] = []
    for event in events:
        if is_type(event, "message") and event.get("role") == "assistant":
            said.append(text_at(event, "content"))
        elif is_type(event, "tool_use", "tool_result"):
            said.clear()
    counts = [at(result, "stats")]
    inputs = total(counts, "input_tokens")
    outputs = total(counts, "output_tokens")
    # Only the total counts the model's thoughts.
    usage = Spent(inputs, max(outputs, total(counts, "total_tokens") - inputs))
    return _ending(result, "".join(said), usage, session)


def _ending(result: Printed, text: str, usage: Spent, session: str | None) -> Envelope:
    if not result.get("error") and result.get("status") != "error":
        return Envelope(text, usage, session)
    limited = text_at(result, "error", "type") == "FatalTurnLimitedError"
    why = text_at(result, "error", "message") or "It failed."
    return Envelope("", usage, session, why, limited)
