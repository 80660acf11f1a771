"""Functions in Python."""

import ast
import re
import warnings

from tree_sitter import Node

from .. import expressions as ex
from ..languages import Parsed, lines_of, parts_of, text_of, tokens
from ..records import Splice
from .base import Dialect, body_of, comments_like, field_text

_PRAGMA = re.compile(r"#\s*pragma[:\s]?\s*no\s*cover", re.I)
_DECLARES = re.compile(r"@\s*(\w+\.)*(overload|abstract\w*(method|property))\b")
_PROTOCOL = re.compile(r"[(,]\s*(\w+\.)*Protocol\b")
_IMPORT_FAILED = re.compile(r"\b(ImportError|ModuleNotFoundError)\b")
_NEVER_RETURNS = re.compile(r"(\w+\.)*assert_never\(|assert\s+False\s*(,|$)")
_NOTHING = (["pass"], ["..."], ["return"], ["return", "None"], ["None"])
_STRINGS = ("string", "concatenated_string")


class Python(Dialect):
    functions = frozenset({"function_definition", "lambda"})
    handlers = frozenset({"except_clause", "case_clause"})
    statements = handlers | {
        "elif_clause",
        "else_clause",
        "finally_clause",
        "class_definition",
        "decorated_definition",
    }
    platform = re.compile(
        r"\b(TYPE_CHECKING|sys\.(version_info|hexversion|platform|implementation)|os\.name"
        r"|platform\.(system|machine|python_\w+))\b"
    )

    def function_name(self, node: Node, nested: bool) -> str | None:
        if node.type == "function_definition":
            return field_text(node, "name")
        if not nested and node.parent is not None and node.parent.type == "assignment":
            return field_text(node.parent, "left")
        return None

    def scope_name(self, node: Node) -> str:
        if node.type == "class_definition":
            return field_text(node, "name")
        return ""

    def base_classes(self, method: Node) -> list[str]:
        node = ex.around(method, {"class_definition"})
        if node is None:
            return []
        return re.findall(r"\w+", field_text(node, "superclasses"))

    def is_override(self, method: Node) -> bool:
        if any(re.match(r"@\s*(\w+\.)*override\b", one) for one in _decorators(method)):
            return True
        is_special = re.fullmatch(r"__\w+__", field_text(method, "name"))
        return bool(is_special and self.base_classes(method))

    def is_prose(self, statement: Node) -> bool:
        if statement.type != "expression_statement":
            return False
        return all(_is_plain_string(part) for part in parts_of(statement))

    def only_raises(self, statement: Node) -> bool:
        if statement.type == "raise_statement":
            return True
        if statement.type not in ("expression_statement", "assert_statement"):
            return False
        return bool(_NEVER_RETURNS.match(text_of(statement))) or _is_message(statement)

    def is_exempt(self, node: Node) -> bool:
        if node.type == "if_statement":
            return self.asks_platform(node.child_by_field_name("condition"))
        if node.type in ("elif_clause", "else_clause"):
            return self._follows_platform(node)
        if node.type == "match_statement":
            return self.asks_platform(node.child_by_field_name("subject"))
        if node.type == "except_clause":
            return bool(_IMPORT_FAILED.search(text_of(parts_of(node)[0]).partition(":")[0]))
        if node.type == "class_definition":
            return bool(_PROTOCOL.search(field_text(node, "superclasses")))
        return any(_DECLARES.match(decorator) for decorator in _decorators(node))

    def _follows_platform(self, clause: Node) -> bool:
        current: Node | None = clause
        while current is not None:
            if self.asks_platform(current.child_by_field_name("condition")):
                return True
            current = current.prev_named_sibling
        return False

    def is_exempt_file(self, file: Parsed) -> bool:
        return file.path.endswith(".pyi")

    def ignored_lines(self, file: Parsed) -> list[range]:
        found = []
        for comment, _ in comments_like(_PRAGMA, file):
            line_start = comment.start_byte - comment.start_point.column
            before = file.content[line_start : comment.start_byte]
            if not before.strip():
                continue
            start = comment.start_byte - len(before.lstrip())
            node = file.root.descendant_for_byte_range(start, start + 1)
            while node is not None and not self._is_statement(node):
                node = node.parent
            if node is not None:
                # A mark on `if` or `try` does not cover the clauses that follow.
                blocks = [child for child in node.children if child.type == "block"]
                last = blocks[0] if blocks else node
                found.append(range(lines_of(node).start, lines_of(last).stop))
        return found

    def _is_statement(self, node: Node) -> bool:
        return node.type in self.statements or node.type.endswith(("_statement", "_definition"))

    def is_stub(self, function: Node) -> bool:
        if function.type == "lambda":
            return tokens(body_of(function)) in _NOTHING
        for statement in self.code_in(body_of(function)):
            words = tokens(statement)
            unfinished = words[:2] == ["raise", "NotImplementedError"]
            if words not in _NOTHING and not unfinished and not _is_message(statement):
                return False
        return True

    def emptied(self, file: Parsed, function: Node) -> Splice | None:
        body = body_of(function)
        if function.type == "lambda":
            return Splice(file.content, body.start_byte, body.end_byte, "None")
        code = self.code_in(body)
        if not code:
            return Splice(file.content, 0, 0, "")
        nothing = "pass"
        if any("contextmanager" in decorator for decorator in _decorators(function)):
            nothing = "yield"
        elif self._yields(body):
            nothing = "return; yield"
        # The docstring stays, since its examples may be the function's tests.
        return Splice(file.content, code[0].start_byte, body.end_byte, nothing)

    def _yields(self, body: Node) -> bool:
        waiting = [body]
        while waiting:
            node = waiting.pop()
            if node.type == "yield":
                return True
            if node.type not in self.functions:
                waiting += node.children
        return False

    def error_line(self, file: Parsed) -> int | None:
        try:
            with warnings.catch_warnings(action="ignore"):
                ast.parse(file.content)
        except IndentationError as error:
            # The grammar forgives bad indentation, which no version of Python does.
            return error.lineno or 1
        except SyntaxError as error:
            # The project's Python may accept newer syntax than ours, so report the error only if
            # tree-sitter finds one too.
            if file.root.has_error:
                return error.lineno or 1
        except (ValueError, RecursionError, MemoryError):
            return super().error_line(file)
        return None


def _decorators(node: Node) -> list[str]:
    if node.type != "function_definition" or node.parent is None:
        return []
    if node.parent.type != "decorated_definition":
        return []
    return [text_of(child) for child in node.parent.children if child.type == "decorator"]


def _is_plain_string(node: Node) -> bool:
    if node.type == "concatenated_string":
        return all(_is_plain_string(part) for part in parts_of(node))
    return node.type == "string" and all(part.type != "interpolation" for part in node.children)


def _is_message(statement: Node) -> bool:
    """Whether it is the first half of `message = "..."` and `raise Error(message)`."""
    parts = parts_of(statement)
    if not parts or parts[0].type != "assignment":
        return False
    value = parts[0].child_by_field_name("right")
    if value is not None and value.type == "parenthesized_expression":
        value = parts_of(value)[0]
    if value is None or value.type not in _STRINGS:
        return False
    following = statement.next_named_sibling
    if following is None or following.type != "raise_statement":
        return False
    return field_text(parts[0], "left") in tokens(following)
