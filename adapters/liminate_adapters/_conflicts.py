"""Finds a second answer, or a broken one, behind the answer that a framework picked."""

import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

from liminate_invariant import AgentResponse, AgentTask, Kind, parse_reply

from ._answers import CUT_OFF, fields_of, fold, quoting, wanted_in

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
    return _TWO_ANSWERS if differ and task.wanted else None


def misread(text: str, output: object, task: AgentTask) -> str | None:
    """Whether the text that `output` was taken from is cut off, or can be read in two ways."""
    if not task.wanted:
        return None
    # A later step may rename what was parsed, so its own names count too.
    names = dict.fromkeys(map(str, fields_of(output) or ()), Kind("any"))
    wider = task.model_copy(update={"wanted": {**names, **task.wanted}})
    problem = parse_reply(text, wider).problem or ""
    if problem.startswith("The JSON in the reply is cut off"):
        return CUT_OFF
    return problem if problem and _has_key(text, wider) else None


def _has_key(text: str, task: AgentTask) -> bool:
    return not set(map(fold, task.wanted)).isdisjoint(map(fold, _KEY.findall(text)))


def _agree(first: Any, second: Any) -> bool:
    """Equal, but for what a schema does on the way: "5" becomes 5.0, and defaults are filled in."""
    if isinstance(first, dict) and isinstance(second, dict):
        return all(_agree(first[key], second[key]) for key in first.keys() & second.keys())
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_agree, first, second))
    if isinstance(first, bool) or isinstance(second, bool):
        return str(first).lower() == str(second).lower()
    if not (isinstance(first, str) and isinstance(second, str)):
        with contextlib.suppress(InvalidOperation):
            return Decimal(str(first)) == Decimal(str(second))
    return bool(first == second)
