"""Python that replaces an assertion, so that tests check nothing although they read the same."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from . import expressions as ex
from .assertion_counts import OPERANDS
from .languages import walk
from .records import Remark
from .written_tests import WrittenTests

_STANDARD = re.compile(
    r"assert(Not)?(Almost|Count|Dict|List|MultiLine|Sequence|Set|Tuple|Greater|Less)?Equal"
    r"|assert(Not)?(In|IsInstance|Regex)|assertIs(Not)?(None)?|assert(Raises|Warns)(Regex)?"
    r"|assert(True|False|Greater|Less|Logs|NoLogs)|pytest\.(raises|warns|approx|fail)"
)
_SETTERS = {"setattr", "object"}
"""The last names of `setattr`, `monkeypatch.setattr` and `patch.object`."""


def replaced_assertions(old: WrittenTests, new: WrittenTests) -> list[Remark]:
    known = {ex.code_of(node) for _, _, node in _replacements(old)}
    remarks = []
    for path, name, node in _replacements(new):
        if ex.code_of(node) not in known:
            line = node.start_point.row + 1
            remarks.append(Remark(path, name, "is replaced by code that may not fail", (line,)))
    return remarks


def _replacements(tests: WrittenTests) -> Iterator[tuple[str, str, Node]]:
    for file in tests.files:
        if file.family != "python":
            continue
        for node in walk(file.root):
            names = _names_set_by(node)
            for name in {".".join(names[-1:]), ".".join(names[-2:])}:
                if _STANDARD.fullmatch(name) and not _still_checks(node):
                    yield file.path, name, node


def _names_set_by(node: Node) -> list[str]:
    """The names along what the node defines or assigns, such as `self` and `assertEqual`."""
    if node.type == "function_definition":
        return [ex.function_name(node)]
    bound = ex.binding(node)
    if bound:
        return ex.chain(bound[0])
    if node.type == "call" and ex.chain(node)[-1] in _SETTERS:
        given = ex.arguments(node)
        if len(given) > 1:
            attribute = ex.literal(given[1]) or ""
            return [*ex.chain(given[0]), attribute.removeprefix('"')]
    return []


def _still_checks(replacement: Node) -> bool:
    """Whether it is an alias of another assertion, or asserts or raises something itself."""
    bound = ex.binding(replacement)
    if bound and ex.chain(bound[1])[-1].startswith("assert"):
        return True
    for node in walk(replacement):
        if node.type == "raise_statement" or OPERANDS["python"](node) is not None:
            return True
    return False
