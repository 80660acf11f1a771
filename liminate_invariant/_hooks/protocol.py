"""Reads the event that a tool sends to a hook, and writes the reply that it obeys."""

import json
from dataclasses import dataclass, replace

from .._agents.coding.base import CodingAgent, Event
from .._agents.coding.output import text_at

PROGRAM = "liminate-invariant"
TIME_LIMIT = 3_300
"""Seconds for one event. The tool is told to wait longer, as it would let the agent stop."""
_CUT = "\n[... cut ...]\n"


class Fault(Exception):
    """We could not do our part. The text is for the person."""


def read_event(tool: CodingAgent, data: bytes) -> Event:
    try:
        sent = json.loads(data)
    except (ValueError, RecursionError):
        sent = None
    if not isinstance(sent, dict):
        raise Fault(f"Standard input is not the JSON object that {tool.name} sends to a hook.")
    name = text_at(sent, "hook_event_name")
    if name not in tool.events:
        raise Fault(f"hook_event_name is {name!r}, and must be one of {', '.join(tool.events)}.")
    event = tool.event(tool.events[name], sent)
    if not event.session:
        raise Fault("The event has no session_id.")
    return event


@dataclass(frozen=True)
class HookReply:
    notice: str = ""
    """For the person."""
    feedback: str = ""
    """For the agent. It blocks the event."""
    last_lines: str = ""
    """Text that ends the notice. `noting` adds lines before it, and shortening cuts the middle."""

    def noting(self, line: str) -> "HookReply":
        return replace(self, notice=f"{self.notice}\n{line}".strip())

    def as_json(self, limit: int | None = None) -> str:
        """With exit status 0. Status 2 blocks too, but has no word for the person."""
        fields = {}
        if self.notice:
            notice = f"{PROGRAM}: {self.notice}\n{self.last_lines}".rstrip()
            fields["systemMessage"] = fitted(notice, limit)
        if self.feedback:
            fields |= {"decision": "block", "reason": fitted(self.feedback, limit)}
        return json.dumps(fields)


def fitted(text: str, limit: int | None) -> str:
    """At most so many bytes. The start says what failed, and the end says what to do."""
    data = text.encode(errors="backslashreplace")
    if limit is None or len(data) <= limit:
        return text
    end = limit // 4
    start = limit - end - len(_CUT)
    return data[:start].decode(errors="ignore") + _CUT + data[-end:].decode(errors="ignore")
