"""Codex."""

import re
import subprocess
from collections.abc import Sequence

from .base import CodingAgent, EventKind
from .output import (
    UNFINISHED,
    Envelope,
    Printed,
    Reader,
    Spent,
    at,
    is_type,
    last_text,
    text_at,
    total,
)

_TYPE = re.compile(r"(?:thread|turn|item)\.(?:started|updated|completed|failed)")
_KEYS = {"thread_id", "item", "usage", "error"}
_EVENTS: dict[str, EventKind] = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "Stop": "stop",
}


class Codex(CodingAgent):
    name = "codex"
    commit_address = "noreply@openai.com"

    headless = ("exec",)
    mode = ("--sandbox", "workspace-write")
    mode_flags = (
        "-s",
        "--sandbox",
        "--approve-for-me",
        "--yolo",
        "--dangerously-bypass-approvals-and-sandbox",
    )
    output = ("--json",)
    resume = "resume"
    stdin = ("-",)

    hooks_file = ".codex/hooks.json"
    events = _EVENTS
    after_install = (
        "Codex skips hooks until you trust them: start it there, trust the project, review "
        "the hooks under /hooks, and start a new session."
    )
    # It moves a text of over 2,500 tokens to a file, and counts four bytes as a token.
    max_message = 9_500

    def reader(self, printed: Printed) -> Reader | None:
        if not _TYPE.fullmatch(text_at(printed, "type")):
            return None
        if len(printed) == 1 or printed.keys() & _KEYS:
            return _read
        return None

    def windows_hook_command(self, words: Sequence[str], otherwise: str) -> str:
        # Its default shell is cmd.exe.
        return subprocess.list2cmdline(words)


def _read(events: list[Printed]) -> Envelope:
    session = last_text(events, "thread_id")
    ends = [event for event in events if text_at(event, "type").startswith("turn.")]
    if not ends or not is_type(ends[-1], "turn.completed"):
        why = last_text(events, "error", "message") or last_text(events, "message")
        return Envelope(session=session, error=why or UNFINISHED)
    counts = [at(ends[-1], "usage")]
    usage = Spent(total(counts, "input_tokens"), total(counts, "output_tokens"))
    text = ""
    for event in events:
        if not is_type(event, "item.completed"):
            continue
        item = event.get("item")
        if is_type(item, "agent_message"):
            text = text_at(item, "text")
        elif is_type(item, "command_execution", "file_change", "mcp_tool_call", "web_search"):
            text = ""  # What it said before it used a tool was not its last word.
    return Envelope(text, usage, session, cumulative=True)
