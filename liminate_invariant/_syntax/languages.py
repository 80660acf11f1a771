"""The languages that we can parse. Each grammar is loaded when it is first needed."""

import functools
import importlib
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import tree_sitter
from tree_sitter import Node

Family = Literal["python", "javascript", "go"]

_Grammar = tuple[Family, str, str]
"""Its family, its module, and the function there that gives it."""
_JAVASCRIPT: _Grammar = ("javascript", "tree_sitter_javascript", "language")
_TYPESCRIPT: _Grammar = (
    "javascript",
    "tree_sitter_typescript",
    "language_typescript",
)
_GRAMMARS: dict[str, _Grammar] = {
    **dict.fromkeys((".py", ".pyi"), ("python", "tree_sitter_python", "language")),
    **dict.fromkeys((".js", ".jsx", ".cjs", ".mjs"), _JAVASCRIPT),
    **dict.fromkeys((".ts", ".cts", ".mts"), _TYPESCRIPT),
    ".tsx": ("javascript", "tree_sitter_typescript", "language_tsx"),
    ".go": ("go", "tree_sitter_go", "language"),
}


@dataclass(frozen=True)
class Parsed:
    path: str
    content: bytes
    family: Family
    """TypeScript counts as JavaScript."""
    root: Node


def can_parse(path: str) -> bool:
    return posixpath.splitext(path)[1] in _GRAMMARS


@functools.lru_cache(maxsize=256)
def parse(path: str, content: bytes) -> Parsed:
    """For a path that `can_parse`. Broken code gives a tree too, whose root `has_error`."""
    family, module, function = _GRAMMARS[posixpath.splitext(path)[1]]
    tree = tree_sitter.Parser(_language(module, function)).parse(content)
    return Parsed(path, content, family, tree.root_node)


@functools.cache
def _language(module: str, function: str) -> tree_sitter.Language:
    return tree_sitter.Language(getattr(importlib.import_module(module), function)())


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it, in the order of the text."""
    waiting = [node]
    while waiting:
        current = waiting.pop()
        yield current
        waiting += reversed(current.children)


def parts_of(node: Node | None) -> list[Node]:
    """The named children of a node, without its comments."""
    if node is None:
        return []
    return [child for child in node.named_children if child.type != "comment"]


def text_of(node: Node | None) -> str:
    if node is None or node.text is None:
        return ""
    return node.text.decode(errors="replace")


def tokens(node: Node) -> list[str]:
    """What the code says, without its comments and its layout."""
    found = []
    waiting = [node]
    while waiting:
        current = waiting.pop()
        if current.type == "comment":
            continue
        # The children of a string's content are only its escapes.
        if not current.children or current.type == "string_content":
            found.append(text_of(current))
        else:
            waiting += reversed(current.children)
    return found


def lines_of(node: Node) -> range:
    """Counted from 1."""
    return range(node.start_point.row + 1, node.end_point.row + 2)
