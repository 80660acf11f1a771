"""Functions in JavaScript and TypeScript."""

import re

from tree_sitter import Node

from ..languages import Parsed, lines_of, text_of, tokens
from ..records import Splice
from .base import UNFINISHED, Dialect, body_of, comments_like, field_text

_IGNORE = re.compile(
    r"\b(?:istanbul|[cv]8|node:coverage)\s+(?:ignore\s+)?"
    r"(next|if|else|file|start|stop|disable|enable)\b(?:\s+(\d{1,6}))?"
)
_DECLARED = ("function_declaration", "generator_function_declaration", "method_definition")
_CLASSES = ("class_declaration", "abstract_class_declaration", "class")
_WRAPPERS = ("parenthesized_expression", "as_expression", "satisfies_expression")
_NAME_FIELDS = {
    "variable_declarator": "name",
    "assignment_expression": "left",
    "pair": "key",
    "field_definition": "property",
    "public_field_definition": "name",
}
"""The nodes that give a value a name, and where each has that name."""
_NOTHING: tuple[list[str], ...] = ([], ["undefined"], ["void", "0"])


class JavaScript(Dialect):
    functions = frozenset(
        {*_DECLARED, "function_expression", "generator_function", "arrow_function"}
    )
    handlers = frozenset({"catch_clause", "switch_case"})
    statements = handlers | {
        "lexical_declaration",
        "variable_declaration",
        "class_declaration",
        "abstract_class_declaration",
        "enum_declaration",
        "interface_declaration",
        "type_alias_declaration",
        "else_clause",
        "finally_clause",
        "switch_default",
    }
    platform = re.compile(r"\b(process\.(platform|versions?|arch)|os\.(platform|type|arch))\b")

    def function_name(self, node: Node, nested: bool) -> str | None:
        if node.type in _DECLARED:
            return field_text(node, "name")
        holder = _holder(node)
        if holder.type == "variable_declarator":
            return field_text(holder, "name")
        if nested:
            return None
        return _given_name(holder) or field_text(node, "name") or _describe(holder)

    def scope_name(self, node: Node) -> str:
        if node.type in _CLASSES:
            return field_text(node, "name") or _given_name(_holder(node))
        if node.type == "object":
            return _given_name(_holder(node))
        return ""

    def base_classes(self, method: Node) -> list[str]:
        above = _holder(method).prev_named_sibling
        if above is None or above.type != "class_heritage":
            return []
        return tokens(above)

    def is_override(self, method: Node) -> bool:
        return any(child.type == "override_modifier" for child in method.children)

    def only_raises(self, statement: Node) -> bool:
        return statement.type == "throw_statement"

    def is_exempt(self, node: Node) -> bool:
        if node.type == "if_statement":
            return self.asks_platform(node.child_by_field_name("condition"))
        if node.type == "switch_statement":
            return self.asks_platform(node.child_by_field_name("value"))
        if node.type == "method_definition":
            return _is_abstract(node)
        return node.type in ("interface_declaration", "type_alias_declaration")

    def ignored_lines(self, file: Parsed) -> list[range]:
        found = []
        end = lines_of(file.root).stop
        for comment, match in reversed(comments_like(_IGNORE, file)):
            kind, count = match.groups()
            own = lines_of(comment)
            if kind in ("stop", "enable"):
                end = own.stop
            elif kind in ("start", "disable"):
                found.append(range(own.start, end))
            elif kind == "file":
                found.append(range(own.start, lines_of(file.root).stop))
            elif count:
                found.append(range(own.stop, own.stop + int(count)))
            else:
                found.append(_lines_after(comment, kind))
        return found

    def is_stub(self, function: Node) -> bool:
        body = body_of(function)
        # An empty callback is a way to ignore something, and an empty constructor still constructs.
        if function.type not in _DECLARED and _holder(function).type == "arguments":
            return False
        if body.type != "statement_block":
            return tokens(body) in _NOTHING
        code = self.code_in(body)
        if not code and field_text(function, "name") == "constructor":
            return False
        return all(_does_nothing(statement) for statement in code)

    def emptied(self, file: Parsed, function: Node) -> Splice | None:
        body = body_of(function)
        typed = file.path.endswith((".ts", ".tsx", ".cts", ".mts"))
        # In TypeScript the old body stays as dead code, so that its types and imports still check.
        if body.type != "statement_block":
            nothing = "undefined"
            if typed:
                nothing = f"(true as boolean) ? (undefined as never) : ({text_of(body)})"
            return Splice(file.content, body.start_byte, body.end_byte, nothing)
        code = self.code_in(body)
        start = body.start_byte + 1
        is_constructor = field_text(function, "name") == "constructor"
        if is_constructor:
            for index, statement in enumerate(code):
                if tokens(statement)[:2] == ["super", "("]:
                    start = statement.end_byte
                    code = code[index + 1 :]
                    break
        if not code and not self.is_stub(function):
            return None
        if not typed:
            return Splice(file.content, start, body.end_byte - 1, "")
        leave = "return undefined as never"
        if any(child.type == "set" for child in function.children):
            leave = "return"
        return Splice(file.content, start, start, f"; if (true as boolean) {leave};")


def _holder(node: Node) -> Node:
    holder = node.parent
    while holder is not None and holder.type in _WRAPPERS:
        holder = holder.parent
    return holder or node


def _given_name(holder: Node) -> str:
    if holder.type == "export_statement":
        return "default"
    if holder.type not in _NAME_FIELDS:
        return ""
    return field_text(holder, _NAME_FIELDS[holder.type]).strip("'\"")


def _describe(holder: Node) -> str:
    """A name for a callback that has no function around it."""
    call = holder.parent
    if holder.type != "arguments" or call is None:
        return "(anonymous)"
    given = _given_name(_holder(call))
    if given:
        return given
    callee = call.child_by_field_name("function") or call.child_by_field_name("constructor")
    if callee is not None and callee.type == "member_expression":
        callee = callee.child_by_field_name("property")
    if callee is None or callee.children:
        return "(anonymous)"
    return f"(callback of {text_of(callee)})"


def _is_abstract(method: Node) -> bool:
    above = method.prev_named_sibling
    return above is not None and above.type == "comment" and "@abstract" in text_of(above)


def _does_nothing(statement: Node) -> bool:
    if statement.type == "throw_statement":
        return bool(UNFINISHED.search(text_of(statement)))
    if statement.type != "return_statement":
        return False
    return [word for word in tokens(statement)[1:] if word != ";"] in _NOTHING


def _lines_after(comment: Node, kind: str) -> range:
    covered = comment.next_named_sibling
    while covered is not None and covered.type == "comment":
        covered = covered.next_named_sibling
    if covered is not None and kind != "next":
        branch = "consequence" if kind == "if" else "alternative"
        covered = covered.child_by_field_name(branch)
    return lines_of(covered or comment)
