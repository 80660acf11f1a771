"""Answers questions about a claim as it is written: its literals, its fields, its bounds."""

import math
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from fractions import Fraction
from typing import Any, NamedTuple

from liminate import parser as ast
from liminate import render

from .._support.numbers import exact
from .binding import Rules
from .compile.inference import Trait
from .compile.parsing import Node, parts_of
from .compile.phrases import TESTS, name_of, phrase
from .compile.program import Program
from .compile.statements import operations
from .engine import evaluate_condition, evaluate_field, evaluate_value
from .evaluate.judging import table_after
from .operands import Empty, Exact

# Per operator, the comparison where it must hold and where it must not.
_COMPARISONS = {
    "above": (">", "<="),
    "below": ("<", ">="),
    "not_above": ("<=", ">"),
    "not_below": (">=", "<"),
}
_MEMBERSHIPS = {"is": True, "equal_to": True, "not_equal_to": False}


class InputBound(NamedTuple):
    """One value compared with a constant, such as `amount <= 100`."""

    field: str
    """An input, `FIELD of INPUT`, or the words for a computed value."""
    comparison: str
    """One of <, <=, >, >=, IN and NOT_IN, or COUNT for a list's greatest length."""
    value: Any
    operands: tuple[Node, ...] = ()
    """For a computed value, its operand, or the two of which it is the difference."""


class NotABound(Exception):
    """Its text says why a claim is not made of bounds."""


def literals_of(rules: Rules, claim: int) -> list[Any]:
    """The numbers and texts that a claim is written with, its definitions included."""
    program = rules.program
    needed = program.closure([rules.steps[claim]])
    nodes = [program.steps[index].statement.node for index in needed]
    return list(dict.fromkeys(literals([*nodes, *program.definitions.values()])))


def words_of(rules: Rules, names: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """For each input of the kind text, the texts in the contract that it may be equal to."""
    words = {}
    # Inputs share their texts if they are compared with each other, or with the same one text.
    by_id: dict[int, tuple[str, ...]] = {}
    for name in names:
        typ = rules.program.inputs[name].type.root
        if typ.shape == "text" and typ.texts:
            if id(typ.texts) not in by_id:
                by_id[id(typ.texts)] = tuple(sorted({text for text, _ in typ.texts}))
            words[name] = by_id[id(typ.texts)]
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


def text_of(rules: Rules, claim: int) -> str:
    """A claim's text, on one line."""
    return " ".join(rules.program.steps[rules.steps[claim]].statement.text.split())


def computed_value(
    rules: Rules, claim: int, bound: InputBound, values: Mapping[str, Any]
) -> Fraction | None:
    """What the engine makes of a bound's operands, with dates and times in days."""
    program = rules.program
    left, *right = program.lowering.lower_tree(list(bound.operands))
    try:
        table = table_after(program, values, rules.steps[claim], rules.supplied)
        sides = [evaluate_field(left, None, table)]
        sides += [evaluate_value(node, None, table) for node in right]
    except Exception:  # The engine lets raw errors out, as for a field of an absent record.
        return None
    numbers = []
    for side in sides:
        if isinstance(side, date):
            numbers.append(Fraction(side.toordinal()))
        elif isinstance(side, Exact):
            numbers.append(side.ratio)
        elif type(side) in (int, float):
            numbers.append(exact(side))
        else:
            return None
    return numbers[0] - sum(numbers[1:])


def applies(rules: Rules, claim: int, values: Mapping[str, Any]) -> bool:
    """False if these values reach none of the claim's rules.

    That is so for a `when` block or a `choose` that they do not enter, and for an empty list.
    """
    step = rules.steps[claim]
    node = rules.program.steps[step].lowered
    walked = rules.program.steps[step].walked
    if not (walked or isinstance(node, ast.WhenNode | ast.ChooseNode)):
        return True
    try:
        table = table_after(rules.program, values, step, rules.supplied)
        if walked and all(name in table and not table[name].value for name in walked):
            return False
        if isinstance(node, ast.ChooseNode):
            tests = [branch.condition for branch in node.branches]
            return any(test is None or evaluate_condition(test, None, table) for test in tests)
        if not isinstance(node, ast.WhenNode):
            return True
        excepted = node.unless is not None and evaluate_condition(node.unless, None, table)
        return bool(evaluate_condition(node.condition, None, table)) and not excepted
    except Exception:  # The engine lets raw errors out.
        return False


def _bounds(program: Program, node: Node, holds: bool) -> list[InputBound]:
    if isinstance(node, ast.PredicateApplicationNode):
        raise NotABound("it uses a defined condition")
    if not isinstance(node, ast.CompoundConditionNode):
        try:
            return [_bound(program, node, holds)]
        except NotABound:
            computed = _computed_bounds(program, node, holds)
            if computed:
                return computed
            raise
    parts = _bounds(program, node.left, holds) + _bounds(program, node.right, holds)
    both = (node.connector == "and") == holds
    joined = _membership(inside=not both)
    field = parts[0].field
    if all(part.field == field and part.comparison == joined for part in parts):
        members = []
        for part in parts:
            members += part.value
        return [InputBound(field, joined, members)]
    if not both:
        raise NotABound("it can be met in more than one way")
    return parts


def _bound(program: Program, node: Node, holds: bool) -> InputBound:
    if node.op in ("includes", "not_includes"):
        members = [_plain(item) for item in _constant(program, node.field)]
        inside = holds == (node.op == "includes")
        return InputBound(_field(program, node.value), _membership(inside), members)
    test = node.op.removeprefix("not_")
    if test in TESTS:
        raise NotABound(f"it uses '{test}'")
    if node.op == "within":
        raise NotABound("it is a tolerance")
    constant = _constant(program, node.value)
    if isinstance(constant, Empty):
        raise NotABound("it uses 'is empty'")
    value = _plain(constant)
    if node.op in _MEMBERSHIPS:
        inside = holds == _MEMBERSHIPS[node.op]
        return InputBound(_field(program, node.field), _membership(inside), [value])
    comparison = _COMPARISONS[node.op][not holds]
    counted = _counted(program, node.field)
    if counted and comparison in ("<", "<="):
        return InputBound(_field(program, counted), "COUNT", _greatest_count(comparison, value))
    return InputBound(_field(program, node.field), comparison, value)


def _membership(inside: bool) -> str:
    return "IN" if inside else "NOT_IN"


def _greatest_count(comparison: str, value: float) -> int:
    return math.floor(value) if comparison == "<=" else math.ceil(value) - 1


def _computed_bounds(program: Program, node: Node, holds: bool) -> list[InputBound]:
    """Bounds on a total, or on the difference of two values. There are none for other tests."""
    if node.op == "within" and holds:
        tolerance = _number(program, node.value)
        if not tolerance:
            return []
        return [
            _difference(node.field, node.value2, "<=", tolerance),
            _difference(node.field, node.value2, ">=", -tolerance),
        ]
    if node.op not in _COMPARISONS:
        return []
    comparison = _COMPARISONS[node.op][not holds]
    limit = _number(program, node.value)
    if limit is None:
        return [_difference(node.field, node.value, comparison, 0)]
    if _counted(program, node.field) and comparison in ("<", "<="):
        return [
            InputBound(
                _words(node.field), "COUNT", _greatest_count(comparison, limit), (node.field,)
            )
        ]
    if _counted(program, node.field) and limit <= 0:
        return []  # No list is below such a bound, so that case could never be tried.
    return [InputBound(_words(node.field), comparison, limit, (node.field,))]


def _difference(left: Node, right: Node, comparison: str, value: float) -> InputBound:
    return InputBound(f"{_words(left)} minus {_words(right)}", comparison, value, (left, right))


def _words(operand: Node) -> str:
    if isinstance(operand, ast.ArithmeticNode):
        return f"({render(operand)})"
    return name_of(operand) or str(render(operand))


def _number(program: Program, node: Node) -> float | None:
    """The operand's value, if it is a constant number that the resolver can hold."""
    try:
        value = _plain(_constant(program, node))
    except NotABound:
        return None
    return value if type(value) in (int, float) else None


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


def _counted(program: Program, node: Node) -> Node | None:
    """The list, if the operand is its length."""
    symbol = program.symbols.get(_name(node))
    source = getattr(symbol and symbol.origin, "value", node)
    if isinstance(source, ast.CountNode):
        return source.target
    path = _name(source)
    if phrase(path).total == "count":
        return ast.NameRef(path.removeprefix("count "))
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
