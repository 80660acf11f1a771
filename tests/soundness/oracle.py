"""What a contract means to its author, in plain Python. It imports nothing of the product.

A contract is a tree here. Each node prints itself as contract text and judges itself on the values
as they were given, so no parser is shared either. A condition is True, False or None, for unknown.
"""

import operator
import re
from collections import namedtuple
from contextlib import suppress
from dataclasses import dataclass, field, is_dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from itertools import combinations, product

from tests.soundness import spelling
from tests.soundness.either import KINDS, NO_VALUE, REACH, TWO_WAYS

AGENT, RULE = "the agent", "the rule"


class Unusable(Exception):
    """A value is missing or invalid, which fails the contract."""


class Absent(Exception):
    """An optional value was left out."""


class Unknown(Absent):
    """A value was left out of an answer that has a key which nobody knows."""


@dataclass
class Default:
    """A value that the output type filled in."""

    value: object


# What values mean


def number(raw):
    if isinstance(raw, str) and re.fullmatch(r"\s*-?[0-9]+(\.[0-9]+)?\s*", raw):
        return Fraction(raw)
    if type(raw) in (int, float, Decimal, Fraction):
        with suppress(ValueError):
            return Fraction(str(raw))
    raise Unusable


def text(raw):
    if isinstance(raw, str):
        return raw.strip()
    raise Unusable


def filled(raw):
    """An empty text is a part of every other, so it is no text to look for."""
    if not text(raw):
        raise Unusable
    return text(raw)


def refuse_blank(raw):
    """For a value that is sought, or compared with one that is."""
    for part in raw if isinstance(raw, list | tuple) else [raw]:
        if isinstance(part, str):
            filled(part)


def either(raw):
    """For an input that only meets other inputs."""
    return text(raw) if isinstance(raw, str) else number(raw)


def anything(raw):
    return raw


def flag(raw):
    if raw is True or raw == "true":
        return True
    if raw is False or raw == "false":
        return False
    raise Unusable


def day(raw):
    if type(raw) is date:
        return raw
    with suppress(ValueError):
        return datetime.strptime(text(raw), "%Y-%m-%d").date()
    raise Unusable


def moment(raw):
    with suppress(ValueError):
        found = raw if isinstance(raw, datetime) else datetime.fromisoformat(text(raw))
        if found.tzinfo:
            return found
    raise Unusable


def sequence(raw):
    if isinstance(raw, list | tuple):
        return raw
    raise Unusable


def list_of(kind):
    return lambda raw: [kind(item) for item in sequence(raw)]


def name_of(key):
    return re.sub("[_ ]", "-", key.lower())


def is_respelled(record, name):
    """Whether another key of the record gives this name a value, with its words run together."""
    letters = name_of(name).replace("-", "").replace("_", "")
    return any(key.lower() == letters and value is not None for key, value in record.items())


def under(record, name):
    """The values that a record has for a name, in any spelling of its key."""
    if not isinstance(record, dict):
        raise Unusable
    return [v for k, v in record.items() if name_of(k) == name]


# Where a name is looked up

# A word may be a key of the item or of the answer. The item's comes first, unless it is skipped.
WORDS_AS_KEYS, SKIP_ITEM = "words as keys", "skip the item"
Value = namedtuple("Value", "meant source")


@dataclass(frozen=True)
class Reading:
    """One way to settle each doubt about an answer. A claim must hold in every reading."""

    chosen: frozenset = frozenset()
    loose: bool = False

    @property
    def keys(self):
        return WORDS_AS_KEYS in self.chosen


AS_WRITTEN = Reading()
KEY_CHOICES = [frozenset(), frozenset([WORDS_AS_KEYS]), frozenset([WORDS_AS_KEYS, SKIP_ITEM])]
EXTREMES = tuple(Reading(chosen, loose) for chosen in KEY_CHOICES for loose in (False, True))


@dataclass
class Switches:
    """Turns a rule of the language off, or an open question the other way, to see if it decides."""

    flipped: frozenset = frozenset()
    rules: set = field(default_factory=set)
    questions: set = field(default_factory=set)

    def applies(self, rule):
        self.rules.add(rule)
        return rule not in self.flipped

    def leans(self, category, question=""):
        self.questions.add((category, question))
        return (category, question) in self.flipped


@dataclass
class Scope:
    """All that one claim is judged on."""

    answer: dict
    trusted: dict
    sources: dict = field(default_factory=dict)
    optional: frozenset = frozenset()
    declared: frozenset = frozenset()
    # The places whose text `contains` looks for, or that are compared with such a place.
    sought: frozenset = frozenset()
    # The texts that the contract spells out, by the place that it compares them with.
    spelled: dict = field(default_factory=dict)
    has_unknown_key: bool = False
    switches: Switches = field(default_factory=Switches)
    readings: tuple = (AS_WRITTEN,)
    item: Value | None = None
    doubts: set = field(default_factory=set)
    texts_read: set = field(default_factory=set)
    # The texts at each place of a trusted value. There are several where a list leads to it.
    trusted_texts: dict = field(default_factory=dict)

    def loosens(self, reading, doubt):
        self.doubts.add(doubt)
        return reading.loose or doubt in reading.chosen

    def no_value(self):
        return Unusable if self.switches.leans(NO_VALUE) else Absent


# Values in a rule


@dataclass
class Literal:
    written: str
    meant: object

    def __str__(self):
        return self.written

    def value(self, scope, reading):
        if isinstance(self.meant, str):
            scope.texts_read.add(self.meant)
        return Value(self.meant, RULE)


@dataclass
class Word:
    """An unquoted word that is no input: text in any case, or else a key of that name."""

    word: str

    def __str__(self):
        return self.word

    def value(self, scope, reading):
        holders = [scope.item, Value(scope.answer, AGENT)] if reading.keys else []
        if SKIP_ITEM in reading.chosen:
            holders = holders[1:]
        for holder in holders:
            if holder and isinstance(holder.meant, dict) and self.word in holder.meant:
                return Value(text(holder.meant[self.word]), holder.source)
        scope.texts_read.add(self.word)
        return Value(self.word, RULE)


@dataclass
class Path:
    """`steps` lead from the top, or from the item of the list at `inside`, to a value."""

    steps: tuple
    read: object
    inside: tuple | None = None
    item_name: str | None = None

    def __str__(self):
        return " of ".join([*reversed(self.steps), *filter(None, [self.item_name])])

    @property
    def place(self):
        return self.steps if self.inside is None else (*self.inside, *self.steps)

    def start(self, scope, reading):
        if self.inside is not None:
            return scope.item
        name, item = self.steps[0], scope.item
        if name in scope.trusted:
            return Value(scope.trusted, scope.sources.get(name, RULE))
        keys = item.meant if item and isinstance(item.meant, dict) else {}
        if reading.keys and name in keys and name not in scope.declared:
            return item
        return Value(scope.answer, AGENT)

    def raw(self, scope, reading):
        raw, source = self.start(scope, reading)
        applies = scope.switches.applies
        doubted = source == AGENT and scope.has_unknown_key
        for depth, step in enumerate(self.steps, len(self.inside or ()) + 1):
            found = under(raw, step)
            if any(other != found[0] for other in found[1:]):
                raise Unusable
            if not found or found[0] is None:
                if self.place[:depth] not in scope.optional:
                    raise Unusable
                if doubted and not found and applies("an unknown key casts doubt on an absence"):
                    raise Unknown((id(raw), step))
                if doubted and found and is_respelled(raw, step):
                    raise Unknown((id(raw), step))
                if doubted and found and not applies("a null stands beside an unknown key"):
                    raise Unknown((id(raw), step))
                raise Absent
            if isinstance(found[0], Default):
                if doubted and applies("an unknown key casts doubt on a default"):
                    if self.place[:depth] in scope.sought:
                        refuse_blank(found[0].value)
                    raise Unknown((id(raw), step))
                if not applies("a default stands"):
                    raise Unusable
                raw = found[0].value
            else:
                raw = found[0]
        return Value(raw, source)

    def value(self, scope, reading):
        raw, source = self.raw(scope, reading)
        meant = self.read(raw)
        parts = meant if isinstance(meant, list | tuple) else [meant]
        texts = [part for part in parts if isinstance(part, str)]
        if self.place in scope.sought:
            refuse_blank(meant)
        scope.texts_read.update(texts)
        if source != AGENT:
            scope.trusted_texts.setdefault(self.place, set()).update(texts)
        return Value(meant, source)


SUMS = {"plus": operator.add, "minus": operator.sub}
PRODUCTS = {"multiplied by": operator.mul, "divided by": operator.truediv}


@dataclass
class Arithmetic:
    left: object
    word: str
    right: object
    name: str | None = None

    def __str__(self):
        return self.name or f"{self.left} {self.word} {self.right}"

    def value(self, scope, reading):
        left, right = values(scope, reading, self.left, self.right)
        if self.word == "divided by" and not right.meant:
            raise scope.no_value()
        return Value((SUMS | PRODUCTS)[self.word](left.meant, right.meant), AGENT)


@dataclass
class Total:
    """The sum or an extreme of `term` over a list, or with no term its count."""

    items: Path
    term: Path | None
    word: str
    name: str | None = None

    def __str__(self):
        return self.name or self.spelled

    @property
    def spelled(self):
        if self.term is None:
            return f"count {self.items}"
        return f"{self.word} " + " of ".join([*self.term.steps, str(self.items)])

    def value(self, scope, reading):
        items, source = self.items.value(scope, reading)
        if self.term is None:
            return Value(Fraction(len(items)), source)
        scopes = [replace(scope, item=Value(item, source)) for item in items]
        terms = []
        for inner in scopes:
            with suppress(Absent):
                terms.append(self.term.value(inner, reading).meant)
        if not items and self.word != "sum":
            raise scope.no_value()
        if len(terms) < len(items):
            raise Absent
        return Value({"sum": sum, "highest": max, "lowest": min}[self.word](terms), source)


def values(scope, reading, *nodes):
    """The value of each node. One that is absent does not excuse another that is invalid."""
    found = []
    for node in nodes:
        with suppress(Absent):
            found.append(node.value(scope, reading))
    if len(found) < len(nodes):
        raise Absent
    return found


# Conditions


def plain(value, scope):
    """A text, in the one spelling that stands for its ordinary variants."""
    usual = spelling.ordinary(value.meant)
    if usual != value.meant and not scope.switches.applies(f"a variant from {value.source}"):
        return value.meant
    return usual


def same(one, other, scope, reading, place=None):
    """Whether two values are equal in a reading. `place` is where the first one stands."""
    if isinstance(one.meant, str) != isinstance(other.meant, str):
        return same_number(one, other, scope)
    if not isinstance(one.meant, str):
        return one.meant == other.meant
    pair = {plain(one, scope), plain(other, scope)}
    if len(pair) == 1:
        return True
    with suppress(Unusable):
        # The only decimals that are generated as text are those of inputs of `either` kind.
        if number(one.meant) == number(other.meant):
            return scope.loosens(reading, str(number(one.meant)))
    applies = scope.switches.applies
    if len({spelling.loosely(text, digits_count=False) for text in pair}) > 1:
        return False
    differ_in_digits = len({spelling.loosely(text) for text in pair}) > 1
    if differ_in_digits and applies("a sign or a gap between digits counts"):
        return False
    are_siblings = other.source == RULE and pair <= scope.spelled.get(place, set())
    if are_siblings and applies("a text that the rule spells out is no near miss"):
        return False
    groups = [set().union(*scope.spelled.values()), *scope.trusted_texts.values()]
    listed = any(pair <= {spelling.ordinary(t).strip() for t in group} for group in groups)
    if listed and not are_siblings and scope.switches.leans(REACH, "spelled out"):
        return False
    source = other.source if one.source == RULE else one.source
    if not applies(f"a near miss from {source}"):
        return False
    return scope.loosens(reading, spelling.loosely(one.meant))


def same_number(one, other, scope):
    written = one if isinstance(one.meant, str) else other
    if (one.source == AGENT) == (other.source == AGENT):
        if scope.switches.leans(KINDS):
            raise Unusable
    elif written.source != AGENT:
        raise Unusable
    return number(one.meant) == number(other.meant)


def respellings(text, scope):
    """The texts that the claim reads elsewhere, and of which this one is a near miss."""
    loose = spelling.loosely(text)
    alike = {spelling.ordinary(t).strip() for t in scope.texts_read if spelling.loosely(t) == loose}
    return alike - {text}


def negate(truth):
    return None if truth is None else not truth


def every(truths):
    truths = list(truths)
    return False if False in truths else None if None in truths else True


def some(truths):
    return negate(every(map(negate, truths)))


class Test:
    """One comparison. It is unknown if its readings disagree."""

    negated = False

    def holds(self, scope):
        found = set()
        for reading in scope.readings:
            try:
                truth = self.test(scope, reading)
                found.add(negate(truth) if self.negated else truth)
            except Absent:
                found.add(None)
        return found.pop() if len(found) == 1 else None


ORDERS = {
    "is above": operator.gt,
    "is below": operator.lt,
    "is not above": operator.le,
    "is not below": operator.ge,
}
EQUALS = {"is": True, "is equal to": True, "is not equal to": False}


@dataclass
class Compare(Test):
    left: object
    word: str
    right: object
    name: str | None = None

    def __str__(self):
        return (
            f"{self.left} is {self.name}" if self.name else f"{self.left} {self.word} {self.right}"
        )

    def test(self, scope, reading):
        left, right = values(scope, reading, self.left, self.right)
        if self.word in ORDERS:
            return ORDERS[self.word](left.meant, right.meant)
        if isinstance(self.right, Word) and self.left.place in scope.sought:
            refuse_blank(right.meant)
        is_word = isinstance(self.right, Word) and right.source == RULE
        if is_word and right.meant == left.meant.lower():
            return EQUALS[self.word]
        place = self.left.place if isinstance(self.left, Path) else None
        return same(left, right, scope, reading, place) == EQUALS[self.word]


@dataclass
class Within(Test):
    left: object
    margin: Literal
    right: object

    def __str__(self):
        return f"{self.left} is within {self.margin} of {self.right}"

    def test(self, scope, reading):
        left, right = values(scope, reading, self.left, self.right)
        return abs(left.meant - right.meant) <= self.margin.meant


@dataclass
class Includes(Test):
    items: Path
    word: str
    sought: object

    def __str__(self):
        return f"{self.items} {self.word} {self.sought}"

    def test(self, scope, reading):
        (items, source), sought = values(scope, reading, self.items, self.sought)
        found = [same(Value(item, source), sought, scope, reading) for item in items]
        return any(found) == (self.word == "includes")


@dataclass
class Empty(Test):
    subject: Path
    negated: bool = False

    def __str__(self):
        return f"{self.subject} is {'not ' * self.negated}empty"

    def test(self, scope, reading):
        raw, source = self.subject.value(scope, reading)
        if isinstance(raw, list | tuple):
            return not raw
        if text(raw) == "empty":
            return not scope.switches.applies('the text "empty" is not empty')
        return same(Value(text(raw), source), Value("", RULE), scope, reading)


@dataclass
class Matches(Test):
    subject: Path
    pattern: str
    negated: bool

    def __str__(self):
        return f'{self.subject} {"not " * self.negated}matches "{self.pattern}"'

    def test(self, scope, reading):
        value = self.subject.value(scope, reading)
        meant = plain(value, scope)
        spellings = [meant]
        if value.source == AGENT:
            # The caller goes on to use the agent's text as it came, with its outer whitespace.
            spellings.append(spelling.ordinary(self.subject.raw(scope, reading).meant))
        found = {spelling.covers(self.pattern, one) for one in spellings}
        loose = any(spelling.occurs(self.pattern, one) for one in spellings)
        if loose not in found and scope.switches.applies("a pattern is also sought anywhere"):
            found.add(loose)
        for other in respellings(meant, scope):
            results = {spelling.covers(self.pattern, other), spelling.occurs(self.pattern, other)}
            if not results <= found and scope.switches.leans(REACH, "searched"):
                return None
        if len(found) == 1:
            return found.pop()
        return scope.loosens(reading, spelling.loosely(meant))


@dataclass
class Contains(Test):
    whole: Path
    part: object
    negated: bool

    def __str__(self):
        return f"{self.whole} {'not ' * self.negated}contains {self.part}"

    def test(self, scope, reading):
        whole, part = (plain(v, scope) for v in values(scope, reading, self.whole, self.part))
        found = {part in whole}
        loose = spelling.has_loosely(whole, part)
        if loose not in found and scope.switches.applies("a text is also sought loosely"):
            found.add(loose)
        differs_respelled = not self.respelled(whole, part, scope) <= found
        if differs_respelled and scope.switches.leans(REACH, "searched"):
            return None
        if len(found) == 1:
            return found.pop()
        return scope.loosens(reading, spelling.loosely(whole))

    def respelled(self, whole, part, scope):
        """What a search gives for near misses of the two texts."""
        parts = {part, part.rstrip(".") or part, *respellings(part, scope)}
        results = set()
        for other in {whole, *respellings(whole, scope)}:
            for sought in parts:
                if (other, sought) != (whole, part):
                    results.add(sought in other)
                    results.add(spelling.has_loosely(other, sought))
        return results


@dataclass
class Exists(Test):
    subject: Path
    negated: bool

    def __str__(self):
        return f"{self.subject} {'not ' * self.negated}exists"

    def test(self, scope, reading):
        try:
            self.subject.value(scope, reading)
        except Unknown as unknown:
            return scope.loosens(reading, unknown.args[0])
        except Absent:
            return False
        return True


@dataclass
class Join:
    """Alternatives, each of tests that must all hold: `and` binds tighter than `or`."""

    groups: list

    def __str__(self):
        return " or ".join(" and ".join(map(str, group)) for group in self.groups)

    def holds(self, scope):
        return some([every([test.holds(scope) for test in group]) for group in self.groups])


# Statements. None stops early, since an invalid value fails a claim wherever the claim reads it.


@dataclass
class Rule:
    verb: str
    condition: Join
    unless: Join | None = None

    def __str__(self):
        return f"{self.verb} {self.condition}" + (f" unless {self.unless}" if self.unless else "")

    def holds(self, scope):
        truth = self.condition.holds(scope)
        excused = self.unless.holds(scope) if self.unless else False
        return some([truth if self.verb == "require" else negate(truth), excused])


@dataclass
class Each:
    items: Path
    item_name: str | None
    rule: Rule
    outer: list
    unless: Join | None = None

    def __str__(self):
        if not self.item_name:
            return f"each {self.items} {self.rule}"
        head = f"require each {self.item_name} in {self.items} {self.rule.condition}"
        return head + (f" unless {self.unless}" if self.unless else "")

    def holds(self, scope):
        for path in self.outer:
            with suppress(Absent):
                path.value(scope, AS_WRITTEN)
        try:
            items, source = self.items.value(scope, AS_WRITTEN)
        except Absent:
            return None
        if items:
            return every([self.rule.holds(replace(scope, item=Value(i, source))) for i in items])
        applies = scope.switches.applies
        if self.rule.verb == "forbid":
            return applies("`forbid` passes on an empty list")
        if source != AGENT:
            return applies(f"an empty list from {source} passes")
        if self.unless:
            return applies("`unless` allows an empty list")
        return not applies("the agent's empty list fails")


@dataclass
class When:
    guard: Join
    unless: Join | None
    body: list

    def __str__(self):
        head = f"when {self.guard}" + (f" unless {self.unless}" if self.unless else "")
        return "\n  ".join(map(str, [head, *self.body]))

    def holds(self, scope):
        excused = self.unless.holds(scope) if self.unless else False
        body = every([rule.holds(scope) for rule in self.body])
        return some([negate(self.guard.holds(scope)), excused, body])


@dataclass
class Choose:
    guard: Join
    then: Rule
    otherwise: Rule

    def __str__(self):
        return f"choose if {self.guard}: {self.then} otherwise {self.otherwise}"

    def holds(self, scope):
        guard, then, otherwise = (p.holds(scope) for p in (self.guard, self.then, self.otherwise))
        if guard is None:
            return True if then and otherwise else None
        return then if guard else otherwise


@dataclass
class Call:
    name: str
    rule: object

    def __str__(self):
        return self.name

    def holds(self, scope):
        return self.rule.holds(scope)


def nodes(tree):
    """Every node of a tree."""
    if isinstance(tree, list):
        for branch in tree:
            yield from nodes(branch)
    elif is_dataclass(tree):
        yield tree
        yield from nodes(list(vars(tree).values()))


def passes(claim, scope):
    """Whether a claim holds in every reading. Raises `Unusable` for a value that is no good."""
    # This first look also finds the doubts, and the texts that the claim reads.
    claim.holds(replace(scope, readings=EXTREMES))
    if claim.holds(replace(scope, readings=EXTREMES)):
        return True
    for keys, chosen in product(KEY_CHOICES, subsets(list(scope.doubts))):
        if not claim.holds(replace(scope, readings=(Reading(keys | chosen),))):
            return False
    return not scope.switches.leans(TWO_WAYS)


def subsets(members):
    for size in range(len(members) + 1):
        yield from map(frozenset, combinations(members, size))
