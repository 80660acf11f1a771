"""Seeded contracts, as trees of the oracle's nodes."""

from dataclasses import replace
from datetime import UTC, date, datetime
from fractions import Fraction

from tests.soundness import oracle as o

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
TEXTS = ["done", "fail", "café", "in review", "EU", "1-23", "-5 C"]
# Rarer literals, each a variant or a near miss of one of those.
SIBLINGS = ["eu", "Done", "in_review", "in\xa0review", "cafe\u0301"]
PATTERNS = ["done", "[a-z]+", "done|fail", "(in )?review", "E.", r"\w{4}", "caf.*", "^fa"]
PATTERNS += ["^done$", "(?-i)EU", "(?i)done", "view$", "café", "in review", r"\d-\d+"]
PARTS = ["done", "review", "caf", "in review", "EU", ".", "café", "in-review", "nre"]
DAY = date(2030, 1, 2)
NOON = datetime(2030, 1, 2, 12, tzinfo=UTC)

# The names that a contract may read. A function is a kind, and a list holds the shape of its items.
SHAPES = {
    **dict.fromkeys(["amount", "limit", "tax-rate"], o.number),
    **dict.fromkeys(["status", "tier", "region"], o.text),
    **dict.fromkeys(["version", "installed"], o.either),
    **dict.fromkeys(["due", "issued"], o.moment),
    "day": o.day,
    "approved": o.flag,
    "payments": [o.number],
    "labels": [o.text],
    "known": [o.text],
    "suite": {"score": o.number, "state": o.text},
    "lines": [
        {
            **dict.fromkeys(["price", "refund", "unit-cost", "count"], o.number),
            **dict.fromkeys(["sku", "note", "to"], o.text),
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


def quoted(text):
    return o.Literal(f'"{text}"', text)


def compares_with_itself(test):
    places = [side.place for side in vars(test).values() if isinstance(side, o.Path)]
    return not isinstance(test, o.Includes) and len(set(places)) < len(places)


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
        # In a long rule, spelling seldom decides. So some contracts are short, and all about text.
        self.on_spelling = self.chance(0.3)

    def chance(self, share):
        return self.rng.random() < share

    def path(self, wanted, left=False):
        return self.path_where(lambda shape: shape == wanted, left)

    def path_where(self, fits, left=False):
        """A path to a value whose shape fits. In `each`, a bare name on the left is a field."""
        inside = name = None
        found = [(s, shape) for s, shape in places(SHAPES) if s and fits(shape)]
        if self.items and (left or (self.item_name and self.chance(0.5))):
            inside, name = self.items.steps, self.item_name
            fields = [(s, shape) for s, shape in places(shape_at(inside)[0]) if fits(shape)]
            fields = [(s, shape) for s, shape in fields if name or len(s) == 1]
            if not fields and left:
                raise LookupError
            found, inside, name = (fields, inside, name) if fields else (found, None, None)
        steps, shape = self.rng.choice(found)
        if left and len(steps) == 1 and self.chance(0.6):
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
        if kind is o.day:
            return o.Literal(str(DAY), DAY)
        return quoted(self.rng.choice(SIBLINGS if self.chance(0.1) else TEXTS))

    def constant(self, kind, many=False):
        parts = [self.literal(kind) for _ in range(2 if many else 1)]
        noun = "list" if many else "number" if kind is o.number else "value"
        written = " and ".join(map(str, parts))
        name = self.define("fixed", f"remember a {noun} called NAME with {written}")
        self.constants[name] = [p.meant for p in parts] if many else parts[0].meant
        return o.Path((name,), o.sequence if many else kind)

    def total(self):
        items = self.path_where(lambda s: isinstance(s, list) and s != [o.text])
        inner = places(shape_at(items.place)[0])
        fields = [steps for steps, shape in inner if shape is o.number and len(steps) < 2]
        term = o.Path(self.rng.choice(fields), o.number, items.place)
        if self.chance(0.35):
            term = None
        self.paths += [term] if term else []
        total = o.Total(items, term, self.rng.choice(["sum"] * 4 + ["highest", "lowest"]))
        if total.word == "sum" and self.chance(0.2):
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

    def on_flag(self):
        meant = self.chance(0.5)
        return o.Compare(self.path(o.flag, True), "is", o.Literal(str(meant).lower(), meant))

    def on_version(self):
        if self.items:
            raise LookupError
        word = self.rng.choice(list(o.EQUALS))
        return o.Compare(self.path(o.either, True), word, self.path(o.either))

    def on_time(self):
        word = self.rng.choice(list(o.ORDERS))
        if self.chance(0.7):
            left, noon = self.path(o.moment, True), o.Literal('"2030-01-02T13:00:00+01:00"', NOON)
            return o.Compare(left, word, noon if self.chance(0.3) else self.path(o.moment))
        return o.Compare(self.path(o.day, True), word, self.literal(o.day))

    def on_list(self):
        kind = self.rng.choice([o.text, o.text, o.number])
        word = self.rng.choice(["includes", "not includes"])
        if self.chance(0.4):
            if self.items and not self.item_name:
                raise LookupError
            sought = self.path(kind, left=True)
            sought.item_name = sought.inside and self.item_name
            return o.Includes(self.constant(kind, many=True), word, sought)
        sought = self.literal(kind) if self.chance(0.5) else self.path(kind)
        items = self.path([kind], left=self.items is None or self.chance(0.3))
        if self.items and items.inside is None:
            self.declared.add(items.steps[0])
        items.read = o.list_of(kind)
        return o.Includes(items, word, sought)

    def on_emptiness(self):
        subject = self.path_where(lambda s: s in (o.text, [o.text]), True)
        subject.read = o.anything
        return o.Empty(subject, self.chance(0.2))

    def on_pattern(self):
        return o.Matches(self.path(o.text, True), self.rng.choice(PATTERNS), self.chance(0.2))

    def on_part(self):
        part = self.rng.choice(PARTS)
        sought = o.Literal(f'"{part}"', part) if self.chance(0.5) else self.path(o.text)
        sought.read = o.filled
        return o.Contains(self.path(o.text, True), sought, self.chance(0.2))

    def on_presence(self):
        earlier = [p for p in self.paths if p.inside == (self.items and self.items.steps)]
        earlier = [p for p in earlier if self.item_name or not p.item_name]
        if earlier and self.chance(0.7):
            subject = replace(self.rng.choice(earlier))
        else:
            subject = self.path_where(lambda s: not isinstance(s, dict), True)
            subject.read = o.anything
        # In plain Liminate, `and count exists` is a statement that counts a list named `exists`.
        if not subject.steps or str(subject) == "count":
            raise LookupError
        self.optional.add(subject.place)
        return o.Exists(subject, self.chance(0.2))

    def test(self):
        kinds = [self.on_number] * 4 + [self.on_text, self.on_list] * 2
        kinds += [self.on_time, self.on_emptiness, self.on_version, self.on_flag]
        kinds += [self.on_text, *[self.on_pattern, self.on_part, self.on_presence] * 2]
        if self.on_spelling and not self.items:
            kinds = [self.on_text] * 3 + [self.on_list, self.on_emptiness]
            kinds += [self.on_pattern, self.on_part] * 2
        while True:
            before = len(self.paths), set(self.declared)
            try:
                test = self.rng.choice(kinds)()
                if compares_with_itself(test):
                    raise LookupError
            except LookupError:  # The items have no such field, or the test would be idle.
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
        items = self.path_where(
            lambda s: isinstance(s, list) and (named or isinstance(s[0], dict)), True
        )
        self.items, self.item_name, start = items, "item" if named else None, len(self.paths)
        rule = o.Rule("require", self.condition()) if named else self.rule()
        outer = [path for path in self.paths[start:] if path.inside is None]
        each = o.Each(items, self.item_name, rule, outer)
        self.items = self.item_name = None
        return each

    def excused_each(self):
        """A rule on each item, with one of the ways to allow a list that is empty or absent."""
        each = self.each(named=True)
        draw = self.rng.random()
        if draw < 0.35:
            each.unless = o.Join([[o.Empty(each.items)]])
            return each
        if draw < 0.7:
            return o.When(o.Join([[o.Empty(each.items, negated=True)]]), None, [each])
        self.optional.add(each.items.place)
        return o.When(o.Join([[o.Exists(each.items, negated=False)]]), None, [each])

    def if_present(self):
        """A rule that is skipped where one of its values is absent."""
        start = len(self.paths)
        rule = self.rule()
        own = [p for p in self.paths[start:] if p.inside is None and str(p) != "count"]
        if not own or any(isinstance(node, o.Exists) for node in o.nodes(rule)):
            return rule
        subject = self.rng.choice(own)
        self.optional.add(subject.place)
        return o.When(o.Join([[o.Exists(subject, negated=False)]]), None, [rule])

    def siblings(self):
        """A rule that itself tells two near misses apart."""
        left = self.path(o.text, True)
        one, other = self.rng.choice([("EU", "eu"), ("Done", "done"), ("in review", "in_review")])
        tests = [o.Compare(left, "is not equal to", quoted(other))]
        tests += [o.Compare(left, "is", quoted(one))]
        self.tests += [(test, None) for test in tests]
        return o.Rule("require", o.Join([tests]))

    def claim(self):
        claim = self.statement()
        if isinstance(claim, o.Rule | o.Each) and self.chance(0.05):
            return o.Call(self.define("gate", f"remember how to NAME: {claim}"), claim)
        return claim

    def statement(self):
        if self.on_spelling and self.chance(0.8):
            return o.Rule(self.rng.choice(["require", "forbid"]), o.Join([[self.test()]]))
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
        if draw < 0.68:
            return self.excused_each()
        if draw < 0.76:
            return self.if_present()
        if draw < 0.77:
            return self.siblings()
        return self.rule()
