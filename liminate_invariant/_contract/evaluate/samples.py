"""Makes valid values of a type, the same ones in every process."""

import random
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import Any

from ..compile.inference import Trait, ValueType

PLAIN: dict[str, Any] = {
    "text": "text",
    "date": "2001-02-03",
    "time": "2001-02-03T04:05Z",
    "number": 7,
    "any": 7,
}
_MAX_ITEMS = 20


class Samples:
    """One plain value for each type."""

    def of(self, typ: ValueType) -> Any:
        root = typ.root
        if root.shape == "list":
            return [self.of(root.items) for _ in range(self._length())]
        if root.shape == "record":
            return {name: self.of(field) for name, field in root.fields.items()}
        return self._leaf(root)

    def _length(self) -> int:
        return 1

    def _leaf(self, typ: ValueType) -> Any:
        if typ.is_flag:
            return "true"
        if typ.shape == "any" and typ.has(Trait.SIZED):
            return PLAIN["text"]
        return PLAIN[typ.shape]


class VariedSamples(Samples):
    """Values near a contract's constants."""

    def __init__(self, constants: Iterable[Any]) -> None:
        self._random = random.Random(0)
        self._numbers = [0.0, 1.0, -1.0, 1e6]
        self._dates = ["2001-02-03", "2101-02-03"]
        self._lengths = [1, 2]
        for value in constants:
            if isinstance(value, date):
                if date.min < value < date.max:
                    self._dates += [str(value + timedelta(days)) for days in (-1, 0, 1)]
            elif isinstance(value, int | float):
                self._numbers += [float(value) + step for step in (-0.001, 0, 0.001)]
                if 1 <= value < _MAX_ITEMS:
                    self._lengths += [int(value), int(value) + 1]

    def _length(self) -> int:
        return self._random.choice(self._lengths)

    def _leaf(self, typ: ValueType) -> Any:
        return self._random.choice(self._choices(typ))

    def _choices(self, typ: ValueType) -> Sequence[Any]:
        if typ.shape == "date":
            return self._dates
        if typ.shape == "time":
            return [f"{day}T12:00Z" for day in self._dates]
        if typ.is_flag:
            return [True, False]
        if typ.shape != "text" and not typ.has(Trait.SIZED):
            return self._numbers
        written = sorted(text for text, _ in typ.texts)
        if typ.has(Trait.SIZED):
            return [*written, "sample", ""]
        return [*written, "sample", "another sample"]
