"""Prepares the texts of one judging for the engine, whoever supplied them.

Each text takes its `same_form`, so that ordinary variants are equal. One that is a near miss of
another becomes a `Text`, which asks a question when the engine compares the two.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

from ..._support.text import near_form, same_form
from ..compile.inference import Trait, ValueType
from ..compile.program import Program
from ..operands import Text, TextList
from .engine_values import entry
from .inputs import Invalid, show
from .questions import Questions

_MEETS_VALUES = Trait.SEARCHED | Trait.MATCHED

_Path = tuple[str | None, ...]
"""The fields that lead to a text, with None for each list on the way."""


class Spelling:
    __slots__ = ("_contested", "_loose", "_program", "_trusted", "affected", "questions")

    def __init__(self, program: Program, trusted: Container[str]) -> None:
        self._program = program
        self._trusted = trusted
        self._contested: dict[ValueType, set[str]] = {}
        """By type, the loose forms that are spelled in more than one way."""
        self._loose: dict[tuple[ValueType, str], str] = {}
        """A walk may compare each of its items with every text of a long list."""
        self.affected: set[str] = set()
        """The inputs that have a text to prepare. Most have none."""
        self.questions = Questions()

    def survey(self, values: Mapping[str, Any], steps: Sequence[int]) -> None:
        """Looks through the values that these steps read. It comes before any `entry`."""
        program = self._program
        names: Iterable[str] = program.textual
        # Narrowing the names down to those that the steps read saves time only for a few steps.
        if len(steps) < len(program.checks) // 2:
            names = program.textual.intersection(
                chain.from_iterable(program.free_names[index] for index in steps)
            )
        written, unusual = program.written, program.unusual
        others = []
        for name in names:
            value = values.get(name)
            if type(value) is str and name not in unusual and value.isascii():
                if value[:1] in written.unused_initials:
                    continue
                if (value, True) in program.inputs[name].type.texts:
                    continue
                if near_form(value) not in written.loose_forms:
                    continue
            if value is not None and type(value) is not Invalid:
                others.append(name)
        if others:
            self._survey_closely(others, values)

    def _survey_closely(self, names: list[str], values: Mapping[str, Any]) -> None:
        holders: dict[ValueType, list[str]] = defaultdict(list)
        spellings: dict[ValueType, set[str]] = defaultdict(set)
        for name in names:
            found: dict[ValueType, set[str]] = defaultdict(set)
            _gather(self._program.inputs[name].type.root, values[name], found)
            for typ, texts in found.items():
                same = set(map(same_form, texts))
                if same != texts:
                    self.affected.add(name)
                holders[typ].append(name)
                spellings[typ] |= same
        for typ, texts in spellings.items():
            contested = self._contested_among(typ, texts)
            if contested:
                self._contested[typ] = contested
                self.affected.update(holders[typ])

    def _contested_among(self, typ: ValueType, texts: set[str]) -> set[str]:
        written = self._program.written.of(typ)
        meets_values = typ.has(_MEETS_VALUES)
        if not meets_values and not written.same:
            return set()
        seen = set(written.loose)
        contested = set()
        for text in texts - written.same:
            loose = _form(typ, text)
            if loose in seen:
                contested.add(loose)
            elif meets_values:
                seen.add(loose)
        return contested

    def entry(self, name: str, value: Any) -> Any:
        """The engine's entry for an input."""
        symbol = self._program.inputs[name]
        made = entry(name, symbol.type, value, symbol.descriptor)
        if name in self.affected:
            made.value = self._prepared(name, symbol.type.root, made.value, (), defaultdict(set))
        return made

    def stray_entry(self, name: str, typ: ValueType, value: Any, called: str) -> Any:
        """The entry for the value of a key that is no input. `called` names it in a message."""
        made = entry(name, typ, value)
        made.value = self._prepared(called, typ.root, made.value, (), defaultdict(set))
        return made

    def _prepared(
        self, name: str, typ: ValueType, value: Any, path: _Path, lists: dict[_Path, set[str]]
    ) -> Any:
        """`value` is the engine's own copy, so its records are changed in place."""
        if isinstance(value, list):
            inner = _item_type(typ)
            if inner is None:
                return value
            path = (*path, None)
            return TextList(self._prepared(name, inner, item, path, lists) for item in value)
        if isinstance(value, dict):
            for key, part in value.items():
                inner = _field_type(typ, key)
                if inner is not None:
                    value[key] = self._prepared(name, inner, part, (*path, key), lists)
            return value
        if type(value) is not str:
            return value
        same = same_form(value)
        surveyed = name in self._program.inputs
        contested = typ in self._contested and _form(typ, same) in self._contested[typ]
        if surveyed and not contested and (same == value or not typ.has(Trait.PATTERNED)):
            return same
        text = Text.of(value, name, partial(self._near, typ))
        text.path, text.loose = path, _form(typ, same)
        if name in self._trusted and None in path:
            lists[path].add(same)
            text.siblings = lists[path]
        return text

    def _near(self, typ: ValueType, text: Text, other: str) -> bool:
        """Whether two texts that are not the same count as equal in this run."""
        plain = str.__str__(other)
        if (typ, plain) not in self._loose:
            self._loose[typ, plain] = _form(typ, plain)
        if self._loose[typ, plain] != text.loose:
            return False
        pair = frozenset((str.__str__(text), plain))
        if pair <= self._program.written.of(typ).same:
            return False
        if type(other) is Text and (self._is_listed(text, other) or self._is_listed(other, text)):
            return False
        places = frozenset((_place(text), _place(other)))
        return self.questions.reverses(pair, partial(self._note, typ, text, other), places)

    def _is_listed(self, text: Text, member: Text) -> bool:
        """A text that is exactly in a trusted list is no near miss of that list's other members.

        That does not hold for a text from the same value, such as another field of the item.
        """
        from_elsewhere = text.name != member.name and text.name in self._program.symbols
        return from_elsewhere and str.__str__(text) in member.siblings

    def _note(self, typ: ValueType, text: Text, other: str) -> str:
        """It quotes only the agent's inputs and the contract's own texts."""
        if not self._is_agents(text) and type(other) is Text:
            text, other = other, text
        if self._is_agents(text):
            subject = f"{text.name} has {show(text)}, which"
        else:
            subject = f"{text.name} has a text that"
        if not other:
            return f"{subject} counts as empty."
        if self._is_agents(other) or self._is_written(typ, other):
            return f"{subject} counts as {show(other)}."
        return f"{subject} counts as one that it is compared with, though their spelling differs."

    def _is_agents(self, text: str) -> bool:
        if type(text) is not Text:
            return False
        return text.name in self._program.inputs and text.name not in self._trusted

    def _is_written(self, typ: ValueType, text: str) -> bool:
        return type(text) is not Text and str.__str__(text) in self._program.written.of(typ).same


def _form(typ: ValueType, text: str) -> str:
    """Equal for near misses. A value that the contract never reads as text may be any number."""
    return near_form(text, decimals=typ.shape == "any")


def _place(text: str) -> Hashable:
    """Where a text comes from. Each of the contract's own is a place by itself."""
    if type(text) is Text:
        return text.name, text.path
    return str.__str__(text)


def _gather(typ: ValueType, value: Any, found: dict[ValueType, set[str]]) -> None:
    """Adds each text that the contract reads in the value."""
    if type(value) is str:
        found[typ].add(value)
    elif type(value) is int and typ.shape == "any":
        found[typ].add(str(value))  # Beside a text, it is compared as one.
    else:
        for inner, part in _parts(typ, value):
            _gather(inner, part, found)


def _parts(typ: ValueType, value: Any) -> Iterator[tuple[ValueType, Any]]:
    if isinstance(value, list):
        inner = _item_type(typ)
        if inner is not None and inner.shape != "number":
            for item in value:
                yield inner, item
    elif isinstance(value, dict):
        for key, part in value.items():
            inner = _field_type(typ, key)
            if inner is not None and inner.shape != "number":
                yield inner, part


def _item_type(typ: ValueType) -> ValueType | None:
    if typ.shape == "list":
        return typ.items
    return _unnamed_part(typ)


def _field_type(typ: ValueType, key: str) -> ValueType | None:
    if key in typ.fields:
        return typ.fields[key].root
    return _unnamed_part(typ)


def _unnamed_part(typ: ValueType) -> ValueType | None:
    """What the contract does not name is read only in a value that is compared whole."""
    return typ if typ.traits & Trait.MATCHED else None
