"""Claude Code."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .base import CodingAgent, Event, EventKind, Places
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

_TYPES = {"system", "assistant", "user", "result"}
_ENDED = {"completed", "failed", "killed"}
_EVENTS: dict[str, EventKind] = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "Stop": "stop",
    # A subagent may have a work tree of its own.
    "SubagentStop": "stop",
    # Claude Code reloads its settings while it runs, so an edit could turn off our stop hook.
    "ConfigChange": "settings",
}


class Claude(CodingAgent):
    name = "claude"
    commit_address = "noreply@anthropic.com"

    headless = ("--print",)
    mode = ("--permission-mode", "acceptEdits")
    mode_flags = ("--permission-mode", "--dangerously-skip-permissions")
    output = ("--output-format", "json")
    resume = "--resume"
    reports_cost = True

    hooks_file = ".claude/settings.json"
    events = _EVENTS
    after_install = "Start a new session of Claude Code there."
    max_stops = 8
    # It moves a text of over 10,000 characters to a file, and shows only the start.
    max_message = 9_500
    switches = ("disableAllHooks", "env")

    def reader(self, printed: Printed) -> Reader | None:
        kind = text_at(printed, "type")
        if kind == "result" and printed.keys() & {"subtype", "is_error", "total_cost_usd"}:
            return _read
        if kind and "session_id" in printed and (kind in _TYPES or "uuid" in printed):
            return _read
        return None

    def event(self, kind: EventKind, sent: Mapping[str, Any]) -> Event:
        event = super().event(kind, sent)
        if event.in_subagent:  # The timers and tasks that are listed are its parent's.
            return event
        tasks = members(sent.get("background_tasks"))
        return event._replace(
            scheduled=[text_at(timer, "prompt") for timer in members(sent.get("session_crons"))],
            background_tasks=sum(text_at(task, "status") not in _ENDED for task in tasks),
        )

    def settings_files(self, places: Places) -> list[Path]:
        user = Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser()
        shared = [folder / self.hooks_file for folder in (places.project, places.started)]
        local = [folder / ".claude/settings.local.json" for folder in places]
        return [*shared, *local, user / "settings.json"]

    def windows_hook_command(self, words: Sequence[str], otherwise: str) -> str:
        # It runs hooks in Git Bash.
        return self.hook_command(words, otherwise)


def _read(events: list[Printed]) -> Envelope:
    session = last_text(events, "session_id")
    turns = [event for event in events if is_type(event, "result", "assistant", "user")]
    if not turns or not is_type(turns[-1], "result"):
        return Envelope(session=session, error=UNFINISHED)
    result = turns[-1]
    envelope = _with_usage(Envelope(session=session), result)
    text = text_at(result, "result")
    subtype = text_at(result, "subtype")
    if result.get("is_error") or subtype.startswith("error"):
        errors = " ".join(map(str, members(result.get("errors"))))
        why = text or errors or subtype or "It failed."
        return envelope._replace(error=why, limited=subtype.startswith("error_max_"))
    structured = result.get("structured_output")
    if structured is not None:
        text = json.dumps(structured, ensure_ascii=False)
    return envelope._replace(text=text)


def _with_usage(envelope: Envelope, result: Printed) -> Envelope:
    cost = total([result], "total_cost_usd")
    own = [at(result, "usage")]
    inputs = total(own, "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    outputs = total(own, "output_tokens")
    models = members(result.get("modelUsage"))  # These count its subagents too.
    if not models:
        return envelope._replace(spent=Spent(inputs, outputs, cost))
    all_inputs = total(models, "inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens")
    spent = Spent(all_inputs, total(models, "outputTokens"), cost)
    return envelope._replace(spent=spent, cumulative=True, least_tokens=inputs + outputs)
