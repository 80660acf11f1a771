"""Gives each input, each field and each slot of a list its symbols, when it is first read."""

from collections.abc import Container
from datetime import date

from ..compile.inference import BOOLEAN_WORDS, Trait, ValueType
from ..compile.program import Program
from .script import (
    BUILDABLE,
    FALSE,
    ORDINARY,
    SHORT,
    Model,
    Script,
    Unsupported,
    all_of,
    any_of,
    real,
)
from .terms import ITEM, Items, SpellingMode, Term
from .texts import Texts

_INNER_SLOTS = 3
_ORDINARY_ITEMS = 40
_MAX_BUILT_ITEMS = 2_000
_ORDINARY_DAYS = date(1971, 1, 1).toordinal(), date(2200, 1, 1).toordinal()
_ORDINARY_TIMES = 365, 80_000


class Inputs:
    def __init__(
        self,
        script: Script,
        texts: Texts,
        program: Program,
        trusted: Container[str],
        slots: int,
        *,
        valid_texts: bool,
    ) -> None:
        self._script = script
        self._texts = texts
        self._program = program
        self._trusted = trusted
        self._slots = slots
        self._valid_texts = valid_texts
        self.terms: dict[str, Term] = {}
        self.has_lists = False
        self._symbols: list[str] = []
        self.plain = True
        """Whether all of them are numbers, or records of numbers, that must be given."""

    def named(self, name: str) -> Term:
        if name not in self.terms:
            symbol = self._program.inputs[name]
            self.terms[name] = self._make(symbol.type.root, (name,), self._gap(symbol.optional))
        return self.terms[name]

    def field(self, record: Term, name: str) -> Term:
        if record.fields is None:
            raise Unsupported
        if name not in record.fields:
            if record.typ is None or name not in record.typ.fields:
                raise Unsupported
            absent = self._gap(name in record.typ.optional)
            place = (*record.place, name)
            record.fields[name] = self._make(record.typ.fields[name].root, place, absent)
        part = record.fields[name]
        if record.absent == FALSE:
            return part
        return part._replace(absent=any_of(record.absent, part.absent))

    def at(self, model: Model) -> str:
        """The formula that holds only for this model's values."""
        return all_of(*(f"(= {symbol} {real(model.number(symbol))})" for symbol in self._symbols))

    def _symbol(self, sort: str) -> str:
        self._symbols.append(self._script.symbol(sort))
        return self._symbols[-1]

    def _gap(self, optional: bool) -> str:
        self.plain &= not optional
        if optional:
            return self._script.symbol("Bool")
        return FALSE

    def _make(self, typ: ValueType, place: tuple[str, ...], absent: str) -> Term:
        script = self._script
        script.spend()
        shape: str = typ.shape
        if shape == "any":
            # Texts can stand for any values that are only compared for equality.
            shape = "number" if typ.has(Trait.ORDERED) else "text"
        term = Term("", shape, typ=typ, place=place, absent=absent)
        if shape == "record":
            return term._replace(fields={})
        self.plain &= shape == "number"
        if shape == "list":
            return self._list(term, typ)
        if shape == "date":
            day = self._symbol("Int")
            script.fact(f"(<= 1 {day} {date.max.toordinal()})")
            script.wishes[ORDINARY].append(f"(<= {_ORDINARY_DAYS[0]} {day} {_ORDINARY_DAYS[1]})")
            return term._replace(smt=f"(to_real {day})", symbol=day)
        symbol = self._symbol("Real")
        term = term._replace(smt=symbol, symbol=symbol)
        if shape == "time":
            first, last = _ORDINARY_TIMES
            script.wishes[ORDINARY].append(f"(<= {first}.0 {symbol} {last}.0)")
        if shape == "text":
            return self._text(term, typ)
        return term

    def _text(self, term: Term, typ: ValueType) -> Term:
        texts = self._texts
        texts.declare(term, typ)
        term = term._replace(any_case=typ.is_flag)
        if typ.is_flag and self._valid_texts:
            truths = [texts.literal(word) for word in BOOLEAN_WORDS]
            options = [texts.equal(term, truth, SpellingMode.AS_WRITTEN) for truth in truths]
            self._script.fact(any_of(*options))
        if typ.has(Trait.NON_EMPTY) and self._valid_texts:
            self._script.fact(f"(distinct {term.smt} {texts.literal('').smt})")
        return term

    def _list(self, term: Term, typ: ValueType) -> Term:
        script = self._script
        self.has_lists = True
        size = _INNER_SLOTS if ITEM in term.place else self._slots
        length = self._symbol("Int")
        script.fact(f"(>= {length} 0)")
        script.wishes[SHORT].append(f"(<= {length} {size})")
        script.wishes[ORDINARY].append(f"(<= {length} {_ORDINARY_ITEMS})")
        script.wishes[BUILDABLE].append(f"(<= {length} {_MAX_BUILT_ITEMS})")
        slots = []
        for number in range(size):
            item = self._make(typ.items, (*term.place, ITEM), FALSE)
            slots.append((f"(> {length} {number})", item))
        further = script.name("Real", f"(to_real (ite (> {length} {size}) (- {length} {size}) 0))")
        items = Items(slots, f"(to_real {length})", further, unreserved=size)
        if term.place[0] not in self._trusted and ITEM not in term.place:
            items.marked = f"(= {length} 0)"
        return term._replace(symbol=length, items=items)
