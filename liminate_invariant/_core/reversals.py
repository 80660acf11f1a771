"""Finds the calls that a later call has undone, going by the names of their tools.

A claim must hold both with and without such calls, so a wrong guess never makes a claim pass.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from .._models.effects import Call
from .._support.json_data import plain_values
from .._support.text import loose_form, words_of_name

_MAKES = "add create insert make new place post publish put save set submit upload write"
_ARRANGES = "book buy enroll hold invite order purchase register reserve schedule start subscribe"
_PAYS = "capture charge credit debit pay refund transfer"
_GRANTS = "approve assign grant invite issue share"
_UNDOES = {
    "cancel": f"{_MAKES} {_ARRANGES}",
    "delete": f"{_MAKES} {_ARRANGES}",
    "remove": f"{_MAKES} {_ARRANGES} {_GRANTS}",
    "revoke": f"{_MAKES} {_GRANTS}",
    "void": f"{_MAKES} {_PAYS} issue",
    "reverse": _PAYS,
    "refund": "capture charge pay",
    "release": "hold lock reserve",
    "restore": "archive delete remove",
    "reopen": "close resolve",
    "disable": "enable",
    "enable": "disable",
    "deactivate": "activate",
    "activate": "deactivate",
    "reactivate": "deactivate",
    "disconnect": "connect",
    "detach": "attach",
}
"""For each verb, the verbs that it undoes. A pair such as `unlock` and `lock` needs no entry."""
_UNDOES_ANY = ("undo", "revert", "rollback")
_TAKES_BACK = ("cancel", "delete", "remove", "revoke", "void", "reverse", "refund")
_ARRANGEMENTS = frozenset(("booking", "reservation", "appointment", "order", "subscription"))
_ID_WORDS = frozenset(("id", "ids", "ref", "reference", "number", "name", "path", "key"))
_CALL_WORDS = frozenset(("request", "trace", "correlation", "idempotency", "call"))
"""An argument such as `request_id` names the call itself, and not what the call acts on."""
_TEXT_WORD = re.compile(r"\w+(?:[-.@/]\w+)*")


def undoers_of(tool: str, calls: Sequence[Call], ignored: set[str]) -> dict[str, str]:
    """By the id of each undone call of this tool, the tool that undid it.

    `ignored` are the tools whose calls are not to count as undoing any.
    """
    others = {call.tool for call in calls} - ignored
    undoers = {other for other in others if reverses(other, tool)}
    if not undoers:
        return {}
    undone: dict[str, str] = {}
    standing: set[str] = set()
    by_value: dict[str, set[str]] = {}
    parameters: set[str] = set()
    for call in calls:
        if call.tool == tool and call.outcome == "succeeded":
            standing.add(call.id)
            parameters.update(call.arguments)
            for value in {*_values([call.arguments, call.result]), *_words(call.result)}:
                by_value.setdefault(value, set()).add(call.id)
        elif call.tool in undoers and call.outcome in ("succeeded", "unknown"):
            naming = _naming_arguments(call, tool, parameters)
            for call_id in _targets(naming, standing, by_value):
                undone[call_id] = call.tool
                standing.remove(call_id)
    return undone


def _naming_arguments(undoer: Call, tool: str, parameters: set[str]) -> list[Any]:
    """The arguments by which a call says what it undoes. The undone `tool` takes `parameters`.

    An id counts if it names the subject of either tool, as `booking_id` does, or if both tools take
    it. Any other id, such as that of whoever cancels, would match no call and so hide the undoing.
    If no id names the subject, the first of those others is taken to. With no id that counts, the
    call's first argument is used.
    """
    subject = words_of_name(undoer.tool) + words_of_name(tool)
    subject_ids, shared_ids, other_ids = [], [], []
    for name, value in undoer.arguments.items():
        if not _is_an_id(name):
            continue
        owner = words_of_name(name)[:-1]
        if not owner or _share_a_stem(owner, subject):
            subject_ids.append(value)
        elif not _CALL_WORDS.isdisjoint(owner):
            continue
        elif name in parameters:
            shared_ids.append(value)
        else:
            other_ids.append(value)
    if not subject_ids:
        subject_ids = other_ids[:1]
    if subject_ids or shared_ids:
        return subject_ids + shared_ids
    return list(undoer.arguments.values())[:1]


def _targets(naming: list[Any], standing: set[str], by_value: Mapping[str, set[str]]) -> set[str]:
    """The ids of the standing calls that have each naming value, as an argument or in the result.

    For an argument that is a list, one item is enough. A call that names nothing undoes them all.
    """
    targets = standing
    for argument in naming:
        having = [by_value.get(value, set()) for value in _values(argument)]
        if having:
            targets = targets & set[str]().union(*having)
    return set(targets)


@lru_cache(1024)
def reverses(later: str, earlier: str) -> bool:
    """Whether the names of two tools say that one takes back the other's work."""
    undoing, doing = words_of_name(later), words_of_name(earlier)
    # Both names may begin with that of their server or their subject, as in `shop_cancel`.
    while undoing and doing and undoing[0] == doing[0]:
        undoing, doing = undoing[1:], doing[1:]
    if not undoing or not doing:
        return False
    verb, *nouns = undoing
    if verb in _TAKES_BACK and _share_a_stem(nouns, doing[:1]):
        return True  # As `cancel_refund` undoes `refund`.
    is_listed = doing[0] in _UNDOES.get(verb, "").split()
    if not (is_listed or verb == f"un{doing[0]}" or verb in _UNDOES_ANY):
        return False
    if not nouns or len(doing) == 1 or _share_a_stem(nouns, doing):
        return True
    return doing[0] in _ARRANGES.split() and not _ARRANGEMENTS.isdisjoint(nouns)


def _share_a_stem(some: list[str], others: list[str]) -> bool:
    for word in some:
        if any(word.startswith(other) or other.startswith(word) for other in others):
            return True
    return False


def _is_an_id(name: str) -> bool:
    return not _ID_WORDS.isdisjoint(words_of_name(name)[-1:])


def _values(data: Any) -> Iterator[str]:
    for value in plain_values(data):
        yield _form(str(value))


def _words(result: Any) -> Iterator[str]:
    """The words in a result's texts, since an id may be given in a sentence."""
    for value in plain_values(result):
        if isinstance(value, str):
            yield from map(_form, _TEXT_WORD.findall(value))


def _form(text: str) -> str:
    return loose_form(text).removeprefix("#")
