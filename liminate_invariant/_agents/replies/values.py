"""Reads a reply whose whole message is the value of one name."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

from ..._models.exchange import AgentResponse, AgentTask, reason_to_decline, reported_error
from ..._models.values import normalize_key
from ..._support.strict_json import BadJSON, loads
from ..._support.text import loose_form
from ..prompt import describe, render_value_prompt
from .message import ModelReply, final_message, refuse_tool_call, text_of
from .objects import fault_in, unfenced, unlisted
from .pieces import Unreadable

_DECORATED = re.compile(
    r"""(?P<mark>\*\*?+|`|")(?P<plain>[^*`"\n]++)(?P=mark)|“(?P<curled>[^“”\n]++)”"""
    r"|<(?P<tag>answer|response|output|solution)>(?P<tagged>[^<\n]++)</(?P=tag)>"
)
_LABELLED = re.compile(r"[*_#\s]*+(?P<label>[\w -]{1,80}+)\**+[:=]\**+\s++(?P<value>[^\n]++)")
_LABELS = ("answer", "final-answer")
_WORD = re.compile(r"[^\W_]++")


def parse_value(text: ModelReply, task: AgentTask, name: str) -> AgentResponse:
    """The whole reply, less its reasoning, as the value of one name.

    It is text if only a check or a probe reads that name.
    """
    kind = task.wanted.get(name)
    try:
        message = final_message(text_of(text), [render_value_prompt(task, name)])
        if not unfenced(message):
            raise Unreadable("The reply is empty.")
        found = _json_in(message)
        if isinstance(found, dict):
            reason = reason_to_decline(found, task)
            if reason:
                return AgentResponse(declined=reason)
        return AgentResponse(_claims(message, found, task, name))
    except Unreadable as why:
        if name in task.measured:
            return AgentResponse()
        wanted = "text" if kind is None else describe(kind)
        return AgentResponse(problem=f"{why} Reply with only {name}: {wanted}.")


def _json_in(message: str) -> Any:
    """The object or the list that the whole message is. None if it is neither."""
    body = unfenced(message)
    if body.startswith(("{", "[")):
        with contextlib.suppress(BadJSON):
            return loads(body)
    return None


def _claims(message: str, found: Any, task: AgentTask, name: str) -> dict[str, Any]:
    kind = task.wanted.get(name)
    if kind is not None and kind.shape in ("list", "record"):
        fault = fault_in(unfenced(message))
        if fault:
            raise Unreadable(fault)
        value = loads(unfenced(message))
        if kind.shape == "record":
            value = unlisted(value)
        return {name: value}
    refuse_tool_call(message)
    if isinstance(found, dict):
        error = reported_error(found, task)
        if error:
            raise Unreadable(error)
        named = {key: found[key] for key in found if normalize_key(key) == normalize_key(name)}
        is_input = kind is not None or name in task.measured
        if named and (is_input or all(isinstance(value, str) for value in named.values())):
            return named
    if found is not None and name in task.measured:
        # The name is a probe's. Kept as text, JSON that matches its value would be a misreport.
        return {name: found}
    value = message if name in task.searched else _plain(message, name)
    _refuse_word_among_others(value, task.words.get(name, []))
    return {name: value}


def _plain(message: str, name: str) -> str:
    """Without what a model puts around a value: `Status: **done**` must not differ from `done`."""
    if "\n" in unfenced(message):  # A longer text keeps its fence, which a rule may ask for.
        return message
    value = _undecorated(unfenced(message))
    labelled = _LABELLED.fullmatch(value)
    if labelled and normalize_key(labelled["label"]) in (normalize_key(name), *_LABELS):
        return _undecorated(labelled["value"])
    return value


def _undecorated(value: str) -> str:
    while found := _DECORATED.fullmatch(value):
        value = (found["plain"] or found["curled"] or found["tagged"]).strip()
    return value


def _refuse_word_among_others(value: str, words: Sequence[str]) -> None:
    """`It failed!` is not the word `failed`, and so would pass a rule that forbids that word."""
    if not words or loose_form(value) in map(loose_form, words):
        return
    lines = [_WORD.findall(line.casefold()) for line in value.splitlines()]
    lines = [line for line in lines if line]
    for word in words:
        parts = _WORD.findall(word.casefold())
        if not parts:
            continue
        for line in lines[:1] + lines[-1:]:
            if parts in (line[: len(parts)], line[-len(parts) :]):
                raise Unreadable(f'The reply has "{word}" with other text around it.')
