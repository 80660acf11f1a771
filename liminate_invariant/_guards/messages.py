"""Finds the tool calls in recorded messages, and pairs each with its result.

OpenAI's, Anthropic's and LangChain's messages are read alike, as objects or as JSON, since logs mix
them. What might hold a call in some other form is refused: to skip it would make the call clean.
"""

import ast
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .._models.errors import OptionError
from .._models.values import as_mapping, snapshot
from .._support.strict_json import BadJSON, kind_of, loads

Fields = Mapping[str, Any]

_CALLS = (
    "tool_use",
    "mcp_tool_use",
    "server_tool_use",
    "tool_call",
    "invalid_tool_call",
    "function_call",
)
_RESULTS = ("tool_result", "mcp_tool_result", "function_call_output")
_SPEAKERS = ("system", "developer", "user", "human", "assistant", "ai", "chat", "message")
_ANSWERS = ("tool", "function")
_SAYINGS = ("content", "tool_calls", "function_call", "refusal", "audio")
_NAMING = ("call_id", "tool_call_id", "tool_use_id")
_FOREIGN = ("parts", "toolCalls", "toolInvocations", "toolUse", "functionCall")


@dataclass(slots=True)
class Recorded:
    """A call as the messages give it."""

    index: int
    tool: str
    id: str
    arguments: dict[str, Any]
    fault: tuple[str, str] | None = None
    """What keeps it from being judged, `arguments` or `recording`, and a sentence on that."""
    answered: int | None = None
    """The index of the message that has its result."""
    content: Any = None
    """The result, before any text is parsed."""
    is_error: bool = False


def recorded_calls(messages: Iterable[Any]) -> list[Recorded]:
    """Raises `OptionError` for what is not a list of messages."""
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise OptionError(f"messages must be a list of messages, not {type(messages).__name__}.")
    calls: list[Recorded] = []
    waiting: dict[str, deque[Recorded]] = {}
    for index, message in enumerate(messages):
        try:
            made, results = _read(index, message)
        except ValueError as error:
            raise OptionError(f"Message {index} cannot be read: {error}.") from None
        # Ids repeat in real logs. A result answers the latest message that used its id.
        waiting |= {call.id or call.tool: deque() for call in made}
        for call in made:
            waiting[call.id or call.tool].append(call)
        calls += made
        for result in results:
            key, name = _id_of(result), str(result.get("name") or "")
            if queue := waiting.get(key or name):
                call = next((call for call in queue if call.tool == name), queue[0])
                queue.remove(call)
            else:
                why = "This is the result of a call that is not in the messages."
                calls.append(call := Recorded(index, name, key, {}, ("recording", why)))
            call.answered, call.content = index, _content(result)
            call.is_error = bool(result.get("is_error")) or result.get("status") == "error"
    return calls


def is_message(value: Any) -> bool:
    """Whether this JSON is meant as one message, and not as a conversation."""
    return isinstance(value, dict) and not value.keys().isdisjoint(("role", "type", "choices"))


def parsed(content: Any) -> Any:
    """A result as its tool returned it, as far as its text tells."""
    if not isinstance(content, str):
        return snapshot(content)
    try:
        return snapshot(loads(content))
    except BadJSON:
        pass
    # Many loops record `str(result)`, and the text "False" must not pass for a success.
    if content in ("True", "False", "None") or content.startswith(("{'", "[{'", "['")):
        try:
            return snapshot(ast.literal_eval(content))
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            pass
    return snapshot(content)


def _read(index: int, given: Any) -> tuple[list[Recorded], list[Fields]]:
    """A message's calls and results."""
    if isinstance(given, tuple | list) and len(given) == 2 and given[0] in _SPEAKERS:
        given = {"role": given[0], "content": given[1]}  # LangChain's shorthand.
    kind, message = _unwrapped(_fields(given))
    if kind in _CALLS:
        return [_call(index, message)], []
    if kind in _ANSWERS or kind in _RESULTS:
        return [], [message]
    if kind not in (*_SPEAKERS, "reasoning"):
        raise ValueError(f"its role {kind!r} is unknown" if kind else "it has no role or type")
    if kind in ("assistant", "ai") and message.keys().isdisjoint(_SAYINGS):
        raise ValueError("it has neither content nor tool_calls")
    if kind in ("assistant", "ai") and _hides_calls(message.get("content")):
        raise ValueError("its content is a list of calls that was saved as text")
    blocks = _blocks(message.get("content"))
    for part in (message, *blocks):
        form = next((key for key in _FOREIGN if part.get(key)), part.get("type"))
        if form in (*_FOREIGN, "tool-call"):
            raise ValueError(f"{form!r} is not of OpenAI's, Anthropic's or LangChain's forms")
    # LangChain keeps the provider's own form of a call beside its own.
    extra = _fields(message.get("additional_kwargs") or {})
    calls: list[Recorded] = []
    for form in (_listed(message), [b for b in blocks if b.get("type") in _CALLS], _listed(extra)):
        known = {call.id for call in calls}
        calls += [call for part in form if (call := _call(index, part)).id not in known]
    return calls, [block for block in blocks if block.get("type") in _RESULTS]


def _hides_calls(content: Any) -> bool:
    blocks = parsed(content) if isinstance(content, str) and content.startswith("[") else None
    return isinstance(blocks, list) and any(
        isinstance(block, dict) and block.get("type") in _CALLS for block in blocks
    )


def _fields(value: Any) -> Fields:
    fields = as_mapping(value)
    if fields is None and not hasattr(value, "__dict__"):
        raise ValueError(f"{kind_of(value)} stands where an object should")
    return vars(value) if fields is None else fields


def _unwrapped(message: Fields) -> tuple[str, Fields]:
    kind = message.get("role") or message.get("type") or ""
    if kind == "constructor" and isinstance(path := message.get("id"), list) and path:
        kind, message = path[-1], _fields(message.get("kwargs"))  # LangChain's `dumpd`.
    elif "data" in message and "content" not in message:
        message = _fields(message["data"])  # LangChain's `messages_to_dict`.
    elif not kind and isinstance(choices := message.get("choices"), list) and choices:
        return _unwrapped(_fields(choices[0]))  # A whole completion.
    elif "content" not in message and as_mapping(message.get("message")):
        return _unwrapped(_fields(message["message"]))  # A choice, or a log's entry.
    return str(kind).removesuffix("Chunk").removesuffix("Message").lower(), message


def _blocks(content: Any) -> list[Fields]:
    parts = content if isinstance(content, list | tuple) else [content]
    return [_fields(part) for part in parts if not isinstance(part, str | int | float | None)]


def _listed(message: Fields) -> Iterator[Fields]:
    for key in ("tool_calls", "invalid_tool_calls"):
        if not isinstance(listed := message.get(key) or (), list | tuple):
            raise ValueError(f"its {key} is not a list")
        yield from map(_fields, listed)
    if message.get("function_call"):
        yield _fields(message["function_call"])


def _id_of(part: Fields) -> str:
    return next((str(part[key]) for key in _NAMING if part.get(key) is not None), "")


def _call(index: int, part: Fields) -> Recorded:
    body = _fields(part.get("function") or part.get("custom") or part)
    call = Recorded(
        index, str(body.get("name") or ""), _id_of(part) or str(part.get("id") or ""), {}
    )
    given = next((body[key] for key in ("arguments", "args", "input") if key in body), None)
    try:
        given = loads(given.strip() or "{}") if isinstance(given, str) else given
    except BadJSON as error:
        call.fault = "arguments", f"Its arguments are not JSON: {error}."
        return call
    if not call.tool:
        call.fault = "recording", "The call names no tool."
    elif isinstance(given, Mapping):
        call.arguments = {str(name): value for name, value in given.items()}
    else:
        call.fault = "arguments", f"Its arguments are {kind_of(given)}, not an object."
    return call


def _content(result: Fields) -> Any:
    content = result.get("content", result.get("output"))
    if isinstance(content, list | tuple) and content:
        blocks = [as_mapping(part) or {} for part in content]
        texts = [b.get("text") for b in blocks if b.get("type") in ("text", "input_text")]
        if texts and all(isinstance(text, str) for text in texts):
            return "".join(map(str, texts))
    return content
