"""The tests and helpers that some files define, and which of them a runner's report means."""

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tree_sitter import Node

from . import expressions as ex
from .languages import Family, Parsed, can_parse, parse, parts_of, text_of, walk
from .records import ListedTest

_TEST_CALLS = {"it", "test", "specify", "fit", "xit", "xtest"}
_GROUP_CALLS = {"describe", "context", "suite", "fdescribe", "xdescribe"}
_PLACEHOLDER = re.compile(r"%[a-z#$]|\$\{[^}]*\}|\$[\w.]+")


@dataclass(frozen=True, eq=False)
class Definition:
    file: Parsed
    scope: tuple[str, ...]
    """The classes or groups around it."""
    name: str
    is_test: bool
    node: Node
    """With its decorators, or the whole call that declares it."""
    body: Node

    @property
    def place(self) -> tuple[str, ...]:
        return (self.file.path, *self.scope, self.name)

    @property
    def full_name(self) -> str:
        separator = " " if self.file.family == "javascript" else "."
        return separator.join((*self.scope, self.name))

    @functools.cached_property
    def title(self) -> re.Pattern[str]:
        """Matches a JavaScript test's listed name, which may begin with those of its groups."""
        return re.compile(r"(?:^|\s)" + ".*".join(map(re.escape, self._pieces)) + "$", re.DOTALL)

    @property
    def last_word(self) -> str:
        """The word that ends every name that `title` matches. Empty if that word can vary."""
        words = "\0".join(self._pieces).split()
        if not words or "\0" in words[-1]:
            return ""
        return words[-1]

    @functools.cached_property
    def _pieces(self) -> list[str]:
        """The text of a title around its placeholders."""
        return _PLACEHOLDER.split(re.sub(r"\\(.)", r"\1", self.name).strip())


class WrittenTests:
    """One version of some test files."""

    def __init__(self, contents: Iterable[tuple[str, bytes]]) -> None:
        self.files = [parse(path, content) for path, content in contents if can_parse(path)]
        self.definitions: list[Definition] = []
        for file in self.files:
            self.definitions += _definitions(file)
        self._helpers: dict[str, list[Definition]] = {}
        self._titled: dict[tuple[str, str], list[Definition]] = {}
        """JavaScript's tests by path and last word. Each is also kept under the path ""."""
        for definition in self.definitions:
            if definition.is_test and definition.file.family == "javascript":
                for path in (definition.file.path, ""):
                    self._titled.setdefault((path, definition.last_word), []).append(definition)
            else:
                self._helpers.setdefault(definition.name, []).append(definition)
        self._order = {definition: index for index, definition in enumerate(self.definitions)}

    def find(self, test: ListedTest) -> Definition | None:
        name = function_of(test)
        found = []
        for definition in self._helpers.get(name, ()):
            # A Python test may be inherited from a class in another file.
            if test.file in ("", definition.file.path) or _is_method(definition):
                found.append(definition)
        titled: list[Definition] = []
        for word in ("", *test.name.split()[-1:]):
            titled += self._titled.get((test.file, word), ())
        for definition in sorted(titled, key=self._order.__getitem__):
            if definition.title.search(test.name.strip()):
                found.append(definition)

        def likeness(definition: Definition) -> tuple[bool, int, int]:
            scope = sum(len(part) for part in definition.scope if part in test.key)
            spelled = len(_PLACEHOLDER.sub("", definition.name))
            return definition.file.path == test.file, spelled, scope

        # Of two definitions with one name, the later one holds.
        return max(reversed(found), key=likeness, default=None)

    def helper(self, call: Node, caller: Definition) -> Definition | None:
        """What the call runs, if these files define it."""
        names = ex.chain(call)
        found = []
        for definition in self._helpers.get(names[-1], ()):
            if definition is not caller and definition.file.family == caller.file.family:
                found.append(definition)

        def nearness(definition: Definition) -> tuple[bool, bool]:
            return definition.file is caller.file, definition.scope == caller.scope

        return max(reversed(found), key=nearness, default=None)

    def with_tables(self, definition: Definition) -> list[Node]:
        """Its code, and the lists of cases outside it that it or a loop around it names."""
        mentions = [node for node in walk(definition.node) if node.type == "identifier"]
        outer = definition.node.parent
        while outer is not None:
            if outer.type == "for_in_statement":
                mentions += outer.children_by_field_name("right")
            elif outer.type in ex.CALLS and ex.chain(outer)[-1] == "forEach":
                mentions += parts_of(ex.field(outer, "function"))[:1]
            outer = outer.parent
        tables = (self.table(mention, definition) for mention in mentions)
        return [definition.node, *dict.fromkeys(table for table in tables if table is not None)]

    def table(self, node: Node, user: Definition) -> Node | None:
        """The list of cases that an expression spells out or names."""
        node = ex.bare(node)
        if node.type in ex.CALLS:
            names = ex.chain(node)
            if names[-1] in ("enumerate", "sorted", "items", "entries"):
                sources = ex.arguments(node) or parts_of(ex.field(node, "function"))
                if sources:
                    return self.table(sources[0], user)
            return None
        if node.type in ex.COLLECTIONS or node.type == "expression_list":
            return node
        name = ex.chain(node)[-1]
        for root in (user.node, user.file.root):
            tables = _tables(root, root is user.node)
            if name in tables:
                return tables[name]
        return self._shared_tables.get(name)

    @functools.cached_property
    def _shared_tables(self) -> dict[str, Node]:
        """The tables of all files by name. If two share a name, the earlier file's is kept."""
        found: dict[str, Node] = {}
        for file in reversed(self.files):
            found |= _tables(file.root, False)
        return found


def function_of(test: ListedTest) -> str:
    """Its name without pytest's parameters or Go's subtests."""
    return re.split(r"[\[/]", test.name)[0]


def _is_method(definition: Definition) -> bool:
    return definition.file.family == "python" and bool(definition.scope)


@functools.lru_cache(maxsize=256)
def _tables(root: Node, is_function: bool) -> dict[str, Node]:
    """The collections that a function binds to names, or that a file does outside its tests."""
    found = {}
    waiting = [root]
    while waiting:
        node = waiting.pop()
        bound = ex.binding(node)
        if bound and bound[1].type in ex.COLLECTIONS:
            found[text_of(bound[0])] = bound[1]
        elif is_function or not (_declares(node, _TEST_CALLS) or _is_named_function(node)):
            waiting += reversed(node.named_children)
    # One that starts empty is filled later, so its length is not known.
    return {name: table for name, table in found.items() if parts_of(table)}


def is_test_or_group(node: Node) -> bool:
    return _declares(node, _TEST_CALLS | _GROUP_CALLS)


def _is_named_function(node: Node) -> bool:
    return node.type in ex.FUNCTIONS and bool(ex.function_name(node))


def _declares(node: Node, callees: set[str]) -> bool:
    """Whether it is a call such as `it("title", () => {})`."""
    if node.type != "call_expression" or len(ex.arguments(node)) < 2:
        return False
    names = ex.chain(node)
    if "describe" in names:
        return "describe" in callees
    # Projects name their own variants, as in `testOnWindows = isWindows ? test : test.skip`.
    variant = re.match("(test|it|describe)[A-Z]", names[0])
    given = ex.arguments(node)
    if variant and "string" in given[0].type and given[1].type in ex.FUNCTIONS:
        return variant[1] in callees
    return names[0] in callees or (names[0] == "t" and names[-1] in callees)


def _definitions(file: Parsed) -> Iterator[Definition]:
    waiting: list[tuple[Node, tuple[str, ...]]] = [(file.root, ())]
    while waiting:
        node, scope = waiting.pop()
        if file.family == "javascript" and _declares(node, _TEST_CALLS):
            yield _titled(file, node, scope)
            for inner in walk(node):
                if inner != node and _declares(inner, _TEST_CALLS):
                    yield _titled(file, inner, (*scope, _title(node)))
            continue
        if _is_named_function(node):
            yield _named(file, node, scope)
            if file.family != "javascript":
                continue
        elif file.family == "javascript" and _declares(node, _GROUP_CALLS):
            scope = (*scope, _title(node))
        elif node.type in ("class_definition", "class_declaration"):
            scope = (*scope, text_of(ex.field(node, "name")))
        waiting += [(child, scope) for child in reversed(node.named_children)]


def _title(call: Node) -> str:
    title = ex.arguments(call)[0]
    if title.type in ("string", "template_string"):
        return text_of(title)[1:-1]
    return "${" + text_of(title).replace("}", "") + "}"


def _titled(file: Parsed, call: Node, scope: tuple[str, ...]) -> Definition:
    functions = [given for given in ex.arguments(call) if given.type in ex.FUNCTIONS]
    body = ex.field(functions[-1], "body") if functions else None
    return Definition(file, scope, _title(call), True, call, body or ex.arguments(call)[-1])


def _named(file: Parsed, function: Node, scope: tuple[str, ...]) -> Definition:
    name = ex.function_name(function)
    node = function
    if function.parent is not None and function.parent.type == "decorated_definition":
        node = function.parent
    prefixes: dict[Family, tuple[str, ...]] = {"python": ("test",), "go": ("Test", "Fuzz")}
    is_test = name.startswith(prefixes.get(file.family, ()))
    return Definition(file, scope, name, is_test, node, ex.field(function, "body") or function)
