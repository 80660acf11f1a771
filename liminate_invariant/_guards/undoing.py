"""Finds the later calls that may have undone a call. No guard knows which of them really did."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from .._models.effects import Call
from .._support.credentials import is_secret_name
from .._support.masking import MASK
from .arguments import BadArgument, plain_values
from .limits import same_thing

_WORD = re.compile(r"\w+(?:[-.@/]\w+)*")


class _Subject(NamedTuple):
    """What a call is about."""

    signature: str
    named: frozenset[str]
    """The values of its arguments."""


class Undoing:
    """Compares the calls of one run, and remembers what it has read of each."""

    def __init__(self, is_effect: Callable[[str], bool]) -> None:
        """`is_effect` says whether a tool's calls are made only once."""
        self._is_effect = is_effect
        self._subjects: dict[str, _Subject] = {}

    def signature(self, call: Call) -> str:
        """The same for two calls that differ only in their secrets, even across a resume."""
        return self._subject(call).signature

    def later_calls(self, call: Call, made: Collection[Call]) -> list[Call]:
        """The other calls that ran after this one, and may be on the same thing."""
        before: set[str] = set()
        later: list[Call] = []
        is_past = False
        for other in made:
            is_alike = self.signature(other) == self.signature(call)
            if other.id == call.id:
                is_past = True
            elif is_alike or other.outcome in ("blocked", "failed"):
                continue
            elif is_past:
                later.append(other)
            elif not self._is_effect(other.tool):
                before.add(self.signature(other))
        # A lookup or a log-in that led up to the call runs again whenever the agent begins again.
        later = [other for other in later if self.signature(other) not in before]
        if not later:
            return []
        things = self._subject(call).named | _mentioned(_as_stored(call).result)
        return [other for other in later if _may_touch(self._subject(other).named, things)]

    def _subject(self, call: Call) -> _Subject:
        if call.id not in self._subjects:
            plain = without_secrets(_as_stored(call))
            named = frozenset(_things(plain.arguments))
            self._subjects[call.id] = _Subject(plain._signature(), named)
        return self._subjects[call.id]


def without_secrets(call: Call) -> Call:
    others = {name: value for name, value in call.arguments.items() if not is_secret_name(name)}
    return replace(call, arguments=others)


def _as_stored(call: Call) -> Call:
    """A resumed run has its earlier calls only in masked form, so all are compared in that form."""
    mask = MASK.get()
    return call._masked(mask) if mask else call


def _may_touch(named: frozenset[str], things: frozenset[str]) -> bool:
    # A call that names nothing, such as `empty_cart()`, may be about anything.
    return not named or not things or not named.isdisjoint(things)


def _mentioned(result: Any) -> frozenset[str]:
    """A result's values, and the words of its texts, since a sentence may give a booking's id."""
    found = set(_things(result))
    for value in plain_values(result):
        if isinstance(value, str):
            found.update(_things(list(set(_WORD.findall(value)))))
    return frozenset(found)


def _things(data: Any) -> Iterator[str]:
    for value in plain_values(data):
        try:
            yield same_thing(value, "")
        except BadArgument:
            continue
