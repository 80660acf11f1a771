"""Comparisons and searches of texts as formulas.

A text is a serial number. Functions of it tell which texts it equals apart from letter case, which
it is a near miss of, what it contains and what it matches.
"""

import re
from collections import Counter
from collections.abc import Container, Hashable, Iterator, Mapping
from itertools import islice, product
from typing import NamedTuple

from ..._support.text import Searchable, loose_form, same_form
from ..compile.inference import Trait, ValueType
from ..compile.program import Program
from ..operands import CaselessText, Pattern
from .script import FALSE, ORDINARY, TRUE, Script, all_of, any_of, implies, negation
from .terms import ITEM, Items, SpellingMode, Term

_LONG_LIST = 50
_MAX_FACTS = 20_000
_PLAIN_PART = re.compile(r"[0-9A-Za-z]([ -~]*[0-9A-Za-z])?")
_ANCHOR = re.compile(r"(?<!\[)\^|\\\[\^|\$|\\[AbBz]")
# Its matches hold no whitespace, apart from what a `.*` at either end takes.
_BLIND_TO_SPACE = re.compile(r"(\.\*)?(\\[dw.]|\[(?![:^])|(?![.\\\[])[!-~])*(\.\*)?")


class Search(NamedTuple):
    """A `contains` or a `matches` on one text, with a symbol for each of its two outcomes."""

    text: Term
    sought: Term | str
    """A part, or a pattern."""
    exactly: str
    loosely: str


class Spelled(NamedTuple):
    """The symbols that tell how an input's text is spelled."""

    caseless: str
    loose: str
    padded: str
    """Whether it has outer whitespace, which only a pattern sees."""


class Texts:
    def __init__(self, script: Script, program: Program, trusted: Container[str]) -> None:
        self._script = script
        self._program = program
        self._trusted = trusted
        self._spelled_twice: dict[ValueType, list[str]] = {}
        self._cases: dict[str, str] = {}
        self._groups: dict[str, str] = {}
        """By loose form, the serial number of the first literal that has it."""
        self.serials: dict[str, int] = {}
        self.patterns: dict[str, Pattern] = {}
        self.spellings: dict[str, Spelled] = {}
        """By the symbol of an input's text."""
        self.searches: dict[str, dict[Hashable, Search]] = {}
        """By the text that is searched."""

    def literal(self, text: str) -> Term:
        same = same_form(str.__str__(text))
        serial = self.serials.setdefault(same, len(self.serials))
        self._cases.setdefault(same.casefold(), f"{serial}.0")
        self._groups.setdefault(loose_form(same), f"{serial}.0")
        return Term(f"{serial}.0", "text", same, any_case=isinstance(text, CaselessText))

    def declare(self, text: Term, typ: ValueType) -> None:
        script, symbol = self._script, text.symbol
        caseless = script.name("Real", self._caseless(symbol))
        loose = script.name("Real", self._loose(symbol))
        script.fact(f"(= {loose} {self._loose(caseless)})")
        padded = FALSE
        if typ.has(Trait.PATTERNED) and text.place[0] not in self._trusted:
            padded = script.symbol("Bool")
        self.spellings[symbol] = Spelled(caseless, loose, padded)

    def _caseless(self, text: str) -> str:
        return self._script.apply("caseless", "Real", text)

    def _loose(self, text: str) -> str:
        return self._script.apply("loose", "Real", text)

    def equal(self, left: Term, right: Term, reading: SpellingMode) -> str:
        same = f"(= {left.smt} {right.smt})"
        if left.any_case or right.any_case:
            same = f"(= {self._case(left)} {self._case(right)})"
        typ = left.typ or right.typ
        if reading is SpellingMode.AS_WRITTEN or typ is None:
            return same
        near = [f"(= {self._group(left)} {self._group(right)})"]
        near.append(negation(all_of(self._is_written(typ, left), self._is_written(typ, right))))
        if left.typ and right.typ and (self._is_listed(left) or self._is_listed(right)):
            # A trusted list may hold both spellings, which then are no near miss.
            one, other = sorted((left, right), key=lambda term: (term.place, term.smt))
            key = "unlisted", one.place, other.place
            near.append(self._script.apply(key, "Bool", one.smt, other.smt))
        if reading is SpellingMode.CHOSEN:
            first, second = self._asked(left, right), self._asked(right, left)
            near.append(self._script.apply("answer", "Bool", first, second))
            near.append(self._script.apply("answer", "Bool", second, first))
        return any_of(same, all_of(*near))

    def among(self, items: Items, sought: Term, reading: SpellingMode) -> str | None:
        """For a long list of quoted texts, a formula with ranges of serial numbers. Else None.

        The solver would spend all its steps on a thousand equations.
        """
        if len(items.slots) < _LONG_LIST or sought.typ is None or sought.any_case:
            return None
        for has, item in items.slots:
            if has != TRUE or item.value is None or item.shape != "text" or item.any_case:
                return None
        if spelled_twice(self._program, sought.typ):
            return None
        texts = [item for _, item in items.slots]
        same = _in_ranges(sought.smt, [text.smt for text in texts])
        if reading is SpellingMode.AS_WRITTEN:
            return same
        group = self._group(sought)
        groups = [self._group(text) for text in texts]
        near = [_in_ranges(group, groups)]
        if reading is SpellingMode.CHOSEN:
            if groups != [text.smt for text in texts]:
                return None
            near.append(self._script.apply("answer", "Bool", group, sought.smt))
            near.append(self._script.apply("answer", "Bool", sought.smt, group))
        return any_of(same, all_of(*near))

    def _case(self, text: Term) -> str:
        if text.value is None:
            return self._caseless(text.smt)
        return self._cases[text.value.casefold()]

    def _group(self, text: Term) -> str:
        if text.value is None:
            return self._loose(text.smt)
        return self._groups[loose_form(text.value)]

    def _asked(self, text: Term, near_miss: Term) -> str:
        """The first literal of a group is named by the other text, so a long list has one term."""
        if self._group(text) == text.smt:
            return self._group(near_miss)
        return text.smt

    def _is_listed(self, text: Term) -> bool:
        return ITEM in text.place and text.place[0] in self._trusted

    def _is_written(self, typ: ValueType, text: Term) -> str:
        """Whether the text is one of several near misses that the contract itself writes."""
        if typ not in self._spelled_twice:
            self._spelled_twice[typ] = spelled_twice(self._program, typ)
        written = self._spelled_twice[typ]
        return any_of(*(f"(= {text.smt} {self.literal(one).smt})" for one in written))

    def contains(self, whole: Term, part: Term, reading: SpellingMode, question: Hashable) -> str:
        script = self._script
        searches = self.searches.setdefault(whole.smt, {})
        if part.smt not in searches:
            exactly = script.name("Bool", self._holds(whole.smt, part.smt))
            loosely = script.name("Bool", self._nearly_holds(whole.smt, part.smt))
            searches[part.smt] = Search(whole, part, exactly, loosely)
            script.fact(implies(exactly, loosely))
            script.fact(implies(f"(= {whole.smt} {part.smt})", exactly))
            is_empty = f"(= {whole.smt} {self.literal('').smt})"
            script.fact(implies(all_of(is_empty, loosely), f"(= {whole.smt} {part.smt})"))
            script.wishes[ORDINARY].append(implies(loosely, exactly))
        return self._outcome(searches[part.smt], reading, question)

    def _holds(self, whole: str, part: str) -> str:
        return self._script.apply("holds", "Bool", whole, part)

    def _nearly_holds(self, whole: str, part: str) -> str:
        return self._script.apply("nearly holds", "Bool", whole, part)

    def matches(self, text: Term, pattern: str, reading: SpellingMode, question: Hashable) -> str:
        script = self._script
        if pattern not in self.patterns:
            self.patterns[pattern] = Pattern(pattern)
        searches = self.searches.setdefault(text.smt, {})
        key = "pattern", pattern
        if key not in searches:
            exactly = script.name("Bool", self._covers(pattern, text.smt))
            loosely = script.name("Bool", self._occurs(pattern, text.smt))
            searches[key] = Search(text, pattern, exactly, loosely)
            script.fact(implies(exactly, loosely))
        outcome = self._outcome(searches[key], reading, question)
        if reading is not SpellingMode.CHOSEN or not text.symbol:
            return outcome
        # Outer whitespace adds outcomes to those of the bare text, and takes none away.
        padded_outcome = script.symbol("Bool", ("padded", text.smt, question))
        if _BLIND_TO_SPACE.fullmatch(pattern):
            padded_outcome = all_of(padded_outcome, searches[key].loosely)
        return f"(ite {self.spellings[text.symbol].padded} {padded_outcome} {outcome})"

    def _covers(self, pattern: str, text: str) -> str:
        return self._script.apply(("covers", pattern), "Bool", text)

    def _occurs(self, pattern: str, text: str) -> str:
        return self._script.apply(("occurs", pattern), "Bool", text)

    def _outcome(self, search: Search, reading: SpellingMode, question: Hashable) -> str:
        if reading is SpellingMode.AS_WRITTEN:
            return search.exactly
        if reading is SpellingMode.REVERSED:
            return search.loosely
        answer = self._script.symbol("Bool", ("answer", question))
        return f"(ite {answer} {search.loosely} {search.exactly})"

    def finish(self) -> None:
        """Adds the facts that need all the literals and searches to be known."""
        script = self._script
        variants = []
        firsts = []
        for text, number in self.serials.items():
            serial = f"{number}.0"
            same_case = self._cases[text.casefold()]
            same_loose = self._groups[loose_form(text)]
            if same_loose != serial:
                variants.append(serial)
            if same_case == same_loose == serial and len(self.serials) >= _LONG_LIST:
                firsts.append(serial)
                continue
            script.fact(f"(= {self._caseless(serial)} {same_case})")
            script.fact(f"(= {self._loose(serial)} {same_loose})")
        if firsts:  # These are the same facts as above, for all of those literals at once.
            in_firsts = _in_ranges("{0}", firsts).format
            for symbol, (caseless, loose, _) in self.spellings.items():
                script.fact(implies(in_firsts(symbol), f"(= {symbol} {caseless} {loose})"))
                script.fact(implies(in_firsts(caseless), f"(= {caseless} {loose})"))
        for symbol, spelled in self.spellings.items():
            unlike_others = f"(= {symbol} {spelled.caseless} {spelled.loose})"
            plain = any_of(unlike_others, *(f"(= {symbol} {serial})" for serial in variants))
            script.wishes[ORDINARY] += [plain, negation(spelled.padded)]
        for fact in islice(self._search_facts(), _MAX_FACTS):
            script.fact(fact)

    def _search_facts(self) -> Iterator[str]:
        found: list[tuple[str, Search, Term]] = []
        for whole, searches in self.searches.items():
            for search in searches.values():
                if isinstance(search.sought, Term):
                    found.append((whole, search, search.sought))
        parts = {part.smt: part.value for _, _, part in found if part.value is not None}
        literals = {f"{number}.0": text for text, number in self.serials.items()}
        for whole, search, part in found:
            yield from self._facts_through(whole, search, part, parts)
        for serial, text in literals.items():
            for source, pattern in self.patterns.items():
                exactly, loosely = find_pattern(text, pattern)
                yield _is(self._covers(source, serial), exactly)
                yield _is(self._occurs(source, serial), loosely)
        if any(part.value is None for _, _, part in found):
            parts = literals  # An input that is looked for may be any of them.
        for (serial, text), (inner, sought) in product(literals.items(), parts.items()):
            exactly, loosely = find_part(text, sought)
            yield _is(self._holds(serial, inner), exactly)
            yield _is(self._nearly_holds(serial, inner), loosely)

    def _facts_through(
        self, whole: str, search: Search, part: Term, parts: Mapping[str, str]
    ) -> Iterator[str]:
        """What is found in a part of a text is found in the text."""
        for inner, text in parts.items():
            through = all_of(search.exactly, self._holds(part.smt, inner))
            yield implies(through, self._holds(whole, inner))
            if _PLAIN_PART.fullmatch(text):
                through = all_of(search.loosely, self._nearly_holds(part.smt, inner))
                yield implies(through, self._nearly_holds(whole, inner))
        for pattern in self.patterns:
            if not _ANCHOR.search(pattern):
                through = all_of(search.exactly, self._occurs(pattern, part.smt))
                yield implies(through, self._occurs(pattern, whole))


def spelled_twice(program: Program, typ: ValueType) -> list[str]:
    """The contract's texts of this type that are near misses of each other."""
    written = program.written.of(typ)
    if len(written.same) == len(written.loose):
        return []
    spellings = Counter(map(loose_form, written.same))
    return sorted(text for text in written.same if spellings[loose_form(text)] > 1)


def find_part(text: str, part: str) -> tuple[bool, bool]:
    """Whether it is found exactly, and whether loosely."""
    exactly = part in text
    return exactly, exactly or Searchable(text).nearly_holds(Searchable(part))


def find_pattern(text: str, pattern: Pattern) -> tuple[bool, bool]:
    exactly = pattern.covers(text)
    return exactly, exactly or pattern.occurs_in(text)


def _in_ranges(text: str, serials: list[str]) -> str:
    numbers = {int(float(serial)) for serial in serials}
    firsts = sorted(number for number in numbers if number - 1 not in numbers)
    lasts = sorted(number for number in numbers if number + 1 not in numbers)
    ranges = [f"(<= {first}.0 {text} {last}.0)" for first, last in zip(firsts, lasts, strict=True)]
    return all_of(f"(is_int {text})", any_of(*ranges))


def _is(formula: str, truth: bool) -> str:
    value = TRUE if truth else FALSE
    return f"(= {formula} {value})"
