"""The other values that a name in a claim may stand for. A claim must pass with each of them.

- A word that is text may be the name of a key that the answer has.
- A name inside a walk may be the item's own field, if the item has such a key.
"""

from collections.abc import Iterator, Mapping
from itertools import chain, combinations
from typing import Any, NamedTuple

from ..._models.values import normalize_key
from ..compile.program import Program
from .inputs import show
from .questions import MAX_READINGS, too_many_readings


class Doubt(NamedTuple):
    """One name that may be read in another way."""

    note: str
    """What the agent is told if the claim fails that way."""
    word: str | None = None
    """A word, read as the answer's value for it."""
    field: str | None = None
    """A name, read as a field of the item."""


class Doubts:
    """Finds the names that may be read in another way, given one set of values."""

    def __init__(
        self, program: Program, values: Mapping[str, Any], word_values: Mapping[str, Any]
    ) -> None:
        self._program = program
        self._values = values
        self._word_values = word_values
        self._keys: dict[str, set[str]] = {}

    def readings(self, index: int) -> Iterator[tuple[Doubt, ...]]:
        """Every combination of the step's doubts, fewest first. Raises `UnusableValue`."""
        doubts = self._doubts(index)
        sizes = range(1, len(doubts) + 1)
        readings = chain.from_iterable(combinations(doubts, size) for size in sizes)
        for number, reading in enumerate(readings, 1):
            if number >= MAX_READINGS and len(reading) > 1:
                raise too_many_readings([doubt.note for doubt in doubts])
            yield reading

    def _doubts(self, index: int) -> list[Doubt]:
        program = self._program
        doubts = []
        for name in program.free_names[index]:
            if name in self._word_values:
                note = (
                    f"The answer gives {name} as {show(self._word_values[name])}, and the rule "
                    "must hold with that value as well as with the word itself."
                )
                doubts.append(Doubt(note, word=name))
        for name in program.maybe_fields.get(index, ()):
            holders = (*program.free_names[index], *program.constant_records)
            if any(normalize_key(name) in self._keys_in(holder) for holder in holders):
                note = f"An item has its own {name}, and the rule must hold with that value too."
                doubts.append(Doubt(note, field=name))
        return doubts

    def _keys_in(self, name: str) -> set[str]:
        if name not in self._keys:
            known = self._program.table.get(name)
            value = self._values.get(name) if known is None else known.value
            self._keys[name] = set(map(normalize_key, set(keys_within(value))))
        return self._keys[name]


def keys_within(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if not isinstance(value, list):
        return
    for part in value:
        if isinstance(part, list | dict):
            yield from keys_within(part)
