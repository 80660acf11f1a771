"""Writes a `when` block back as text. The engine's own `render` would drop its quotes."""

from decimal import Decimal

from liminate import parser as ast

from ..compile.each import MayBeEmpty
from ..compile.parsing import Node
from ..compile.phrases import TESTS
from ..compile.statements import operations
from ..operands import Time

# After a plain `is`, a word may be taken for a defined condition, so `equal to` is kept.
_OPERATORS = {
    "is": "is",
    "equal_to": "is equal to",
    "includes": "includes",
    "not_includes": "not includes",
}


def write_guard(node: Node) -> str:
    return _with_exception(node.condition, node.unless)


def write_body(node: Node, *, reasons: bool) -> list[str]:
    return [_write_rule(rule, reasons) for rule in operations(node.action)]


def _write_rule(node: Node, reasons: bool) -> str:
    if isinstance(node, ast.RequireEachNode):
        walked = node.collection.name
        text = f"require each {node.binding_name} in {walked} {_write(node.condition)}"
        if isinstance(node.collection, MayBeEmpty):
            text += f" unless {walked} is empty"
    else:
        verb = "require" if isinstance(node, ast.RequireNode) else "forbid"
        text = f"{verb} {_with_exception(node.condition, node.exception)}"
    if reasons and node.rationale:
        text += f' because "{node.rationale}"'
    return text


def _with_exception(condition: Node, exception: Node) -> str:
    if exception is None:
        return _write(condition)
    return f"{_write(condition)} unless {_write(exception)}"


def _write(node: Node) -> str:
    # The language has no brackets, so writing the parts in order gives the same tree again.
    match node:
        case ast.CompoundConditionNode():
            return f"{_write(node.left)} {node.connector} {_write(node.right)}"
        case ast.PredicateApplicationNode():
            verb = "is not" if node.negated else "is"
            return f"{_write(node.subject)} {verb} {node.predicate_name}"
        case ast.ConditionNode(op="within"):
            return f"{_write(node.field)} is within {_write(node.value)} of {_write(node.value2)}"
        case ast.ConditionNode(op="exists" | "not_exists"):
            return f"{_write(node.field)} {node.op.replace('_', ' ')}"
        case ast.ConditionNode() if node.op.removeprefix("not_") in TESTS:
            return f"{_write(node.field)} {node.op.replace('_', ' ')} {_write(node.value)}"
        case ast.ConditionNode(op="not_equal_to", value=ast.BareWord(word="empty")):
            return f"{_write(node.field)} is not empty"
        case ast.ConditionNode():
            words = _OPERATORS.get(node.op) or f"is {node.op.replace('_', ' ')}"
            return f"{_write(node.field)} {words} {_write(node.value)}"
        case ast.ArithmeticNode():
            return f"{_write(node.left)} {node.op.replace('_', ' ')} {_write(node.right)}"
    return _write_value(node)


def _write_value(node: Node) -> str:
    match node:
        case ast.QuotedString():
            return f'"{node.content}"'
        case ast.NumberLiteral():
            return format(Decimal(repr(node.value)), "f").removesuffix(".0")
        case ast.DateLiteral(value=Time()):
            return f'"{node.value.isoformat()}"'
        case ast.DateLiteral():
            return str(node.value)
        case ast.FieldAccessNode():
            return f"{node.field} of {node.record_name}"
        case ast.ExtremaNode() if node.field:
            return f"{node.word} {node.field} of {node.target.name}"
        case ast.ExtremaNode():
            return f"{node.word} of {node.target.name}"
    return str(getattr(node, "name", None) or getattr(node, "word", "each"))
