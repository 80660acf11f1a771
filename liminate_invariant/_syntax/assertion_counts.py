"""Counts the assertions of a test that can fail, with those of the helpers that it calls."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from tree_sitter import Node

from . import expressions as ex
from .languages import Family, parts_of, text_of, tokens, walk
from .strength import SkipConditions, Strength, kind_of, passes_on_error
from .written_tests import Definition, WrittenTests

_PYTHON_CALL = re.compile(r"_?assert.*|fail|raises|warns|deprecated_call")
_JAVASCRIPT_CALL = re.compile(
    r"(assert|expect)([A-Z]\w*)?|ok|fail|throws|rejects|(not)?(deep)?(strict)?equal", re.IGNORECASE
)
_CHECK = re.compile(r"_?(check|verify)[_A-Z]")
_GO_FAILURES = {"Error", "Errorf", "Fatal", "Fatalf", "Fail", "FailNow"}
_CATCHES_FAILURE = re.compile(r"\b(AssertionError|Exception|BaseException)\b")
_LOOPS = {"for_statement", "for_in_statement"}
_FALSE = {"false", "null", "0", '"'}


def _python_operands(node: Node) -> list[Node] | None:
    if node.type == "assert_statement":
        return parts_of(node)[:1]
    if node.type == "raise_statement" and "AssertionError" in text_of(node):
        return []
    if node.type != "call":
        return None
    if _is_named_check(node):
        return []
    name = ex.chain(node)[-1]
    if not _PYTHON_CALL.fullmatch(name):
        return None
    # The arguments of `mock.assert_called_with(1)` are not all that it compares.
    if name == "fail" or re.search("call|await", name):
        return []
    return ex.arguments(node)


def _javascript_operands(node: Node) -> list[Node] | None:
    if node.type == "member_expression" and text_of(ex.field(node, "property")) == "should":
        return []
    callee = ex.field(node, "function")
    if node.type != "call_expression" or callee is None:
        return None
    if _is_named_check(node):
        return []
    names = ex.chain(node)
    if names in (["expect"], ["expect", "soft"]):
        whole = node
        while whole.parent is not None and whole.parent.type in ex.MEMBERS:
            whole = whole.parent
        if whole == node:
            return None
        if whole.parent is not None and ex.field(whole.parent, "function") == whole:
            return ex.arguments(node)[:1] + ex.arguments(whole.parent)
        return ex.arguments(node)[:1]
    if names[0] == "expect":
        return None
    if "assert" in names or _JAVASCRIPT_CALL.fullmatch(names[-1]):
        if names[-1] in ("fail", "expect"):
            return []
        return ex.arguments(node)
    return None


def _go_operands(node: Node) -> list[Node] | None:
    if node.type != "call_expression":
        return None
    names = ex.chain(node)
    given = ex.arguments(node)
    if names[0] in ("assert", "require") or names[-1].startswith("assert"):
        if names[-1] in _GO_FAILURES:
            return []
        return given[1:]
    if _is_go_check(node):
        return []
    if names[-1] not in _GO_FAILURES or names[0] in ("fmt", "errors", "log"):
        return None
    if names[-1] == "Error" and not given:
        return None
    return []


def _is_go_check(call: Node) -> bool:
    """A function that is handed the test, and whose result is not used, can only be a check."""
    given = ex.arguments(call)
    return _is_statement(call) and bool(given) and text_of(given[0]) == "t"


def _is_named_check(call: Node) -> bool:
    return _is_statement(call) and bool(_CHECK.match(ex.chain(call)[-1]))


def _is_statement(node: Node) -> bool:
    return node.parent is not None and node.parent.type == "expression_statement"


OPERANDS: dict[Family, Callable[[Node], list[Node] | None]] = {
    "python": _python_operands,
    "javascript": _javascript_operands,
    "go": _go_operands,
}
"""For each language, a function that returns the expressions that an assertion checks.

It returns an empty list if they are not known, and None if the node is not an assertion.
"""


@dataclass
class Count:
    written: list[str] = field(default_factory=list)
    """The code of each assertion."""
    strengths: list[Strength] = field(default_factory=list)
    made: int = 0
    """How many assertions one run makes. One in a loop over a table counts once for each row."""
    helpers: list[Definition] = field(default_factory=list)
    tables: list[Node] = field(default_factory=list)


class AssertionCounter:
    def __init__(self, tests: WrittenTests) -> None:
        self._tests = tests
        self._counts: dict[Definition, Count] = {}

    def count(self, definition: Definition) -> Count:
        if definition not in self._counts:
            # This empty placeholder ends the recursion when helpers call each other.
            self._counts[definition] = Count()
            self._counts[definition] = self._count(definition)
        return self._counts[definition]

    def _count(self, definition: Definition) -> Count:
        count = Count()
        operands_of = OPERANDS[definition.file.family]

        def is_assertion(node: Node) -> bool:
            operands = operands_of(node)
            return operands is not None and _can_fail(operands)

        conditions = SkipConditions(definition.body, is_assertion)
        waiting = [(definition.body, 1)]
        while waiting:
            node, times = waiting.pop()
            helper = None
            if node.type in ex.CALLS:
                helper = self._tests.helper(node, definition)
            operands = operands_of(node)
            table = self._looped_over(node, definition)
            if table is not None:
                count.tables.append(table)
                times *= len(parts_of(table))
            if not times:
                continue
            if helper is not None:
                inner = self.count(helper)
                count.written += inner.written
                around = conditions.of(node)
                for strength in inner.strengths:
                    count.strengths.append(Strength(strength.conditions + around, strength.kind))
                count.made += inner.made * times
                count.helpers = list(dict.fromkeys([*count.helpers, helper, *inner.helpers]))
            elif operands is not None and _can_fail(operands):
                whole = _whole_assertion(node)
                count.written.append(ex.code_of(whole))
                kind = kind_of(node, whole, operands, definition.body)
                count.strengths.append(Strength(conditions.of(node), kind))
                count.made += times
            waiting += [(child, times) for child in _effective_parts(node, definition)]
        return count

    def _looped_over(self, node: Node, user: Definition) -> Node | None:
        source = None
        if node.type in _LOOPS:
            source = ex.field(node, "right") or ex.field(parts_of(node)[0], "right")
        elif node.type in ex.CALLS:
            callee = ex.field(node, "function")
            is_method = callee is not None and callee.type in ex.MEMBERS
            # In Go, a table is often a type with a method that checks each row.
            is_go_table = user.file.family == "go" and _is_go_check(node)
            if is_method and (is_go_table or ex.chain(node)[-1] == "forEach"):
                source = parts_of(callee)[0]
        if source is None:
            return None
        return self._tests.table(source, user)


def _whole_assertion(node: Node) -> Node:
    while node.parent is not None and node.parent.type in ex.MEMBERS | ex.CALLS:
        node = node.parent
    # A Go test says what it checks in the `if` around the failure.
    if node.type == "call_expression" and ex.chain(node)[-1] in _GO_FAILURES:
        return ex.around(node, {"if_statement"}) or node
    return node


def _can_fail(operands: list[Node]) -> bool:
    if not operands:
        return True
    if len(operands) > 1 and _are_the_same(operands[0], operands[1]):
        return False
    truth = _truth(operands[0])
    if truth is False and len(operands) == 1:
        return True
    if all(map(ex.is_constant, operands)):
        return False
    return not (truth and all(map(ex.is_constant, operands[1:])))


def _are_the_same(left: Node, right: Node) -> bool:
    """Two calls that read the same may still give different results."""
    if any(node.type in ex.CALLS for node in walk(left)):
        return False
    return tokens(left) == tokens(right)


def _truth(node: Node) -> bool | None:
    """Whether a condition always holds or never does. None if that depends."""
    node = ex.bare(node)
    value = ex.literal(node)
    if value is not None:
        return value not in _FALSE
    if node.type == "tuple" and node.parent is not None and node.parent.type == "assert_statement":
        return bool(parts_of(node))
    if node.children and node.children[0].type in ("not", "!"):
        inner = _truth(node.children[-1])
        if inner is None:
            return None
        return not inner
    operation = ex.operation(node)
    if operation is None:
        return None
    left, operator, right = operation
    if operator in ("or", "||", "and", "&&"):
        deciding = operator in ("or", "||")
        sides = {_truth(left), _truth(right)}
        if deciding in sides:
            return deciding
        if None in sides:
            return None
        return not deciding
    if _are_the_same(left, right) and operator in ex.EQUAL | ex.UNEQUAL | {"<=", ">="}:
        return operator not in ex.UNEQUAL
    return None


def _effective_parts(node: Node, definition: Definition) -> list[Node]:
    """Its parts, but for those that never run and those whose failure is swallowed."""
    parts = parts_of(node)
    if node.type in ex.BLOCKS:
        for index, statement in enumerate(parts):
            if _always_leaves(statement):
                return parts[: index + 1]
    elif node.type in ("if_statement", "while_statement"):
        condition = ex.field(node, "condition")
        if condition is None:
            return parts
        truth = _truth(condition)
        if truth is False:
            return [part for part in parts if part != ex.field(node, "consequence", "body")]
        if truth:
            alternatives = node.children_by_field_name("alternative")
            return [part for part in parts if part not in alternatives]
    elif node.type == "conditional_expression":
        chosen, condition, otherwise = parts
        truth = _truth(condition)
        if truth is not None:
            return [chosen if truth else otherwise]
    elif node.type == "try_statement":
        if any(_swallows(part, definition.file.family) for part in parts):
            return parts[1:]
    elif node.type == "with_statement":
        managers = text_of(parts[0])
        if "suppress(" in managers and _CATCHES_FAILURE.search(managers):
            return []
    elif node.type in ("function_definition", "function_declaration"):
        is_decorated = node.parent is not None and node.parent.type == "decorated_definition"
        holder = ex.around(node, ex.FUNCTIONS | {"class_definition"})
        is_local = holder is not None and holder.type in ex.FUNCTIONS and not is_decorated
        if is_local and tokens(definition.body).count(ex.function_name(node)) == 1:
            return []
    return parts


def _always_leaves(statement: Node) -> bool:
    if statement.type == "if_statement":
        condition = ex.field(statement, "condition")
        body = ex.statements(ex.field(statement, "consequence"))
        return condition is not None and bool(_truth(condition)) and any(map(_always_leaves, body))
    return statement.type in ("return_statement", "continue_statement", "break_statement")


def _swallows(handler: Node, family: Family) -> bool:
    if handler.type not in ("except_clause", "catch_clause"):
        return False
    *caught, body = parts_of(handler)
    if family == "python" and caught and not _CATCHES_FAILURE.search(text_of(caught[0])):
        return False
    for node in walk(body):
        if node.type in ("raise_statement", "throw_statement"):
            return False
        if passes_on_error(node):
            return False
        operands = OPERANDS[family](node)
        if operands is not None and _can_fail(operands):
            return False
    return True
