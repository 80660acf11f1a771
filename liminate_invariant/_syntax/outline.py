"""Cuts a file into functions, and those into statements, in a form that ignores layout."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from tree_sitter import Node

from .dialects import DIALECTS
from .languages import Parsed, lines_of, text_of

_SKIPPED = frozenset({"comment", "html_comment", "line_continuation", "string_end"})
_PUNCTUATION = frozenset({*"(){},;'\"\n\0", ""})
"""The shape of the tree says all that these say, and formatters add and remove them."""
_TRANSPARENT = frozenset(
    {"parenthesized_expression", "formal_parameters", "block", "statement_block", "statement_list"}
)
_WHOLE = frozenset({"string_content", "format_specifier", "interpreted_string_literal"})
"""Their children leave out some of their text."""
_BARE = frozenset({"else", "try", "finally", "default", "do", ":", "[", "]"})
"""A line with only these has nothing to run."""
_ESCAPED_QUOTE = re.compile(r"""(\\\\)|\\(['"])""")

Key = tuple[str, ...]


@dataclass(eq=False)
class Statement:
    """A simple statement, or the head of a compound one."""

    node: Node
    depth: int
    exempt: bool
    """Whether no test has to run it."""
    key: list[str] = field(default_factory=list)
    """Its words and its shape."""
    words: dict[int, list[str]] = field(default_factory=dict)
    """By line."""
    inner: list["Statement"] = field(default_factory=list)

    def lines_with_code(self) -> list[int]:
        return [line for line, words in self.words.items() if not _BARE.issuperset(words)]


@dataclass(eq=False)
class Function:
    file: Parsed
    node: Node
    name: str
    outer: "Function | None"
    exempt: bool
    signature: Statement
    statements: list[Statement] = field(default_factory=list)
    """Those of its callbacks too, but not those of the named functions in it."""

    def body_key(self) -> tuple[tuple[int, Key], ...]:
        return tuple((statement.depth, tuple(statement.key)) for statement in self.statements)


@dataclass
class Outline:
    file: Parsed
    functions: list[Function] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    """Those outside any function."""


@dataclass(frozen=True)
class _Place:
    function: Function | None
    statement: Statement
    scope: str = ""
    depth: int = 0
    exempt: bool = False


def outline_of(file: Parsed) -> Outline:
    return _Reader(file).read()


def functions_of(outlines: Iterable[Outline]) -> list[Function]:
    functions = []
    for outline in outlines:
        functions += outline.functions
    return functions


class _Reader:
    def __init__(self, file: Parsed) -> None:
        self._dialect = DIALECTS[file.family]
        self._outline = Outline(file)
        # Generated code can nest deeper than Python's recursion limit, so this stack is used
        # instead. An entry with None marks the end of a node's children.
        self._waiting: list[tuple[Node | None, _Place]] = []

    def read(self) -> Outline:
        file = self._outline.file
        exempt = self._dialect.is_exempt_file(file)
        self._descend(file.root, _Place(None, Statement(file.root, 0, exempt), exempt=exempt))
        while self._waiting:
            node, place = self._waiting.pop()
            if node is None:
                place.statement.key.append(")")
            else:
                self._visit(node, place)
        return self._outline

    def _visit(self, node: Node, place: _Place) -> None:
        kind = node.type
        if kind in _SKIPPED:
            return
        if not node.is_named:
            if kind not in _PUNCTUATION:
                _add_word(node, place.statement)
            return
        if kind in _TRANSPARENT:
            self._descend(node, place)
            return
        if kind in self._dialect.functions and self._begin_function(node, place):
            return
        if kind.endswith("_statement") or kind in self._dialect.statements:
            if self._dialect.is_prose(node):
                return
            place = self._begin_statement(node, place)
        if not node.child_count or kind in _WHOLE or _is_quoted(node):
            _add_word(node, place.statement)
            return
        scope = self._dialect.scope_name(node)
        if scope:
            place = replace(place, scope=f"{place.scope}{scope}.")
        place.statement.key.append(f"({kind}")
        self._waiting.append((None, place))
        self._descend(node, place)

    def _descend(self, node: Node, place: _Place) -> None:
        self._waiting += [(child, place) for child in reversed(node.children)]

    def _begin_statement(self, node: Node, place: _Place) -> _Place:
        exempt = place.exempt or self._dialect.is_exempt(node) or self._dialect.only_raises(node)
        statement = Statement(node, place.depth, exempt)
        place.statement.inner.append(statement)
        owner = place.function or self._outline
        owner.statements.append(statement)
        return _Place(place.function, statement, place.scope, place.depth + 1, exempt)

    def _begin_function(self, node: Node, place: _Place) -> bool:
        body = node.child_by_field_name("body")
        if body is None:
            return False
        name = self._dialect.function_name(node, nested=place.function is not None)
        if name is None:
            return False
        exempt = place.exempt or self._dialect.is_exempt(node)
        signature = Statement(node, 0, True)
        if place.statement.node.type == "decorated_definition":
            signature.key += place.statement.key
        name = place.scope + name
        function = Function(self._outline.file, node, name, place.function, exempt, signature)
        self._outline.functions.append(function)

        head = _Place(function, signature, f"{name}.", exempt=exempt)
        inside = head
        if body.type not in ("block", "statement_block"):
            inside = self._begin_statement(body, head)
        for child in reversed(node.children):
            if child == body:
                self._waiting.append((child, inside))
            else:
                self._waiting.append((child, head))
        return True


def _is_quoted(node: Node) -> bool:
    """Whether it is a string that means the same in either kind of quotes."""
    return node.type == "string" and node.child_count > 0 and node.children[0].type in ("'", '"')


def _add_word(node: Node, statement: Statement) -> None:
    word = text_of(node).replace("\r\n", "\n")
    if node.type == "string_start":
        word = word.rstrip("'\"").lower().replace("u", "") + '"'
    elif _is_quoted(node):
        word = '"' + _ESCAPED_QUOTE.sub(r"\1\2", word[1:-1])
    elif node.type == "string_content":
        word = _ESCAPED_QUOTE.sub(r"\1\2", word)
    elif node.type == "jsx_text":
        word = " ".join(word.split())
    statement.key.append(word)
    statement.words.setdefault(lines_of(node).start, []).append(word)
