"""The hook protocols of Claude Code, Codex and Gemini CLI, which differ mostly in their names."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

PROGRAM = "liminate-invariant"
TIME_LIMIT = 3_300
"""Seconds for one event. The tool is told to wait longer, as it would let the agent stop."""

Kind = Literal["start", "prompt", "stop", "settings"]


@dataclass(frozen=True)
class Tool:
    name: str
    file: str
    """Its settings for a project."""
    events: Mapping[str, Kind]
    then: str
    """What the person must do before new hooks run."""
    message_key: str = "last_assistant_message"
    ticks: int = 1
    """How many of its units of time make a second."""
    max_stops: int | None = None
    """After this many blocked stops it would end the turn by itself."""
    switches: tuple[str, ...] = ()
    """Keys of its settings that can turn our hooks off."""
    other_files: tuple[str, ...] = ()
    """Where else those keys count."""


_EVENTS: dict[str, Kind] = {"SessionStart": "start", "UserPromptSubmit": "prompt", "Stop": "stop"}
TOOLS = {
    tool.name: tool
    for tool in (
        Tool(
            "claude",
            ".claude/settings.json",
            # It reloads its settings while it runs, so one edit could keep the stop from us.
            _EVENTS | {"ConfigChange": "settings"},
            "Start a new session of Claude Code there.",
            max_stops=8,
            switches=("disableAllHooks", "env"),
            other_files=(".claude/settings.local.json", "~/.claude/settings.json"),
        ),
        Tool(
            "codex",
            ".codex/hooks.json",
            _EVENTS,
            "Codex skips hooks until you trust them: start it there, trust the project, review "
            "the hooks under /hooks, and start a new session.",
        ),
        Tool(
            "gemini",
            ".gemini/settings.json",
            {"SessionStart": "start", "BeforeAgent": "prompt", "AfterAgent": "stop"},
            "Start a new session of Gemini CLI there, and trust the folder.",
            message_key="prompt_response",
            ticks=1_000,
            switches=("hooksConfig",),
            other_files=("~/.gemini/settings.json",),
        ),
    )
}


class Fault(Exception):
    """We could not do our part. The text is for the person."""


@dataclass(frozen=True)
class Event:
    kind: Kind
    session: str
    cwd: str
    text: str
    """The prompt, or at a stop the agent's last message."""
    source: str
    """What led to it, such as `compact` for a start. Empty if the tool does not say."""
    in_subagent: bool
    scheduled: list[str]
    """At a stop, the prompts that the agent has arranged to be sent later."""


def read_event(tool: Tool, data: bytes) -> Event:
    try:
        sent = json.loads(data)
    except (ValueError, RecursionError):
        sent = None
    if not isinstance(sent, dict):
        raise Fault(f"Standard input is not the JSON object that {tool.name} sends to a hook.")
    texts = {key: value for key, value in sent.items() if isinstance(value, str)}
    if (name := texts.get("hook_event_name", "")) not in tool.events:
        raise Fault(f"hook_event_name is {name!r}, and must be one of {', '.join(tool.events)}.")
    if not texts.get("session_id"):
        raise Fault("The event has no session_id.")
    kind = tool.events[name]
    return Event(
        kind,
        texts["session_id"],
        texts.get("cwd") or ".",
        texts.get(tool.message_key if kind == "stop" else "prompt", ""),
        texts.get("source", ""),
        bool(texts.get("agent_id")),
        [str(task.get("prompt")) for task in sent.get("session_crons") or ()],
    )


@dataclass(frozen=True)
class Reply:
    notice: str = ""
    """For the person."""
    feedback: str = ""
    """For the agent. It blocks the event."""

    def as_json(self) -> str:
        """With exit status 0. Status 2 blocks too, but has no word for the person."""
        shown = {"systemMessage": f"{PROGRAM}: {self.notice}"} if self.notice else {}
        block = {"decision": "block", "reason": self.feedback} if self.feedback else {}
        return json.dumps(shown | block)
