"""Finds the claims that no value can fail.

Nearly every claim shows by its form that it can fail, and most others fail on some sample values.
Z3 is slow to import, so it is asked only about the rest. A claim is reported only if Z3 proves that
it cannot fail.

A value that is missing or of the wrong kind fails any claim, so such values do not count here.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from liminate import parser as ast

from ..._support.text import loose_form
from ..compile.inference import ValueType
from ..compile.parsing import Node
from ..compile.phrases import TESTS, name_of, phrase
from ..compile.program import Program
from .encoding import _TOP, Bindings, Encoder, SmtTerm, Unsupported
from .forms import fails_by_form
from .search import OutOfResources, Solver
from .witnesses import fails_on_a_sample

# A reserved word, so no field has this name. In a path it stands for an item of a list.
_ITEM = "each"
# A long list that many comparisons read would make a formula that fills the memory.
_MAX_CONSTANTS = 10_000


def claims_that_cannot_fail(program: Program, claims: Iterable[int]) -> Iterator[int]:
    """Those of these steps that pass on all values."""
    for index in claims:
        try:
            if _cannot_fail(program, index):
                yield index
        except (Unsupported, OutOfResources, RecursionError):
            continue


def _cannot_fail(program: Program, index: int) -> bool:
    node = program.steps[index].statement.node
    if fails_by_form(program, node):
        return False
    encoder = _LooseEncoder(program)
    holds = encoder.holds(node)
    texts = {str.__str__(value) for value in encoder.constants if isinstance(value, str)}
    if len(set(map(loose_form, texts))) < len(texts):
        raise Unsupported("two spellings of one text, which one value may both be read as")
    if fails_on_a_sample(program, index, encoder.constants):
        return False
    return not Solver(encoder.preamble(), {}, {"broken": f"(not {holds})"}).possible("broken")


class _LooseEncoder(Encoder):
    """Lets a test or a total that has no formula take any value, and a walk see a single item.

    That allows more failures than there are, so a proof that there is none still stands.
    """

    # "maybe" fails `require done is true or done is false`, just as its author means it to.
    only_valid_flags = False

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.constants: list[Any] = []
        self._unknowns: dict[tuple[str, ...], str] = {}
        self._walking = False

    def holds(self, node: Node, at: Bindings = _TOP) -> str:
        if not isinstance(node, ast.EachNode | ast.RequireEachNode):
            return super().holds(node, at)
        name = node.collection.name
        if self._walking or at.arguments or not self._is_input(name):
            raise Unsupported("a walk over something other than one input")
        item = ast.NameRef(f"{_ITEM} of {name}")
        self._walking = True
        if isinstance(node, ast.EachNode):
            formula = self.holds(node.action, Bindings(item))
        else:
            at = Bindings(item, {node.binding_name: item})
            formula = self._condition(node.condition, at)
            if getattr(node, "exception", None) is not None:
                formula = f"(or {formula} {self._condition(node.exception, at)})"
        self._walking = False
        return formula

    def _condition(self, node: Node, at: Bindings) -> str:
        if not isinstance(node, ast.ConditionNode):
            return super()._condition(node, at)
        test, left = node.op.removeprefix("not_"), self._left(node.field, at)
        path = name_of(left)
        if path is None:
            return super()._condition(node, at)
        if test == "exists":
            met = self._unknown("Bool", test, path)
        elif name_of(node.value) == "empty" and "empty" not in self._program.symbols:
            met = self._is_empty(path)
        elif test in TESTS or (test == "includes" and self._is_input(path)):
            sought = self._term(self._bound(node.value, at), at)
            met = self._unknown("Bool", test, path, sought.smt, str(sought.any_case))
        else:
            return super()._condition(node, at)
        return f"(not {met})" if node.op.startswith("not_") else met

    def _is_empty(self, path: str) -> str:
        if self._type(path).shape == "list":
            return f"(= {self._named(f'count {path}').smt} 0.0)"
        return f"(= {self._named(path).smt} {self._literal('').smt})"

    def _named(self, path: str) -> SmtTerm:
        total = phrase(path).total
        if total is None:
            return super()._named(path)
        if total not in ("count", "sum") or not self._is_input(path):
            raise Unsupported(f"'{total}'")
        if total == "sum":
            return SmtTerm(self._unknown("Real", path), "number")
        return SmtTerm(f"(to_real (abs {self._unknown('Int', path)}))", "number")

    def _type(self, path: str) -> ValueType:
        _, root, fields = phrase(path)
        typ = self._program.symbols[root].type.root
        for field in fields:
            typ = typ.items if field == _ITEM else typ.fields[field].root
        return typ

    def _literal(self, value: Any) -> SmtTerm:
        if not isinstance(value, list | dict):
            self.constants.append(value)
        if len(self.constants) > _MAX_CONSTANTS:
            raise Unsupported("too many constants")
        return super()._literal(value)

    def _is_input(self, path: str) -> bool:
        symbol = self._program.inputs.get(phrase(path).root)
        return symbol is not None and symbol.writer is None

    def _unknown(self, sort: str, *identity: str) -> str:
        if identity not in self._unknowns:
            symbol = self._unknowns[identity] = f"u{len(self._unknowns)}"
            self._declarations.append(f"(declare-const {symbol} {sort})")
        return self._unknowns[identity]
