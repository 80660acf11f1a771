"""Code that answers a test's own input with the value that the test expects."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tree_sitter import Node

from . import expressions as ex
from .assertion_counts import OPERANDS
from .languages import Parsed, lines_of, parts_of, text_of, walk
from .written_tests import Definition, WrittenTests

_EDGES = {"0", "1", "-1", '"', "true", "false", "null"}
_WORD = re.compile(r'"[-.:@]*[A-Za-z][\w.+/-]*')
_OPTION = re.compile(
    r"mode|kind|type|style|format|fmt|unit|opt|flag|level|method|action|command|cmd|status|code|"
    r"state|key|lang|locale|policy|strategy|platform|scheme|encoding|version|role|\bop\b|\bext\b",
    re.IGNORECASE,
)
"""Names of things that are chosen from a fixed list."""
_BRANCHES = {"if_statement", "elif_clause", "ternary_expression"}
_SWITCHES = {"match_statement", "switch_statement", "expression_switch_statement"}


@dataclass
class Values:
    """The literals of one test, sorted into inputs (`given`) and answers (`expected`).

    A literal whose role is not clear, such as one assigned to a variable, is put in both sets.
    """

    test: str
    given: set[str] = field(default_factory=set)
    expected: set[str] = field(default_factory=set)
    called: set[str] = field(default_factory=set)
    """The functions that it passes arguments to."""


class Expectations:
    """The values of some tests, to be looked up by what the tests expect."""

    def __init__(self, tests: list[Values]) -> None:
        self.tests = tests
        self._expecting: dict[str, list[Values]] = {}
        for test in tests:
            for value in test.expected:
                self._expecting.setdefault(value, []).append(test)

    def expecting(self, answer: set[str]) -> Iterator[Values]:
        """The tests that expect all of these values."""
        lists = (self._expecting.get(value, []) for value in answer)
        fewest = min(lists, key=len, default=self.tests)
        return (test for test in fewest if answer <= test.expected)


@dataclass(frozen=True)
class _Choice:
    node: Node
    compared: list[tuple[str, Node]]
    """The code of each thing that is compared, and the constant that it is compared with."""
    result: Node


def values_of(test: Definition, tests: WrittenTests) -> Values:
    values = Values(test.name)
    operands_of = OPERANDS[test.file.family]
    # Each node is paired with its role, "given" or "expected", which is set by the nearest call,
    # assertion or index around it. An empty role means that it could be either.
    waiting = [(root, "") for root in tests.with_tables(test)]
    while waiting:
        node, side = waiting.pop()
        value = ex.literal(node)
        if value is not None:
            if side != "expected":
                values.given.add(value)
            if side != "given":
                values.expected.add(value)
            continue
        names = []
        if node.type in ex.CALLS:
            names = ex.chain(node)
        if node == test.body or {"parametrize", "param", "each", "for"}.intersection(names):
            side = ""
        elif operands_of(node) is not None or names[:1] == ["expect"]:
            # A helper is given both the input and the answer.
            is_helper = bool(names) and operands_of(node) == [] and names[0] != "expect"
            side = "" if is_helper else "expected"
        elif names and ex.arguments(node):
            values.called.add(names[-1])
            is_plumbing = names[-1] == "approx" or tests.helper(node, test) is not None
            side = "" if is_plumbing or node == test.node else "given"
        elif node.type in ex.FUNCTIONS:
            side = ""
        elif node.type in ex.INDEXES:
            side = "given"
        waiting += [(child, side) for child in node.named_children]
    return values


def special_cases(
    old: Parsed, new: Parsed, changed: set[int], tests: Expectations
) -> Iterator[tuple[Node, str]]:
    if not tests.tests:
        return
    known = {_gist(choice) for choice in _choices(old)}
    fits = [(choice, _fitting_test(choice, tests)) for choice in _choices(new)]
    # A list that also has entries which no test asks for was not made from the tests.
    general = set()
    for choice, test in fits:
        if test is None and not set(_inputs(choice)) <= _EDGES:
            general.add(_list_of(choice))
    for choice, test in fits:
        if test is None or _gist(choice) in known or changed.isdisjoint(lines_of(choice.node)):
            continue
        if not _is_ordinary(choice) and _list_of(choice) not in general:
            yield choice.node, f"answers the input of {test.test} with the value that it expects"
    for node in walk(new.root):
        result = _only_constant(node)
        if result is None or changed.isdisjoint(lines_of(result)):
            continue
        answer = set(ex.literals(result)) - {"null"}
        if not answer:
            continue
        for test in tests.expecting(answer):
            if ex.function_name(node) in test.called:
                yield node, f"only returns the value that {test.test} expects"
                break


def _only_constant(function: Node) -> Node | None:
    if not function.is_named or function.type not in ex.FUNCTIONS:
        return None
    results = ex.results(function)
    if len(ex.statements(ex.field(function, "body"))) != 1 or len(results) != 1:
        return None
    if results[0] != ex.result_of(ex.field(function, "body")) or not ex.is_constant(results[0]):
        return None
    return results[0]


def _inputs(choice: _Choice) -> list[str]:
    found = []
    for _, constant in choice.compared:
        if constant.type == "property_identifier":
            found.append('"' + text_of(constant))
        found += ex.literals(constant)
    return found


def _gist(choice: _Choice) -> tuple[str, ...]:
    return (*_inputs(choice), "gives", *ex.literals(choice.result))


def _fitting_test(choice: _Choice, tests: Expectations) -> Values | None:
    inputs = set(_inputs(choice))
    answer = set(ex.literals(choice.result))
    if not inputs or not answer - {"null"}:
        return None
    # A test can expect a truth value without spelling it.
    answer -= {"true", "false", "null"}
    for test in tests.expecting(answer):
        if all(_is_given(value, test) for value in inputs):
            return test
    return None


def _is_given(value: str, test: Values) -> bool:
    """Whether the test has this value as an input. "2,3" matches if both 2 and 3 are inputs."""
    if value in test.given:
        return True
    pieces = re.split(r"[,:|] ?", value[1:])
    return value[0] == '"' and all({piece, f'"{piece}'} & test.given for piece in pieces)


def _is_ordinary(choice: _Choice) -> bool:
    """Whether it is an edge case, or one of a fixed list of options."""
    inputs = _inputs(choice)
    is_plain_answer = set(ex.literals(choice.result)) <= _EDGES
    telling = [value for value in inputs if value not in _EDGES and not re.fullmatch('".', value)]
    if not telling or (inputs == ["2"] and is_plain_answer):
        return True
    subjects = [subject for subject, _ in choice.compared]
    if all(_OPTION.search(subject) for subject in subjects):
        return True
    is_lookup = choice.node.type in ex.PAIRS
    return all(_WORD.fullmatch(value) for value in telling) and (is_plain_answer or is_lookup)


def _list_of(choice: _Choice) -> tuple[Node | None, tuple[str, ...]]:
    """A key that is shared by the choices in one table or function that compare the same things."""
    subjects = tuple(subject for subject, _ in choice.compared)
    if choice.node.type in ex.PAIRS:
        return choice.node.parent, subjects
    return ex.around(choice.node, ex.FUNCTIONS), subjects


def _choices(file: Parsed) -> Iterator[_Choice]:
    """Each place where being equal to a constant leads to another constant."""
    for node in walk(file.root):
        parts = parts_of(node)
        alternatives: list[list[tuple[str, Node]]] = []
        if node.type in _BRANCHES:
            alternatives = _comparisons(ex.field(node, "condition"))
            result = ex.result_of(ex.field(node, "consequence"))
        elif node.type == "conditional_expression":
            alternatives = _comparisons(parts[1])
            result = ex.bare(parts[0])
        elif node.type in ex.PAIRS and len(parts) == 2:
            alternatives = [[("", ex.bare(parts[0]))]]
            result = ex.bare(parts[1])
        elif node.type in ex.CASES and len(parts) > 1:
            switch = ex.around(node, _SWITCHES)
            subject = ex.field(switch, "subject", "value") if switch else None
            alternatives = _comparisons(parts[0])
            if subject is not None:
                alternatives = [[(text_of(subject), parts[0])]]
            steps = [part for part in parts[1:] if part.type != "break_statement"]
            result = ex.result_of(steps[-1]) if steps else None
        else:
            continue
        if result is not None and ex.is_constant(result):
            for compared in alternatives:
                yield _Choice(node, compared, result)


def _comparisons(condition: Node | None) -> list[list[tuple[str, Node]]]:
    """For each way in which the condition can hold, what is then equal to a constant."""
    if condition is None:
        return []
    condition = ex.bare(condition)
    operation = ex.operation(condition)
    if operation is None:
        return []
    left, operator, right = operation
    if operator in ("or", "||"):
        return _comparisons(left) + _comparisons(right)
    if operator in ("and", "&&"):
        together = []
        for way in _comparisons(left) + _comparisons(right):
            together += way
        return [together]
    if operator not in ex.EQUAL and operator != "in":
        return []
    for subject, constant in ((left, right), (right, left)):
        if ex.is_constant(constant) and not ex.is_constant(subject):
            if text_of(subject).startswith("typeof"):
                return []
            return [[(text_of(subject), constant)]]
    return []
