"""Functions in Go."""

import re

from tree_sitter import Node

from ..languages import Parsed, parts_of, text_of, tokens, walk
from ..records import Splice
from .base import UNFINISHED, Dialect, body_of, field_text

_PLATFORMS = (
    "aix|android|darwin|dragonfly|freebsd|illumos|ios|js|linux|netbsd|openbsd|plan9|solaris"
    "|wasip1|windows|zos|386|amd64|arm|arm64|ppc64|ppc64le|riscv64|s390x|wasm"
)
_PLATFORM_FILE = re.compile(rf"_({_PLATFORMS})\.go$")
_PLATFORM_TAG = re.compile(rf"//\s*(go:|\+)build\b.*\b({_PLATFORMS}|unix|go1\.\d+)\b")
_ERROR = re.compile(
    r"(\w+\.)?(err|\w+Err|[eE]rr[A-Z]\w*)$|(fmt\.Errorf|errors\.(New|Errorf|Join|Wrapf?))\("
)
_ZERO = re.compile(r'nil|false|0|""|[\w.]+\{\}')


class Go(Dialect):
    functions = frozenset({"function_declaration", "method_declaration", "func_literal"})
    handlers = frozenset({"expression_case", "type_case", "communication_case"})
    statements = handlers | {
        "default_case",
        "short_var_declaration",
        "var_declaration",
        "const_declaration",
        "type_declaration",
    }
    platform = re.compile(r"\bruntime\.(GOOS|GOARCH|Version)\b")

    def function_name(self, node: Node, nested: bool) -> str | None:
        if node.type == "func_literal":
            if nested:
                return None
            return _literal_name(node)
        name = field_text(node, "name")
        receiver = node.child_by_field_name("receiver")
        if receiver is not None:
            for part in walk(receiver):
                if part.type == "type_identifier":
                    return f"{text_of(part)}.{name}"
        return name

    def code_in(self, block: Node) -> list[Node]:
        parts = parts_of(block)
        if parts and parts[0].type == "statement_list":
            block = parts[0]
        return super().code_in(block)

    def only_raises(self, statement: Node) -> bool:
        if statement.type == "expression_statement":
            return text_of(statement).startswith("panic(")
        values = _returned(statement)
        if not values or not _ERROR.match(text_of(values[-1])):
            return False
        return not any("(" in tokens(value) for value in values[:-1])

    def is_exempt(self, node: Node) -> bool:
        if node.type == "if_statement":
            return self.asks_platform(node.child_by_field_name("condition"))
        if node.type in ("expression_switch_statement", "expression_case"):
            return self.asks_platform(node.child_by_field_name("value"))
        if node.type == "method_declaration":
            # A private, empty method such as `isNode()` only declares that a type is of a kind.
            is_private = field_text(node, "name")[:1].islower()
            takes_nothing = field_text(node, "parameters") == "()"
            return is_private and takes_nothing and field_text(node, "body") == "{}"
        return node.type in ("const_declaration", "type_declaration")

    def is_exempt_file(self, file: Parsed) -> bool:
        if _PLATFORM_FILE.search(file.path):
            return True
        comments = [node for node in file.root.children if node.type == "comment"]
        return any(_PLATFORM_TAG.match(text_of(comment)) for comment in comments)

    def is_stub(self, function: Node) -> bool:
        body = body_of(function)
        if self._returns_zero(body):
            return bool(UNFINISHED.search(text_of(body)))
        for statement in self.code_in(body):
            unfinished = self.only_raises(statement) and UNFINISHED.search(text_of(statement))
            if not unfinished and tokens(statement) != ["return"]:
                return False
        return True

    def emptied(self, file: Parsed, function: Node) -> Splice | None:
        body = body_of(function)
        if self._returns_zero(body):
            return None
        # The old body stays behind an early return, so its imports are still used.
        start = body.start_byte + 1
        leave = " if true { return };"
        result = function.child_by_field_name("result")
        if result is None:
            return Splice(file.content, start, start, leave)
        # A bare return gives zero values once the results have names.
        results = [result]
        if result.type == "parameter_list":
            results = parts_of(result)
            if any(field_text(one, "name") for one in results):
                return Splice(file.content, start, start, leave)
        named = ", ".join(f"_ {text_of(one)}" for one in results)
        return Splice(file.content, result.start_byte, start, f"({named}) {{{leave}")

    def _returns_zero(self, body: Node) -> bool:
        code = self.code_in(body)
        if len(code) != 1:
            return False
        values = _returned(code[0])
        return bool(values) and all(_ZERO.fullmatch(text_of(value)) for value in values)

    def is_directive(self, comment: Node) -> bool:
        return text_of(comment).startswith(("//go:", "// +build", "//export "))


def _returned(statement: Node) -> list[Node]:
    if statement.type != "return_statement":
        return []
    values = []
    for expression_list in parts_of(statement):
        values += parts_of(expression_list)
    return values


def _literal_name(literal: Node) -> str:
    """The variable that holds it, and the keys that lead to it, as in `root.Run`."""
    names = []
    node = literal.parent
    while node is not None:
        if node.type == "keyed_element":
            names.append(text_of(node.children[0]).strip('"'))
        elif node.type == "var_spec":
            names.append(field_text(node, "name"))
        node = node.parent
    return ".".join(reversed(names)) or "(anonymous)"
