"""Seeded cases: a contract, and values that lie at its boundaries, disguised or damaged."""

import copy
import functools
import random
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, timezone
from decimal import Context, Decimal
from fractions import Fraction

from tests.soundness import oracle as o
from tests.soundness import refusals, typed
from tests.soundness.contracts import DAY, DECIMALS, NOON, SHAPES, TEXTS, Writer, shape_at
from tests.soundness.verdicts import FAIL, REFUSE, Expected, Situation, sides

PROBE, GIVEN, FACT = "a probe", "a given value", "a fact"
CHECK, RUN, TYPED, GUARD = "Contract.check", "run", "run with output", "guard"
WAYS = [CHECK] * 4 + [RUN] * 3 + [TYPED] * 2 + [GUARD]
SOURCES = {
    CHECK: [o.AGENT],
    RUN: [o.AGENT, o.AGENT, PROBE, GIVEN],
    TYPED: [o.AGENT] * 8 + [PROBE, GIVEN],
    GUARD: [FACT],
}
NUDGES = [0, 0, 0, 0, *(Fraction(sign, 10**digits) for sign in (1, -1) for digits in (0, 2, 18))]
VARIANTS = [
    lambda t: t.replace(" ", "\xa0"),
    lambda t: unicodedata.normalize("NFD", t),
    lambda t: unicodedata.normalize("NFD", t).replace(" ", "\u2009"),
]
NEAR_MISSES = [
    str.upper,
    str.title,
    str.lower,
    "{}.".format,
    " {}\n".format,
    "{}\u200b".format,
    lambda t: f"{t[0]}\xad{t[1:]}",
    lambda t: t.replace(" ", "  "),
    lambda t: chr(ord(t[0]) + 0xFEE0) + t[1:],
    lambda t: t.replace(" ", "_").replace("-", "_"),
    lambda t: t.replace(" ", "-").upper(),
    lambda t: t.replace("-", "\u2212"),
    lambda t: t.replace(" ", "").replace("-", ""),
    lambda t: t.replace("1-23", "12-3").replace("-5", "5"),
    lambda t: f"{t[:2]} {t[2:]}",
]
ODD_TEXTS = ["", " ", "\u200b", "empty", "done, in review", "Not DONE\nyet"]
MIDNIGHT = int(NOON.replace(hour=0).timestamp())
NAN = float("nan")
JUNK = {
    o.number: [NAN, float("inf"), Decimal("NaN"), True, False, "", "$2", "1,200", "two", [1], {}],
    o.text: [NAN, 1.5, ["done"], {"done": 1}],
    o.either: [NAN, ["3.1"], {}],
    o.day: ["soon", "", 3, "2030-02-30", NOON, MIDNIGHT, str(MIDNIGHT), "2030-01-02T00:00:00"],
    o.flag: ["yes", "no", 1, 0, "", [True]],
    o.moment: ["soon", "", "2030-01-02T12:00:00", datetime(2030, 1, 2, 12), [NOON]],
    list: ["done", "", 1, {}, {"done": 1}],
    dict: ["done", "", 0, [], [{}]],
}


# What pydantic would convert, if it were left to itself.
LAX = {o.number: [True, False, "1_0"], o.flag: ["yes", "no", 1, 0]}
LAX |= dict.fromkeys([o.day, o.moment], (MIDNIGHT, MIDNIGHT + 86_400))


def decimal(fraction):
    return Context(prec=60).divide(fraction.numerator, fraction.denominator)


@dataclass
class Case:
    seed: int
    way: str
    source: str
    options: dict
    answer: dict
    supplied: dict
    output: dict | None
    expected: Expected
    # The probes that can only give "pass" or "fail".
    pass_or_fail: list = field(default_factory=list)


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
            if not read and self.chance(0.7):
                return {"unread": 1}
            return {name: self.plain(shape[name], (*place, name)) for name in read}
        if isinstance(shape, list):
            return [
                self.plain(shape[0], place) for _ in range(self.rng.choice([0, 1, 1, 1, 2, 2, 3]))
            ]
        if shape is o.number:
            return Fraction(self.rng.choice(DECIMALS))
        if shape is o.text:
            return self.rng.choice([*TEXTS, *TEXTS, *ODD_TEXTS])
        if shape is o.flag:
            return self.chance(0.5)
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
            if isinstance(test, o.Contains) and not items and self.chance(0.6):
                sought = copy.copy(test.part)
                sought.read = o.text  # It may be empty here.
                part = sought.value(top, o.AS_WRITTEN).meant
                put(world, test.whole.steps, self.rng.choice(["{}", "{} now", "x {}"]).format(part))
            if not isinstance(test, o.Compare | o.Within) or not isinstance(test.left, o.Path):
                continue
            if test.left.read is o.either:
                continue
            holders = items.value(top, o.AS_WRITTEN).meant if items else [world]
            for index, holder in enumerate(holders):
                with suppress(o.Absent):
                    scope = replace(top, item=o.Value(holder, o.AGENT) if items else None)
                    target = test.right.value(scope, o.AS_WRITTEN).meant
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
        if isinstance(value, bool):
            return pick([value, value, str(value).lower()])
        if isinstance(value, Fraction | int):
            exact = decimal(Fraction(value))
            whole = [int(value)] * 3 if value == int(value) else []
            written = [f"{exact:f}"] if place not in self.kindless else []
            return pick([float(value), exact, *written, *whole])
        if isinstance(value, float | Decimal) or str(value).startswith("3.1"):
            return value
        if isinstance(value, str):
            share = 0.7 if self.writer.on_spelling else 0.25
            if not (value.strip() and self.chance(share)):
                return value
            spellings = [respell(value) for respell in VARIANTS * 5 + NEAR_MISSES]
            return pick([spelling for spelling in spellings if spelling != value])
        if isinstance(value, datetime):
            value = value.astimezone(timezone(timedelta(minutes=pick([0, 0, 330, -480, 840]))))
        return pick([value, value.isoformat(), value.isoformat().replace("+00:00", "Z")])

    def damage(self, world):
        """Drop or spoil one value, at any depth."""
        spots = list(spots_in(world, SHAPES))
        if not spots:
            return
        optional = [spot for spot in spots if spot[3] in self.writer.optional]
        if optional and self.chance(0.7):
            spots = optional
        holder, key, shape, place = self.rng.choice(spots)
        # Any value will do where a rule only counts it, or asks whether it is there or is empty.
        vague = (o.anything, o.sequence) if isinstance(holder, list) else (o.anything,)
        below = [p for p in self.writer.paths if p.place[: len(place)] == place]
        has_kind = any(p.place != place or p.read not in vague for p in below)
        if isinstance(holder, list) and not has_kind:
            return
        if isinstance(holder, dict) and self.chance(0.55):
            del holder[key]
        elif self.chance(0.35) or not has_kind:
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
        for test, _ in writer.tests:
            # The oracle does not model a field that is searched for another part of its item, and
            # that the answer also has at its top. The product takes that for an ambiguity.
            if isinstance(test, o.Contains | o.Includes) and len(sides(test)) == 2:
                searched, sought = sides(test)
                if searched.inside and not searched.item_name and sought.item_name:
                    fields.pop(searched.place[-1], None)
        records = [h[k] for h, k, _, _ in spots_in(world, SHAPES) if isinstance(h, list)]
        for record in [answer, *(r for r in records if isinstance(r, dict))]:
            extra = {k: v for k, v in names.items() if record is not answer or k not in self.own}
            for name, value in (extra | (fields if record is answer else {})).items():
                if self.chance(0.4):
                    record.setdefault(name, self.disguise(value, (name,)))

    def add_stray(self, answer):
        """Add a key that nothing reads, at any depth."""
        own = {name: value for name, value in answer.items() if name in self.own}
        inner = [holder[key] for holder, key, _, _ in spots_in(own, SHAPES)]
        records = [answer, *(value for value in inner if isinstance(value, dict))]
        value = self.rng.choice([15, "none", 0, "", False, ["x"], {"percent": 15}, None, None])
        self.rng.choice(records)[self.rng.choice(["findings", "rebate_percent"])] = value

    def field(self, shape, place):
        """A field of an output type, for a place that the contract reads."""
        made = typed.Field(self.output_shape(shape, place))
        item = shape[0] if isinstance(shape, list) else shape
        if place in self.writer.optional:
            made.nullable = True
            made.default = self.rng.choice([None, None, None, typed.REQUIRED])
        if isinstance(shape, list) and isinstance(item, dict) and self.chance(0.3):
            made.default = []
        elif not isinstance(item, dict) and self.chance(0.35):
            made.default = self.default(made.shape, shape, place)
        return made

    def default(self, python_type, shape, place):
        if isinstance(shape, list):
            count = self.rng.choice([0, 0, 1])
            return [self.default(python_type[0], shape[0], place) for _ in range(count)]
        value = self.plain(shape, place)
        return python_type(decimal(value)) if shape is o.number else value

    def output_shape(self, shape, place):
        if isinstance(shape, dict):
            read = [name for name in shape if (*place, name) in self.read]
            fields = {name: self.field(shape[name], (*place, name)) for name in read}
            return fields or typed.FREE_FORM
        if isinstance(shape, list):
            return [self.output_shape(shape[0], place)]
        if shape is o.number:
            return self.rng.choice([Decimal] * 4 + [float] * 3 + [int])
        return next(python_type for python_type, kind in typed.KINDS.items() if kind is shape)

    def fit(self, raw, shape):
        """The answer with a type's own field names, less some values that have a default."""
        if isinstance(raw, list) and isinstance(shape, list):
            return [self.fit(item, shape[0]) for item in raw]
        if not isinstance(shape, dict | list) and typed.KINDS.get(shape) in LAX:
            return self.rng.choice(LAX[typed.KINDS[shape]]) if self.chance(0.08) else raw
        if not (isinstance(raw, dict) and isinstance(shape, dict)):
            return raw
        fitted = {}
        for name, value in raw.items():
            if name not in shape:
                fitted[name] = value
            elif shape[name].default is typed.REQUIRED or self.chance(0.5):
                fitted[name.replace("-", "_")] = self.fit(value, shape[name].shape)
        return fitted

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


def written(seed):
    """A contract's claims, and the writer that knows what they read."""
    writer = Writer(random.Random(seed))
    claims = [writer.claim() for _ in range(writer.rng.choice([1, 1, 1, 2]))]
    return writer, claims


def can_fail(seed):
    """Whether a search finds, for each claim of a case, valid values that plainly fail it."""
    writer, claims = written(seed)
    values = Values(writer)
    for _ in range(2_000):
        world = values.plain(SHAPES)
        if writer.chance(0.5):
            values.aim(world)
        for holder, key, _, place in list(spots_in(world, SHAPES)):
            if place in writer.optional and isinstance(holder, dict) and writer.chance(0.2):
                holder[key] = None
        # Taken as a probe's, so that no claim fails only because a list is empty.
        scope = o.Scope({}, writer.constants | world, optional=frozenset(writer.optional))
        for claim in claims:
            with suppress(o.Unusable):
                if claim.holds(scope) is False:
                    claims = [other for other in claims if other is not claim]
        if not claims:
            return True
    return False


# Several tests go through the same seeds.
@functools.lru_cache(2_000)
def case(seed):
    """One case: a contract, its values from each source, and what must come of them."""
    writer, claims = written(seed)
    rng, chance = writer.rng, writer.chance
    way = rng.choice(WAYS)
    names = {path.place[0] for path in writer.paths}
    if way == TYPED and any(SHAPES[name] is o.either for name in names):
        way = RUN
    if way == GUARD and writer.words:  # A guard's contract is always strict.
        way = RUN
    options = {"inputs": sorted(writer.declared)}
    if chance(0.3):
        place = rng.choice(writer.paths).place
        place = place[: rng.randint(1, len(place))]
        options["optional"] = [".".join(place)]
        writer.optional.add(place)

    values = Values(writer)
    world = values.plain(SHAPES)
    values.aim(world)
    world = values.disguise(world)
    if chance(0.6 if writer.optional else 0.2):
        values.damage(world)
    supplied = {source: {} for source in SOURCES[way]}
    for name, value in world.items():
        supplied[rng.choice(SOURCES[way])][name] = value
    answer = supplied.pop(o.AGENT, {})
    values.own = names.difference(*supplied.values())

    output = None
    if way == TYPED:
        output = {name: values.field(SHAPES[name], (name,)) for name in sorted(values.own)}
        output["comment"] = typed.Field(str, default="")
        output["extras"] = typed.Field(typed.FREE_FORM, default={})
    if way != GUARD:
        answer = embellished(answer, world, supplied, output, values)
    situation = Situation(
        claims, writer.constants, writer.optional, writer.declared, answer, supplied, output
    )
    source = "\n".join(map(str, [*writer.definitions, *claims]))
    drawn = Case(seed, way, source, options, answer, supplied, output, situation.expected())
    if way == TYPED and chance(0.3):
        miscase_key(drawn, situation, rng)
    if way == RUN and chance(0.15):
        add_lines(drawn, refusals.addition(rng))
    if writer.words:
        choose_strictness(drawn, claims, rng)
    return drawn


def embellished(answer, world, supplied, output, values):
    """The answer with keys that the contract does not ask for."""
    chance = values.chance
    if output is None and chance(0.3):
        values.collide(answer, world)
        # Those keys are half known to the contract, so one that is plainly unknown settles it.
        answer["remarks"] = "none"
    elif chance(0.6):
        values.add_stray(answer)
    for own in supplied.values():
        for name, value in own.items():
            if chance(0.5):
                answer.setdefault(name, copy.deepcopy(value))
    if output is None:
        values.respell_keys(answer)
        return answer
    answer = values.fit(answer, output)
    if chance(0.4):
        answer |= values.rng.choice([{"comment": "Thanks."}, {"extras": {"anything": 1}}])
    return answer


def miscase_key(drawn, situation, rng):
    """Write a key in the wrong case, where the answer must fail whether or not it is understood."""
    keys = [key for key in drawn.answer if o.name_of(key) in drawn.output]
    if not keys or drawn.expected.verdict != FAIL:
        return
    answer = dict(drawn.answer)
    key = rng.choice(keys)
    answer[key.title()] = answer.pop(key)
    expected = replace(situation, answer=answer).expected()
    if expected.verdict == FAIL:
        drawn.answer, drawn.expected = answer, expected


def add_lines(drawn, addition):
    drawn.source += f"\n{addition.lines}"
    drawn.answer |= addition.answer
    drawn.supplied[GIVEN] |= addition.given
    drawn.supplied[PROBE] |= addition.verdicts
    drawn.pass_or_fail = list(addition.verdicts)
    if addition.fault:
        drawn.expected = Expected(REFUSE, decided_by=[addition.fault])


def choose_strictness(drawn, claims, rng):
    strict = rng.choice([None, None, False, False, False, True])
    if strict is not None:
        drawn.options["strict"] = strict
    if strict:
        drawn.expected = Expected(REFUSE, decided_by=[refusals.ANY_WORD])
    elif strict is None and refusals.mismatch_passes(claims):
        drawn.expected = Expected(REFUSE, decided_by=[refusals.LOOSE_WORD])
