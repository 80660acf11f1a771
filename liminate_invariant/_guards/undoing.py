"""Finds the later calls that may have undone a call. No guard knows which of them really did."""

import re
from bisect import bisect_right, insort
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from .._core.reversals import reverses
from .._models.effects import Call, call_signature, masked_call
from .._support.credentials import is_secret_name
from .._support.json_data import plain_values
from .._support.masking import MASK
from .arguments import BadArgument
from .limits import same_thing

_WORD = re.compile(r"\w+(?:[-.@/]\w+)*")


class _Subject(NamedTuple):
    """What a call is about."""

    signature: str
    named: frozenset[str]
    """The values of its arguments."""


class Suspects:
    """Calls that may have undone others, kept as positions in the run, by the values they name."""

    def __init__(self) -> None:
        self._all: list[int] = []
        self._naming_nothing: list[int] = []
        self._naming: dict[str, list[int]] = {}

    def add(self, position: int, named: frozenset[str]) -> None:
        insort(self._all, position)
        if not named:
            insort(self._naming_nothing, position)
        for thing in named:
            insort(self._naming.setdefault(thing, []), position)

    def any_after(self, position: int) -> bool:
        return bool(self._all) and self._all[-1] > position

    def after(self, position: int, things: frozenset[str]) -> list[int]:
        """The later ones that may touch one of these things, in order."""
        # A call that names nothing, such as `empty_cart()`, may be about anything.
        groups = [self._all]
        if things:
            groups = [self._naming_nothing, *(self._naming.get(thing, []) for thing in things)]
        found: set[int] = set()
        for group in groups:
            found.update(group[bisect_right(group, position) :])
        return sorted(found)


class Undoing:
    """Compares the calls of one run, and remembers what it has read of each.

    `made` is always the run's calls by id, oldest first, each as it now stands.
    """

    def __init__(self, is_effect: Callable[[str], bool], is_real: Callable[[Call], bool]) -> None:
        """`is_effect` says whether a tool's calls are made only once.

        `is_real` is false of a record that only stands for calls of which nothing is known.
        """
        self._is_effect = is_effect
        self._is_real = is_real
        self._subjects: dict[str, _Subject] = {}
        self._ids: list[str] = []
        self._positions: dict[str, int] = {}
        self._alike: dict[str, list[str]] = {}
        """By signature, the ids of the calls, oldest first."""

    def signature(self, call: Call) -> str:
        """The same for two calls that differ only in their secrets, even across a resume."""
        return self._subject(call).signature

    def read_new(self, made: dict[str, Call]) -> list[Call]:
        """Give a position to each call that has none yet, and return the real ones among them."""
        new = []
        for call_id in reversed(made):
            if call_id in self._positions:
                break
            new.append(made[call_id])
        new.reverse()
        for call in new:
            self._positions[call.id] = len(self._ids)
            self._ids.append(call.id)
        real = list(filter(self._is_real, new))
        for call in real:
            self._alike.setdefault(self.signature(call), []).append(call.id)
        return real

    def suspect(self, call: Call, suspects: Suspects) -> None:
        suspects.add(self._positions[call.id], self._subject(call).named)

    def later_calls(
        self, call: Call, suspects: Suspects, made: Mapping[str, Call]
    ) -> Iterator[Call]:
        """Those of the suspects that ran after this call, and may be on the same thing."""
        position = self._positions.get(call.id)
        if position is None or not suspects.any_after(position):
            return
        things = self._subject(call).named | _mentioned(_as_stored(call).result)
        for later in suspects.after(position, things):
            other = made.get(self._ids[later])
            if other is None or not _may_have_run(other):
                continue
            is_alike = self.signature(other) == self.signature(call)
            if is_alike:
                continue
            if reverses(other.tool, call.tool) or not self._led_up_to(position, other, made):
                yield other

    def _led_up_to(self, position: int, call: Call, made: Mapping[str, Call]) -> bool:
        """A lookup or a log-in that led up to a call runs again whenever the agent begins again."""
        if self._is_effect(call.tool):
            return False
        for call_id in self._alike[self.signature(call)]:
            if call_id in made and _may_have_run(made[call_id]):
                return self._positions[call_id] < position
        return False

    def _subject(self, call: Call) -> _Subject:
        if call.id not in self._subjects:
            plain = without_secrets(_as_stored(call))
            named = frozenset(_things(plain.arguments))
            self._subjects[call.id] = _Subject(call_signature(plain), named)
        return self._subjects[call.id]


def without_secrets(call: Call) -> Call:
    others = {name: value for name, value in call.arguments.items() if not is_secret_name(name)}
    return replace(call, arguments=others)


def _as_stored(call: Call) -> Call:
    """A resumed run has its earlier calls only in masked form, so all are compared in that form."""
    mask = MASK.get()
    return masked_call(call, mask) if mask else call


def _may_have_run(call: Call) -> bool:
    return call.outcome not in ("blocked", "failed")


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
