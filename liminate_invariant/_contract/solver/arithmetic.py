"""Arithmetic as formulas.

The solver sees only linear ones, on which its limit on steps is dependable. A product of two inputs
is a symbol of its own, with facts that are added as models show them to be needed.
"""

import operator
from datetime import date
from fractions import Fraction
from typing import NamedTuple

from ..evaluate.inputs import MAX_NUMBER
from ..operands import Exact
from .script import FALSE, ZERO, Model, Script, Unsupported, all_of, any_of, real
from .terms import Term

_SIGNS = {"plus": "+", "minus": "-", "multiplied_by": "*", "divided_by": "/"}
_FOLDS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_USUAL_COUNTS = range(7)


class Product(NamedTuple):
    left: str
    right: str
    result: str

    def fact_at(self, left: Fraction | int, right: Fraction | int) -> str:
        """The sign of (self.left - left) * (self.right - right), which is linear in the result."""
        x, y = real(left), real(right)
        plane = f"(- (+ (* {y} {self.left}) (* {x} {self.right})) {real(left * right)})"
        on_an_axis = f"(or (= {self.left} {x}) (= {self.right} {y}))"
        same_side = f"(= (> {self.left} {x}) (> {self.right} {y}))"
        apart = f"(ite {same_side} (> {self.result} {plane}) (< {self.result} {plane}))"
        return f"(ite {on_an_axis} (= {self.result} {plane}) {apart})"


class Arithmetic:
    def __init__(self, script: Script) -> None:
        self._script = script
        self._products: dict[frozenset[str], Product] = {}

    def compute(self, op: str, left: Term, right: Term) -> Term:
        sign = _SIGNS[op]
        defined = all_of(left.defined, right.defined)
        if sign == "/" and right.value == 0:
            return Term(ZERO, "number", defined=FALSE)
        if left.shape == right.shape == "number" and None not in (left.value, right.value):
            folded = _FOLDS[sign](_as_fraction(left.value), _as_fraction(right.value))
            if max(abs(folded), folded.denominator) > MAX_NUMBER:
                raise Unsupported
            return quantity(Exact.of(folded))._replace(defined=defined)
        smt = f"({sign} {left.smt} {right.smt})"
        shape = "number"
        if sign == "*" and left.value is None and right.value is None:
            smt = self.product(left, right)
        elif sign == "/" and right.value is None:
            smt = self._script.apply("quotient", "Real", left.smt, right.smt)
            by_zero = f"(= {right.smt} 0.0)"
            undone = self.product(right, Term(smt, "number"))
            self._script.fact(f"(or {by_zero} (= {undone} {left.smt}))")
            defined = all_of(defined, f"(not {by_zero})")
        elif (left.shape == "date") != (right.shape == "date"):
            days = right if left.shape == "date" else left
            shape = "date"
            if days.value is None or days.value != int(days.value):
                defined = all_of(defined, f"(is_int {days.smt})")
        return Term(smt, shape, absent=any_of(left.absent, right.absent), defined=defined)

    def product(self, left: Term, right: Term) -> str:
        if right.whole and not left.whole:
            left, right = right, left
        key = frozenset((left.smt, right.smt))
        if key not in self._products:
            script = self._script
            factors = script.name("Real", left.smt), script.name("Real", right.smt)
            result = script.name("Real", script.apply("product", "Real", *factors))
            product = self._products[key] = Product(*factors, result)
            likely_values = _USUAL_COUNTS if left.whole else range(2)
            for count in likely_values:
                script.fact(product.fact_at(count, 0))
            script.fact(product.fact_at(0, 1))
        return self._products[key].result

    def corrections(self, model: Model) -> list[str]:
        """Facts that this model breaks, since it has a product wrong."""
        facts = []
        for product in self._products.values():
            left, right, result = map(model.number, product)
            if left * right != result:
                points = (left, right), (left, 0), (0, right)
                facts += [product.fact_at(*point) for point in points]
        return facts

    def pinned(self, model: Model) -> str:
        """Holds one factor of each product at its value here, which makes every product exact."""
        pins = []
        for product in self._products.values():
            left = model.number(product.left)
            pins += [f"(= {product.left} {real(left)})", product.fact_at(left, 0)]
        return all_of(*pins)


def _as_fraction(value: float | date) -> Fraction:
    if isinstance(value, date):
        return Fraction(value.toordinal())
    if isinstance(value, Exact):
        return value.ratio
    # The fraction is made from the digits, so that 0.1 is a tenth and not the nearest float.
    return Fraction(repr(value))


def quantity(value: float | date) -> Term:
    shape = "date" if isinstance(value, date) else "number"
    return Term(real(_as_fraction(value)), shape, value)
