"""Writes a `when` block back as text. The engine's own `render` drops quotes."""

from decimal import Decimal

from liminate import parser as ast

from .parsing import Node
from .statements import operations

_OPERATORS = {"is": "is", "equal_to": "is", "includes": "includes", "not_includes": "not includes"}


def write_guard(node: Node) -> str:
    return _with_exception(node.condition, node.unless)


def write_body(node: Node, *, reasons: bool) -> list[str]:
    return [_rule(rule, reasons) for rule in operations(node.action)]


def _rule(node: Node, reasons: bool) -> str:
    if isinstance(node, ast.RequireEachNode):
        text = (
            f"require each {node.binding_name} in {node.collection.name} {_write(node.condition)}"
        )
    else:
        verb = "require" if isinstance(node, ast.RequireNode) else "forbid"
        text = f"{verb} {_with_exception(node.condition, node.exception)}"
    return f'{text} because "{node.rationale}"' if reasons and node.rationale else text


def _with_exception(condition: Node, exception: Node) -> str:
    return _write(condition) + ("" if exception is None else f" unless {_write(exception)}")


def _write(node: Node) -> str:
    # The language has no brackets, so writing the parts in order gives the same tree again.
    match node:
        case ast.CompoundConditionNode():
            return f"{_write(node.left)} {node.connector} {_write(node.right)}"
        case ast.PredicateApplicationNode():
            return f"{_write(node.subject)} is {'not ' * node.negated}{node.predicate_name}"
        case ast.ConditionNode(op="within"):
            return f"{_write(node.field)} is within {_write(node.value)} of {_write(node.value2)}"
        case ast.ConditionNode():
            words = _OPERATORS.get(node.op) or f"is {node.op.replace('_', ' ')}"
            # After a plain `is`, a word may be taken for a defined condition.
            words += " equal to" if node.op == "equal_to" else ""
            return f"{_write(node.field)} {words} {_write(node.value)}"
        case ast.ArithmeticNode():
            return f"{_write(node.left)} {node.op.replace('_', ' ')} {_write(node.right)}"
    return _value(node)


def _value(node: Node) -> str:
    match node:
        case ast.QuotedString():
            return f'"{node.content}"'
        case ast.NumberLiteral():
            return format(Decimal(repr(node.value)), "f").removesuffix(".0")
        case ast.DateLiteral():
            return str(node.value)
        case ast.FieldAccessNode():
            return f"{node.field} of {node.record_name}"
        case ast.ExtremaNode():
            return " ".join(filter(None, (node.word, node.field, "of", node.target.name)))
    return str(getattr(node, "name", None) or getattr(node, "word", "each"))
