"""Turns what a framework gives back into an `AgentResponse`.

It also refuses a framework's own message or result (an envelope) in place of an answer, and finds
a second answer, or a broken one, behind the answer that a framework picked.
"""

import contextlib
import dataclasses
import json
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import date
from decimal import Decimal, InvalidOperation
from numbers import Number
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic_core import to_jsonable_python

from liminate_invariant import AgentResponse, AgentTask, EffectBlocked, Kind, Usage, parse_reply

Adapter = Callable[[AgentTask], AgentResponse | Awaitable[AgentResponse]]

CUT_OFF = "The reply was cut off before its end. Give a shorter one."
REFUSED = "The reply was a refusal, or was withheld by a content filter."
PAUSED = "The agent paused before it had an answer. Finish without waiting for input or approval."
UNUSABLE = "The reply could not be used."
EMPTY = "The reply was empty."
FAILED = "The model's provider ended the reply with an error. Give it again."
BLOCKED = "A blocked call ended your turn before you answered."

# A model that insists on a blocked call would use up its framework's limit, of up to thousands.
MAX_BLOCKED_REPLIES = 10

_MAX_QUOTED = 400
_ONE_VALUE = (Number, date, list, tuple)
# Each provider's words, in lower case, for a reply that did not end of its own accord.
_ENDINGS = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), CUT_OFF),
    **dict.fromkeys(("incomplete", "model_context_window_exceeded"), CUT_OFF),
    **dict.fromkeys(("error", "failed", "network_error", "insufficient_system_resource"), FAILED),
    **dict.fromkeys(("blocklist", "spii", "image_safety", "error_toxic", "sensitive"), REFUSED),
    **dict.fromkeys(("content_filter", "content_filtered", "refusal", "safety"), REFUSED),
    **dict.fromkeys(("guardrail_intervened", "recitation", "prohibited_content"), REFUSED),
    **dict.fromkeys(("pause_turn", "suspended", "interrupted"), PAUSED),
}


def bad_ending(*reasons: object) -> str | None:
    """The problem that the first telling finish reason stands for."""
    return next(filter(None, (_ENDINGS.get(str(reason).lower()) for reason in reasons)), None)


def block_behind(error: BaseException | None, depth: int = 10) -> EffectBlocked | None:
    """Frameworks wrap a tool's exception in their own, or in a group."""
    if isinstance(error, BaseExceptionGroup):
        blocks = [block_behind(part, depth) for part in error.exceptions]
        return blocks[0] if all(blocks) else None
    if error is None or isinstance(error, EffectBlocked):
        return error
    return block_behind(error.__cause__, depth - 1) if depth else None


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


def wants_answer(task: AgentTask) -> bool:
    return bool(task.wanted or task.checks or task.output_schema)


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
    if not is_envelope(output) and (fields := fields_of(output)) is not None:
        refuse_envelopes(*wanted_in(fields, task).values())
        return AgentResponse(output if isinstance(output, BaseModel) else fields)
    if not task.wanted:
        return AgentResponse()
    if len(task.wanted) == 1 and (task.output_schema or isinstance(output, _ONE_VALUE)):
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
    names = {normalize_key(name): name for name in task.wanted}
    given = ((normalize_key(key), value) for key, value in fields.items() if value is not None)
    return {names[key]: value for key, value in given if key in names}


def normalize_key(name: object) -> str:
    return re.sub("[_ ]", "-", str(name).strip().lower())


def _is_text_block(item: object) -> bool:
    block = fields_of(item) or {}
    # Bedrock's blocks have no type, and no other key.
    kind = block.get("type", "text" if block.keys() <= {"text", "thought"} else None)
    return kind in ("text", "output_text") and isinstance(block.get("text"), str)


# By the start of a class's path. A user's model may derive from `openai.BaseModel`, and a user's
# package may be called `agents`, so those are not matched whole.
_ADAPTERS = {
    "langchain.from_runnable": (
        "langchain_core.agents.",
        "langchain_core.messages.",
        "langchain_core.outputs.",
        "langchain_core.prompt_values.",
        "langchain.agents.",
        "langgraph.",
    ),
    "pydantic_ai.from_agent": ("pydantic_ai.",),
    "openai_agents.from_agent": (
        "agents.items.ModelResponse",
        "agents.items.RunItemBase",
        "agents.result.RunResultBase",
        "agents.run_state.RunState",
    ),
    "openai.from_client": ("openai.types.", "openai.lib."),
}
_OTHERS = ("anthropic.types.", "google.genai.types.", "litellm.types.", "ollama._types.")
_ALL = (*(path for paths in _ADAPTERS.values() for path in paths), *_OTHERS)


def is_envelope(output: object, paths: tuple[str, ...] = _ALL) -> bool:
    if isinstance(output, Mapping):  # LangChain has dicts of its own for plain values.
        return False
    return any(f"{t.__module__}.{t.__name__}".startswith(paths) for t in type(output).__mro__)


def refuse_envelopes(*outputs: object) -> None:
    """Their own fields, such as `type` and `id`, would be judged as the answer.

    It raises, since no feedback to the model can mend the code around it.
    """
    for output in outputs:
        for item in output if isinstance(output, list | tuple) else [output]:
            if is_envelope(item):
                adapters = [name for name, paths in _ADAPTERS.items() if is_envelope(item, paths)]
                raise TypeError(
                    f"The output holds a framework's own {type(item).__name__}, not an answer. "
                    "Return the text or the values in it"
                    + (f", or use liminate_adapters.{adapters[0]}." if adapters else ".")
                )


_TWO_ANSWERS = "The agent gave answers that disagree. Give one."
_KEY = re.compile(r'"([\w -]++)"\s*+:')


def disagreement(
    first: Mapping[str, Any], second: Mapping[str, Any], task: AgentTask
) -> str | None:
    ours, theirs = (AgentResponse(wanted_in(side, task)).claims for side in (first, second))
    for name in ours:
        if name in theirs and not _agree(ours[name], theirs[name]):
            both = (json.dumps(side[name], ensure_ascii=False) for side in (ours, theirs))
            return quoting(_TWO_ANSWERS, f"{name} is both {' and '.join(both)}.")
    return None


def contradicted(values: Mapping[str, Any], text: str, task: AgentTask) -> str | None:
    """Whether the JSON in a message says something else than the values that came with it."""
    said = parse_reply(text, task)
    if said.problem:
        return said.problem if _has_key(text, task) else None
    return disagreement(values, said.claims, task)


def rival_calls(arguments: Sequence[object], task: AgentTask) -> str | None:
    """For the calls of output tools in one reply, whose arguments need not use wanted names."""
    differ = any(other != arguments[0] for other in arguments[1:])
    return _TWO_ANSWERS if differ and wants_answer(task) else None


def misread(text: str, output: object, task: AgentTask) -> str | None:
    """Whether the text that `output` was taken from is cut off, or can be read in two ways."""
    if not wants_answer(task):
        return None
    # A later step may rename what was parsed, so its own names count too.
    names = dict.fromkeys(map(str, fields_of(output) or ()), Kind("any"))
    wider = task.model_copy(update={"wanted": {**names, **task.wanted}})
    problem = parse_reply(text, wider).problem or ""
    if problem.startswith("The JSON in the reply is cut off"):
        return CUT_OFF
    return problem if problem and _has_key(text, wider) else None


def _has_key(text: str, task: AgentTask) -> bool:
    return not set(map(normalize_key, task.wanted)).isdisjoint(
        map(normalize_key, _KEY.findall(text))
    )


def _agree(first: Any, second: Any) -> bool:
    """Equal, but for what a schema does on the way: "5" becomes 5.0, and defaults are filled in."""
    if isinstance(first, dict) and isinstance(second, dict):
        return all(_agree(first[key], second[key]) for key in first.keys() & second.keys())
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_agree, first, second))
    if isinstance(first, bool) or isinstance(second, bool):
        return str(first).lower() == str(second).lower()
    if isinstance(first, float) or isinstance(second, float):  # A float field rounds its digits.
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            return float(first) == float(second)
    if not (isinstance(first, str) and isinstance(second, str)):
        with contextlib.suppress(InvalidOperation):
            return Decimal(str(first)) == Decimal(str(second))
    return bool(first == second)
