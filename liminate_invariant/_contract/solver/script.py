"""An SMT-LIB script while it is written.

Every symbol is generated, so no text of a contract or a proposal reaches the solver.
"""

from collections.abc import Hashable
from fractions import Fraction
from typing import Protocol

TRUE, FALSE, ZERO = "true", "false", "0.0"
SORTS = {"b": "Bool", "i": "Int", "r": "Real"}
"""The sort of a symbol, by its first letter."""

BUILDABLE = "buildable"
"""The switch that asks for a model from which real values can be built."""
ORDINARY = "ordinary"
"""The switch for models without near misses, long lists or far-off dates."""
SHORT = "short"
"""The switch for models in which each item has a slot."""


class Model(Protocol):
    """A value for each symbol, with which the formulas hold."""

    def truth(self, symbol: str) -> bool: ...

    def number(self, symbol: str) -> Fraction: ...


class Unsupported(Exception):
    """There is no formula for a claim, so nothing is known of its verdict."""


class Script:
    def __init__(self, room: int) -> None:
        """`room` bounds the comparisons and facts, since each list multiplies them."""
        self._room = room
        self._declarations: list[str] = []
        self._facts: list[str] = []
        self._keyed: dict[Hashable, str] = {}
        self.wishes: dict[str, list[str]] = {BUILDABLE: [], ORDINARY: [], SHORT: []}
        """What helps to build values, and need not be true. No proof rests on it."""

    def spend(self) -> None:
        self._room -= 1
        if self._room < 0:
            raise Unsupported

    def symbol(self, sort: str, key: Hashable = None) -> str:
        """A new symbol, or the one that already has this key."""
        if key is not None and key in self._keyed:
            return self._keyed[key]
        name = f"{sort[0].lower()}{len(self._declarations)}"
        self._declarations.append(f"(declare-const {name} {sort})")
        if key is not None:
            self._keyed[key] = name
        return name

    def apply(self, key: Hashable, sort: str, *arguments: str) -> str:
        """Applies a function of reals. The solver knows nothing of it but the facts added."""
        if key not in self._keyed:
            name = self._keyed[key] = f"f{len(self._declarations)}"
            self._declarations.append(f"(declare-fun {name} ({'Real ' * len(arguments)}) {sort})")
        return f"({self._keyed[key]} {' '.join(arguments)})"

    def name(self, sort: str, formula: str) -> str:
        """A symbol for a formula, to use it twice or to read its value from a model."""
        key = "name", formula
        if key not in self._keyed:
            self.fact(f"(= {self.symbol(sort, key)} {formula})")
        return self._keyed[key]

    def fact(self, formula: str) -> None:
        """Assert a formula. Proofs rest on it, so it must be true of all valid values."""
        self._room -= 1
        self._facts.append(f"(assert {formula})")

    def text(self) -> str:
        return "\n".join([*self._declarations, *self._facts])


def all_of(*parts: str) -> str:
    return _joined("and", parts, TRUE, FALSE)


def any_of(*parts: str) -> str:
    return _joined("or", parts, FALSE, TRUE)


def _joined(connector: str, parts: tuple[str, ...], neutral: str, decisive: str) -> str:
    kept = [part for part in dict.fromkeys(parts) if part != neutral]
    if decisive in kept:
        return decisive
    if len(kept) > 1:
        return f"({connector} {' '.join(kept)})"
    return kept[0] if kept else neutral


def negation(formula: str) -> str:
    if formula == TRUE:
        return FALSE
    if formula == FALSE:
        return TRUE
    return f"(not {formula})"


def implies(condition: str, consequence: str) -> str:
    return any_of(negation(condition), consequence)


def real(number: Fraction | int) -> str:
    size = f"{abs(number.numerator)}.0"
    if number.denominator != 1:
        size = f"(/ {size} {number.denominator}.0)"
    return f"(- {size})" if number < 0 else size
