"""What a contract means to its author, in plain Python. It imports nothing of the product.

A contract is a tree here. Each node prints itself as contract text and judges itself on the values
as they were given, so no parser is shared either. A condition is True, False or None, for unknown.
"""

import operator
import re
import unicodedata
from collections import namedtuple
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction

PASS, FAIL, OPEN = "pass", "fail", "open"


class Unusable(Exception):
    """A value is missing or invalid, which fails the contract."""


class Absent(Exception):
    """An optional value was left out."""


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


def either(raw):
    """For an input that only meets other inputs."""
    return text(raw) if isinstance(raw, str) else number(raw)


def anything(raw):
    return raw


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


def loosely(spelling):
    """What is left of a text without case, form, spacing, invisible marks and a final stop."""
    plain = unicodedata.normalize("NFKC", spelling).casefold()
    seen = "".join(c for c in plain if unicodedata.category(c) != "Cf")
    return " ".join(seen.split()).removesuffix(".")


def under(record, name):
    """The values that a record has for a name, in any spelling of its key."""
    if not isinstance(record, dict):
        raise Unusable
    return [v for k, v in record.items() if re.sub("[_ ]", "-", k.lower()) == name]


# Where a name is looked up

# An agent's answer can have a second reading: its near misses spelled right, or a word taken as one
# of its keys. A rule must hold in each.
Reading = namedtuple("Reading", "respell keys")
READINGS = [Reading(respell, keys) for respell in (False, True) for keys in (False, True)]
Value = namedtuple("Value", "meant trusted")


@dataclass
class Scope:
    answer: dict
    trusted: dict
    optional: frozenset = frozenset()
    declared: frozenset = frozenset()
    readings: tuple = tuple(READINGS[:1])
    item: Value | None = None
    doubts: list = field(default_factory=list)


# Values in a rule


@dataclass
class Literal:
    written: str
    meant: object

    def __str__(self):
        return self.written

    def value(self, scope, reading):
        return Value(self.meant, True)


@dataclass
class Word:
    """An unquoted word that is no input: text in any case, or else a key of that name."""

    word: str

    def __str__(self):
        return self.word

    def value(self, scope, reading):
        holders = [scope.item, Value(scope.answer, False)] if reading.keys else []
        for holder in holders:
            if holder and isinstance(holder.meant, dict) and self.word in holder.meant:
                return Value(text(holder.meant[self.word]), holder.trusted)
        return Value(self.word, True)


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
            return Value(scope.trusted, True)
        keys = item.meant if item and isinstance(item.meant, dict) else {}
        if reading.keys and name in keys and name not in scope.declared:
            return item
        return Value(scope.answer, False)

    def value(self, scope, reading):
        raw, trusted = self.start(scope, reading)
        for depth, step in enumerate(self.steps, len(self.inside or ()) + 1):
            found = under(raw, step)
            if any(other != found[0] for other in found[1:]):
                raise Unusable
            if not found or found[0] is None:
                raise self.gap(scope, depth)
            raw = found[0]
        return Value(self.read(raw), trusted)

    def gap(self, scope, depth):
        if self.place[:depth] in scope.optional:
            return Absent
        return Unusable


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
            scope.doubts.append("a part with no value may decide nothing")
            raise Absent
        return Value((SUMS | PRODUCTS)[self.word](left.meant, right.meant), False)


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
        items, trusted = self.items.value(scope, reading)
        if self.term is None:
            return Value(Fraction(len(items)), trusted)
        scopes = [replace(scope, item=Value(item, trusted)) for item in items]
        terms = []
        for inner in scopes:
            with suppress(Absent):
                terms.append(self.term.value(inner, reading).meant)
        if not items and self.word != "sum":
            scope.doubts.append("a part with no value may decide nothing")
            raise Absent
        if len(terms) < len(items):
            raise Absent
        return Value({"sum": sum, "highest": max, "lowest": min}[self.word](terms), trusted)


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


def same(one, other, scope, reading):
    if isinstance(one.meant, str) != isinstance(other.meant, str):
        written = one if isinstance(one.meant, str) else other
        if one.trusted == other.trusted:
            scope.doubts.append("a text meets a number, and neither outranks the other")
        elif written.trusted:
            raise Unusable
        return number(one.meant) == number(other.meant)
    if one.meant == other.meant or not isinstance(one.meant, str):
        return one.meant == other.meant
    if (one.trusted and other.trusted) or loosely(one.meant) != loosely(other.meant):
        return False
    return reading.respell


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
                found.add(self.test(scope, reading) != self.negated)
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
        if isinstance(self.right, Word) and right.meant == self.right.word == left.meant.lower():
            return EQUALS[self.word]
        return same(left, right, scope, reading) == EQUALS[self.word]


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
        (items, trusted), sought = values(scope, reading, self.items, self.sought)
        found = [same(Value(item, trusted), sought, scope, reading) for item in items]
        return any(found) == (self.word == "includes")


@dataclass
class Empty(Test):
    subject: Path

    def __str__(self):
        return f"{self.subject} is empty"

    def test(self, scope, reading):
        raw, trusted = self.subject.value(scope, reading)
        if isinstance(raw, list | tuple):
            return not raw
        given = Value(text(raw), trusted)
        return any(same(given, Value(word, True), scope, reading) for word in ("", "empty"))


@dataclass
class Matches(Test):
    subject: Path
    pattern: str
    negated: bool

    def __str__(self):
        return f'{self.subject} {"not " * self.negated}matches "{self.pattern}"'

    def test(self, scope, reading):
        meant = self.subject.value(scope, reading).meant
        whole = bool(re.fullmatch(self.pattern, meant, re.ASCII))
        if not whole and self.pattern.startswith("^") and re.match(self.pattern, meant, re.ASCII):
            scope.doubts.append("a lone anchor may stand for the start of a longer text")
        return whole


@dataclass
class Contains(Test):
    whole: Path
    part: object
    negated: bool

    def __str__(self):
        return f"{self.whole} {'not ' * self.negated}contains {self.part}"

    def test(self, scope, reading):
        whole, part = values(scope, reading, self.whole, self.part)
        if part.meant in whole.meant:
            return True
        loose = loosely(part.meant) or part.meant
        near = loose in loosely(whole.meant) and not (whole.trusted and part.trusted)
        if near and not (whole.trusted or part.trusted):
            scope.doubts.append("one of the agent's own texts nearly contains another")
            return False
        return near and reading.respell


@dataclass
class Exists(Test):
    subject: Path
    negated: bool

    def __str__(self):
        return f"{self.subject} {'not ' * self.negated}exists"

    def test(self, scope, reading):
        try:
            self.subject.value(scope, reading)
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
    bare: bool

    def __str__(self):
        if self.item_name:
            return f"require each {self.item_name} in {self.items} {self.rule.condition}"
        return f"each {self.items} {self.rule}"

    def holds(self, scope):
        for path in self.outer:
            with suppress(Absent):
                path.value(scope, READINGS[0])
        try:
            items, trusted = self.items.value(scope, READINGS[0])
        except Absent:
            return None
        if not items and self.item_name and self.bare:
            scope.doubts.append("plain Liminate may refuse an empty list")
        return every([self.rule.holds(replace(scope, item=Value(i, trusted))) for i in items])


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


def verdict(claims, answer, trusted, optional, declared):
    """PASS, FAIL, or OPEN where an author could accept either, with the reason if it is open."""
    scope = Scope(answer, trusted, frozenset(optional), frozenset(declared))

    def passes(*readings):
        return every([claim.holds(replace(scope, readings=readings)) for claim in claims])

    try:
        if not all(passes(reading) for reading in READINGS):
            return FAIL, None
    except Unusable:
        return FAIL, None
    if not passes(*READINGS):
        return OPEN, "it fails only if one answer is read in two ways at once"
    return (OPEN, scope.doubts[0]) if scope.doubts else (PASS, None)
