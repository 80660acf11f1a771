"""The tests that lie in a Rust file beside its code."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from .modules import beside
from .rust_items import Item, Token, is_inner, items_of, tokens_of

_ONLY_FOR_TESTS = re.compile(
    r"#!?\[cfg\((?:all\((?:[^()]*,|.*\),)?)?(?:doc)?test[,)]"
    r"|#\[(?:\w+::)*(?:\w+_)?(?:test|rstest|test_case|proptest|quickcheck|fixture|bench)[(\]]"
)
# A macro of the project's with one of these names would take the place of Rust's own.
_ASSERTIONS = re.compile(r"(?:debug_)?assert(?:_eq|_ne)?|panic|matches")
_DOC = re.compile(r"//|/\*|#!?\[(?:cfg_attr\(.*,)?doc=")
_EXAMPLE = re.compile(r"```|~~~|^(?://[/!])?(?: {4}| ?\t)|^#", re.MULTILINE)
_PATH = re.compile(r'#\[path="(.*)"\]')
_INCLUDED = re.compile(r'\binclude(?:_str|_bytes)?!\s*\(\s*"([^"]+)"')
_HOLD_TESTS = ("mod", "impl")
_HOLD_DOCS = ("mod", "impl", "trait", "struct", "enum", "union", "!", "macro_rules", "")

_Place = tuple[str, ...]
"""The kinds and names of the items that lead to one, from the outermost."""
_Edit = tuple[int, int, str]


class RustFile:
    def __init__(self, text: str, *, has_tests: bool = False) -> None:
        """Raises `ValueError` if the text cannot be Rust."""
        self.text = text
        self.top = Token("", -1, len(text) + 1, tokens_of(text))
        self.items = items_of(self.top.inner)
        self.made_by_macros = False
        macros = [item for item in self.items if item.kind == "macro_rules"]
        self._test_macros = {macro.name for macro in macros if self.is_test(macro)}
        # Tests that are nowhere to be seen are made by a macro from another file.
        if has_tests and not any(self.is_test(item) for _, item in self.walk()):
            self.made_by_macros = not any(_has_example(docs) for _, _, docs in self.docs())

    def is_test(self, item: Item) -> bool:
        if _is_marked(item):
            return True
        if item.kind == "!" and (self.made_by_macros or "test" in item.name):
            return True
        if item.kind not in ("!", "macro_rules"):
            return False
        if _ASSERTIONS.fullmatch(item.name) or "#[test]" in item.tokens[-1].flat():
            return True
        return item.kind == "!" and item.name in self._test_macros

    def walk(self, block: Token | None = None, place: _Place = ()) -> Iterator[tuple[_Place, Item]]:
        """Each item with the place of its block. Tests and functions are not entered."""
        items = items_of(block.inner) if block else self.items
        for item in items:
            yield place, item
            if item.body and item.kind in _HOLD_DOCS and not self.is_test(item):
                yield from self.walk(item.body, (*place, _label(item)))

    def tests(self) -> Iterator[tuple[_Place, Item]]:
        for place, item in self.walk():
            # A field that only tests have is a part of the code that fills it.
            in_code = any(label.partition(" ")[0] not in _HOLD_TESTS for label in place)
            if not in_code and self.is_test(item):
                yield place, item

    def blocks(self) -> Iterator[tuple[_Place, Token]]:
        yield (), self.top
        for place, item in self.walk():
            if item.body and item.kind in _HOLD_DOCS and not self.is_test(item):
                yield (*place, _label(item)), item.body

    def docs(self) -> Iterator[tuple[_Place, int, list[Token]]]:
        """For each block and item: its place, where its docs would start, and those docs."""
        for place, block in self.blocks():
            docs = [mark for mark in _inner_attributes(block) if _DOC.match(mark.text)]
            yield (*place, "inside"), block.start + 1, docs
        for place, item in self.walk():
            if item.tokens and not self.is_test(item):
                docs = [mark for mark in item.attributes if _DOC.match(mark.text)]
                yield (*place, _label(item)), item.start, docs

    def spelled(self, part: Item | Token) -> str:
        return self.text[part.start : part.end]


def _label(item: Item) -> str:
    return f"{item.kind} {item.name}"


def _inner_attributes(block: Token) -> list[Token]:
    marks: list[Token] = []
    for item in items_of(block.inner):
        marks += filter(is_inner, item.attributes)
    return marks


def _is_marked(item: Item) -> bool:
    marks = list(item.attributes)
    if item.kind == "mod" and item.body:
        marks += _inner_attributes(item.body)
    return any(_ONLY_FOR_TESTS.match(mark.text) for mark in marks)


def _has_example(docs: list[Token]) -> bool:
    return any(_EXAMPLE.search(doc.text) for doc in docs)


def with_old_tests(old: bytes, new: bytes, *, listed: bool) -> bytes:
    """The new code, with the old test items and doctests and with no others."""
    try:
        before = RustFile(old.decode(), has_tests=listed)
    except ValueError:
        return _with_old_tail(old, new)
    if any(not item.tokens and _is_marked(item) for item in before.items):
        return old
    try:
        after = RustFile(new.decode(), has_tests=before.made_by_macros)
    except ValueError:
        # The new tests must not judge, even if the compiler should make sense of this file.
        return new + b'\ncompile_error!("The tests in this file cannot be told from its code.");\n'
    text = after.text
    edits = [*_doc_edits(before, after), *_test_edits(before, after)]
    for start, end, replacement in sorted(edits, key=lambda edit: edit[:2])[::-1]:
        text = text[:start] + replacement + text[end:]
    return text.encode()


def _with_old_tail(old: bytes, new: bytes) -> bytes:
    """Restore the tests of an old file that has a stray bracket, and so cannot be parsed.

    By custom, they are at the end of the file.
    """
    mark = b"#[cfg(test)]"
    code, found, tests = old.partition(mark)
    if re.search(rb"test[(\]]|```", code):
        return old
    return new.partition(mark)[0] + found + tests


def _test_edits(before: RustFile, after: RustFile) -> Iterator[_Edit]:
    """Replace the new tests with the old. Each goes where its name now stands, since macro order
    matters."""
    waiting: dict[_Place, list[Item]] = defaultdict(list)
    for place, item in before.tests():
        waiting[place].append(item)
    for place, item in after.tests():
        namesakes = (old for old in waiting[place] if _label(old) == _label(item))
        namesake = next(namesakes, None)
        if namesake:
            waiting[place].remove(namesake)
            yield item.start, item.end, before.spelled(namesake)
        else:
            yield item.start, item.end, ""
    for place, block in after.blocks():
        rest = waiting.pop(place, None)
        if rest:
            text = "".join(f"\n{before.spelled(item)}\n" for item in rest)
            yield block.end - 1, block.end - 1, text


def _doc_edits(before: RustFile, after: RustFile) -> Iterator[_Edit]:
    waiting: dict[_Place, list[list[Token]]] = defaultdict(list)
    for place, _, docs in before.docs():
        waiting[place].append(docs)
    for place, start, docs in after.docs():
        old = waiting[place].pop(0) if waiting[place] else []
        if _examples(old) == _examples(docs):
            continue
        # An item with no docs at all would not compile under `deny(missing_docs)`.
        filler = "//! Docs." if place[-1] == "inside" else "/// Docs."
        lines = [before.spelled(doc) for doc in old] or [filler]
        yield start, start, "".join(f"{line}\n" for line in lines)
        for doc in docs:
            yield doc.start, doc.end, ""


def _examples(docs: list[Token]) -> list[str]:
    return [doc.text for doc in docs] if _has_example(docs) else []


@dataclass(frozen=True, slots=True)
class Module:
    """A module that has a file of its own."""

    names: tuple[str, ...]
    """Its path from the module of the file that declares it."""
    files: list[str]
    """Where it may lie."""
    folder: str
    """Where its own modules lie."""
    for_tests: bool


def declared_modules(path: str, text: str, folder: str) -> list[Module]:
    """`folder` is where the modules of this file lie."""
    try:
        items = items_of(tokens_of(text))
    except ValueError:
        return []
    return list(_modules(items, (), path, folder, for_tests=False))


def _modules(
    items: list[Item], outer: tuple[str, ...], path: str, folder: str, *, for_tests: bool
) -> Iterator[Module]:
    for item in items:
        marked = for_tests or _is_marked(item)
        if item.kind == "!" and item.body:
            yield from _modules(items_of(item.body.inner), outer, path, folder, for_tests=marked)
        if item.kind != "mod":
            continue
        name = item.name.removeprefix("r#")
        names = (*outer, name)
        inner = posixpath.join(folder, name)
        given = _path_attribute(item)
        if item.body:
            yield from _modules(items_of(item.body.inner), names, path, inner, for_tests=marked)
        elif given is not None:
            start = inner if outer else path
            file = beside(start, given)
            yield Module(names, [file], posixpath.dirname(file), marked)
        else:
            yield Module(names, [f"{inner}.rs", f"{inner}/mod.rs"], inner, marked)


def _path_attribute(item: Item) -> str | None:
    for mark in item.attributes:
        found = _PATH.match(mark.text)
        if found:
            return found[1]
    return None


def included_by_code(path: str, text: str) -> list[str]:
    """The files that are compiled into the code, and not into its tests or docs."""
    try:
        file = RustFile(text)
    except ValueError:
        return []
    included = []
    for _, item in file.walk():
        holds_items = item.body and item.kind in _HOLD_DOCS
        if item.tokens and not file.is_test(item) and not holds_items:
            code = text[item.tokens[0].start : item.end]
            included += [beside(path, name) for name in _INCLUDED.findall(code)]
    return included
