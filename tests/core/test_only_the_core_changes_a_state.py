import ast
from dataclasses import fields
from pathlib import Path

import pytest

import liminate_invariant
from liminate_invariant._core.state import State

PACKAGE = Path(liminate_invariant.__file__).parent
FIELDS = {field.name for field in fields(State)}
EDITS = {"append", "extend", "update", "pop", "clear", "remove", "setdefault"}


def is_part_of_a_state(node):
    while isinstance(node, ast.Attribute | ast.Subscript):
        holder = getattr(node.value, "id", None) or getattr(node.value, "attr", None)
        if holder in ("state", "stored") and getattr(node, "attr", None) in FIELDS:
            return True
        node = node.value
    return False


def edits_in(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del) and is_part_of_a_state(node):
            yield node.lineno
        is_edit = isinstance(node, ast.Call) and getattr(node.func, "attr", None) in EDITS
        if is_edit and is_part_of_a_state(node.func.value):
            yield node.lineno


@pytest.mark.parametrize(
    "edit", ["run.state.hint = 1", "state.tags['a'] += 'b'", "state.cycle.stale.append(1)"]
)
def test_an_edit_is_seen(edit):
    assert list(edits_in(edit)) == [1]


def test_nothing_outside_the_core_edits_a_state():
    found = []
    for file in PACKAGE.rglob("*.py"):
        # A probe's `state` is its own record, and not the run's.
        if file.relative_to(PACKAGE).parts[0] not in ("_core", "probes"):
            found += [f"{file.name}:{line}" for line in edits_in(file.read_text("utf-8"))]
    assert found == []
