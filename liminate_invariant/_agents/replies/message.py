"""Finds the model's final message in what a function or a program gave back."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ..._support.text import one_line
from ..coding.envelopes import unwrap
from .pieces import Unreadable, without_reasoning

MAX_REPLY = 1_000_000

ModelReply = str | Sequence[object] | None

_ECHOED = "The reply only repeats the prompt."
_TEXT_BLOCKS = (None, "text", "output_text")
_REASONING_BLOCKS = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
# Bedrock's and Gemini's blocks have no type, and show by these fields that they are reasoning.
_REASONING_FIELDS = ("thought", "reasoningContent")
# A log may write a line break as `\n`, whose letter is no part of the next word.
_WORD = re.compile(r"\\n|(\w++)")
_TOOL_CALL = re.compile(
    r"<\|?(?:tool_call|function=|function_call|python_tag|｜tool▁call)|\[TOOL_CALLS\]"
    r'|\A[\s\[]*+\{\s*+"name":\s*+"[^"]*+",\s*+"(?:arguments|parameters)":'
)


def final_message(text: str, prompts: Iterable[str]) -> str:
    """The text without a CLI's JSON, without reasoning, and without an echo of any of `prompts`."""
    message = without_reasoning(_unwrapped(text))
    return min((_after_echo(message, prompt) for prompt in prompts), key=len, default=message)


def refuse_tool_call(message: str) -> None:
    """A server that fails to parse a model's tool call passes it on as text."""
    if _TOOL_CALL.search(message):
        raise Unreadable("The reply holds a tool call as text, and no tool has run.")


def text_of(reply: ModelReply) -> str:
    if reply is None:  # What several SDKs give for a message without text.
        return ""
    if isinstance(reply, bytes | bytearray) or not isinstance(reply, Sequence):
        raise TypeError(
            f"A reply must be text or a list of content blocks, not {type(reply).__name__}."
        )
    text = reply if isinstance(reply, str) else _final_text(reply)
    if len(text) > MAX_REPLY:
        raise Unreadable(f"The reply is longer than {MAX_REPLY:,} characters.")
    return text.removeprefix("\ufeff")


def _final_text(blocks: Sequence[object]) -> str:
    """Text that comes before a block of any other kind, such as a tool call, is commentary."""
    texts: list[str] = []
    other: object = None
    for block in blocks:
        kind = _field(block, "type")
        text = block if isinstance(block, str) else _field(block, "text")
        if kind in _REASONING_BLOCKS or any(_field(block, name) for name in _REASONING_FIELDS):
            continue
        if _field(block, "phase") == "commentary":
            texts, other = [], "commentary"
        elif kind in _TEXT_BLOCKS and isinstance(text, str):
            texts.append(text)
        else:
            texts, other = [], kind or "unknown"
    if other and not texts:
        named = one_line(str(other), 60)
        raise Unreadable(f"The reply ends with a block of the kind {named}, and not with text.")
    return "".join(texts)


def _field(block: object, name: str) -> object:
    if isinstance(block, Mapping):
        return block.get(name)
    return getattr(block, name, None)


def _unwrapped(text: str) -> str:
    """The model's message, where the text is what an agent's CLI prints around one."""
    envelope = unwrap(text)
    if envelope is None:
        return text
    if envelope.error:
        raise Unreadable(f"The agent's program gave no answer: {one_line(envelope.error)}")
    return envelope.text


def _after_echo(message: str, prompt: str) -> str:
    """An echo has the prompt's words in order, however it is wrapped, quoted or logged."""
    expected = [word for word in _WORD.findall(prompt) if word]
    if expected[0] not in message:
        return message
    found = end = 0
    for word in _WORD.finditer(message):
        if found < len(expected) and word[1] == expected[found]:
            found += 1
            end = word.end()
    if found < len(expected):
        if _is_start_of(prompt, message):
            raise Unreadable(_ECHOED)
        return message
    if not any(_WORD.findall(message, end)):
        raise Unreadable(_ECHOED)
    return message[end:].lstrip("\"'.)]}`").strip()


def _is_start_of(prompt: str, message: str) -> bool:
    """Whether the message is an echo that was cut short after the prompt's first line."""
    said = "".join(message.split())
    first_line = "".join(prompt.partition("\n")[0].split())
    return said.startswith(first_line) and "".join(prompt.split()).startswith(said)
