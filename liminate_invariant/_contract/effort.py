"""Bounds the work of one judging. The engine cannot be interrupted, so it is reckoned ahead."""

import math
from collections.abc import Iterable
from typing import Any

from .entries import Table
from .reading import Invalid
from .scope import CHARACTERS_PER_PART, Step

MAX_VISITS = 10_000_000
MAX_QUOTED = 250_000
# What a line writes is copied, checked and kept, which costs several times as much as a look.
_WRITING = 4
_SLIGHT = 20

TOO_MUCH = "it is too much work. Use shorter lists and texts, or fewer rules on them."


class Effort:
    """What is left of one judging's allowance. It counts visits, so every machine agrees."""

    __slots__ = ("_quoted", "_visits", "_weights", "bulky")

    def __init__(self, *, bulky: bool) -> None:
        self.bulky = bulky
        """Whether there is a list, record or long text. If not, the contract bounds the work."""
        self._visits = MAX_VISITS
        self._quoted = MAX_QUOTED
        self._weights: dict[int, tuple[Any, int]] = {}

    @property
    def spent(self) -> bool:
        return self._visits <= 0

    def spend(self, visits: int) -> None:
        self._visits -= visits

    def allows(self, step: Step, table: Table) -> bool:
        """Takes the step's cost, if it fits. A slight one always does: claims stand one by one."""
        cost = self._cost(step, table)
        if cost > max(self._visits, _SLIGHT * step.parts):
            return False
        self._visits -= cost
        for name in step.writes & table.keys():
            self._weights.pop(id(table[name].value), None)
        return True

    def may_quote(self, value: Any, fields: set[str]) -> bool:
        """Whether there is room for one more failure to carry a copy of this value."""
        if isinstance(value, dict) and (read := fields & value.keys()):
            size = sum(self.weigh(value[field]) for field in read)
        else:
            size = self.weigh(value)
        if size > max(self._quoted, _SLIGHT):
            return False
        self._quoted -= size
        return True

    def weigh(self, value: Any) -> int:
        if not isinstance(value, list | dict | Invalid):
            return weight(value)
        # The value is kept beside its weight, so that its id cannot pass to another.
        if id(value) not in self._weights:
            self._weights[id(value)] = value, weight(value)
        return self._weights[id(value)][1]

    def _cost(self, step: Step, table: Table) -> int:
        known = {name: table[name].value for name in step.reads if name in table}
        weights = {name: self.weigh(value) for name, value in known.items()}
        # What the line itself makes or adds to is taken to be as large as it could get.
        unknown = max(step.gathered, 1, *weights.values()) * 2**step.growth
        for grown in step.resized if step.growth else ():
            weights.pop(grown, None)
        cost = step.gathered
        for (name, field, walking), times in step.visits.items():
            if name is None:  # A part of the rule, which may look at the whole current item.
                size, walking = weights.get(walking[-1], unknown), walking[:-1]
            elif field and name in weights and isinstance(known[name], dict):
                size = self.weigh(known[name].get(field))
            else:
                size = weights.get(name, unknown)
            rounds = (_length(known[each]) if each in weights else unknown for each in walking)
            cost += times * size * math.prod(rounds)
        return cost * _WRITING if step.writes else cost


def any_bulky(values: Iterable[Any]) -> bool:
    for value in values:
        kind = type(value)
        if kind is int or (kind is str and len(value) < CHARACTERS_PER_PART):
            continue
        if kind is list or kind is dict or weight(value) > 1:
            return True
    return False


def weight(value: Any) -> int:
    """The visits that it takes to look at all of a value."""
    if isinstance(value, str):
        return 1 + len(value) // CHARACTERS_PER_PART
    if isinstance(value, list):
        return 1 + sum(map(weight, value))
    if isinstance(value, dict):
        return 1 + sum(map(len, value)) // CHARACTERS_PER_PART + sum(map(weight, value.values()))
    return weight(value.given) if isinstance(value, Invalid) else 1


def _length(value: Any) -> int:
    return len(value) if isinstance(value, list) else 1
