"""Walks conditions and values to learn what they read, and as what type."""

import math
import re
from typing import Literal, NamedTuple

from liminate import parser as ast
from liminate import render

from .inference import BOOLEAN_WORDS, PendingSum, Trait, ValueType
from .parsing import Node
from .scope import CHARACTERS_PER_PART, NameScope, ProductSize

_ORDERINGS = ("above", "below", "not_above", "not_below")
_EMPTY_WORDS = ("empty", "blank", "null", "none")
_NUMERAL = re.compile(r"0|-?[1-9][0-9]*")


class CurrentItem(NamedTuple):
    """The engine's current item: a list's element, or a predicate's subject."""

    type: ValueType
    names: Literal["fields", "either", "globals"]
    """What a name on the left stands for; with `either`, a field unless it is supplied."""


def label(node: Node) -> str:
    return "The item" if isinstance(node, ast.EachPronoun) else f"'{render(node)[:80]}'"


def text_type(scope: NameScope, text: str, *, quoted: bool) -> ValueType:
    typ = scope.new_type("text")
    typ.texts.add((text, quoted))
    if text.lower() in BOOLEAN_WORDS:
        typ.traits = Trait.BOOLEAN
    elif _NUMERAL.fullmatch(text):
        typ.traits = Trait.NUMERAL
    elif not quoted and text in _EMPTY_WORDS:
        typ.traits = Trait.NON_EMPTY
    return typ


def condition(scope: NameScope, node: Node, item: CurrentItem | None) -> None:
    scope.descend(node)
    if isinstance(node, ast.CompoundConditionNode):
        condition(scope, node.left, item)
        condition(scope, node.right, item)
    elif isinstance(node, ast.PredicateApplicationNode):
        _apply(scope, node, item)
    else:
        _compare(scope, node, item)
    scope.ascend()


def _apply(scope: NameScope, node: Node, item: CurrentItem | None) -> None:
    subject = _left(scope, node.subject, item)
    body = scope.definitions[node.predicate_name].condition
    plain = subject.root.shape not in ("any", "record") or _compares_subject(body)
    condition(scope, body, CurrentItem(subject, "globals" if plain else "either"))


def _compares_subject(body: Node) -> bool:
    waiting = [body]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.CompoundConditionNode):
            waiting += [node.left, node.right]
        elif isinstance(getattr(node, "field", None), ast.EachPronoun):
            return True
    return False


def _compare(scope: NameScope, node: Node, item: CurrentItem | None) -> None:
    who, left = label(node.field), _left(scope, node.field, item)
    other = node.value2 if node.op == "within" else node.value
    # Text against a constant would be a check that cannot fail, so there a word is a name.
    constant = isinstance(node.field, ast.NameRef) and scope.is_fixed(node.field.name)
    right = value(scope, other, item, named=constant)
    traits = Trait.COMPARED
    if node.op in ("includes", "not_includes"):
        if left.root.shape == "text":
            raise scope.error(f"'includes' looks in lists, but {who} is text.")
        who, left = f"An item of {who}", scope.unify(who, left, scope.new_type("list")).items
    elif node.op in _ORDERINGS or node.op == "within":
        traits |= Trait.ORDERED
    if node.op == "within":
        scope.unify(label(node.value), value(scope, node.value, item), scope.new_type("number"))
    scope.unify(who, scope.unify(who, left, scope.new_type(traits=traits)), right)


def _left(scope: NameScope, node: Node, item: CurrentItem | None) -> ValueType:
    if isinstance(node, ast.NameRef):
        return field_or_name(scope, node.name, item)
    return value(scope, node, item)


def field_or_name(scope: NameScope, name: str, item: CurrentItem | None) -> ValueType:
    """Reads a name that the engine looks for in the current item first."""
    if item is None:
        return scope.read(name)
    record = item.type.root
    if name not in record.fields and (
        item.names == "globals"
        or name in scope.locals
        or (item.names == "either" and scope.is_supplied(name))
    ):
        record.hidden.add(name)
        return scope.read(name)
    return scope.field(f"The item that has the field '{name}'", record, name)


def value(
    scope: NameScope, node: Node, item: CurrentItem | None, *, named: bool = False
) -> ValueType:
    scope.descend(None)
    typ = _value(scope, node, item, named)
    scope.ascend()
    return typ


def _value(scope: NameScope, node: Node, item: CurrentItem | None, named: bool) -> ValueType:
    match node:
        case ast.NumberLiteral() | ast.DateLiteral():
            return scope.new_type("number" if isinstance(node, ast.NumberLiteral) else "date")
        case ast.QuotedString():
            return _quoted(scope, node.content)
        case ast.BareWord():
            return scope.read(node.word, named=named)
        case ast.NameRef():
            return scope.read(node.name)
        case ast.FieldAccessNode():
            record = scope.read(node.record_name, part=node.field)
            return scope.field(f"'{node.record_name}'", record, node.field)
        case ast.ExtremaNode():
            return _extreme(scope, node)
        case ast.ArithmeticNode():
            return _arithmetic(scope, node, item)
        case ast.EachPronoun() if item is not None:
            return item.type
    raise scope.error(f"{label(node)} cannot be used as a value here.")


def _quoted(scope: NameScope, text: str) -> ValueType:
    if text != text.strip():
        raise scope.error(
            f'"{text[:80]}" starts or ends with a space, and so could never match.',
            "Values lose their outer whitespace. Remove it here too.",
        )
    scope.count(len(text) // CHARACTERS_PER_PART)
    return text_type(scope, text, quoted=True)


def _extreme(scope: NameScope, node: Node) -> ValueType:
    who, typ = f"An item of '{node.target.name}'", scope.read_list(node.target.name)
    if node.field is not None:
        typ = scope.field(who, typ, node.field)
    return scope.unify(who, typ, scope.new_type(traits=Trait.ORDERED | Trait.COMPARED))


def _arithmetic(scope: NameScope, node: Node, item: CurrentItem | None) -> ValueType:
    additive = node.op in ("plus", "minus")
    types = [
        scope.unify(
            label(side),
            operand(scope, side, item),
            scope.new_type("any" if additive else "number", Trait.ORDERED | Trait.COMPARED),
        )
        for side in (node.left, node.right)
    ]
    if additive:
        result = scope.new_type(traits=Trait.ORDERED)
        scope.sums.append(PendingSum(node.op, types[0], types[1], result, scope.line))
        return result
    literal = any(isinstance(side, ast.NumberLiteral) for side in (node.left, node.right))
    if node.op == "multiplied_by" and not literal:
        scope.grow()
    if (product := _product(node)) not in scope.step.products:
        scope.step.products += (product,)
    return scope.new_type("number")


def _product(node: Node, *, below: bool = False) -> ProductSize:
    if isinstance(node, ast.NumberLiteral):
        digits = math.log10(abs(node.value) or 1)
        return ProductSize(0, 0, max(0.0, -digits if below else digits))
    if not isinstance(node, ast.ArithmeticNode):
        return ProductSize(int(not below), int(below), 0.0)
    left = _product(node.left, below=below)
    right = _product(node.right, below=below != (node.op == "divided_by"))
    return ProductSize(
        left.factors + right.factors, left.divisors + right.divisors, left.digits + right.digits
    )


def operand(scope: NameScope, node: Node, item: CurrentItem | None) -> ValueType:
    """A value in a place where a word is never text, and may be a field of the current item."""
    if not isinstance(node, ast.BareWord):
        return value(scope, node, item)
    if item is not None and item.names == "fields":
        item = item._replace(names="either" if item.type.root.shape == "record" else "globals")
    return field_or_name(scope, node.word, item)
