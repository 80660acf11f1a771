"""Remembers the values on which a tool's claims have held, since most calls repeat most values."""

from collections.abc import Mapping
from typing import Any

from .._contract import ClaimVerdict, Extras, Rules

_MOST_REMEMBERED = 1_024
_LONGEST_TEXT = 100


class PassCache:
    """A claim's verdict depends only on its inputs. Any thread may use this."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self._inputs = [claim.inputs for claim in rules.claims]
        self._held: list[set[tuple[Any, ...]]] = [set() for _ in rules.claims]

    def failures(self, values: Mapping[str, Any], extras: Extras) -> dict[int, ClaimVerdict]:
        """As `Rules.failures`, for all claims."""
        if extras or self.rules.hidden:
            return self.rules.failures(values, range(len(self._inputs)), extras)
        small = _small_ones(values)
        new: dict[int, tuple[Any, ...]] = {}
        for index, names in enumerate(self._inputs):
            given = tuple(map(small.get, names))
            if given not in self._held[index]:
                new[index] = given
        if not new:
            return {}
        failed = self.rules.failures(values, list(new), extras)
        for index, given in new.items():
            if given and None not in given and index not in failed:
                if len(self._held[index]) >= _MOST_REMEMBERED:
                    self._held[index].clear()
                self._held[index].add(given)
        return failed


def _small_ones(values: Mapping[str, Any]) -> dict[str, Any]:
    small = {}
    for name, value in values.items():
        kind = type(value)
        if kind is int or kind is float or (kind is str and len(value) <= _LONGEST_TEXT):
            small[name] = value
    return small
