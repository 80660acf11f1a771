"""Follows the engine through a list, since it does not tell which item it is at."""

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from liminate import SymbolEntry

from ..._models.values import normalize_key
from ..compile.inference import Trait
from ..compile.phrases import phrase
from ..compile.program import Program
from ..compile.scope import Step
from .engine_values import SymbolTable, in_kind_of
from .inputs import Invalid, UnusableValue, as_given, read
from .spelling import Spelling


class _Followed(list[Any]):
    """A list that reports each item as it hands it out, and None after the last."""

    __slots__ = ("report",)
    report: Callable[[int | None, Any], None]

    def __iter__(self) -> Iterator[Any]:
        for index, item in enumerate(super().__iter__()):
            self.report(index, item)
            yield item
        self.report(None, None)

    def __deepcopy__(self, _: object) -> "_Followed":
        followed = _Followed(copy.deepcopy(self[:]))
        followed.report = self.report
        return followed


class Walks:
    """While one step runs: where its walks are, and names that are read as the item's fields."""

    def __init__(
        self,
        program: Program,
        step: Step,
        table: SymbolTable,
        fields: Iterable[str],
        spelling: Spelling,
    ) -> None:
        self._program = program
        self._table = table
        self._spelling = spelling
        self._fields: dict[str, list[str]] = {}
        self._outer: SymbolTable = {}
        self._step = step
        self._active = True
        self.at: dict[str, int] = {}
        """Per list that a walk has not got through, the index of the item that it is at."""
        for name in fields:
            sources = step.maybe_fields.get(name)
            if sources:
                self._read_as_field(name, sources)
        for source in filter(self._is_set, {*step.walked, *self._fields}):
            value = table[source].value
            if isinstance(value, list):
                self._follow(source, value)
            else:
                self._bind(source, value)

    def close(self) -> None:
        self._active = False
        self._table.update(self._outer)

    def _is_set(self, source: str) -> bool:
        root = phrase(source).root
        return root in self._table and root not in self._step.defines

    def _read_as_field(self, name: str, sources: set[str | None]) -> None:
        known = [source for source in sources if source is not None and self._is_set(source)]
        holders = [source for source in known if _holds(self._table[source].value, name)]
        if len(known) < len(sources) or len(holders) > 1:
            raise UnusableValue(f"The rule does not say whose {name} it means.")
        self._outer[name] = self._table[name]
        for source in holders:
            self._fields.setdefault(source, []).append(name)

    def _follow(self, source: str, items: list[Any]) -> None:
        if not items:  # There is nothing to follow, and the list may carry a mark.
            return

        def report(index: int | None, item: Any) -> None:
            if not self._active:
                return
            self._bind(source, item)
            if index is None:
                self.at.pop(source, None)
            elif source in self._step.walked:
                self.at[source] = index

        followed = _Followed(items[:])
        followed.report = report
        old = self._table[source]
        if not isinstance(old, SymbolEntry):  # A view, which later steps need again.
            self._outer[source] = old
        self._table[source] = SymbolEntry(source, followed, old.type, None, old.descriptor)

    def _bind(self, source: str, item: Any) -> None:
        for name in self._fields.get(source, ()):
            own = _values_under(item, name)
            if own:
                self._table[name] = self._entry(name, own)
            else:
                self._table[name] = self._outer[name]

    def _entry(self, name: str, own: list[Any]) -> Any:
        typ = self._program.symbols[name].type.root
        who = f"an item's {name}"
        if len(own) > 1:
            raise UnusableValue(f"{who} is given twice.")
        value = read(who, typ, as_given(own[0]))
        if isinstance(value, Invalid):
            raise UnusableValue(value.why)
        if typ.shape == "any" and not typ.has(Trait.ORDERED):
            value = in_kind_of(who, value, name, as_given(self._outer[name].value))
        return self._spelling.stray_entry(name, typ, value, who)


def _values_under(item: Any, name: str) -> list[Any]:
    """The item's values under any spelling of this name."""
    if not isinstance(item, dict):
        return []
    return [value for key, value in item.items() if normalize_key(key) == normalize_key(name)]


def _holds(value: Any, name: str) -> bool:
    if isinstance(value, list):
        return any(_values_under(item, name) for item in value)
    return bool(_values_under(value, name))
