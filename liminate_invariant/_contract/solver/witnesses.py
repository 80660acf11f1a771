"""Builds real values from a model of the solver's. Only the judge can tell that they are right."""

from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, timedelta
from fractions import Fraction
from itertools import islice
from typing import Any

from ..._support.numbers import as_data
from ..._support.text import loose_form
from ..compile.inference import ValueType
from ..compile.program import Program
from ..evaluate.samples import PLAIN, Samples
from .encoding import Encoder
from .script import Model, all_of, negation, real
from .terms import Term
from .wording import Demand, best_of, new_texts, respellings, substrings

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_OUTER_CANDIDATES = 100
_MICROSECONDS_A_DAY = 86_400 * 10**6

_TextKey = tuple[ValueType | None, Fraction]
"""Texts of two types are never compared, so one serial number need not make them the same."""


class Witness:
    def __init__(self, encoder: Encoder, model: Model, samples: Samples) -> None:
        """`samples` supplies what no formula reads."""
        self._encoder = encoder
        self._model = model
        self._samples = samples
        serials = encoder.texts.serials
        self._literals = {Fraction(serial): text for text, serial in serials.items()}
        self._taken = set(map(loose_form, encoder.texts.serials))
        self._texts: dict[_TextKey, str] = {}
        self._alike: dict[_TextKey, list[Term]] = {}
        for term in encoder.inputs.terms.values():
            for text in self._texts_in(term):
                self._alike.setdefault(self._key(text), []).append(text)
        self.dead_ends: list[str] = []
        """Formulas for the outcomes of searches that no text was found to have together."""

    def values(self, program: Program, names: Iterable[str]) -> dict[str, Any]:
        """Raises `OverflowError` or `ValueError` if the model has a value that is out of range."""
        terms = self._encoder.inputs.terms
        values = {name: self._value(program.inputs[name].type, terms.get(name)) for name in names}
        # A pack's verb may look for one text in another, so a text that no formula reads is
        # made to contain the built ones.
        built = []
        for name, value in values.items():
            if name in terms and terms[name].shape == "text" and value:
                built.append(value)
        for name in values.keys() - terms.keys():
            if values[name] == PLAIN["text"]:
                values[name] = " ".join([PLAIN["text"], *built])
        return values

    def _key(self, text: Term) -> _TextKey:
        return text.typ, self._model.number(text.symbol)

    def _texts_in(self, term: Term) -> Iterator[Term]:
        if self._model.truth(term.absent):
            return
        if term.items is not None:
            for _, item in term.items.slots[: int(self._model.number(term.symbol))]:
                yield from self._texts_in(item)
        elif term.fields is not None:
            for part in term.fields.values():
                yield from self._texts_in(part)
        elif term.shape == "text":
            yield term

    def _value(self, typ: ValueType, term: Term | None) -> Any:
        if term is None:
            return self._samples.of(typ)
        if self._model.truth(term.absent):
            return None
        if term.fields is not None:
            fields = typ.root.fields.items()
            return {name: self._value(field, term.fields.get(name)) for name, field in fields}
        number = self._model.number(term.symbol)
        if term.items is not None:
            items = [self._value(typ.items, item) for _, item in term.items.slots[: int(number)]]
            return items + items[-1:] * (int(number) - len(items))
        if term.shape == "text":
            padded = self._model.truth(self._encoder.texts.spellings[term.symbol].padded)
            text = self._text(term)
            return f" {text} " if padded else text
        if term.shape == "date":
            return date.fromordinal(int(number)).isoformat()
        if term.shape == "time":
            moment = _EPOCH + timedelta(microseconds=round(number * _MICROSECONDS_A_DAY))
            return moment.isoformat()
        return as_data(number)

    def _text(self, term: Term) -> str:
        if term.value is not None:
            return str(term.value)
        key = self._key(term)
        if key[1] in self._literals:
            return self._literals[key[1]]
        if key not in self._texts:
            self._texts[key] = "text"  # This ends the recursion where texts contain each other.
            self._texts[key] = self._build_text(term)
        return self._texts[key]

    def _build_text(self, term: Term) -> str:
        alike = self._alike.get(self._key(term), [term])
        demands = self._demands(alike)
        candidates = self._near_misses(term)
        conditions = []
        wholes = self._wholes(alike)
        fixed = [self._text(whole) for whole in wholes if self._is_literal(whole)]
        is_near_miss = candidates is not None
        if candidates is not None:
            conditions.append(self._is_still(self._encoder.texts.spellings[term.symbol].loose))
        elif fixed:
            candidates = substrings(fixed[0])
        else:
            candidates = self._new_texts(demands, wholes)
        if fixed:
            conditions += [self._is_still(whole.smt) for whole in wholes if whole.symbol]
        used = {*self._literals.values(), *self._texts.values()}

        def faults_of(text: str) -> int:
            unmet = sum(not demand.is_met_by(text) for demand in demands)
            unmet += sum(text not in whole for whole in fixed)
            if is_near_miss:
                repeated = text in used
            else:
                repeated = loose_form(text) in self._taken
            return 2 * unmet + repeated

        text, fits = best_of(candidates, faults_of)
        self._taken.add(loose_form(text))
        if not fits:
            self._note_dead_end(term, conditions)
        return text

    def _is_literal(self, text: Term) -> bool:
        return text.value is not None or self._model.number(text.symbol) in self._literals

    def _is_still(self, symbol: str) -> str:
        return f"(= {symbol} {real(self._model.number(symbol))})"

    def _near_misses(self, term: Term) -> Iterator[str] | None:
        """None unless the model makes it a near miss of a literal, or of a text that is built."""
        spellings = self._encoder.texts.spellings
        number = self._model.number
        own = spellings[term.symbol]
        # A group of literals has the serial number of its first member.
        same_letters = self._literals.get(number(own.caseless))
        near = self._literals.get(number(own.loose))
        for key, text in self._texts.items():
            if key[0] is term.typ and key != self._key(term) and key in self._alike:
                other = spellings[self._alike[key][0].symbol]
                if number(other.caseless) == number(own.caseless):
                    same_letters = text
                if number(other.loose) == number(own.loose):
                    near = text
        if near is None:
            return None
        if term.any_case and same_letters is not None:  # To a flag, its case means nothing.
            return iter([same_letters])
        return respellings(same_letters or near, same_letters=bool(same_letters))

    def _wholes(self, alike: list[Term]) -> list[Term]:
        """The texts that contain this one, according to the model."""
        parts = {term.smt for term in alike}
        wholes = []
        for searches in self._encoder.texts.searches.values():
            for key, search in searches.items():
                if key in parts and self._model.truth(search.exactly):
                    wholes.append(search.text)
        return wholes

    def _new_texts(self, demands: list[Demand], wholes: list[Term]) -> Iterator[str]:
        """Candidates for a text. If `wholes` must contain it, parts of such texts come first."""
        number = len(self._texts)
        for whole in wholes:
            outer = self._demands([whole], inputs=False)
            texts = new_texts([*demands, *outer], number)
            for text in islice(texts, _OUTER_CANDIDATES):
                if all(demand.is_met_by(text) for demand in outer):
                    yield from substrings(text)
                    break
        yield from new_texts(demands, number)

    def _demands(self, alike: list[Term], *, inputs: bool = True) -> list[Demand]:
        """`inputs` says whether the searches for other inputs count."""
        texts = self._encoder.texts
        demands = []
        for term in alike:
            for search in texts.searches.get(term.smt, {}).values():
                outcomes = self._model.truth(search.exactly), self._model.truth(search.loosely)
                if isinstance(search.sought, str):
                    demands.append(Demand(search.sought, texts.patterns[search.sought], *outcomes))
                elif inputs or search.sought.value is not None:
                    demands.append(Demand(self._text(search.sought), None, *outcomes))
        return list(dict.fromkeys(demands))

    def _note_dead_end(self, term: Term, conditions: list[str]) -> None:
        """Without conditions, the outcomes are of no use for a list's other slots either."""
        searched = self._encoder.texts.searches
        own = searched.get(term.smt, {})
        others = [own]
        if not conditions:
            others = [other for other in searched.values() if own and other.keys() == own.keys()]
        for searches in others:
            outcomes = list(conditions)
            for key, search in searches.items():
                pairs = (search.exactly, own[key].exactly), (search.loosely, own[key].loosely)
                for symbol, like in pairs:
                    if self._model.truth(like):
                        outcomes.append(symbol)
                    else:
                        outcomes.append(negation(symbol))
            self.dead_ends.append(all_of(*outcomes))
