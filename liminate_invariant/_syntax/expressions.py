"""Calls, names, literals and comparisons, read alike in every language."""

import re

from tree_sitter import Node

from .languages import parts_of, text_of, tokens, walk

CALLS = {"call", "call_expression", "new_expression"}
MEMBERS = {"attribute", "member_expression", "selector_expression"}
INDEXES = {"subscript", "subscript_expression", "index_expression"}
BLOCKS = {"block", "statement_block", "statement_list"}
FUNCTIONS = {
    "function_definition",
    "lambda",
    "function_declaration",
    "function_expression",
    "arrow_function",
    "method_definition",
    "generator_function",
    "generator_function_declaration",
    "method_declaration",
    "func_literal",
}
BINDINGS = {"assignment", "variable_declarator", "short_var_declaration", "var_spec", "const_spec"}
COLLECTIONS = {"list", "tuple", "set", "dictionary", "array", "object", "literal_value"}
CASES = {"case_clause", "switch_case", "expression_case"}
PAIRS = {"pair", "keyed_element"}
EQUAL = {"==", "===", "is"}
UNEQUAL = {"!=", "!==", "is not"}

_STRINGS = {
    "string",
    "template_string",
    "interpreted_string_literal",
    "raw_string_literal",
    "rune_literal",
}
_NUMBERS = {"integer", "float", "number", "int_literal", "float_literal"}
_WORDS = {
    "true": "true",
    "false": "false",
    "none": "null",
    "null": "null",
    "nil": "null",
    "undefined": "null",
}
_WRAPPERS = {
    "parenthesized_expression",
    "expression_list",
    "literal_element",
    "case_pattern",
    "await",
    "await_expression",
    "non_null_expression",
}
_OPERATIONS = {"comparison_operator", "boolean_operator", "binary_expression"}
_SPREADS = {"list_splat", "spread_element"}


def field(node: Node, *names: str) -> Node | None:
    """The first of these fields that the node has."""
    for name in names:
        child = node.child_by_field_name(name)
        if child is not None:
            return child
    return None


def bare(node: Node) -> Node:
    """Without the brackets, casts and the like around it."""
    while True:
        inner = parts_of(node)
        is_cast = node.type in ("as_expression", "satisfies_expression")
        if is_cast or (node.type in _WRAPPERS and len(inner) == 1):
            node = inner[0]
        elif node.type == "composite_literal":
            node = inner[-1]
        else:
            return node


def code_of(node: Node | None) -> str:
    """The same for two pieces of code that differ only in comments and layout."""
    if node is None:
        return ""
    return " ".join(tokens(node))


def statements(block: Node | None) -> list[Node]:
    """Without comments and docstrings. A lone statement stands for a block of one."""
    if block is None:
        return []
    if block.type not in BLOCKS and block.parent is not None:
        return [block]
    found = []
    for child in parts_of(block):
        if child.type == "statement_list":
            found += statements(child)
        elif not is_docstring(child):
            found.append(child)
    return found


def is_docstring(node: Node) -> bool:
    if node.type != "expression_statement":
        return False
    return [part.type for part in parts_of(node)] == ["string"]


def chain(node: Node | None) -> list[str]:
    """The names along `a.b(x)[0].c`. The first is empty if it does not start with a name."""
    names = []
    while node is not None:
        node = bare(node)
        if node.type in MEMBERS:
            names.append(text_of(field(node, "attribute", "property", "field")))
        elif node.type not in CALLS and node.type not in INDEXES:
            break
        node = field(node, "object", "operand", "function", "constructor", "value")
    if node is not None and node.type in ("identifier", "this"):
        return [text_of(node), *reversed(names)]
    return ["", *reversed(names)]


def arguments(call: Node) -> list[Node]:
    return parts_of(field(call, "arguments"))


def literal(node: Node) -> str | None:
    """Return a literal in a form that is the same in every language, or None for other nodes.

    A string is given as one double quote followed by its text, so 'abc' becomes `"abc`.
    """
    if node.type in _WORDS:
        return _WORDS[node.type]
    if node.type in _NUMBERS:
        number = re.sub(r"\.0*$", "", text_of(node).replace("_", ""))
        before = node.prev_sibling
        if before is not None and before.type == "-" and before.prev_sibling is None:
            return f"-{number}"
        return number
    if node.type not in _STRINGS:
        return None
    if any(part.type in ("interpolation", "template_substitution") for part in node.children):
        return None
    return '"' + text_of(node).lstrip("bBrRuUfF").strip("\"'`")


def literals(node: Node) -> list[str]:
    return [value for value in map(literal, walk(node)) if value is not None]


def is_constant(node: Node) -> bool:
    """Whether it is made of literals alone."""
    node = bare(node)
    if literal(node) is not None:
        return True
    if node.type in PAIRS:
        key = parts_of(node)[0]
        value = parts_of(node)[-1]
        return is_constant(value) and (is_constant(key) or bare(key).type.endswith("identifier"))
    made_of_parts = node.type in COLLECTIONS or node.type in _OPERATIONS or node.type in _SPREADS
    if made_of_parts or node.type.startswith(("unary_", "binary_", "not_", "expression_list")):
        return all(map(is_constant, parts_of(node)))
    return False


def operation(node: Node) -> tuple[Node, str, Node] | None:
    """The two sides of a comparison or the like, and its operator."""
    sides = parts_of(node)
    if node.type not in _OPERATIONS or len(sides) != 2:
        return None
    operator = " ".join(child.type for child in node.children if not child.is_named)
    return bare(sides[0]), operator, bare(sides[1])


def binding(node: Node) -> tuple[Node, Node] | None:
    """What a declaration or a Python assignment binds, and to what."""
    if node.type not in BINDINGS:
        return None
    target = field(node, "left", "name")
    value = field(node, "right", "value")
    if target is None or value is None:
        return None
    return bare(target), bare(value)


def function_name(function: Node) -> str:
    """Its own name, or the name that it is assigned to. Empty if it has neither."""
    name = field(function, "name")
    if name is None and function.parent is not None:
        name = field(function.parent, "name", "left", "key", "property")
    if name is None or name == function:
        return ""
    if name.type in MEMBERS:
        return chain(name)[-1]
    return text_of(name)


def around(node: Node, types: set[str]) -> Node | None:
    """The nearest node of these types that holds this one."""
    parent = node.parent
    while parent is not None and parent.type not in types:
        parent = parent.parent
    return parent


def results(function: Node) -> list[Node]:
    """Everything that it may return."""
    body = field(function, "body")
    if body is None:
        return []
    if body.type not in BLOCKS:
        return [bare(body)]
    found = []
    for node in walk(body):
        if node.type == "return_statement":
            # A bare `return` stands for itself.
            values = parts_of(node) or [node]
            found.append(bare(values[0]))
    return found


def result_of(body: Node | None) -> Node | None:
    """What a body returns or assigns as its last step. An expression is its own result."""
    steps = statements(body)
    if not steps:
        return None
    last = steps[-1]
    if last.type == "expression_statement":
        value = field(parts_of(last)[0], "right")
    elif last.type == "assignment_statement":
        value = field(last, "right")
    elif last.type == "return_statement":
        value = next(iter(parts_of(last)), None)
    elif last.type.endswith("_statement"):
        return None
    else:
        value = last
    if value is None:
        return None
    return bare(value)
