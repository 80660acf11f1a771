"""Answers questions about a claim as it is written: its literals, its fields, its bounds."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from liminate import parser as ast

from .._support.numbers import exact
from .compile.inference import Trait
from .compile.parsing import Node, parts_of
from .compile.phrases import TESTS, name_of, phrase
from .compile.program import Program
from .compile.statements import operations
from .operands import Empty, Exact
from .rules import Rules

# Per operator, the comparison where it must hold and where it must not.
_COMPARISONS = {"above": (">", "<="), "below": ("<", ">="), "not_above": ("<=", ">")}
_COMPARISONS["not_below"] = (">=", "<")
_MEMBERSHIPS = {"is": True, "equal_to": True, "not_equal_to": False}


class InputBound(NamedTuple):
    """One input compared with a constant, such as `amount <= 100`."""

    field: str
    """An input, or `FIELD of INPUT`."""
    comparison: str
    """One of <, <=, >, >=, IN and NOT_IN, or COUNT for a list's greatest length."""
    value: Any


class NotABound(Exception):
    """Its text says why a claim is not a plain bound on one input."""


def literals_of(rules: Rules, claim: int) -> list[Any]:
    """The numbers and texts that a claim is written with, its definitions included."""
    program = rules.program
    nodes = [program.steps[index].statement.node for index in program.closure([rules.steps[claim]])]
    return list(dict.fromkeys(literals([*nodes, *program.definitions.values()])))


def words_of(rules: Rules, names: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """For each input of the kind text, the texts in the contract that it may be equal to."""
    words = {}
    # Inputs that are compared with each other have one type, and so share their texts.
    by_type: dict[object, tuple[str, ...]] = {}
    for name in names:
        typ = rules.program.inputs[name].type.root
        if typ.shape == "text" and typ.texts:
            if typ not in by_type:
                by_type[typ] = tuple(sorted({text for text, _ in typ.texts}))
            words[name] = by_type[typ]
    return words


def is_searched(rules: Rules, name: str) -> bool:
    """Whether a rule looks for a text or a pattern in this input."""
    return rules.program.inputs[name].type.has(Trait.CONTAINING | Trait.PATTERNED)


def fields_read(rules: Rules, claim: int) -> set[str]:
    """The names of the record fields that a claim rests on."""
    return set(rules.program.field_names[rules.steps[claim]])


def literals(tree: Any) -> Iterator[Any]:
    for node in parts_of(tree):
        if isinstance(node, ast.NumberLiteral):
            yield node.value
        elif isinstance(node, ast.QuotedString | ast.BareWord):
            yield getattr(node, "content", None) or node.word


def bounds_of(rules: Rules, claim: int) -> list[InputBound]:
    """Bounds that together say what the claim says."""
    program = rules.program
    bounds = []
    for rule in operations(program.steps[rules.steps[claim]].statement.node):
        if not isinstance(rule, ast.RequireNode | ast.ForbidNode):
            raise NotABound("it is not a plain require or forbid")
        if rule.exception is not None:
            raise NotABound("it has an exception")
        bounds += _bounds(program, rule.condition, isinstance(rule, ast.RequireNode))
    return bounds


def _bounds(program: Program, node: Node, holds: bool) -> list[InputBound]:
    if isinstance(node, ast.PredicateApplicationNode):
        raise NotABound("it uses a defined condition")
    if not isinstance(node, ast.CompoundConditionNode):
        return [_bound(program, node, holds)]
    parts = _bounds(program, node.left, holds) + _bounds(program, node.right, holds)
    both = (node.connector == "and") == holds
    joined = "NOT_IN" if both else "IN"
    if {(part.field, part.comparison) for part in parts} == {(parts[0].field, joined)}:
        return [
            InputBound(parts[0].field, joined, [value for part in parts for value in part.value])
        ]
    if not both:
        raise NotABound("it can be met in more than one way")
    return parts


def _bound(program: Program, node: Node, holds: bool) -> InputBound:
    if node.op in ("includes", "not_includes"):
        members = [_plain(item) for item in _constant(program, node.field)]
        inside = holds == (node.op == "includes")
        return InputBound(_field(program, node.value), "IN" if inside else "NOT_IN", members)
    if (test := node.op.removeprefix("not_")) in TESTS:
        raise NotABound(f"it uses '{test}'")
    if node.op == "within":
        raise NotABound("it is a tolerance")
    constant = _constant(program, node.value)
    if isinstance(constant, Empty):
        raise NotABound("it uses 'is empty'")
    value = _plain(constant)
    if node.op in _MEMBERSHIPS:
        inside = holds == _MEMBERSHIPS[node.op]
        return InputBound(_field(program, node.field), "IN" if inside else "NOT_IN", [value])
    comparison = _COMPARISONS[node.op][not holds]
    if (counted := _counted(program, node.field)) and comparison in ("<", "<="):
        most = math.floor(value) if comparison == "<=" else math.ceil(value) - 1
        return InputBound(counted, "COUNT", most)
    return InputBound(_field(program, node.field), comparison, value)


def _name(node: Node) -> str:
    return str(getattr(node, "name", None) or getattr(node, "word", ""))


def _field(program: Program, node: Node) -> str:
    path = name_of(node) or ""
    total, name, fields = phrase(path)
    if total or name not in program.inputs or program.inputs[name].writer is not None:
        raise NotABound("it limits a computed value, not an input")
    if len(fields) > 1:
        raise NotABound("it limits a field inside a field")
    return path


def _counted(program: Program, node: Node) -> str | None:
    symbol = program.symbols.get(_name(node))
    source = getattr(symbol and symbol.origin, "value", node)
    if isinstance(source, ast.CountNode):
        return _field(program, source.target)
    if phrase(path := _name(source)).total == "count":
        return _field(program, ast.NameRef(path.removeprefix("count ")))
    return None


def _constant(program: Program, node: Node) -> Any:
    if isinstance(node, ast.NumberLiteral | ast.DateLiteral):
        return node.value
    if isinstance(node, ast.QuotedString):
        return node.content
    if _name(node) not in program.table:
        raise NotABound("it does not compare an input with a constant")
    return program.table[_name(node)].value


def _plain(value: Any) -> Any:
    if type(value) in (int, float, str):
        return value
    if type(value) is Exact:
        if value.is_integer():
            return int(value)
        if exact(float(value)) != value.ratio:
            raise NotABound("its number has more digits than a float holds")
        return float(value)
    if not isinstance(value, str):
        raise NotABound("it compares neither numbers nor text")
    if value not in ("true", "false"):
        raise NotABound(f"the unquoted word {value} matches in any letter case; quote it")
    return bool(value == "true")
