"""Reads the session logs of Claude Code, whose entries wrap Anthropic's messages."""

from typing import Any

from . import chat
from .recording import Fields, Recording

_WITHOUT_SESSION = ("summary", "file-history-snapshot", "file-history-delta")
_WITHOUT_CALLS = (
    *_WITHOUT_SESSION,
    *("system", "attachment", "queue-operation", "last-prompt", "mode", "permission-mode"),
    *("api-request", "api-request-blob", "api-request-route", "api-request-shape"),
    *("tools-used", "cost-state", "atis-latch", "worktree-state", "pr-link"),
    *("custom-title", "ai-title", "tag", "agent-name", "agent-color", "agent-setting"),
)


def recognises(entry: Fields) -> bool:
    kind = entry.get("type")
    if "role" in entry or not isinstance(kind, str):
        return False
    if kind in _WITHOUT_SESSION:
        return True
    # The `user` and `assistant` entries are chat messages, as may be an application's own.
    return "sessionId" in entry and (kind == "system" or not chat.knows(kind))


def read(recording: Recording, entry: Any) -> None:
    kind = entry["type"]
    if kind == "call-started":
        # It is written ahead of its message, which is lost if the program is killed.
        started = recording.call(entry.get("name"), entry.get("toolUseId"), entry.get("input"))
        recording.mention(started)
    elif isinstance(entry.get("message"), dict) and kind not in _WITHOUT_CALLS:
        chat.read(recording, entry)
    elif kind not in _WITHOUT_CALLS:
        recording.add_unknown("entry", kind)
