"""The questions that each language answers."""

import re
from abc import ABC, abstractmethod

from tree_sitter import Node

from .. import expressions as ex
from ..languages import Parsed, parts_of, text_of, walk
from ..records import Splice

UNFINISHED = re.compile(r"not[ _]?(yet )?implemented|unimplemented|\btodo\b|implement me", re.I)

_STRING = re.compile(r"""(["'`]).*?\1""")
_PLATFORM_FLAG = re.compile(
    r"\b_*(?:(?:IS_|ON_)?(?:WIN(?:32|DOWS)?|MAC(?:_?OS)?|OSX|DARWIN|LINUX|POSIX|CYGWIN|PYPY)"
    r"|(?:IS_)?PY_?[23]\w*"
    r"|(?i:(?:is|on)_?(?:win(?:32|dows)?|mac(?:_?os)?|osx|darwin|linux|posix|pypy)))\b"
)


class Dialect(ABC):
    functions: frozenset[str]
    """The types of the nodes that may be functions."""
    statements: frozenset[str]
    """The types of statements and clauses, besides those that end in `_statement`."""
    handlers: frozenset[str]
    """The types of clauses such as `except` and `case`, which run only for some errors or
    values.
    """
    platform: re.Pattern[str]
    """What a condition reads to learn the version or the platform."""

    @abstractmethod
    def function_name(self, node: Node, nested: bool) -> str | None:
        """None for a callback, which counts with the code around it."""

    def scope_name(self, node: Node) -> str:
        """What a node that is no function, such as a class, adds to the names inside it."""
        return ""

    def base_classes(self, method: Node) -> list[str]:
        """The words that name what a method's class inherits from."""
        return []

    def is_override(self, method: Node) -> bool:
        """Whether the method itself shows that it replaces an inherited one."""
        return False

    def is_prose(self, statement: Node) -> bool:
        """Whether a statement has no effect and is ignored like a comment, as a docstring is."""
        return statement.type == "empty_statement"

    @abstractmethod
    def only_raises(self, statement: Node) -> bool: ...

    @abstractmethod
    def is_exempt(self, node: Node) -> bool:
        """Whether no test has to run anything in this statement, clause or function."""

    def is_exempt_file(self, file: Parsed) -> bool:
        return False

    def ignored_lines(self, file: Parsed) -> list[range]:
        """For each comment that turns coverage off, the lines that it covers."""
        return []

    @abstractmethod
    def is_stub(self, function: Node) -> bool: ...

    @abstractmethod
    def emptied(self, file: Parsed, function: Node) -> Splice | None:
        """Return the edit that empties this function. None if that could change no behaviour."""

    def is_directive(self, comment: Node) -> bool:
        """Whether a comment changes what is built."""
        return False

    def error_line(self, file: Parsed) -> int | None:
        if not file.root.has_error:
            return None
        node = file.root
        while not node.is_error:
            broken = [child for child in node.children if child.has_error]
            if not broken:
                break
            node = broken[0]
        return node.start_point.row + 1

    def asks_platform(self, condition: Node | None) -> bool:
        """Whether every part of a condition is about the platform."""
        if condition is None:
            return False
        waiting = [condition]
        while waiting:
            node = ex.bare(waiting.pop())
            operation = ex.operation(node)
            if operation is not None and operation[1] in ("and", "or", "&&", "||"):
                waiting += [operation[0], operation[2]]
            elif node.children and node.children[0].type in ("not", "!"):
                waiting.append(node.children[-1])
            else:
                code = _STRING.sub("", text_of(node))
                if not (self.platform.search(code) or _PLATFORM_FLAG.search(code)):
                    return False
        return True

    def code_in(self, block: Node) -> list[Node]:
        return [node for node in parts_of(block) if not self.is_prose(node)]


def body_of(function: Node) -> Node:
    body = function.child_by_field_name("body")
    assert body is not None
    return body


def field_text(node: Node, field: str) -> str:
    return text_of(node.child_by_field_name(field))


def comments_like(pattern: re.Pattern[str], file: Parsed) -> list[tuple[Node, re.Match[str]]]:
    if not pattern.search(file.content.decode(errors="replace")):
        return []
    found = []
    for node in walk(file.root):
        if node.type == "comment":
            match = pattern.search(text_of(node))
            if match:
                found.append((node, match))
    return found
