"""Turns what a framework gives back into an `AgentResponse`."""

from collections.abc import Awaitable, Callable
from datetime import date
from numbers import Number
from typing import Any

from pydantic import BaseModel, RootModel

from liminate_invariant import AgentResponse, AgentTask, Usage, parse_reply

from ._endings import EMPTY
from ._envelopes import is_envelope, refuse_envelopes
from ._fields import fields_of, wanted_in, wants_answer

Adapter = Callable[[AgentTask], AgentResponse | Awaitable[AgentResponse]]

_ONE_VALUE = (Number, date, list, tuple)


def keeps_turns(keep_conversation: bool, task: AgentTask) -> bool:
    """Whether the adapter keeps the conversation. A chat keeps its own."""
    return keep_conversation and not task.is_chat


def usage_of(reported: object) -> Usage:
    """For a framework's usage mapping or object, which may be None."""
    return Usage.model_validate(reported or {})


def respond(output: object, task: AgentTask, usage: Usage, memory: Any = None) -> AgentResponse:
    # A copy keeps the typed object behind the answer, which its plain values would not.
    kept = AgentResponse(memory=memory).memory
    return read(output, task).model_copy(update={"usage": usage, "memory": kept})


def read(output: object, task: AgentTask) -> AgentResponse:
    """The values in structured output or in text."""
    if isinstance(output, AgentResponse):
        return output
    if isinstance(output, RootModel):
        return read(output.root, task)
    if task.wanted and isinstance(output, str) and not output.strip():
        return AgentResponse(problem=f"{EMPTY} Give {', '.join(task.wanted)}.")
    if output is None or isinstance(output, str):
        return parse_reply(output, task)
    if isinstance(output, list) and any(map(_is_text_block, output)):
        return parse_reply(output, task)
    if wants_answer(task):
        refuse_envelopes(output)
    fields = None if is_envelope(output) else fields_of(output)
    if fields is not None:
        refuse_envelopes(*wanted_in(fields, task).values())
        if isinstance(output, BaseModel):
            return AgentResponse(output)
        return AgentResponse(fields)
    if not task.wanted:
        return AgentResponse()
    if len(task.wanted) == 1 and (task.output_schema or isinstance(output, _ONE_VALUE)):
        return AgentResponse(dict.fromkeys(task.wanted, output))
    return AgentResponse(
        problem=f"The reply is of type {type(output).__name__}, which names no value. "
        f"Reply with one object with {', '.join(task.wanted)}."
    )


def _is_text_block(item: object) -> bool:
    block = fields_of(item) or {}
    if not isinstance(block.get("text"), str):
        return False
    if "type" in block:
        return block["type"] in ("text", "output_text")
    # Bedrock's blocks have no type, and no other key.
    return block.keys() <= {"text", "thought"}
