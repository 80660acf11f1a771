"""Turns what a framework gives back into an `AgentResponse`."""

import dataclasses
import re
from collections.abc import Awaitable, Callable, Mapping
from datetime import date
from numbers import Number
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic_core import to_jsonable_python

from liminate_invariant import AgentResponse, AgentTask, Usage, parse_reply

from ._envelopes import is_envelope, refuse_envelopes

Adapter = Callable[[AgentTask], AgentResponse | Awaitable[AgentResponse]]

CUT_OFF = "The reply was cut off before its end. Give a shorter one."
REFUSED = "The reply was a refusal, or was withheld by a content filter."
PAUSED = "The agent paused before it had an answer. Finish without waiting for input or approval."
UNUSABLE = "The reply could not be used."

_MAX_QUOTED = 400
# Each provider's words, in lower case, for a reply that did not end of its own accord.
_ENDINGS = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), CUT_OFF),
    **dict.fromkeys(("incomplete", "model_context_window_exceeded", "error"), CUT_OFF),
    **dict.fromkeys(("content_filter", "content_filtered", "refusal", "safety"), REFUSED),
    **dict.fromkeys(("guardrail_intervened", "recitation", "prohibited_content"), REFUSED),
    **dict.fromkeys(("pause_turn", "suspended", "interrupted"), PAUSED),
}


def bad_ending(*reasons: object) -> str | None:
    """The problem that the first telling finish reason stands for."""
    return next(filter(None, (_ENDINGS.get(str(reason).lower()) for reason in reasons)), None)


def quoting(problem: str, cause: object) -> str:
    text = " ".join(str(cause).split())
    return f"{problem} {text[:_MAX_QUOTED]}{'...' if len(text) > _MAX_QUOTED else ''}".rstrip()


def tokens(counted: object, names: tuple[str, str] = ("input_tokens", "output_tokens")) -> Usage:
    """A framework's usage object, which may be None or lack a count."""
    read, written, total = (getattr(counted, name, 0) or 0 for name in (*names, "total_tokens"))
    return Usage(input_tokens=read, output_tokens=written, total_tokens=total)


def completion_tokens(completion: object) -> Usage:
    return tokens(getattr(completion, "usage", None), ("prompt_tokens", "completion_tokens"))


def as_json(data: object) -> Any:
    # A tool's result may be any object, and must not cost the run its answer.
    return to_jsonable_python(data, fallback=str, bytes_mode="base64", inf_nan_mode="strings")


def respond(output: object, task: AgentTask, usage: Usage, memory: Any = None) -> AgentResponse:
    answer = read(output, task)
    return AgentResponse(answer.claims, usage, answer.problem, memory=memory)


def read(output: object, task: AgentTask) -> AgentResponse:
    """The values in structured output or in text."""
    if isinstance(output, AgentResponse):
        return output
    if isinstance(output, RootModel):
        return read(output.root, task)
    if output is None or isinstance(output, str):
        return parse_reply(output, task)
    if isinstance(output, list) and any(map(_is_text_block, output)):
        return parse_reply(output, task)
    if task.wanted:
        refuse_envelopes(output)
    if not is_envelope(output) and (fields := fields_of(output)) is not None:
        refuse_envelopes(*wanted_in(fields, task).values())
        return AgentResponse(fields)
    if not task.wanted:
        return AgentResponse()
    if len(task.wanted) == 1 and isinstance(output, Number | date | list | tuple):
        return AgentResponse(dict.fromkeys(task.wanted, output))
    return AgentResponse(
        problem=f"The reply is of type {type(output).__name__}, which names no value. "
        f"Reply with one object with {', '.join(task.wanted)}."
    )


def fields_of(output: object) -> Mapping[str, Any] | None:
    if isinstance(output, Mapping):
        return output
    if isinstance(output, BaseModel):
        return dict(output)
    if dataclasses.is_dataclass(output) and not isinstance(output, type):
        return {field.name: getattr(output, field.name) for field in dataclasses.fields(output)}
    return None


def wanted_in(fields: Mapping[str, Any], task: AgentTask) -> dict[str, Any]:
    """The wanted names that have a value, however their keys are spelt."""
    names = {fold(name): name for name in task.wanted}
    given = ((fold(key), value) for key, value in fields.items() if value is not None)
    return {names[key]: value for key, value in given if key in names}


def fold(name: object) -> str:
    return re.sub("[_ ]", "-", str(name).strip().lower())


def _is_text_block(item: object) -> bool:
    block = fields_of(item) or {}
    return block.get("type") in ("text", "output_text") and isinstance(block.get("text"), str)
