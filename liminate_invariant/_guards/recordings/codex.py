"""Reads the session logs of Codex, whose entries wrap the items of OpenAI's Responses API."""

import re
from typing import Any

from . import chat
from .recording import Fields, Recording, fields_of

_WITHOUT_CALLS = ("session_meta", "turn_context", "world_state", "token_usage_record", "compacted")
_ITEMS_WITHOUT_CALLS = ("UserMessage", "AgentMessage", "Reasoning", "Plan", "ContextCompaction")
_BAD_END = re.compile(r"^(?:Process exited with code |Exit code: )(?!0$)|^Process running ", re.M)


def recognises(entry: Fields) -> bool:
    is_wrapper = "type" in entry and isinstance(entry.get("payload"), dict)
    return is_wrapper and entry.keys().isdisjoint(("role", "content"))


def read(recording: Recording, entry: Any) -> None:
    kind = entry["type"]
    payload = entry["payload"]
    if kind == "response_item":
        _read_item(recording, payload)
    elif kind == "event_msg":
        # Events repeat the items for display, but may also show work that no item has.
        if payload.get("type") == "item_completed":
            _read_event(recording, fields_of(payload.get("item")))
    elif kind not in _WITHOUT_CALLS:
        recording.add_unknown("entry", kind)


def _read_item(recording: Recording, item: Fields) -> None:
    if item.get("type") == "message":
        chat.read(recording, item)
        return
    # An item need not have an id of its own, but a call's id is unique in a session.
    chat.read_blocks(recording, [item], item.get("call_id") or item.get("id"))
    output = item.get("output")
    if isinstance(output, str):
        header, found, _ = output.partition("\nOutput:")
        if found and _BAD_END.search(header):
            recording.mark_as_error(str(item.get("call_id")))


def _read_event(recording: Recording, item: Fields) -> None:
    if item.get("type") in _ITEMS_WITHOUT_CALLS:
        return
    recording.mention(recording.unknown("event", item.get("type"), item.get("id")))
    if item.get("status") in ("failed", "declined"):
        recording.mark_as_error(str(item.get("id")))
