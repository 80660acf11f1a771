"""The oracle's verdict on a whole case, and which rules of the language decided it."""

from dataclasses import dataclass, field

from tests.soundness import oracle as o
from tests.soundness import spelling, typed

PASS, FAIL, OPEN, REFUSE = "pass", "fail", "open", "refuse"


@dataclass
class Expected:
    verdict: str
    # For an open verdict, its row of `EITHER_WILL_DO`.
    category: str | None = None
    # The rules without any one of which the verdict would be the opposite.
    decided_by: list = field(default_factory=list)


@dataclass
class Situation:
    """A contract, and the values that it is judged on."""

    claims: list
    constants: dict
    optional: set
    declared: set
    answer: dict
    # The values of each source but the agent, by that source's name.
    supplied: dict
    output: dict | None = None

    def __post_init__(self):
        self.sources = {name: source for source, own in self.supplied.items() for name in own}
        self.trusted = dict(self.constants)
        for values in self.supplied.values():
            self.trusted |= values
        paths = [node for node in o.nodes(self.claims) if isinstance(node, o.Path)]
        self.known = {path.place[:n] for path in paths for n in range(1, len(path.place) + 1)}
        self.sought = sought_places(self.claims)
        self.spelled = spelled_out(self.claims, self.constants)

    def expected(self):
        switches = o.Switches()
        passed = self.passes(switches)
        for questions in o.subsets(sorted(switches.questions)):
            if questions and self.passes(o.Switches(questions)) != passed:
                return Expected(OPEN, min(questions)[0])
        rules = sorted(switches.rules)
        decisive = [rule for rule in rules if self.passes(o.Switches(frozenset([rule]))) != passed]
        return Expected(PASS if passed else FAIL, decided_by=decisive)

    def passes(self, switches):
        try:
            answer = self.answer
            if self.output is not None:
                answer = typed.converted(answer, self.output, switches)
            has_unknown_key = self.has_unknown_key(switches)
            gave_nothing = has_unknown_key and self.is_all_defaults(answer)
            if gave_nothing and switches.applies("an answer gives some field of its `output`"):
                return False
            verdicts = []
            for claim in self.claims:
                scope = self.scope(answer, switches)
                scope.has_unknown_key = has_unknown_key
                verdicts.append(o.passes(claim, scope))
                if has_unknown_key:  # It must also pass with its defaults as they are.
                    verdicts.append(o.passes(claim, self.scope(answer, switches)))
        except o.Unusable:
            return False
        return all(verdicts)

    def is_all_defaults(self, answer):
        """Only where the type has no field that a rule reads. Otherwise the rules decide."""
        if self.output is None or self.output.keys() != {"comment", "extras"}:
            return False
        return all(isinstance(value, o.Default) for value in answer.values())

    def scope(self, answer, switches):
        return o.Scope(
            answer,
            self.trusted,
            sources=self.sources,
            optional=frozenset(self.optional),
            declared=frozenset(self.declared),
            sought=self.sought,
            spelled=self.spelled,
            switches=switches,
        )

    def has_unknown_key(self, switches):
        own = {key: v for key, v in self.answer.items() if o.name_of(key) not in self.sources}
        if len(own) < len(self.answer) and not switches.applies("a supplied name is a known key"):
            return True
        if self.output is None:
            return self.strays(own, (), switches)
        has_extras = any(name in own for name in ("comment", "extras"))
        if has_extras and not switches.applies("the keys of `output` are known"):
            return True
        return typed.has_unknown_key(own, self.output)

    def strays(self, raw, place, switches):
        """Whether a value holds a key that the contract does not know."""
        if isinstance(raw, list):
            return any(self.strays(item, place, switches) for item in raw)
        if not (isinstance(raw, dict) and raw):
            return False
        if place and not any(known[:-1] == place for known in self.known):
            return not switches.applies("the keys of a free-form value are known")
        for key, value in raw.items():
            inner = (*place, o.name_of(key))
            if inner in self.known:
                if self.strays(value, inner, switches):
                    return True
            elif value is not None or not switches.applies("a key that holds null is harmless"):
                return True
        return False


def sides(test):
    return [side for side in vars(test).values() if isinstance(side, o.Path)]


def sought_places(claims):
    """The places that `contains` looks for, and all that the contract compares with them."""
    tests = list(o.nodes(claims))
    parts = [test.part for test in tests if isinstance(test, o.Contains)]
    places = {part.place for part in parts if isinstance(part, o.Path)}
    comparisons = [test for test in tests if isinstance(test, o.Compare | o.Includes)]
    for _ in comparisons:
        for test in comparisons:
            compared = {side.place for side in sides(test)}
            if compared & places:
                places |= compared
    return frozenset(places)


def spelled_out(claims, constants):
    """The texts that a contract spells out, by the place that it tests for equality with each."""
    spelled = {}
    for test in o.nodes(claims):
        if not isinstance(test, o.Test):
            continue
        place = None
        if isinstance(test, o.Compare) and isinstance(test.left, o.Path):
            place = test.left.place
        for node in o.nodes(test):
            written = []
            if isinstance(node, o.Literal):
                written = [node.meant]
            elif isinstance(node, o.Word):
                written = [node.word]
            elif isinstance(node, o.Path) and node.place[0] in constants:
                constant = constants[node.place[0]]
                written = constant if isinstance(constant, list) else [constant]
            texts = {spelling.ordinary(text) for text in written if isinstance(text, str)}
            spelled.setdefault(place, set()).update(texts)
    return spelled
