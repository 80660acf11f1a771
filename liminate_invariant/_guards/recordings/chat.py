"""Reads OpenAI's, Anthropic's and LangChain's messages, as objects or as JSON.

They are read alike, since one message may hold the forms of all three.
"""

import re
from collections.abc import Iterator
from typing import Any

from ..._models.values import as_mapping
from .recording import Fields, RecordedCall, Recording, fields_of, parts_of

# OpenAI's own tools have no name, and those that it runs itself hold their own result.
_HOSTED = ("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call")
_BUILT_IN = (*_HOSTED, "computer_call", "shell_call", "local_shell_call", "apply_patch_call")
_CALLS = (
    *_BUILT_IN,
    *("tool_use", "mcp_tool_use", "server_tool_use"),
    *("tool_call", "invalid_tool_call", "server_tool_call"),
    *("tool_call_chunk", "server_tool_call_chunk"),
    *("function_call", "custom_tool_call", "mcp_call"),
)
_RESULT_ENDINGS = ("tool_result", "_call_output")
_WITHOUT_CALLS = (
    *("text", "input_text", "output_text", "text-plain", "refusal", "search_result"),
    *("reasoning", "reasoning_content", "thinking", "redacted_thinking", "compaction"),
    *("image", "image_url", "input_image", "audio", "input_audio", "video", "media"),
    *("file", "input_file", "document", "container_upload"),
    *("mcp_list_tools", "mcp_approval_request", "mcp_approval_response"),
)
_SPEAKERS = ("system", "developer", "user", "human", "assistant", "ai", "chat", "message")
_ANSWERS = ("tool", "function")
_SAYINGS = ("content", "tool_calls", "function_call", "refusal", "audio")
_NAMING = ("call_id", "tool_call_id", "tool_use_id")
_FOREIGN = ("parts", "toolCalls", "toolInvocations", "toolUse", "functionCall")
_CALL_AS_TEXT = re.compile(rf"""(?<!\\)["']type["']\s*:\s*["'](?:{"|".join(_CALLS)})["']""")


def recognises(entry: Fields) -> bool:
    return not entry.keys().isdisjoint(("role", "type", "choices"))


def knows(kind: str) -> bool:
    """Whether a message or a block may have this type."""
    known = (*_SPEAKERS, *_ANSWERS, *_CALLS, *_WITHOUT_CALLS, "constructor")
    return _plain(kind) in known or kind.endswith(_RESULT_ENDINGS)


def read(recording: Recording, entry: Any) -> None:
    if isinstance(entry, tuple | list) and len(entry) == 2 and entry[0] in _SPEAKERS:
        entry = {"role": entry[0], "content": entry[1]}  # LangChain's shorthand.
    kind, message = _unwrapped(fields_of(entry))
    if kind in _ANSWERS:
        _answer(recording, message)
    elif kind in _SPEAKERS:
        _read_message(recording, kind, message)
    elif knows(kind) and not message.get("tool_calls"):
        read_blocks(recording, [{**message, "type": kind}], message.get("id"))
    elif kind:
        raise ValueError(f"its role {kind!r} is unknown")
    else:
        raise ValueError("it has no role or type")


def read_blocks(
    recording: Recording, blocks: list[Fields], message_id: Any, listed: list[Fields] | None = None
) -> None:
    """`listed` has the calls that the message lists apart from its content."""
    blocks = [_standard(block) for block in blocks]
    own = [_call(recording, part) for part in listed or ()]
    # LangChain keeps the provider's form of a call beside its own.
    known = {call.id for call in own}
    in_blocks = [block for block in blocks if block.get("type") in _CALLS]
    others = [block for block in in_blocks if _call_id(block) not in known]
    # What the provider ran while it wrote the message comes before what the message asks for.
    calls = [_call(recording, block) for block in others]
    recording.add(calls + own, message_id)
    for block in blocks:
        kind = str(block.get("type") or "")
        if kind == "mcp_call" or kind in _HOSTED:
            _answer_itself(recording, block)
        elif kind.endswith(_RESULT_ENDINGS):
            _answer(recording, block)
        elif not (kind in _CALLS or kind in _WITHOUT_CALLS or block.keys() == {"text"}):
            recording.add_unknown("block", kind or ", ".join(map(str, block)))


def _read_message(recording: Recording, kind: str, message: Fields) -> None:
    content = message.get("content")
    if kind in ("assistant", "ai"):
        if message.keys().isdisjoint(_SAYINGS):
            raise ValueError("it has neither content nor tool_calls")
        if isinstance(content, str) and content.startswith("[") and _hides_calls(content):
            raise ValueError("its content is a list of calls that was saved as text")
        recording.say(content, message.get("id"))
    extra = fields_of(message.get("additional_kwargs") or {})
    blocks = parts_of(content)
    blocks += [block for block in parts_of(extra.get("tool_outputs")) if block not in blocks]
    for part in (message, *blocks):
        _refuse_foreign_form(part)
    has_results = any(str(block.get("type")).endswith(_RESULT_ENDINGS) for block in blocks)
    if kind in ("user", "human") and not has_results:
        recording.turn += 1
    listed = list(_listed(message))
    known = set(map(_call_id, listed))
    listed += [part for part in _listed(extra) if _call_id(part) not in known]
    read_blocks(recording, blocks, message.get("id"), listed)


def _refuse_foreign_form(part: Fields) -> None:
    """Another framework's form may hold a call that would otherwise go unseen."""
    foreign_keys = [key for key in _FOREIGN if part.get(key)]
    form = foreign_keys[0] if foreign_keys else part.get("type")
    if form in (*_FOREIGN, "tool-call"):
        raise ValueError(f"{form!r} is not of OpenAI's, Anthropic's or LangChain's forms")


def _hides_calls(text: str) -> bool:
    return text[1:].lstrip().startswith("{") and bool(_CALL_AS_TEXT.search(text))


def _unwrapped(message: Fields) -> tuple[str, Fields]:
    kind = message.get("role") or message.get("type") or ""
    class_path = message.get("id")
    choices = message.get("choices")
    if kind == "constructor" and isinstance(class_path, list) and class_path:
        kind = class_path[-1]  # LangChain's `dumpd`.
        message = fields_of(message.get("kwargs"))
    elif "data" in message and "content" not in message:
        message = fields_of(message["data"])  # LangChain's `messages_to_dict`.
    elif not kind and isinstance(choices, list) and choices:
        return _unwrapped(fields_of(choices[0]))  # A whole completion.
    elif "content" not in message and as_mapping(message.get("message")):
        return _unwrapped(fields_of(message["message"]))  # A choice, or a log's entry.
    return _plain(str(kind)), message


def _plain(kind: str) -> str:
    return kind.removesuffix("Chunk").removesuffix("Message").lower()


def _standard(block: Fields) -> Fields:
    """A provider's block, without the wrapping that LangChain gives to one that it cannot read."""
    if block.get("type") == "non_standard":
        return fields_of(block.get("value"))
    return block


def _listed(message: Fields) -> Iterator[Fields]:
    for key in ("tool_calls", "invalid_tool_calls"):
        listed = message.get(key) or ()
        if not isinstance(listed, list | tuple):
            raise ValueError(f"its {key} is not a list")
        yield from map(fields_of, listed)
    if message.get("function_call"):
        yield fields_of(message["function_call"])


def _named_id(part: Fields) -> str:
    for key in _NAMING:
        if part.get(key) is not None:
            return str(part[key])
    return ""


def _arguments_in(body: Fields) -> Any:
    for key in ("arguments", "args", "input"):
        if key in body:
            return body[key]
    return None


def _call_id(part: Fields) -> str:
    return _named_id(part) or str(part.get("id") or "")


def _call(recording: Recording, part: Fields) -> RecordedCall:
    kind = part.get("type")
    body = fields_of(part.get("function") or part.get("custom") or part)
    name = body.get("name")
    given = _arguments_in(body)
    if kind in _BUILT_IN:
        name = str(kind).removesuffix("_call")
        inputs = {key: part[key] for key in ("queries", "code") if key in part}
        given = fields_of(part.get("action") or part.get("operation") or inputs)
    elif kind == "custom_tool_call":  # It takes free text, such as a patch.
        given = {"input": given}
    elif kind == "server_tool_call" and name == "remote_mcp":
        name = fields_of(part.get("extras") or {}).get("tool_name")
    return recording.call(name, _call_id(part), given)


def _answer(recording: Recording, result: Fields) -> None:
    content = _text_or_data(result.get("content", result.get("output")))
    is_error = bool(result.get("is_error")) or result.get("status") in ("error", "failed")
    details = as_mapping(content)
    if details:  # Anthropic's own tools report an error by the type of their content.
        is_error |= str(details.get("type")).endswith("_tool_result_error")
    name = str(result.get("name") or "")
    recording.answer(_named_id(result), content, is_error=is_error, tool=name)


def _answer_itself(recording: Recording, call: Fields) -> None:
    output = _text_or_data(call.get("output"))
    has_ended = call.get("status") == "completed" or (output is not None and not call.get("status"))
    is_error = bool(call.get("error")) or not has_ended
    recording.answer(_call_id(call), output, is_error=is_error, tool=str(call.get("name") or ""))


def _text_or_data(content: Any) -> Any:
    if isinstance(content, list | tuple) and content:
        blocks = [as_mapping(part) or {} for part in content]
        texts = [one.get("text") for one in blocks if one.get("type") in ("text", "input_text")]
        if texts and all(isinstance(text, str) for text in texts):
            return "".join(map(str, texts))
    return content
