"""Opens the JSON that a coding agent's CLI prints around its model's last message.

Claude Code, Codex, Gemini CLI and opencode print one object, or a stream of events. Such keys as
`result`, `response` and `status` are the CLI's there, and must never be judged as the agent's.
"""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._models.exchange import NO_USAGE, Usage

Event = dict[str, Any]

_START = re.compile(r'^[ \t]*+(?=(?:\[\s*+)?\{\s*+")', re.MULTILINE)
_DECODER = json.JSONDecoder(strict=False)
_MAX_BROKEN_LINES = 100
_UNFINISHED = "Its output ends before its result."
_CODEX_EVENT = re.compile(r"(?:thread|turn|item)\.(?:started|updated|completed|failed)")


@dataclass(frozen=True, slots=True)
class Envelope:
    text: str = ""
    """The model's last message."""
    usage: Usage = NO_USAGE
    session: str | None = None
    error: str | None = None
    """Why the CLI gave up, if it did."""
    limited: bool = False
    """Whether that was a limit on its turns or spending, so that its work may still be good."""
    cumulative: bool = False
    """Whether `usage` includes the session's earlier calls."""
    least_tokens: int = 0
    """How many of its tokens are known to be this call's."""


def unwrap(output: str) -> Envelope | None:
    """What a command's output holds, if it is an envelope. Lines of plain text are passed over."""
    values, position, broken = [], 0, 0
    while broken < _MAX_BROKEN_LINES and (start := _START.search(output, position)):
        try:
            value, position = _DECODER.raw_decode(output, start.end())
            values.append(value)
        except (ValueError, RecursionError):
            position, broken = start.end() + 1, broken + 1
    return None if "{" in output[position:] else envelope_of(values)


def envelope_of(values: Sequence[Any]) -> Envelope | None:
    """The same for JSON values that are already read. The last one must be the CLI's."""
    flat = (item for value in values for item in (value if isinstance(value, list) else [value]))
    events = [item for item in flat if isinstance(item, dict)]
    # Any CLI may end on a bare error, which does not say whose it is.
    last = next(
        (event for event in reversed(events) if _reader(event) or not _is(event, "error")), {}
    )
    read = _reader(last)
    return read(events) if read else None


def is_event(value: Any) -> bool:
    return isinstance(value, dict) and _reader(value) is not None


def _reader(event: Event) -> Callable[[list[Event]], Envelope] | None:
    kind, keys = _text(event, "type"), event.keys()
    if _CODEX_EVENT.fullmatch(kind) and (len(keys) == 1 or keys & _CODEX_KEYS):
        return _codex
    if kind and "sessionID" in keys and keys & {"part", "error"}:
        return _opencode
    if kind == "result" and keys & {"subtype", "is_error", "total_cost_usd"}:
        return _claude
    if kind and "session_id" in keys and (kind in _CLAUDE_EVENTS or "uuid" in keys):
        return _claude
    if kind in _GEMINI_EVENTS and keys & {"timestamp", "stats"} and keys >= _GEMINI_EVENTS[kind]:
        return _gemini_stream
    if not kind and (isinstance(event.get("response"), str) or _text(event, "error", "message")):
        known = keys <= _GEMINI_KEYS and ("session_id" in keys or _at(event, "stats") is not None)
        return _gemini if known or _at(event, "stats", "models") is not None else None
    return None


_CLAUDE_EVENTS = {"system", "assistant", "user", "result"}


def _claude(events: list[Event]) -> Envelope:
    session = _last_text(events, "session_id")
    turns = [event for event in events if _is(event, "result", "assistant", "user")]
    if not turns or not _is(result := turns[-1], "result"):
        return Envelope(session=session, error=_UNFINISHED)
    own, cost = [_at(result, "usage")], _sum([result], "total_cost_usd")
    given = _sum(own, "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    spent = Envelope(usage=_usage(given, _sum(own, "output_tokens"), cost), session=session)
    if models := _members(result.get("modelUsage")):  # These count its subagents too.
        given = _sum(models, "inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens")
        usage = _usage(given, _sum(models, "outputTokens"), cost)
        spent = replace(spent, usage=usage, cumulative=True, least_tokens=spent.usage.total_tokens)
    text, subtype = _text(result, "result"), _text(result, "subtype")
    if result.get("is_error") or subtype.startswith("error"):
        why = text or " ".join(map(str, _members(result.get("errors")))) or subtype or "It failed."
        return replace(spent, error=why, limited=subtype.startswith("error_max_"))
    if (structured := result.get("structured_output")) is not None:
        text = json.dumps(structured, ensure_ascii=False)
    return replace(spent, text=text)


_CODEX_KEYS = {"thread_id", "item", "usage", "error"}


def _codex(events: list[Event]) -> Envelope:
    session = _last_text(events, "thread_id")
    ends = [event for event in events if _text(event, "type").startswith("turn.")]
    if not ends or not _is(ends[-1], "turn.completed"):
        why = _last_text(events, "error", "message") or _last_text(events, "message")
        return Envelope(session=session, error=why or _UNFINISHED)
    counts = [_at(ends[-1], "usage")]
    usage = _usage(_sum(counts, "input_tokens"), _sum(counts, "output_tokens"))
    text = ""
    for item in (event.get("item") for event in events if _is(event, "item.completed")):
        if _is(item, "agent_message"):
            text = _text(item, "text")
        elif _is(item, "command_execution", "file_change", "mcp_tool_call", "web_search"):
            text = ""  # What it said before it used a tool was not its last word.
    return Envelope(text, usage, session, cumulative=True)


_GEMINI_KEYS = {"session_id", "response", "stats", "error", "warnings"}
_GEMINI_EVENTS = {
    "init": {"session_id"},
    "message": {"role", "content"},
    "tool_use": {"tool_id"},
    "tool_result": {"tool_id"},
    "result": {"status", "stats"},
}


def _gemini(events: list[Event]) -> Envelope:
    result = next(filter(is_event, reversed(events)))
    counts = [_at(model, "tokens") for model in _members(_at(result, "stats", "models"))]
    usage = _usage(_sum(counts, "prompt", "tool"), _sum(counts, "candidates", "thoughts"))
    return _gemini_ending(
        result, _text(result, "response"), usage, _last_text(events, "session_id")
    )


def _gemini_stream(events: list[Event]) -> Envelope:
    session = _last_text(events, "session_id")
    if not _is(result := next(filter(is_event, reversed(events))), "result"):
        return Envelope(session=session, error=_UNFINISHED)
    said: list[str] = []
    for event in events:
        if _is(event, "message") and event.get("role") == "assistant":
            said.append(_text(event, "content"))
        elif _is(event, "tool_use", "tool_result"):
            said.clear()
    counts = [_at(result, "stats")]
    given, made = _sum(counts, "input_tokens"), _sum(counts, "output_tokens")
    # Only the total counts the model's thoughts.
    usage = _usage(given, max(made, _sum(counts, "total_tokens") - given))
    return _gemini_ending(result, "".join(said), usage, session)


def _gemini_ending(result: Event, text: str, usage: Usage, session: str | None) -> Envelope:
    if not result.get("error") and result.get("status") != "error":
        return Envelope(text, usage, session)
    limited = _text(result, "error", "type") == "FatalTurnLimitedError"
    return Envelope("", usage, session, _text(result, "error", "message") or "It failed.", limited)


def _opencode(events: list[Event]) -> Envelope:
    steps = [event.get("part") for event in events if _is(event, "step_finish")]
    counts = [_at(step, "tokens") for step in steps]
    cached = _sum([_at(count, "cache") for count in counts], "read", "write")
    usage = _usage(
        _sum(counts, "input") + cached, _sum(counts, "output", "reasoning"), _sum(steps, "cost")
    )
    session = _last_text(events, "sessionID")
    if _is(events[-1], "error"):
        why = _text(events[-1], "error", "data", "message") or _text(events[-1], "error", "name")
        return Envelope("", usage, session, why or "It failed.")
    said: list[str] = []
    for event in events:
        if _is(event, "text"):
            said.append(_text(event, "part", "text"))
        elif _is(event, "step_start", "tool_use"):
            said.clear()
    return Envelope("\n".join(said), usage, session)


def _usage(given: float, made: float, cost: float = 0) -> Usage:
    return Usage(input_tokens=int(given), output_tokens=int(made), cost=cost)


# A CLI's next version may change any field, so nothing below takes a type for granted.


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _text(value: Any, *path: str) -> str:
    return found if isinstance(found := _at(value, *path), str) else ""


def _members(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []


def _is(event: Any, *kinds: str) -> bool:
    return _text(event, "type") in kinds


def _last_text(events: list[Event], *path: str) -> str | None:
    return next(filter(None, (_text(event, *path) for event in reversed(events))), None)


def _sum(records: Sequence[Any], *keys: str) -> float:
    numbers = (_at(record, key) for record in records for key in keys)
    return sum(n for n in numbers if isinstance(n, int | float) and 0 < n < 1e15)
