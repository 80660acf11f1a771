"""Entries of the engine's table whose values are found in other entries, when it asks for them."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from liminate import SymbolEntry
from liminate import parser as ast

from ..compile.parsing import Node
from ..compile.phrases import Phrase, phrase
from ..engine import evaluate_expression, evaluate_value, infer_type_and_schema
from ..operands import Absent, Pattern
from .engine_values import SymbolTable
from .questions import Questions
from .searches import Contains, Match, Substring

_TOTALS: dict[str | None, Callable[[Node], Node]] = {
    "count": ast.CountNode,
    "sum": ast.SumNode,
    "highest": partial(ast.ExtremaNode, "highest"),
    "lowest": partial(ast.ExtremaNode, "lowest"),
}


class View:
    """What the engine asks of a `SymbolEntry`."""

    __slots__ = ("_find", "name")
    descriptor = source_names = None

    def __init__(self, name: str, find: Callable[[], Any]) -> None:
        self.name = name
        self._find = find

    @property
    def value(self) -> Any:
        return self._find()

    @property
    def type(self) -> str:
        kind = str(infer_type_and_schema(self.value)[0])
        return "number" if kind == "unknown" else kind

    @property
    def schema(self) -> Any:
        return infer_type_and_schema(self.value)[1]


def add_views(table: SymbolTable, phrases: Iterable[str]) -> None:
    """Views read this table, so they follow the item that a walk is at."""
    for name in phrases:
        found = phrase(name)
        if found.total:
            table[name] = View(name, partial(_total, table, found, []))
        else:
            table[name] = View(name, partial(_field, table, found))


def add_searches(table: SymbolTable, searches: Mapping[str, Node], questions: Questions) -> None:
    for name, sought in searches.items():
        if isinstance(sought, Pattern):
            table[name] = SymbolEntry(name, Match(name, sought, questions), "string")
        else:
            table[name] = View(name, partial(_part, table, sought, Contains(name, questions)))


def _field(table: SymbolTable, found: Phrase) -> Any:
    return _inside(table[found.root].value, found.fields)


def _inside(value: Any, fields: tuple[str, ...]) -> Any:
    for depth, field in enumerate(fields):
        if isinstance(value, list):
            return [_inside(item, fields[depth:]) for item in value]
        if type(value) is not Absent:
            value = value[field]
    return value


def _total(table: SymbolTable, found: Phrase, last: list[Any]) -> Any:
    """The engine computes it, and only once although a walk may ask for every item."""
    root = table[found.root].value
    if not last or last[0] is not root:
        items = _inside(root, found.fields)
        if type(items) is Absent or (found.total != "count" and Absent in map(type, items)):
            return Absent()
        name = " of ".join([*reversed(found.fields), found.root])
        total = _TOTALS[found.total](ast.NameRef(name))
        entry = SymbolEntry(name, items, "list")
        last[:] = root, evaluate_expression(total, {name: entry}, None)
    return last[1]


def _part(table: SymbolTable, operand: Node, search: Contains) -> Substring:
    return Substring(evaluate_value(operand, None, table), search)
