"""Doctests that still run, but have lost examples."""

import doctest
import posixpath
from collections import Counter
from collections.abc import Sequence

from . import expressions as ex
from .languages import parse, parts_of, text_of
from .records import FileEdit, ListedTest, Remark

_WHOLE_FILE = ""


def lost_examples(edits: Sequence[FileEdit], running: Sequence[ListedTest]) -> list[Remark]:
    """`running` ran at the baseline and run now. An example may move to another of the files."""
    old = {edit.path: _doctests(edit.path, edit.old) for edit in edits}
    new = {edit.path: _doctests(edit.path, edit.new) for edit in edits}
    gained: Counter[str] = Counter()
    for path, doctests in new.items():
        for name, examples in doctests.items():
            gained += examples - old[path].get(name, Counter())
    remarks = []
    for test in running:
        names = [name for name in old.get(test.file, ()) if _is_named(test, name)]
        if not names:
            continue
        name = max(names, key=len)
        before = old[test.file][name]
        after = new[test.file].get(name, Counter())
        had = before.total()
        has = after.total()
        if has < had and before - after - gained:
            noun = "example" if has == 1 else "examples"
            why = f"has {has} {noun}, and had {had}"
            remarks.append(Remark(test.file, test.name, why))
    return remarks


def _is_named(test: ListedTest, name: str) -> bool:
    if name != _WHOLE_FILE:
        return f".{test.name}".endswith(f".{name}")
    if not test.file.endswith(".py"):
        return True
    module = test.file.removesuffix(".py").removesuffix("/__init__")
    return test.name.rpartition(".")[2] == posixpath.basename(module)


def _doctests(path: str, content: bytes) -> dict[str, Counter[str]]:
    """The examples of a text file, or those of each docstring by the name of its owner."""
    if not path.endswith(".py"):
        return {_WHOLE_FILE: _examples(content.decode(errors="replace"))}
    found = {}
    waiting = [(parse(path, content).root, _WHOLE_FILE)]
    while waiting:
        node, name = waiting.pop()
        body = node if node.parent is None else None
        if node.type in ("function_definition", "class_definition"):
            name = f"{name}.{text_of(ex.field(node, 'name'))}".lstrip(".")
            body = ex.field(node, "body")
        parts = parts_of(body)
        if parts and ex.is_docstring(parts[0]):
            string = parts_of(parts[0])[0]
            found[name] = _examples("".join(map(text_of, string.children[1:-1])))
        waiting += [(child, name) for child in node.named_children]
    return found


def _examples(text: str) -> Counter[str]:
    """The code of the examples that check something."""
    try:
        examples = doctest.DocTestParser().get_examples(text.replace("\r\n", "\n"))
    except ValueError:
        return Counter()
    checking: Counter[str] = Counter()
    for example in examples:
        if (example.want or "assert" in example.source) and not example.options.get(doctest.SKIP):
            checking[example.source] += 1
    return checking
