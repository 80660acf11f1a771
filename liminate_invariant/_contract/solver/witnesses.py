"""Judges a claim on sample values near its constants, in search of one that fails it."""

import random
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

from ..compile.inference import Trait, ValueType
from ..compile.program import Program
from ..evaluate.inputs import read
from ..evaluate.judging import INVALID_VALUE, MISSING_VALUE, failures

_TRIES = 60
_MAX_ITEMS = 20
# Beyond this size, the solver is quicker than the tries.
_MAX_PARTS = 200


def fails_on_a_sample(program: Program, index: int, constants: Sequence[Any]) -> bool:
    if program.steps[index].parts > _MAX_PARTS:
        return False
    samples = _Samples(constants)
    inputs = [name for name in program.free_names[index] if name in program.inputs]
    for _ in range(_TRIES):
        values = {}
        for name in inputs:
            typ = program.inputs[name].type
            values[name] = read(name, typ, samples.of(typ))
        verdict = failures(program, values, [index], {}, inputs).get(index)
        if verdict is not None and verdict.status not in (MISSING_VALUE, INVALID_VALUE):
            return True
    return False


class _Samples:
    """The same ones in every process."""

    def __init__(self, constants: Sequence[Any]) -> None:
        self._random = random.Random(0)
        self._numbers = [0.0, 1.0, -1.0, 1e6]
        self._dates = ["2001-02-03", "2101-02-03"]
        self._lengths = [1]
        for value in constants:
            if isinstance(value, date):
                if date.min < value < date.max:
                    self._dates += [str(value + timedelta(days)) for days in (-1, 0, 1)]
            elif isinstance(value, int | float):
                self._numbers += [float(value) + step for step in (-0.001, 0, 0.001)]
                if 1 <= value < _MAX_ITEMS:
                    self._lengths += [int(value), int(value) + 1]

    def of(self, typ: ValueType) -> Any:
        root = typ.root
        if root.shape == "list":
            return [self.of(root.items)] * self._random.choice(self._lengths)
        if root.shape == "record":
            return {name: self.of(field) for name, field in root.fields.items()}
        return self._random.choice(self._choices(root))

    def _choices(self, root: ValueType) -> Sequence[Any]:
        if root.shape == "date":
            return self._dates
        if root.shape == "time":
            return [f"{day}T12:00Z" for day in self._dates]
        if root.is_flag:
            return [True, False]
        if root.shape != "text" and not root.has(Trait.SIZED):
            return self._numbers
        written = sorted(text for text, _ in root.texts)
        return [*written, "sample", "" if root.has(Trait.SIZED) else "another sample"]
