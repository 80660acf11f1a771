"""Follows conditions and values to learn what they read, and as what kind."""

import math
import re
from typing import Literal, NamedTuple

from liminate import parser as ast
from liminate import render

from .inference import TRUTHS, Form, Sum, Trait
from .parsing import Node
from .scope import CHARACTERS_PER_PART, Product, Scope

_ORDERINGS = ("above", "below", "not_above", "not_below")
_NOTHING = ("empty", "blank", "null", "none")
_NUMERAL = re.compile(r"0|-?[1-9][0-9]*")


class Item(NamedTuple):
    """The engine's current item: a list's element, or a predicate's subject."""

    form: Form
    names: Literal["fields", "either", "globals"]
    """What a name on the left stands for; with `either`, a field unless it is supplied."""


def label(node: Node) -> str:
    return "The item" if isinstance(node, ast.EachPronoun) else f"'{render(node)[:80]}'"


def text_form(scope: Scope, text: str, *, quoted: bool) -> Form:
    form = scope.form("text")
    form.texts.add((text, quoted))
    if text.lower() in TRUTHS:
        form.traits = Trait.TRUTH
    elif _NUMERAL.fullmatch(text):
        form.traits = Trait.NUMERAL
    elif not quoted and text in _NOTHING:
        form.traits = Trait.FILLED
    return form


def condition(scope: Scope, node: Node, item: Item | None) -> None:
    scope.descend(node)
    if isinstance(node, ast.CompoundConditionNode):
        condition(scope, node.left, item)
        condition(scope, node.right, item)
    elif isinstance(node, ast.PredicateApplicationNode):
        _apply(scope, node, item)
    else:
        _compare(scope, node, item)
    scope.ascend()


def _apply(scope: Scope, node: Node, item: Item | None) -> None:
    subject = _left(scope, node.subject, item)
    body = scope.definitions[node.predicate_name].condition
    plain = subject.root.shape not in ("any", "record") or _compares_subject(body)
    condition(scope, body, Item(subject, "globals" if plain else "either"))


def _compares_subject(body: Node) -> bool:
    waiting = [body]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.CompoundConditionNode):
            waiting += [node.left, node.right]
        elif isinstance(getattr(node, "field", None), ast.EachPronoun):
            return True
    return False


def _compare(scope: Scope, node: Node, item: Item | None) -> None:
    who, left = label(node.field), _left(scope, node.field, item)
    other = node.value2 if node.op == "within" else node.value
    # Text against a constant would be a check that cannot fail, so there a word is a name.
    constant = isinstance(node.field, ast.NameRef) and scope.is_fixed(node.field.name)
    right = value(scope, other, item, named=constant)
    traits = Trait.COMPARED
    if node.op in ("includes", "not_includes"):
        if left.root.shape == "text":
            raise scope.error(f"'includes' looks in lists, but {who} is text.")
        who, left = f"An item of {who}", scope.same(who, left, scope.form("list")).items
    elif node.op in _ORDERINGS or node.op == "within":
        traits |= Trait.ORDERED
    if node.op == "within":
        scope.same(label(node.value), value(scope, node.value, item), scope.form("number"))
    scope.same(who, scope.same(who, left, scope.form(traits=traits)), right)


def _left(scope: Scope, node: Node, item: Item | None) -> Form:
    if isinstance(node, ast.NameRef):
        return field_or_name(scope, node.name, item)
    return value(scope, node, item)


def field_or_name(scope: Scope, name: str, item: Item | None) -> Form:
    """Reads a name that the engine looks for in the current item first."""
    if item is None:
        return scope.read(name)
    record = item.form.root
    if name not in record.fields and (
        item.names == "globals"
        or name in scope.locals
        or (item.names == "either" and scope.is_supplied(name))
    ):
        record.hidden.add(name)
        return scope.read(name)
    return scope.field(f"The item that has the field '{name}'", record, name)


def value(scope: Scope, node: Node, item: Item | None, *, named: bool = False) -> Form:
    scope.descend(None)
    form = _value(scope, node, item, named)
    scope.ascend()
    return form


def _value(scope: Scope, node: Node, item: Item | None, named: bool) -> Form:
    match node:
        case ast.NumberLiteral() | ast.DateLiteral():
            return scope.form("number" if isinstance(node, ast.NumberLiteral) else "date")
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
            return item.form
    raise scope.error(f"{label(node)} cannot be used as a value here.")


def _quoted(scope: Scope, text: str) -> Form:
    if text != text.strip():
        raise scope.error(
            f'"{text[:80]}" starts or ends with a space, and so could never match.',
            "Values lose their outer whitespace. Remove it here too.",
        )
    scope.count(len(text) // CHARACTERS_PER_PART)
    return text_form(scope, text, quoted=True)


def _extreme(scope: Scope, node: Node) -> Form:
    who, form = f"An item of '{node.target.name}'", scope.read_list(node.target.name)
    if node.field is not None:
        form = scope.field(who, form, node.field)
    return scope.same(who, form, scope.form(traits=Trait.ORDERED | Trait.COMPARED))


def _arithmetic(scope: Scope, node: Node, item: Item | None) -> Form:
    additive = node.op in ("plus", "minus")
    forms = [
        scope.same(
            label(side),
            operand(scope, side, item),
            scope.form("any" if additive else "number", Trait.ORDERED | Trait.COMPARED),
        )
        for side in (node.left, node.right)
    ]
    if additive:
        result = scope.form(traits=Trait.ORDERED)
        scope.sums.append(Sum(node.op, forms[0], forms[1], result, scope.line))
        return result
    literal = any(isinstance(side, ast.NumberLiteral) for side in (node.left, node.right))
    if node.op == "multiplied_by" and not literal:
        scope.grow()
    if (product := _product(node)) not in scope.step.products:
        scope.step.products += (product,)
    return scope.form("number")


def _product(node: Node, *, below: bool = False) -> Product:
    if isinstance(node, ast.NumberLiteral):
        digits = math.log10(abs(node.value) or 1)
        return Product(0, 0, max(0.0, -digits if below else digits))
    if not isinstance(node, ast.ArithmeticNode):
        return Product(int(not below), int(below), 0.0)
    left = _product(node.left, below=below)
    right = _product(node.right, below=below != (node.op == "divided_by"))
    return Product(
        left.factors + right.factors, left.divisors + right.divisors, left.digits + right.digits
    )


def operand(scope: Scope, node: Node, item: Item | None) -> Form:
    """A value in a place where a word is never text, and may be a field of the current item."""
    if not isinstance(node, ast.BareWord):
        return value(scope, node, item)
    if item is not None and item.names == "fields":
        item = item._replace(names="either" if item.form.root.shape == "record" else "globals")
    return field_or_name(scope, node.word, item)
