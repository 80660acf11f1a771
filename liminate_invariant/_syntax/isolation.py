"""Whether an edit to a test file can change what happens to the tests in other files."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tree_sitter import Node

from . import expressions as ex
from .languages import Family, Parsed, can_parse, parse, parts_of, text_of, walk
from .records import FileEdit
from .written_tests import is_test_or_group

_ASSIGNMENTS = {
    "assignment",
    "augmented_assignment",
    "delete_statement",
    "assignment_expression",
    "augmented_assignment_expression",
    "update_expression",
    "assignment_statement",
    "inc_statement",
    "dec_statement",
}
_PATTERNS = {
    "pattern_list",
    "tuple_pattern",
    "list_pattern",
    "expression_list",
    "tuple",
    "array_pattern",
    "object_pattern",
    "pair_pattern",
}
_IMPORTS = {"import_statement", "import_from_statement"}
_LOADERS = {"require", "requireActual", "import_module", "__import__", "getPrototypeOf", "type"}
_MUTATORS = {
    *("append", "extend", "insert", "remove", "pop", "popitem", "clear", "update", "setdefault"),
    *("add", "discard", "register", "__setitem__", "__setattr__", "__delitem__"),
    *("push", "unshift", "shift", "splice", "set", "delete"),
}
_ALTER_FIRST_ARGUMENT = {
    *("setattr", "delattr", "setitem", "vars", "delete", "clear", "copy"),
    *("assign", "defineProperty", "defineProperties", "setPrototypeOf", "set", "deleteProperty"),
}
_WRITERS = re.compile(
    r"write_(text|bytes)|(write|append|copy)File(Sync)?|WriteFile|Create|OpenFile|"
    r"copy(2|file|tree)|rename(Sync)?|Rename|symlink(_to|Sync)?"
)
_TEMPORARY = re.compile(r"te?mp", re.IGNORECASE)
_GO_BUILTINS = {
    *("append", "cap", "clear", "close", "copy", "delete", "len", "make", "max", "min", "new"),
    *("panic", "recover", "true", "false", "nil", "error", "string", "int", "bool", "float64"),
}


def keeps_to_itself(edit: FileEdit) -> bool:
    """Whether the edit adds, changes and removes no code that may affect other test files."""
    if not can_parse(edit.path):
        return False
    old = parse(edit.path, edit.old)
    new = parse(edit.path, edit.new)
    if old.root.has_error or new.root.has_error:
        return False
    if new.family == "go" and not _go_shared(old) <= _go_shared(new):
        return False
    # What is taken away counts too, since it may be the line that put things back.
    return _reaching(old) == _reaching(new)


def _reaching(file: Parsed) -> Counter[str]:
    """The code in the file that may reach beyond it."""
    rules = _RULES[file.family]
    found = [node for node in ex.statements(file.root) if not rules.allows(node)]
    shared = _shared_names(file)
    found += [node for node in walk(file.root) if _lasts(node, file, shared)]
    return Counter(map(ex.code_of, found))


def _python_allows(node: Node) -> bool:
    if node.type == "decorated_definition":
        for decorator in map(ex.code_of, parts_of(node)[:-1]):
            if "autouse" in decorator and re.search(r"scope = (?!. (function|class))", decorator):
                return False
        return _python_allows(parts_of(node)[-1])
    if node.type == "function_definition":
        return not re.match("pytest_|(setUp|tearDown)Module|(setup|teardown)_module", _name(node))
    if node.type == "class_definition":
        return all(map(_python_allows, ex.statements(ex.field(node, "body"))))
    if node.type == "if_statement":
        condition = re.sub(r"\W", "", text_of(ex.field(node, "condition")))
        is_never_run = condition in ("__name____main__", "TYPE_CHECKING")
        return is_never_run and not ex.field(node, "alternative")
    if node.type == "expression_statement":
        inner = parts_of(node)[0]
        if inner.type != "assignment":
            return inner.type == "ellipsis"
        for target in _targets(inner):
            if target.type != "identifier" or text_of(target) == "pytest_plugins":
                return False
        return True
    return node.type in _IMPORTS or node.type in ("future_import_statement", "pass_statement")


def _javascript_allows(node: Node) -> bool:
    if node.type == "expression_statement":
        call = ex.bare(parts_of(node)[0])
        names = ex.chain(call)
        is_hook = any(name.startswith(("before", "after")) for name in names)
        return not is_hook and (is_test_or_group(call) or names[1:] == ["todo"])
    if node.type == "import_statement":
        # An import that binds nothing is there for what it does.
        return any(part.type != "string" for part in parts_of(node))
    return node.type.endswith("_declaration") or node.type in ("empty_statement", "hash_bang_line")


def _go_allows(node: Node) -> bool:
    if node.type == "function_declaration":
        return _name(node) not in {"init", "TestMain"} | _GO_BUILTINS
    if node.type == "method_declaration":
        # A method on a type of the source changes which interfaces that type has.
        receiver = [part for part in walk(parts_of(node)[0]) if part.type == "type_identifier"]
        own = {_name(part) for part in walk(node.parent or node) if part.type == "type_spec"}
        return bool(receiver) and text_of(receiver[0]) in own
    if node.type == "import_declaration":
        return not any(part.type == "blank_identifier" for part in walk(node))
    if node.type == "package_clause":
        return True
    declared = {_name(part) for part in walk(node) if part.type.endswith("_spec")}
    return node.type.endswith("_declaration") and declared.isdisjoint(_GO_BUILTINS)


def _go_shared(file: Parsed) -> set[str]:
    """Its helpers and variables, which every test file of the package can use."""
    shared = set()
    for node in ex.statements(file.root):
        is_test = _name(node).startswith(("Test", "Benchmark", "Example", "Fuzz"))
        if not is_test and node.type not in ("package_clause", "import_declaration"):
            shared.add(ex.code_of(node))
    return shared


@dataclass(frozen=True)
class _Rules:
    allows: Callable[[Node], bool]
    """Whether a top-level statement is of a kind that does not affect other test files."""
    globals: frozenset[str]
    lasting_calls: re.Pattern[str]
    """Matches the dotted names of calls whose effects outlive a test, such as `os.chdir`."""


_RULES: dict[Family, _Rules] = {
    "python": _Rules(
        _python_allows,
        frozenset({"__builtins__"}),
        re.compile(
            r"exec|eval|globals|(.*\.)?(reload|MonkeyPatch)|os\.(chdir|putenv|unsetenv)|"
            r"sys\.set\w+|random\.seed|locale\.setlocale|site\.addsitedir"
        ),
    ),
    "javascript": _Rules(
        _javascript_allows,
        frozenset(
            {"global", "globalThis", "window", "process", "console", "require", "module"}
            | {"Object", "Array", "String", "Number", "Function", "Promise", "Error", "RegExp"}
            | {"Math", "JSON", "Date", "Map", "Set", "Symbol", "Intl", "expect"}
        ),
        re.compile(r"eval|Function|process\.chdir|expect\.extend|chai\.use|vm\.runInThisContext"),
    ),
    "go": _Rules(
        _go_allows,
        frozenset(),
        re.compile(r"os\.(Setenv|Unsetenv|Clearenv|Chdir|Exit)|flag\.Set|rand\.Seed"),
    ),
}


def _name(node: Node) -> str:
    return text_of(ex.field(node, "name"))


def _names_in(node: Node | None) -> set[str]:
    if node is None:
        return set()
    kinds = ("identifier", "shorthand_property_identifier_pattern")
    return {text_of(part) for part in walk(node) if part.type in kinds}


def _shared_names(file: Parsed) -> set[str]:
    """The names that it imports, and those that it binds to a part of something imported."""
    shared = set(_RULES[file.family].globals)
    for node in walk(file.root):
        bound = ex.binding(node)
        if node.type in _IMPORTS:
            shared |= _names_in(node)
        elif bound is not None and _is_shared(bound[1], shared):
            target = bound[0]
            if target.type in ex.MEMBERS:
                shared.add(".".join(ex.chain(target)))
            elif target.type not in ex.INDEXES:
                shared |= _names_in(target)
    return shared


def _is_shared(node: Node, shared: set[str]) -> bool:
    """What a call returns is taken to be new, unless the call loads a module or finds a class."""
    node = ex.bare(node)
    while node.type in ex.MEMBERS or node.type in ex.INDEXES:
        names = ex.chain(node)
        if ".".join(names) in shared or names[-1] in ("__class__", "__globals__", "prototype"):
            return True
        node = ex.bare(parts_of(node)[0])
    if node.type in ex.CALLS:
        return ex.chain(node)[-1] in _LOADERS or text_of(ex.field(node, "function")) == "import"
    return text_of(node) in shared


def _targets(node: Node) -> Iterator[Node]:
    left = ex.field(node, "left", "argument")
    waiting = [left] if left else parts_of(node)
    while waiting:
        target = ex.bare(waiting.pop())
        if target.type in _PATTERNS:
            waiting += parts_of(target)
        else:
            yield target


def _lasts(node: Node, file: Parsed, shared: set[str]) -> bool:
    """Whether it alters something that outlives the test."""
    if node.type in ex.CALLS:
        return _call_lasts(node, file, shared)
    is_deletion = node.type == "unary_expression" and node.children[0].type == "delete"
    if node.type not in _ASSIGNMENTS and not is_deletion:
        return False
    for target in _targets(node):
        if file.family == "go":
            if not _is_go_local(target):
                return True
        elif target.type in ex.MEMBERS or target.type in ex.INDEXES:
            if _is_shared(parts_of(target)[0], shared):
                return True
        elif file.family == "javascript" and text_of(target) in _RULES[file.family].globals:
            return True
    return False


def _is_go_local(target: Node) -> bool:
    if target.type == "unary_expression":
        target = parts_of(target)[0]
    name = ex.chain(target)[0]
    holder = ex.around(target, {"function_declaration", "method_declaration", "var_declaration"})
    if name == "_":
        return True
    if holder is None:
        return False
    for node in walk(holder):
        declared: list[Node] = []
        if node.type in ("short_var_declaration", "range_clause"):
            declared = parts_of(ex.field(node, "left"))
        elif node.type in ("var_spec", "parameter_declaration"):
            declared = node.children_by_field_name("name")
        if node.start_byte < target.start_byte and name in map(text_of, declared):
            return True
    return False


def _call_lasts(call: Node, file: Parsed, shared: set[str]) -> bool:
    names = ex.chain(call)
    given = ex.arguments(call)
    callee = ex.field(call, "function")
    if _RULES[file.family].lasting_calls.fullmatch(".".join(names)):
        return True
    if _writes(names[-1], given):
        return not _TEMPORARY.search(text_of(ex.around(call, ex.FUNCTIONS) or call))
    if names[-1] in ("start", "__enter__") and b"patch" in file.content:
        holder = ex.around(call, {"class_definition"}) or ex.around(call, ex.FUNCTIONS) or call
        return "patch" in text_of(holder) and not re.search(r"\.stop(all)?\b", text_of(holder))
    if names[0] == "sinon" and names[-1] in ("stub", "replace", "useFakeTimers"):
        return b"restore" not in file.content
    is_builtin = len(names) == 1 or names[0] in ("Object", "Reflect", "object", "operator")
    if is_builtin and given and names[-1].strip("_") in _ALTER_FIRST_ARGUMENT:
        if file.family == "go":
            return not _is_go_local(given[0])
        return _is_shared(given[0], shared)
    if callee is not None and callee.type in ex.MEMBERS and names[-1] in _MUTATORS:
        return _is_shared(parts_of(callee)[0], shared)
    return False


def _writes(name: str, given: list[Node]) -> bool:
    if name != "open":
        return bool(_WRITERS.fullmatch(name))
    for argument in given:
        for mode in ex.literals(argument):
            if re.fullmatch(r'"[bt]?([wax]|r\+)[bt+]*', mode):
                return True
    return False
