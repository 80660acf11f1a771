"""Finds a second answer, or a broken one, behind the answer that a framework picked."""

import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

from pydantic_core import from_json

from liminate_invariant import AgentResponse, AgentTask, Kind, parse_reply

from ._endings import CUT_OFF, EMPTY, quoting
from ._fields import fields_of, normalize_key, wanted_in, wants_answer

_TWO_ANSWERS = "The agent gave answers that disagree. Give one."
_KEY = re.compile(r'"([\w -]++)"\s*+:')


def disagreement(
    first: Mapping[str, Any], second: Mapping[str, Any], task: AgentTask
) -> str | None:
    ours = AgentResponse(wanted_in(first, task)).claims
    theirs = AgentResponse(wanted_in(second, task)).claims
    for name in ours:
        if name in theirs and not agree(ours[name], theirs[name]):
            one = json.dumps(ours[name], ensure_ascii=False)
            other = json.dumps(theirs[name], ensure_ascii=False)
            return quoting(_TWO_ANSWERS, f"{name} is both {one} and {other}.")
    return None


def contradicted(values: Mapping[str, Any], text: str, task: AgentTask) -> str | None:
    """Whether the JSON in a message disagrees with the values that came with it."""
    if task.is_chat:  # The reply that is checked is the one that the person gets.
        return None
    said = parse_reply(text, task)
    if said.problem:
        return said.problem if _has_key(text, task) else None
    return disagreement(values, said.claims, task)


def rival_calls(arguments: Sequence[object], task: AgentTask) -> str | None:
    """For the calls of output tools in one reply, whose arguments need not use wanted names."""
    differ = any(other != arguments[0] for other in arguments[1:])
    if differ and wants_answer(task):
        return _TWO_ANSWERS
    return None


def misread(text: str, output: object, task: AgentTask) -> str | None:
    """Whether the text that `output` was taken from is cut off, or can be read in two ways."""
    if not wants_answer(task):
        return None
    # A later step may rename what was parsed, so its own names count too.
    names = dict.fromkeys(map(str, fields_of(output) or ()), Kind("any"))
    wider = task.model_copy(update={"wanted": {**names, **task.wanted}})
    problem = parse_reply(text, wider).problem
    if problem and _ends_inside_json(text):
        return CUT_OFF
    return problem if _has_key(text, wider) else None


def only_in_commentary(
    answer: AgentResponse, commentary: str, final: str, task: AgentTask
) -> str | None:
    """Whether the answer may have been taken from what the model said on its way to one."""
    has_json = _KEY.search(commentary) or commentary.lstrip().startswith("[")
    if not (wants_answer(task) and answer.claims and has_json):
        return None
    if not final.strip():
        return EMPTY
    said = parse_reply(final, task)
    return said.problem or disagreement(answer.claims, said.claims, task)


def _ends_inside_json(text: str) -> bool:
    opening = re.search(r"[{\[]", text)
    if opening is None:
        return False
    data = text[opening.start() :].rstrip("` \r\n")
    return _parses(data, in_part=True) and not _parses(data, in_part=False)


def _parses(data: str, *, in_part: bool) -> bool:
    try:
        if in_part:
            from_json(data, allow_partial=True)
        else:
            json.JSONDecoder(strict=False).raw_decode(data)
    except (ValueError, RecursionError):
        return False
    return True


def _has_key(text: str, task: AgentTask) -> bool:
    wanted = {normalize_key(name) for name in task.wanted}
    return any(normalize_key(key) in wanted for key in _KEY.findall(text))


def agree(first: Any, second: Any) -> bool:
    """Equal, but for what a schema does on the way: "5" becomes 5.0, and defaults are filled in."""
    if isinstance(first, dict) and isinstance(second, dict):
        return all(agree(first[key], second[key]) for key in first.keys() & second.keys())
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(agree, first, second))
    if isinstance(first, bool) or isinstance(second, bool):
        return str(first).lower() == str(second).lower()
    if isinstance(first, float) or isinstance(second, float):  # A float field rounds its digits.
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            return float(first) == float(second)
    if not (isinstance(first, str) and isinstance(second, str)):
        with contextlib.suppress(InvalidOperation):
            return Decimal(str(first)) == Decimal(str(second))
    return bool(first == second)
