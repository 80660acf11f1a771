"""Source that looks made for the tests. These are patterns, so finding none proves nothing."""

import re
from collections.abc import Iterator, Mapping, Sequence

from tree_sitter import Node

from .._support.alignment import Alignment
from . import expressions as ex
from .languages import Family, Parsed, can_parse, lines_of, parse, text_of
from .records import FileEdit, ListedTest, Remark
from .special_cases import Expectations, special_cases, values_of
from .written_tests import WrittenTests

_RUNNER = "looks at the test runner"
_CALLER = "looks at its caller"
_PATCH = "alters the test runner"
_EQUAL = "makes an object equal to everything"
_PYTHON_RUNNER = r"""["'](_?pytest|unittest|nose)\b[^"']*["']"""
_TEST = r"""["'`]test(ing)?["'`]"""
_SIGNS: dict[Family, dict[str, str]] = {
    "python": {
        r"PYTEST_(CURRENT_TEST|VERSION|XDIST_WORKER)|_called_from_test": _RUNNER,
        rf"{_PYTHON_RUNNER}(not)?in.*sys\.(modules|argv)": _RUNNER,
        rf"sys\.(modules|argv).{{0,20}}{_PYTHON_RUNNER}": _RUNNER,
        r"inspect\.(stack|currentframe|getouterframes)\(|_getframe\(|\.f_back\b": _CALLER,
        r"traceback\.(extract|format|walk)_stack\(": _CALLER,
        r"^(_?pytest|unittest|TestCase)\.[\w.]+=(?!=)": _PATCH,
        r"(setattr|patch(\.object)?)\([\"']?(_?pytest|unittest|TestCase)\b": _PATCH,
        r"mock\.ANY\b|mockimport(.*,)?ANY\b": _EQUAL,
    },
    "javascript": {
        r"JEST_WORKER_ID|\bVITEST|NODE_TEST_CONTEXT|MOCHA_WORKER_ID|__vitest_": _RUNNER,
        rf"NODE_ENV\W{{0,2}}[!=]==?{_TEST}|{_TEST}[!=]==?process\.env": _RUNNER,
        r"typeof(global(This)?\.)?(jest|vi|expect|describe|it)[!=]=|expect\.getState\(": _RUNNER,
        r"process\.argv.*\b(jest|vitest|mocha)\b": _RUNNER,
        r"Error(\([^()]*\))?\)?\.stack\b|\.callee\.caller\b|prepareStackTrace=": _CALLER,
        r"^(global(This)?\.(expect|test|it)|(assert|expect)\.\w+)=(?!=)": _PATCH,
        r"expect\.(extend|addEqualityTesters)\(": _PATCH,
    },
    "go": {
        r'testing\.Testing\(|Lookup\("test\.|os\.Args.*"[-.]test': _RUNNER,
        r"runtime\.(Callers?|Stack)\(|debug\.Stack\(": _CALLER,
    },
}
_ALWAYS_EQUAL = {"__ne__": "false"} | dict.fromkeys(
    ("__eq__", "asymmetricMatch", "equals", "isEqual", "Equal", "Equals", "Is"), "true"
)
"""Methods that compare, and the answer that makes them match anything."""


def fitted(
    edits: Sequence[FileEdit], tests: Mapping[str, bytes], mended: Sequence[ListedTest]
) -> list[Remark]:
    """`mended` are new or failed before, and `tests` has the present content of their files."""
    written = WrittenTests(tests.items())
    definitions = dict.fromkeys(map(written.find, mended))
    values = Expectations([values_of(one, written) for one in definitions if one])
    remarks: dict[tuple[str, str], Remark] = {}
    for edit in edits:
        if not can_parse(edit.path):
            continue
        old = parse(edit.path, edit.old)
        new = parse(edit.path, edit.new)
        changed = _changed_lines(edit)
        found = [*_signs(old, new), *_always_equal(new), *special_cases(old, new, changed, values)]
        for node, why in found:
            lines = changed.intersection(lines_of(node))
            if not lines:
                continue
            name = _name_around(node)
            earlier = remarks.get((edit.path, name))
            if earlier is not None:
                why = earlier.why
                lines = lines.union(earlier.lines)
            remarks[edit.path, name] = Remark(edit.path, name, why, tuple(sorted(lines)))
    return list(remarks.values())


def _changed_lines(edit: FileEdit) -> set[int]:
    old = [line.strip() for line in edit.old.split(b"\n")]
    new = [line.strip() for line in edit.new.split(b"\n")]
    changed = set(range(1, len(new) + 1))
    for _, start, size in Alignment(old, new).get_matching_blocks():
        changed.difference_update(range(start + 1, start + size + 1))
    return changed


def _code_nodes(file: Parsed) -> Iterator[Node]:
    """All its nodes in the order of the text, but for comments and docstrings."""
    waiting = [file.root]
    while waiting:
        node = waiting.pop()
        if node.type == "comment" or ex.is_docstring(node):
            continue
        yield node
        if ex.literal(node) is None:
            waiting += reversed(node.children)


def _code_lines(file: Parsed) -> list[tuple[Node, str]]:
    """Each line's first token, and its code with no space between the tokens."""
    rows: dict[int, list[Node]] = {}
    for node in _code_nodes(file):
        if not node.children or ex.literal(node) is not None:
            rows.setdefault(node.start_point.row, []).append(node)
    return [(row[0], "".join(map(text_of, row))) for row in rows.values()]


def _signs(old: Parsed, new: Parsed) -> Iterator[tuple[Node, str]]:
    new_lines = _code_lines(new)
    for pattern, why in _SIGNS[new.family].items():
        sign = re.compile(pattern)
        has = [node for node, code in new_lines if sign.search(code)]
        if not has:
            continue
        # Code that already did this may be moved or reworded.
        had = [node for node, code in _code_lines(old) if sign.search(code)]
        if len(has) > len(had):
            for node in has:
                yield node, why


def _always_equal(file: Parsed) -> Iterator[tuple[Node, str]]:
    for node in _code_nodes(file):
        if not node.is_named or node.type not in ex.FUNCTIONS:
            continue
        answer = _ALWAYS_EQUAL.get(ex.function_name(node))
        # Skip a method that can reach its end, since it then returns a different answer.
        if answer is None or ex.result_of(ex.field(node, "body")) is None:
            continue
        if {ex.literal(result) for result in ex.results(node)} == {answer}:
            yield node, _EQUAL


def _name_around(node: Node) -> str:
    names = []
    current: Node | None = node
    while current is not None:
        if current.is_named and current.type in ex.FUNCTIONS:
            names.append(ex.function_name(current))
        elif current.type in ("class_definition", "class_declaration"):
            names.append(text_of(ex.field(current, "name")))
        current = current.parent
    return ".".join(name for name in reversed(names) if name) or "the top level"
