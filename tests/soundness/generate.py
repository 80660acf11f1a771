"""Seeded contracts, with values that lie at their boundaries and are then disguised or damaged."""

import random
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Context, Decimal
from fractions import Fraction

from tests.soundness import oracle as o

NEW = False

DECIMALS = [
    "0",
    "1",
    "2",
    "3",
    "7",
    "100",
    "-1",
    "0.1",
    "0.2",
    "0.3",
    "0.07",
    "0.01",
    "1.1",
    "19.99",
]
DECIMALS += ["100.01", "-0.7", "4.35", "1.000000000000000001", "9007199254740993"]
NUDGES = [0, 0, 0, 0, *(Fraction(sign, 10**digits) for sign in (1, -1) for digits in (0, 2, 18))]
TEXTS = ["done", "fail", "café", "in review", "EU"]
PATTERNS = ["done", "[a-z]+", "done|fail", "(in )?review", "E.", r"\w{4}", "caf.*", "^fa"]
PARTS = ["done", "review", "caf", "in review", "EU", "."]
DAY = date(2030, 1, 2)
NOON = datetime(2030, 1, 2, 12, tzinfo=UTC)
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


def anything(raw):
    return raw


# The names that a contract may read. A function is a kind, and a list holds the shape of its items.
LINE = {"price": o.number, "refund": o.number, "unit-cost": o.number, "sku": o.text, "note": o.text}
SHAPES = {
    **dict.fromkeys(["amount", "limit", "tax-rate"], o.number),
    **dict.fromkeys(["status", "tier", "region"], o.text),
    **dict.fromkeys(["version", "installed"], o.either),
    "day": o.day,
    "suite": {"score": o.number, "state": o.text},
    "payments": [o.number],
    "labels": [o.text],
    "known": [o.text],
    "lines": [LINE],
}
if NEW:
    SHAPES |= {
        "due": o.moment,
        "issued": o.moment,
        "lines": [
            LINE
            | {
                "count": o.number,
                "to": o.text,
                "tags": [o.text],
                "part": {"mass": o.number, "maker": {"land": o.text}},
            }
        ],
        "order": {
            "count": o.number,
            "to": o.text,
            "sent": o.moment,
            "methods": [o.text],
            "address": {"country": o.text, "geo": {"height": o.number}},
            "parcels": [{"mass": o.number, "from": o.text}],
        },
    }


def places(shape, steps=()):
    """Every path into a shape that passes through no list, with what it leads to."""
    yield steps, shape
    if isinstance(shape, dict):
        for name, inner in shape.items():
            yield from places(inner, (*steps, name))


def shape_at(place):
    shape = SHAPES
    for step in place:
        shape = (shape[0] if isinstance(shape, list) else shape)[step]
    return shape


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


class Writer:
    """Writes the rules of one contract, and notes what they read."""

    def __init__(self, rng):
        self.rng = rng
        self.definitions = []
        self.constants = {}
        self.paths = []
        self.tests = []
        self.optional = set()
        self.declared = set()
        self.words = set()
        self.items = self.item_name = None
        self.ordered = False

    def chance(self, share):
        return self.rng.random() < share

    def path(self, wanted, left=False):
        """A path to a value of the wanted shape. In `each`, a bare name on the left is a field."""
        fits = wanted if getattr(wanted, "__name__", "") == "<lambda>" else lambda s: s == wanted
        inside = name = None
        found = [(s, shape) for s, shape in places(SHAPES) if s and fits(shape)]
        if self.items and (left or (self.item_name and self.chance(0.5))):
            inside, name = self.items.steps, self.item_name
            fields = [(s, shape) for s, shape in places(shape_at(inside)[0]) if fits(shape)]
            if not fields and left:
                raise LookupError
            found, inside, name = (fields, inside, name) if fields else (found, None, None)
        steps, shape = self.rng.choice(found)
        if left and steps and self.chance(0.6):
            name = None
        path = o.Path(steps, o.sequence if isinstance(shape, list) else shape, inside, name)
        if inside is None and len(steps) == 1 and not left and not self.ordered:
            self.declared.add(steps[0])  # Or else the word could be read as text.
        self.paths.append(path)
        return path

    def define(self, prefix, line):
        name = f"{prefix}-{'uvwxyz'[len(self.definitions) % 6] * (len(self.definitions) // 6 + 1)}"
        self.definitions.append(line.replace("NAME", name))
        return name

    def literal(self, kind):
        if kind is o.number:
            written = self.rng.choice(DECIMALS)
            return o.Literal(written, Fraction(written))
        meant = self.rng.choice(TEXTS) if kind is o.text else DAY
        return o.Literal(f'"{meant}"' if kind is o.text else str(meant), meant)

    def constant(self, kind, many=False):
        parts = [self.literal(kind) for _ in range(2 if many else 1)]
        noun = "list" if many else "number" if kind is o.number else "value"
        written = " and ".join(map(str, parts))
        name = self.define("fixed", f"remember a {noun} called NAME with {written}")
        self.constants[name] = [p.meant for p in parts] if many else parts[0].meant
        return o.Path((name,), o.sequence if many else kind)

    def total(self):
        items = self.path(lambda s: isinstance(s, list) and s != [o.text])
        fields = [s for s, shape in places(shape_at(items.place)[0]) if shape is o.number]
        term = o.Path(self.rng.choice(fields), o.number, items.place)
        if self.chance(0.35) or (term.steps and not NEW):
            term = None
        self.paths += [term] if term else []
        total = o.Total(items, term)
        if not NEW or self.chance(0.2):
            total.name = self.define("total", f"remember a number called NAME from {total.spelled}")
        return total

    def operand(self, kind):
        draw = self.rng.random()
        if draw < 0.4:
            return self.literal(kind)
        if draw < 0.55:
            return self.constant(kind)
        if draw < 0.7 and kind is o.number and not self.items:
            return self.total()
        return self.path(kind)

    def arithmetic(self):
        node = self.product()
        while self.chance(0.25):
            node = o.Arithmetic(node, self.rng.choice(list(o.SUMS)), self.product())
        return node

    def product(self):
        node, words = self.operand(o.number), list(o.PRODUCTS)
        if not self.items and self.chance(0.08):
            # The engine takes a product of two names only in a definition.
            node = o.Arithmetic(node, self.rng.choice(words), self.path(o.number))
            node.name = self.define("product", f"remember a number called NAME from {node}")
        while self.chance(0.25):
            node = o.Arithmetic(node, self.rng.choice(words), self.literal(o.number))
        return node

    def on_number(self):
        left = self.total() if not self.items and self.chance(0.15) else self.path(o.number, True)
        if self.chance(0.15):
            margin = self.rng.choice(["0.01", "0.1", "1"])
            return o.Within(left, o.Literal(margin, Fraction(margin)), self.operand(o.number))
        word = self.rng.choice([*o.ORDERS, *o.ORDERS, *o.EQUALS])
        if word in o.ORDERS and self.chance(0.1):
            right = self.literal(o.number)
            return o.Compare(left, word, right, self.define("big", f"define NAME: {word} {right}"))
        self.ordered = word in o.ORDERS and self.chance(0.8)
        right, self.ordered = self.arithmetic(), False
        if isinstance(right, o.Arithmetic):
            self.computed(right)
        return o.Compare(left, word, right)

    def computed(self, node):
        """In arithmetic on an item, a bare name is a field unless it is declared."""
        if isinstance(node, o.Arithmetic):
            self.computed(node.left)
            self.computed(node.right)
        elif self.items and node in self.paths and len(node.steps) == 1:
            if node.inside is None:
                self.declared.add(node.steps[0])
            elif self.chance(0.5):
                node.item_name = None

    def on_text(self):
        left, word = self.path(o.text, True), self.rng.choice(list(o.EQUALS))
        if self.chance(0.15):
            self.words.add(right := self.rng.choice(["done", "fail"]))
            return o.Compare(left, word, o.Word(right))
        return o.Compare(
            left, word, self.path(o.text) if self.chance(0.2) else self.operand(o.text)
        )

    def on_version(self):
        if self.items:
            raise LookupError
        word = self.rng.choice(list(o.EQUALS))
        return o.Compare(self.path(o.either, True), word, self.path(o.either))

    def on_time(self):
        word = self.rng.choice(list(o.ORDERS))
        if NEW and self.chance(0.7):
            return o.Compare(self.path(o.moment, True), word, self.path(o.moment))
        return o.Compare(self.path(o.day, True), word, self.literal(o.day))

    def on_list(self):
        kind = self.rng.choice([o.text, o.text, o.number])
        word = self.rng.choice(["includes", "not includes"])
        if self.chance(0.4):
            sought = self.path(kind, left=self.items is None)
            return o.Includes(self.constant(kind, many=True), word, sought)
        sought = self.literal(kind) if self.chance(0.5) else self.path(kind)
        items = self.path([kind], left=self.items is None or self.chance(0.3))
        if self.items and items.inside is None:
            self.declared.add(items.steps[0])
        items.read = o.list_of(kind)
        return o.Includes(items, word, sought)

    def on_emptiness(self):
        subject = self.path(lambda s: s in (o.text, [o.text]), True)
        subject.read = anything
        return o.Empty(subject)

    def on_pattern(self):
        return o.Matches(self.path(o.text, True), self.rng.choice(PATTERNS))

    def on_part(self):
        part = self.rng.choice(PARTS)
        sought = o.Literal(f'"{part}"', part) if self.chance(0.5) else self.path(o.text)
        return o.Contains(self.path(o.text, True), sought)

    def on_presence(self):
        earlier = [p for p in self.paths if p.inside == (self.items and self.items.steps)]
        subject = self.rng.choice(earlier) if earlier and self.chance(0.7) else None
        subject = replace(subject or self.path(lambda s: not isinstance(s, dict), True))
        if not subject.steps:
            raise LookupError
        subject.read = anything
        self.optional.add(subject.place)
        return o.Exists(subject)

    def test(self):
        kinds = [self.on_number] * 4 + [self.on_text, self.on_list] * 2
        kinds += [self.on_time, self.on_emptiness, self.on_version]
        kinds += [self.on_pattern, self.on_part, self.on_presence, self.on_presence] * NEW
        while True:
            before = len(self.paths), set(self.declared)
            try:
                test = self.rng.choice(kinds)()
            except LookupError:  # The items of this list have no such field.
                self.paths, self.declared = self.paths[: before[0]], before[1]
                continue
            self.tests.append((test, self.items))
            return test

    def condition(self):
        sizes = self.rng.choice([[1]] * 7 + [[2], [1, 1], [2, 1], [1, 2]])
        return o.Join([[self.test() for _ in range(size)] for size in sizes])

    def rule(self):
        verb = self.rng.choice(["require", "forbid"])
        return o.Rule(verb, self.condition(), self.condition() if self.chance(0.2) else None)

    def each(self, named):
        items = self.path(lambda s: isinstance(s, list) and (named or isinstance(s[0], dict)), True)
        self.items, self.item_name, start = items, "item" if named else None, len(self.paths)
        rule = o.Rule("require", self.condition()) if named else self.rule()
        outer = [path for path in self.paths[start:] if path.inside is None]
        each = o.Each(items, self.item_name, rule, outer)
        self.items = self.item_name = None
        return each

    def claim(self):
        draw = self.rng.random()
        if draw < 0.35:
            return self.each(named=draw < 0.2)
        if draw < 0.55:
            body = [self.each(True) if self.chance(0.2) else self.rule()]
            body += [self.rule()] if self.chance(0.2) else []
            return o.When(self.condition(), self.condition() if self.chance(0.2) else None, body)
        if draw < 0.62:
            then, otherwise = (o.Rule(verb, self.condition()) for verb in ("require", "forbid"))
            return o.Choose(self.condition(), then, otherwise)
        return self.rule()


class Values:
    """Makes the values that one contract reads."""

    def __init__(self, writer):
        self.writer, self.rng, self.chance = writer, writer.rng, writer.chance
        self.read = {p.place[:n] for p in writer.paths for n in range(1, len(p.place) + 1)}
        # Where inputs only meet each other, nothing says that a text stands for a number.
        self.kindless = set()
        for test, _ in writer.tests:
            sides = [side for side in vars(test).values() if isinstance(side, o.Path)]
            if len(sides) == 2 and getattr(test, "word", None) not in o.ORDERS:
                self.kindless |= {side.place for side in sides}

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
        vague = (anything, o.sequence) if isinstance(holder, list) else (anything,)
        below = [p for p in self.writer.paths if p.place[: len(place)] == place]
        typed = any(p.place != place or p.read not in vague for p in below)
        if isinstance(holder, list) and not typed:
            return
        if isinstance(holder, dict) and self.chance(0.45):
            del holder[key]
        elif self.chance(0.35) or not typed:
            holder[key] = None
        else:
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


def case(seed, split):
    """One case. With `split`, some of its values come from probes or are given."""
    rng = random.Random(seed)
    writer = Writer(rng)
    claims = [writer.claim() for _ in range(rng.choice([1, 1, 1, 2]))]
    names = sorted({path.place[0] for path in writer.paths})
    options = {"inputs": sorted(writer.declared)}
    if NEW and writer.chance(0.3):
        options["optional"] = [rng.choice(names)]
        writer.optional.add((options["optional"][0],))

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
    return Case(source, options, answer, probes, given, *expected)
