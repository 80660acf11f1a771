"""Puts formulas to Z3, which is imported only when there is a question for it."""

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from .script import FALSE, SORTS, Model

# Counted in the solver's own steps and not in seconds, so any machine gives the same verdict.
RESOURCE_LIMIT = 2_000_000
_MAX_LINES_TO_MINIMISE = 30
_MAX_DIGITS = 1_000
_SYMBOL = re.compile(r"\b[bir]\d+\b")


class OutOfResources(Exception):
    """The solver gave up, so the question has no answer."""


class _Model:
    """Reads a value only when it is asked for, since a witness needs few of them."""

    def __init__(self, z3: Any, model: Any) -> None:
        self._z3 = z3
        self._model = model
        self._numbers: dict[str, Fraction] = {}

    def truth(self, symbol: str) -> bool:
        if symbol == FALSE:
            return False
        return bool(self._z3.is_true(self._value(self._z3.Bool, symbol)))

    def number(self, symbol: str) -> Fraction:
        if symbol not in self._numbers:
            sort = getattr(self._z3, SORTS[symbol[0]])
            digits = self._value(sort, symbol).as_string()
            if len(digits) > _MAX_DIGITS:  # Products of products grow without end.
                raise OutOfResources
            self._numbers[symbol] = Fraction(digits)
        return self._numbers[symbol]

    def _value(self, sort: Any, symbol: str) -> Any:
        return self._model.eval(sort(symbol, self._model.ctx), model_completion=True)


class Solver:
    """One per question: threads must never share a Z3 context."""

    def __init__(self, preamble: str, claims: Mapping[int, str], named: Mapping[str, str]) -> None:
        """`claims` are by line. Formulas are switched on by name, and all claims by "claims"."""
        import z3

        self._z3 = z3
        self._context = z3.Context()
        self._lines = list(claims)
        switched = {f"line{line}": formula for line, formula in claims.items()}
        switched["claims"] = f"(and true {' '.join(switched)})"
        script = [preamble]
        for name, formula in {**switched, **named}.items():
            script.append(f"(declare-const {name} Bool)(assert (=> {name} {formula}))")
        self._solver = z3.SimpleSolver(ctx=self._context)
        self._solver.set("rlimit", RESOURCE_LIMIT)
        # Otherwise Z3 swaps the process's Ctrl-C handler for its own during each check.
        self._solver.set("ctrl_c", False)
        self._switches = 0
        self._add("\n".join(script))

    def _add(self, script: str) -> None:
        z3 = self._z3
        parsed = z3.parse_smt2_string(script, ctx=self._context)
        # Days are whole numbers. Compared as reals, they can send the search on for ever.
        self._solver.add(z3.simplify(z3.And(*parsed), elim_to_real=True))

    def add_fact(self, formula: str, declarations: str = "") -> None:
        """It may use the preamble's symbols, but not its functions."""
        for symbol in dict.fromkeys(_SYMBOL.findall(formula)):
            declarations += f"(declare-const {symbol} {SORTS[symbol[0]]})"
        self._add(f"{declarations}(assert {formula})")

    def switch(self, formula: str) -> str:
        """A new name that switches the formula on."""
        self._switches += 1
        name = f"switch{self._switches}"
        self.add_fact(f"(=> {name} {formula})", f"(declare-const {name} Bool)")
        return name

    def model(self) -> Model:
        """After `possible` has said yes."""
        return _Model(self._z3, self._solver.model())

    def possible(self, *names: str) -> bool:
        switches = [self._z3.Bool(name, self._context) for name in names]
        outcome = self._solver.check(switches)
        if outcome == self._z3.unknown:
            raise OutOfResources
        return bool(outcome == self._z3.sat)

    def lines_against(self, *names: str) -> list[int]:
        """Lines that rule these formulas out, none of which can be spared if they are few."""
        self._possible_with(self._lines, names)
        blamed = {switch.decl().name() for switch in self._solver.unsat_core()}
        lines = [line for line in self._lines if f"line{line}" in blamed]
        if len(lines) > _MAX_LINES_TO_MINIMISE:
            return lines
        for line in list(lines):
            others = [other for other in lines if other != line]
            if not self._possible_with(others, names):
                lines = others
        return lines

    def _possible_with(self, lines: Sequence[int], names: Sequence[str]) -> bool:
        return self.possible(*(f"line{line}" for line in lines), *names)
