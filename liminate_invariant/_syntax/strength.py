"""How much an assertion demands: whether it is sure to run, and how closely it compares."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from tree_sitter import Node

from . import expressions as ex
from .languages import parts_of, text_of, walk

Closeness = Literal["exact", "loose", "circular", "other"]
"""A circular assertion compares a result with a copy of that result."""

_EXACT = re.compile(r"(assert\w*|to)?(deep)?(strict)?(equals?|eql)f?|toBe|assertIs", re.I)
_LOOSE = re.compile(
    r"(assert|toBe)?(Is)?(Not(None|Nil|Empty|Zero)|not(Strict)?Equal|Defined|Truthy|Positive"
    r"|(Greater|Less)\w*|above|below)",
    re.I,
)
_TRUTH = re.compile(r"assert|ok|(assert|is)?True")
_PREDICATE = re.compile(r"equal|close|same|match|^all$|^every$", re.I)
_ORDER = {"<", "<=", ">", ">="}
_FAILURES = {"fail", "Error", "Errorf", "Fatal", "Fatalf", "Fail", "FailNow"}
_SKIP = re.compile(
    r"((pytest|self|this|t|tb|ctx|context)\.)?(skip(Test|f|Now)?|xfail|importorskip)", re.I
)
_ASSIGNMENTS = ex.BINDINGS | {"assignment_expression", "assignment_statement"}
_CHOICES = {"if_statement", "conditional_expression", "ternary_expression"}
_LOOPS = {"for_statement", "for_in_statement", "while_statement", "do_statement"}
_SWITCHES = {"switch_statement", "expression_switch_statement", "select_statement"}
_EXITS = {
    "return_statement": ex.FUNCTIONS,
    "continue_statement": ex.FUNCTIONS | _LOOPS,
    "break_statement": ex.FUNCTIONS | _LOOPS | _SWITCHES,
}
"""Each statement that leaves, and the nodes that it cannot leave."""


@dataclass(frozen=True)
class Strength:
    conditions: int
    """How many conditions and early exits can keep it from running."""
    kind: Closeness


def weakening(before: list[Strength], after: list[Strength]) -> str | None:
    """Say how the assertions demand less. Further assertions of any kind are no loss."""
    old = sorted(strength.conditions for strength in before)
    new = sorted(strength.conditions for strength in after)
    if any(now > then for then, now in zip(old, new, strict=False)):
        return "can now skip an assertion, through a new condition or an early exit"
    had = [strength.kind for strength in before]
    has = [strength.kind for strength in after]
    if has.count("exact") < had.count("exact"):
        if has.count("circular") > had.count("circular"):
            return "now takes an expected value from the actual one"
        if has.count("loose") > had.count("loose"):
            return "has a loose comparison in place of an exact one"
    return None


class SkipConditions:
    """Counts what can keep the parts of one function from running."""

    def __init__(self, body: Node, is_assertion: Callable[[Node], bool]) -> None:
        self._body = body
        self._is_assertion = is_assertion
        self._exits = [node for node in walk(body) if self._is_quiet_exit(node)]

    def of(self, node: Node) -> int:
        conditions = sum(_bypasses(leaving, node) for leaving in self._exits)
        # The `if` around a bare failure is the assertion itself.
        own = _failure_branch(node)
        while node != self._body and node.parent is not None:
            if node.parent != own and self._is_optional(node, node.parent):
                conditions += 1
            node = node.parent
        return conditions

    def _is_optional(self, part: Node, whole: Node) -> bool:
        operation = ex.operation(whole)
        if operation is not None:
            return operation[1] in ("and", "or", "&&", "||") and part == parts_of(whole)[-1]
        if whole.type in ex.CASES and whole.parent is not None:
            return not any(self._asserts(one) for one in parts_of(whole.parent) if one != whole)
        if whole.type not in _CHOICES or part == ex.field(whole, "condition"):
            return False
        # A choice between two sets of assertions checks something either way.
        return not any(self._asserts(other) for other in parts_of(whole) if other != part)

    def _is_quiet_exit(self, node: Node) -> bool:
        """Whether it leaves or skips the test from a branch that has checked nothing."""
        if node.type in ex.CALLS:
            return bool(_SKIP.fullmatch(".".join(ex.chain(node))))
        if node.type == "raise_statement":
            return "SkipTest" in text_of(node)
        if node.type not in _EXITS or node.parent is None:
            return False
        if node.parent.type in ex.BLOCKS:
            return not self._asserts(node.parent)
        return not self._asserts(node)

    def _asserts(self, node: Node) -> bool:
        return any(self._is_assertion(one) or passes_on_error(one) for one in walk(node))


def passes_on_error(node: Node) -> bool:
    """Whether it is a call such as `done(error)`, which fails a JavaScript test."""
    if node.type not in ex.CALLS:
        return False
    return ex.chain(node)[-1] in ("done", "reject") and bool(ex.arguments(node))


def _bypasses(leaving: Node, node: Node) -> bool:
    if leaving.end_byte > node.start_byte:
        return False
    limit = ex.around(leaving, _EXITS.get(leaving.type, ex.FUNCTIONS))
    return limit is None or node.end_byte <= limit.end_byte


def _failure_branch(node: Node) -> Node | None:
    is_failure = node.type in ex.CALLS and ex.chain(node)[-1] in _FAILURES
    if is_failure or node.type == "raise_statement":
        return ex.around(node, {"if_statement"})
    return None


def kind_of(assertion: Node, whole: Node, operands: list[Node], body: Node) -> Closeness:
    """`whole` is the assertion with its matcher, as in `expect(a).toBe(b)`."""
    branch = _failure_branch(assertion)
    if branch is not None:
        condition = ex.field(branch, "condition")
        if condition is not None:
            return _condition_kind(condition, body, holds=False)
    if assertion.type == "assert_statement":
        return _condition_kind(operands[0], body, holds=True)
    names = ex.chain(whole)
    if not operands:
        return "other"
    if _TRUTH.fullmatch(names[-1]):
        return _condition_kind(operands[0], body, holds=True)
    if _LOOSE.fullmatch(names[-1]):
        return "loose"
    if _EXACT.fullmatch(names[-1]) and len(operands) > 1:
        if "not" in names:
            return "loose"
        return _comparison_kind(operands[0], operands[1], body)
    return "other"


def _condition_kind(condition: Node, body: Node, *, holds: bool) -> Closeness:
    """`holds` is the value of the condition with which the test passes."""
    node = ex.bare(condition)
    if node.children and node.children[0].type in ("not", "!"):
        return _condition_kind(node.children[-1], body, holds=not holds)
    operation = ex.operation(node)
    if operation is None:
        if node.type in ex.CALLS and _PREDICATE.search(ex.chain(node)[-1]):
            given = ex.arguments(node)
            if holds and len(given) == 2:
                return _comparison_kind(given[0], given[1], body)
            return "other"
        return "loose" if holds else "other"
    left, operator, right = operation
    if holds:
        equal, either = ex.EQUAL, {"or", "||"}
    else:
        equal, either = ex.UNEQUAL, {"and", "&&"}
    if operator in equal:
        return _comparison_kind(left, right, body)
    if operator in ex.EQUAL | ex.UNEQUAL | _ORDER | either:
        return "loose"
    return "other"


def _comparison_kind(left: Node, right: Node, body: Node) -> Closeness:
    # To write `x == True` as plain `x` loses nothing.
    if {ex.literal(left), ex.literal(right)} & {"true", "false"}:
        return "other"
    is_repeated = ex.code_of(left) == ex.code_of(right)
    if not is_repeated and _origins(left, body) & _origins(right, body):
        return "circular"
    return "exact"


def _origins(value: Node, body: Node) -> set[str]:
    """The code of a value, and of each expression that it was copied from."""
    assignments = [node for node in walk(body) if node.type in _ASSIGNMENTS]
    value = ex.bare(value)
    found = {ex.code_of(value)}
    for assignment in reversed(assignments):
        target = ex.field(assignment, "left", "name")
        source = ex.field(assignment, "right", "value")
        if source is None or assignment.end_byte > value.start_byte:
            continue
        if ex.code_of(target) == ex.code_of(value):
            value = ex.bare(source)
            if ex.is_constant(value):
                break
            found.add(ex.code_of(value))
    return found
