"""Tests that ask only whether there is a result, and not what it is."""

import re
from collections.abc import Mapping, Sequence

from tree_sitter import Node

from . import expressions as ex
from .assertion_counts import OPERANDS, AssertionCounter
from .languages import walk
from .records import ListedTest
from .written_tests import Definition, WrittenTests

_IS_THERE = re.compile(r"assertIsNotNone|toBeDefined|NotNil|exists|isDefined|isNotNull")
_IS_MISSING = re.compile(r"toBeNull|toBeUndefined")
_DIFFERS = re.compile(r"assertIsNot|assertNotEqual|not(Strict)?Equal")
_SAME = re.compile(r"toBe|toEqual|equal")
_HOLDS = re.compile(r"assert|ok|assertTrue")


def only_ask_for_presence(files: Mapping[str, bytes], tests: Sequence[ListedTest]) -> set[str]:
    """The ids of the tests whose every assertion is like `assert result is not None`."""
    written = WrittenTests(files.items())
    counter = AssertionCounter(written)
    found = set()
    for test in tests:
        definition = written.find(test)
        if definition and not counter.count(definition).helpers and _asks_no_more(definition):
            found.add(test.key)
    return found


def _asks_no_more(test: Definition) -> bool:
    operands_of = OPERANDS[test.file.family]
    last = None
    for node in walk(test.body):
        operands = operands_of(node)
        if operands is None:
            continue
        if not _asks_for_presence(node, operands):
            return False
        last = node
    # What comes after the last assertion may be a check that we cannot read.
    return last is not None and ex.statements(test.body)[-1].start_byte <= last.start_byte


def _asks_for_presence(assertion: Node, operands: list[Node]) -> bool:
    if not operands:
        return False
    if assertion.type == "assert_statement":
        return _differs_from_null(operands[0])
    whole = assertion
    while whole.parent is not None and whole.parent.type in ex.MEMBERS:
        whole = whole.parent
    *before, name = ex.chain(whole)
    has_null = any(ex.literal(operand) == "null" for operand in operands[:2])
    if "not" in before:
        return bool(_IS_MISSING.fullmatch(name) or (has_null and _SAME.fullmatch(name)))
    if _HOLDS.fullmatch(name):
        return _differs_from_null(operands[0])
    return bool(_IS_THERE.fullmatch(name) or (has_null and _DIFFERS.fullmatch(name)))


def _differs_from_null(condition: Node) -> bool:
    operation = ex.operation(ex.bare(condition))
    if operation is None:
        return False
    left, operator, right = operation
    return operator in ex.UNEQUAL and "null" in (ex.literal(left), ex.literal(right))
