"""Seeded cases: a contract, and values that lie at its boundaries, disguised or damaged."""

import random
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from decimal import Context, Decimal
from fractions import Fraction
from itertools import product

from tests.soundness import oracle as o
from tests.soundness.contracts import DAY, DECIMALS, NOON, SHAPES, TEXTS, Writer, shape_at

NUDGES = [0, 0, 0, 0, *(Fraction(sign, 10**digits) for sign in (1, -1) for digits in (0, 2, 18))]
NEAR_MISSES = [
    str.upper,
    str.title,
    str.lower,
    "{}.".format,
    " {}\n".format,
    "{}\u200b".format,
    lambda t: f"{t[0]}\xad{t[1:]}",
    lambda t: t.replace(" ", "\xa0"),
    lambda t: t.replace(" ", "  "),
    lambda t: chr(ord(t[0]) + 0xFEE0) + t[1:],
    lambda t: unicodedata.normalize("NFD", t),
]
NAN = float("nan")
JUNK = {
    o.number: [NAN, float("inf"), Decimal("NaN"), True, False, "", "$2", "1,200", "two", [1], {}],
    o.text: [NAN, 1.5, ["done"], {"done": 1}],
    o.either: [NAN, ["3.1"], {}],
    o.day: ["soon", "", 3, "2030-02-30", NOON],
    o.moment: ["soon", "", "2030-01-02T12:00:00", datetime(2030, 1, 2, 12), [NOON]],
    list: ["done", "", 1, {}, {"done": 1}],
    dict: ["done", "", 0, [], [{}]],
}


def decimal(fraction):
    return Context(prec=60).divide(fraction.numerator, fraction.denominator)


@dataclass
class Case:
    source: str
    options: dict
    answer: dict
    probes: dict
    given: dict
    expected: str
    doubt: str | None


class Values:
    """Makes the values that one contract reads."""

    def __init__(self, writer):
        self.writer, self.rng, self.chance = writer, writer.rng, writer.chance
        self.own = set()  # The inputs that the agent supplies.
        self.read = {p.place[:n] for p in writer.paths for n in range(1, len(p.place) + 1)}
        # Where inputs only meet each other, nothing says that a text stands for a number.
        self.kindless = set()
        for test, _ in writer.tests:
            if len(sides(test)) == 2 and getattr(test, "word", None) not in o.ORDERS:
                self.kindless |= {side.place for side in sides(test)}

    def plain(self, shape, place=()):
        if isinstance(shape, dict):
            read = [name for name in shape if (*place, name) in self.read]
            return {name: self.plain(shape[name], (*place, name)) for name in read}
        if isinstance(shape, list):
            return [
                self.plain(shape[0], place) for _ in range(self.rng.choice([0, 1, 1, 1, 2, 2, 3]))
            ]
        if shape is o.number:
            return Fraction(self.rng.choice(DECIMALS))
        if shape is o.text:
            return self.rng.choice([*TEXTS, *TEXTS, "", " ", "done, in review"])
        if shape is o.either:
            return self.rng.choice(["3.10", "3.10", "3.1", 3.1, Decimal("3.10"), "three"])
        step = self.rng.choice([-1, 0, 1])
        if shape is o.day:
            return DAY + timedelta(step)
        return NOON + step * self.rng.choice([timedelta(hours=1), timedelta(microseconds=1)])

    def aim(self, world):
        """Move the left side of most comparisons to the boundary, or just beside it."""
        top = o.Scope(world, self.writer.constants)
        for test, items in self.writer.tests:
            if not isinstance(test, o.Compare | o.Within) or not isinstance(test.left, o.Path):
                continue
            if test.left.read is o.either:
                continue
            holders = items.value(top, o.READINGS[0]).meant if items else [world]
            for index, holder in enumerate(holders):
                with suppress(o.Absent):
                    scope = replace(top, item=o.Value(holder, False) if items else None)
                    target = test.right.value(scope, o.READINGS[0]).meant
                    if isinstance(test, o.Within):
                        target += test.margin.meant * self.rng.choice([1, -1])
                    if test.left.read is o.number:
                        target += self.rng.choice(NUDGES)
                    if self.chance(0.7):
                        put(holders, (index, *test.left.steps), target)

    def disguise(self, value, place=()):
        """The value as a program or a model might give it, which may change what it means."""
        pick = self.rng.choice
        if isinstance(value, dict):
            return {name: self.disguise(inner, (*place, name)) for name, inner in value.items()}
        if isinstance(value, list):
            return [self.disguise(item, place) for item in value]
        if isinstance(value, Fraction | int):
            exact = decimal(Fraction(value))
            whole = [int(value)] * 3 if value == int(value) else []
            written = [f"{exact:f}"] if place not in self.kindless else []
            return pick([float(value), exact, *written, *whole])
        if isinstance(value, float | Decimal) or str(value).startswith("3.1"):
            return value
        if isinstance(value, str):
            return pick(NEAR_MISSES)(value) if value.strip() and self.chance(0.25) else value
        if isinstance(value, datetime):
            value = value.astimezone(timezone(timedelta(minutes=pick([0, 0, 330, -480, 840]))))
        return pick([value, value.isoformat(), value.isoformat().replace("+00:00", "Z")])

    def damage(self, world):
        """Drop or spoil one value, at any depth."""
        spots = list(spots_in(world, SHAPES))
        optional = [spot for spot in spots if spot[3] in self.writer.optional]
        if optional and self.chance(0.7):
            spots = optional
        holder, key, shape, place = self.rng.choice(spots)
        # Any value will do where a rule only counts it, or asks whether it is there or is empty.
        vague = (o.anything, o.sequence) if isinstance(holder, list) else (o.anything,)
        below = [p for p in self.writer.paths if p.place[: len(place)] == place]
        typed = any(p.place != place or p.read not in vague for p in below)
        if isinstance(holder, list) and not typed:
            return
        if isinstance(holder, dict) and self.chance(0.45):
            del holder[key]
        elif self.chance(0.35) or not typed:
            holder[key] = None
        else:
            shape = o.either if callable(shape) and place in self.kindless else shape
            holder[key] = self.rng.choice(JUNK[shape if callable(shape) else type(shape)])

    def collide(self, answer, world):
        """Add keys that have the names of other things: constants, inputs, fields and words."""
        writer = self.writer
        names = {word: self.plain(o.text) for word in sorted(writer.words)}
        for name, value in writer.constants.items():
            kind = (
                o.text
                if isinstance(value[0] if isinstance(value, list) else value, str)
                else o.number
            )
            names[name] = self.plain([kind] if isinstance(value, list) else kind)
        names |= self.plain(SHAPES)
        inside = [(*p.inside, p.steps[0]) for p in writer.paths if p.inside and p.steps]
        fields = {place[-1]: self.plain(shape_at(place), place) for place in inside}
        records = [h[k] for h, k, _, _ in spots_in(world, SHAPES) if isinstance(h, list)]
        for record in [answer, *(r for r in records if isinstance(r, dict))]:
            extra = {k: v for k, v in names.items() if record is not answer or k not in self.own}
            for name, value in (extra | (fields if record is answer else {})).items():
                if self.chance(0.4):
                    record.setdefault(name, self.disguise(value, (name,)))

    def respell_keys(self, answer):
        for name in [name for name in answer if name in self.own and self.chance(0.1)]:
            spelling = self.rng.choice([name.title(), name.upper().replace("-", "_")])
            answer[spelling] = answer.pop(name)


def sides(test):
    return [side for side in vars(test).values() if isinstance(side, o.Path)]


def put(holder, steps, value):
    for step in steps[:-1]:
        holder = holder[step]
    holder[steps[-1]] = value


def spots_in(value, shape, place=()):
    """Each value inside a value, as its holder, its key there, its shape and its place."""
    if isinstance(value, dict) and isinstance(shape, dict):
        inner = [(key, shape[key], (*place, key)) for key in value if key in shape]
    elif isinstance(value, list) and isinstance(shape, list):
        inner = [(index, shape[0], place) for index in range(len(value))]
    else:
        return
    for key, inner_shape, inner_place in inner:
        yield value, key, inner_shape, inner_place
        yield from spots_in(value[key], inner_shape, inner_place)


def texts_in(raw):
    if isinstance(raw, dict | list):
        for part in raw.values() if isinstance(raw, dict) else raw:
            yield from texts_in(part)
    elif isinstance(raw, str):
        yield raw


def strictness(writer, answer, trusted):
    """Why a right answer may be refused: texts that are compared are held to one standard."""
    tests = [test for test, _ in writer.tests]
    padded = any(text != text.strip() for text in texts_in(answer))
    patterns = [test.pattern for test in tests if isinstance(test, o.Matches)]
    if padded and patterns:
        return "the agent pads a text that a pattern may have to cover"
    for pattern, own in product(patterns, texts_in(answer)):
        others = {*texts_in([answer, trusted]), *(t for t in TEXTS if t in str(tests))}
        alike = [text.strip() for text in others if o.loosely(text) == o.loosely(own)]
        if len({bool(re.fullmatch(pattern, text, re.ASCII)) for text in alike}) > 1:
            return "a pattern tells a near miss from the text that it counts as"
    sought = {t.part.place for t in tests if isinstance(t, o.Contains) and type(t.part) is o.Path}
    compared = {p.place for t in tests if isinstance(t, o.Compare | o.Includes) for p in sides(t)}
    if sought & compared and not all(text.strip() for text in texts_in([answer, trusted])):
        return "an empty text may meet one that `contains` looks for"
    return None


def case(seed, split):
    """One case. With `split`, some of its values come from probes or are given."""
    rng = random.Random(seed)
    writer = Writer(rng)
    claims = [writer.claim() for _ in range(rng.choice([1, 1, 1, 2]))]
    names = sorted({path.place[0] for path in writer.paths})
    options = {"inputs": sorted(writer.declared)}
    if writer.chance(0.3):
        place = rng.choice(writer.paths).place
        place = place[: rng.randint(1, len(place))]
        options["optional"] = [".".join(place)]
        writer.optional.add(place)

    values = Values(writer)
    world = values.plain(SHAPES)
    values.aim(world)
    world = values.disguise(world)
    if writer.chance(0.6 if writer.optional else 0.25):
        values.damage(world)
    answer, probes, given = {}, {}, {}
    for name, value in world.items():
        rng.choice([answer, answer, probes, given] if split else [answer])[name] = value
    values.own = set(names) - probes.keys() - given.keys()
    if writer.chance(0.4):
        values.collide(answer, world)
    values.respell_keys(answer)

    trusted = writer.constants | probes | given
    source = "\n".join(map(str, [*writer.definitions, *claims]))
    expected = o.verdict(claims, answer, trusted, writer.optional, writer.declared)
    if expected == (o.PASS, None) and (doubt := strictness(writer, answer, trusted)):
        expected = o.OPEN, doubt
    return Case(source, options, answer, probes, given, *expected)
