"""Writes claims as SMT-LIB formulas over reals, text, dates and constant lists.

Every symbol is generated, so no text of a contract or a proposal reaches the solver.
"""

import operator
from collections.abc import Mapping
from datetime import date
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple

from liminate import parser as ast

from ..compile.inference import BOOLEAN_WORDS, ValueType
from ..compile.parsing import Node
from ..compile.phrases import TESTS, is_phrase, name_of, phrase
from ..compile.program import Program
from ..compile.statements import operations
from ..evaluate.inputs import MAX_NUMBER
from ..operands import CaselessText, Exact

_RELATIONS = {"above": ">", "below": "<", "not_above": "<=", "not_below": ">="}
_ARITHMETIC = {"plus": "+", "minus": "-", "multiplied_by": "*", "divided_by": "/"}
_FOLDS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


class Unsupported(Exception):
    """Its text names a construct that the encoding lacks."""


class SmtTerm(NamedTuple):
    """Numbers, dates (as days) and texts (as serial numbers) are all reals to the solver."""

    smt: str
    shape: str
    value: Any = None
    """For a constant, what it is."""
    any_case: bool = False


class Bindings(NamedTuple):
    subject: Node = None
    """What `each` stands for inside a defined condition."""
    arguments: Mapping[str, Node] = {}


_TOP = Bindings()


def _all_of(parts: list[str]) -> str:
    return f"(and true {' '.join(parts)})"


class Encoder:
    only_valid_flags = True
    """Whether an input that is compared only with true and false is taken to be one of them."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._declarations = ["(declare-fun lower (Real) Real)"]
        self._variables: dict[str, SmtTerm] = {}
        self._texts: dict[str, int] = {}

    def preamble(self) -> str:
        """What the formulas written so far need before them."""
        for text in list(self._texts):
            self._serial(text.casefold())
        texts = self._texts
        facts = (f"(assert (= (lower {n}.0) {texts[t.casefold()]}.0))" for t, n in texts.items())
        return "\n".join([*self._declarations, *facts])

    def guard(self, node: Node) -> str:
        fires = self._condition(node.condition, _TOP)
        if node.unless is None:
            return fires
        return f"(and {fires} (not {self._condition(node.unless, _TOP)}))"

    def holds(self, node: Node, at: Bindings = _TOP) -> str:
        match node:
            case ast.RequireNode() | ast.ForbidNode():
                met = self._condition(node.condition, at)
                met = met if isinstance(node, ast.RequireNode) else f"(not {met})"
                if node.exception is None:
                    return met
                return f"(or {met} {self._condition(node.exception, at)})"
            case ast.SequenceNode():
                return _all_of([self.holds(part, at) for part in node.operations])
            case ast.WhenNode():
                return f"(=> {self.guard(node)} {self.holds(node.action)})"
            case ast.ChooseNode():
                return self._choice(node.branches, at)
            case ast.CompositionCallNode():
                return self._call(node, at)
            case ast.ExpectNode() | ast.PermitNode() | ast.ShowNode():
                return "true"
        raise Unsupported(_describe(node))

    def _choice(self, branches: list[Node], at: Bindings) -> str:
        formula = "true"
        for branch in reversed(branches):
            then = self.holds(branch.action, at)
            taken = "true" if branch.condition is None else self._condition(branch.condition, at)
            formula = f"(ite {taken} {then} {formula})"
        return formula

    def _call(self, node: Node, at: Bindings) -> str:
        definition = self._program.definitions[node.name]
        given = self._bound(ast.NameRef(node.arg), at) if isinstance(node.arg, str) else node.arg
        arguments = {**at.arguments, definition.param: given} if definition.param else at.arguments
        return self.holds(definition.body, Bindings(None, arguments))

    def _condition(self, node: Node, at: Bindings) -> str:
        if isinstance(node, ast.CompoundConditionNode):
            sides = (self._condition(side, at) for side in (node.left, node.right))
            return f"({node.connector} {' '.join(sides)})"
        if isinstance(node, ast.PredicateApplicationNode):
            body = self._program.definitions[node.predicate_name].condition
            met = self._condition(body, at._replace(subject=self._left(node.subject, at)))
            return f"(not {met})" if node.negated else met
        if (test := node.op.removeprefix("not_")) in TESTS:
            raise Unsupported(f"'{test}'")
        left = self._term(self._left(node.field, at), _TOP)
        right = self._term(self._bound(node.value, at), at)
        if node.op == "within":
            gap = f"(- {left.smt} {self._term(self._bound(node.value2, at), at).smt})"
            return f"(and (<= {gap} {right.smt}) (<= (- {gap}) {right.smt}))"
        if node.op in _RELATIONS:
            return f"({_RELATIONS[node.op]} {left.smt} {right.smt})"
        if "includes" not in node.op:
            met = _equal(left, right)
        else:
            met = f"(or false {' '.join(_equal(self._literal(i), right) for i in left.value)})"
        return f"(not {met})" if node.op.startswith("not_") else met

    def _bound(self, node: Node, at: Bindings) -> Node:
        if isinstance(node, ast.EachPronoun):
            return at.subject
        if is_phrase(name := _name(node)) and phrase(name).root in at.arguments:
            raise Unsupported("a path into a reusable rule's argument")
        return at.arguments.get(name, node)

    def _left(self, node: Node, at: Bindings) -> Node:
        """Inside a defined condition, a name is first a field of the subject."""
        subject = name_of(at.subject)
        if subject and not phrase(subject).total and _name(node) in self._type(subject).bare:
            return ast.NameRef(f"{_name(node)} of {subject}")
        if isinstance(node, ast.FieldAccessNode) and node.record_name in at.arguments:
            return ast.FieldAccessNode(node.field, _name(at.arguments[node.record_name]))
        return self._bound(node, at)

    def _term(self, node: Node, at: Bindings) -> SmtTerm:
        match node:
            case ast.NumberLiteral() | ast.DateLiteral():
                return self._literal(node.value)
            case ast.QuotedString():
                return self._literal(node.content)
            case ast.NameRef() | ast.BareWord():
                return self._named(_name(node))
            case ast.FieldAccessNode():
                return self._named(f"{node.field} of {self._left(node, at).record_name}")
            case ast.ArithmeticNode():
                sides = (self._term(self._left(side, at), at) for side in (node.left, node.right))
                return _compute(node.op, *sides)
        raise Unsupported(_describe(node))

    def _type(self, path: str) -> ValueType:
        _, root, fields = phrase(path)
        typ = self._program.symbols[root].type.root
        for field in fields:
            typ = typ.fields[field].root
        return typ

    def _named(self, path: str) -> SmtTerm:
        program, (total, name, fields) = self._program, phrase(path)
        if total:
            raise Unsupported(f"'{total}'")
        if name in program.table:
            return self._literal(reduce(operator.getitem, fields, program.table[name].value))
        symbol = program.symbols[name]
        if symbol.free and symbol.writer is None:
            return self._variable(path, self._type(path))
        # Inside a composition, a definition's value depends on the call.
        plain = operations(program.steps[symbol.writer or 0].statement.node)
        remembered = isinstance(symbol.origin, ast.RememberValueNode)
        if not fields and remembered and any(part is symbol.origin for part in plain):
            return self._variable(name, symbol.type.root, symbol.origin.value)
        raise Unsupported(f"the computed value {name}")

    def _variable(self, name: str, typ: ValueType, equals: Node = None) -> SmtTerm:
        if name not in self._variables:
            definition = None if equals is None else self._term(equals, _TOP)
            if typ.shape in ("list", "record"):
                raise Unsupported(f"the list {name}, which is not a constant")
            symbol = f"v{len(self._variables)}"
            smt = f"(to_real {symbol})" if typ.shape == "date" else symbol
            sort = "Int" if typ.shape == "date" else "Real"
            self._declarations.append(f"(declare-const {symbol} {sort})")
            any_case = typ.is_flag or bool(definition and definition.any_case)
            term = self._variables[name] = SmtTerm(smt, typ.shape, any_case=any_case)
            if definition is not None:
                self._declarations.append(f"(assert (= {smt} {definition.smt}))")
            if typ.is_flag and self.only_valid_flags:
                either = " ".join(_equal(term, self._literal(truth)) for truth in BOOLEAN_WORDS)
                self._declarations.append(f"(assert (or {either}))")
        return self._variables[name]

    def _literal(self, value: Any) -> SmtTerm:
        if isinstance(value, list):
            return SmtTerm("", "list", value)
        if isinstance(value, dict):
            raise Unsupported("a list of records")
        if isinstance(value, str):
            return SmtTerm(
                f"{self._serial(value)}.0", "text", value, isinstance(value, CaselessText)
            )
        return _quantity(value)

    def _serial(self, text: str) -> int:
        return self._texts.setdefault(str.__str__(text), len(self._texts))


def _name(node: Node) -> str:
    if isinstance(node, ast.NameRef | ast.BareWord):
        return str(node.name if isinstance(node, ast.NameRef) else node.word)
    return ""


def _exact(value: float | date) -> Fraction:
    # From its digits, so that 0.1 is a tenth and not the nearest float.
    return Fraction(value.toordinal() if isinstance(value, date) else repr(value))


def _quantity(value: float | date) -> SmtTerm:
    exact = _exact(value)
    smt = f"(/ {abs(exact.numerator)}.0 {exact.denominator}.0)"
    shape = "date" if isinstance(value, date) else "number"
    return SmtTerm(f"(- {smt})" if exact < 0 else smt, shape, value)


def _equal(left: SmtTerm, right: SmtTerm) -> str:
    if "list" in (left.shape, right.shape):
        raise Unsupported("a comparison of whole lists")
    if left.any_case or right.any_case:
        return f"(= (lower {left.smt}) (lower {right.smt}))"
    return f"(= {left.smt} {right.smt})"


def _compute(op: str, left: SmtTerm, right: SmtTerm) -> SmtTerm:
    if op == "divided_by" and not right.value:
        raise Unsupported("a division by zero" if right.value == 0 else "a division by an input")
    if left.shape == right.shape == "number" and None not in (left.value, right.value):
        folded = _FOLDS[_ARITHMETIC[op]](_exact(left.value), _exact(right.value))
        if max(abs(folded), folded.denominator) > MAX_NUMBER:
            raise Unsupported("a number too large to use")
        return _quantity(Exact.of(folded))
    if op == "multiplied_by" and left.value is None and right.value is None:
        raise Unsupported("a product of two inputs")
    dated = (left.shape == "date") != (right.shape == "date")
    days = right.value if left.shape == "date" else left.value
    if dated and (days is None or days != int(days)):
        raise Unsupported("a date moved by something other than a whole constant")
    return SmtTerm(f"({_ARITHMETIC[op]} {left.smt} {right.smt})", "date" if dated else "number")


def _describe(node: Node) -> str:
    if isinstance(node, ast.PackVerbNode | ast.ExtremaNode):
        return f"'{node.word}'"
    kind = type(node).__name__.removesuffix("Node")
    return f"'{'each' if 'Each' in kind else 'remember' if 'Remember' in kind else kind.lower()}'"
