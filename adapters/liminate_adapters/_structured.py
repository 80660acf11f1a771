"""The schema that an adapter sets as its framework's structured output, and when it sets none."""

import copy
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

from liminate_invariant import AgentTask, parse_reply

_DECLINED = {"type": "string", "description": "Only if you give up: why. Then give no other key."}
_MAX_RUNS = 10_000


class SchemaUse:
    """Remembers the runs in which a server rejected our schema, or gave an empty reply under it.

    They go on without it, since the prompt says what is wanted too.
    """

    def __init__(self) -> None:
        self._runs_without: deque[str] = deque(maxlen=_MAX_RUNS)

    def is_on(self, task: AgentTask) -> bool:
        return task.run_id not in self._runs_without

    def turn_off(self, task: AgentTask) -> None:
        self._runs_without.append(task.run_id)


def or_declined(schema: Mapping[str, Any], task: AgentTask) -> dict[str, Any]:
    """The schema, widened to take `{"declined": "why"}` too.

    Providers take no choice of objects at the top, so each key becomes optional. The loop still
    refuses an answer that lacks one.
    """
    widened = {"title": "answer", **copy.deepcopy(dict(schema))}
    if task.may_decline:
        widened.pop("required", None)
        widened["properties"] = {**widened.get("properties", {}), "declined": dict(_DECLINED)}
    return widened


def decimals_as_text(schema: Any) -> Any:
    """For a tool's arguments, whose numbers a provider's client has made floats before we look."""
    if isinstance(schema, list):
        return list(map(decimals_as_text, schema))
    if not isinstance(schema, dict):
        return schema
    narrowed = {key: decimals_as_text(part) for key, part in schema.items()}
    choices = narrowed.get("anyOf")
    if isinstance(choices, list):
        kinds = [choice.get("type") for choice in choices[:2]]
        # This is how pydantic describes a Decimal.
        if kinds == ["number", "string"]:
            return {"description": "A decimal number.", **narrowed, "anyOf": choices[1:]}
    return narrowed


def declined_in(said: Iterable[str], task: AgentTask) -> str | None:
    """Read from the reply itself, since a framework's output type rejects or drops the key."""
    for text in said:
        why = parse_reply(text, task).declined
        if why:
            return why
    return None
