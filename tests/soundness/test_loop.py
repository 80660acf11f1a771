"""A claim is verified or corrected only if the engine passes it on every sample of the last cycle.

The oracle shares nothing with the loop: it keeps its own record of what the agent and the probes
gave, knows what each value means from the table below, and asks `liminate.run`.
"""

import itertools
from collections import Counter
from dataclasses import dataclass
from datetime import date

import liminate
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import liminate_invariant as invariant

JUNK = object()
DOWN = OSError("down"), JUNK

# Pairs of a value as given and what it means.
NUMBERS = [(n, n) for n in (0, 1, 2, 3, 2.5, -1)] + [("2", 2), (" 3 ", 3), (1.0, 1)]
TEXTS = [(t, t) for t in ("red", "green", "Red", "true")] + [("red\n", "red"), (True, "true")]
LISTS = [([], []), ([1], [1]), ([1, 3], [1, 3]), (["2"], [2]), ((0, 2), [0, 2])]
DATES = [(date(2027, 1, d), date(2027, 1, d)) for d in (1, 3)] + [("2027-01-02", date(2027, 1, 2))]
RECORDS = [({"score": given}, {"score": meant}) for given, meant in NUMBERS]
NAN = float("nan")
VALUES = {
    "x": (NUMBERS, [None, NAN, True, "$2", "1,200", [1]]),
    "y": (NUMBERS, [None, float("inf"), False, "two", ""]),
    "build": (TEXTS, [None, NAN, ["red"]]),
    "codes": (LISTS, [None, "1", [None], [NAN], 1]),
    "due": (DATES, [None, "soon", 3]),
    "suite": (RECORDS, [None, {}, {"score": None}, 2]),
}


@dataclass(frozen=True)
class Rule:
    text: str
    guard: str | None = None

    @property
    def source(self):
        return self.text if self.guard is None else f"when {self.guard}\n  {self.text}"

    @property
    def names(self):
        return {word.strip(":") for word in self.source.split()} & VALUES.keys()


def words(*parts):
    parts = [st.sampled_from(p) if isinstance(p, list) else p for p in parts]
    return st.tuples(*(st.just(p) if isinstance(p, str) else p for p in parts)).map(" ".join)


ORDER = ["is above", "is below", "is not above", "is not below"]
EQUAL = ["is equal to", "is not equal to"]
SMALL = ["0", "1", "2", "3"]
VERB = ["require", "forbid"]
comparisons = st.one_of(
    words(["x", "y", "score of suite"], ORDER + EQUAL, SMALL),
    words("x", ORDER, "y"),
    words("x is within 1 of", ["y", "2"]),
    words("build", EQUAL, ['"red"', '"green"', '"true"']),
    words("codes", ["includes", "not includes"], SMALL),
    words("due", ORDER, "2027-01-02"),
)
joined = words(comparisons, ["and", "or"], comparisons)
statements = st.one_of(
    words(VERB, comparisons),
    words(VERB, joined),
    words(VERB, joined, ["and", "or"], comparisons),
    words("forbid", comparisons, "unless", comparisons),
)
rules = st.one_of(
    st.builds(Rule, words(VERB, comparisons)),
    st.builds(Rule, statements),
    st.builds(Rule, statements, comparisons),
    st.builds("choose if {}: require {} otherwise forbid {}".format, *[comparisons] * 3).map(Rule),
)


def values_of(name):
    good, bad = VALUES[name]
    return st.sampled_from(good * 5 + [(value, JUNK) for value in bad])


@st.composite
def scenarios(draw):
    contract = draw(st.lists(rules, min_size=1, max_size=4, unique=True))
    names = sorted(set().union(*(rule.names for rule in contract)))
    probes = {}
    for name in names:
        if draw(st.booleans()):
            # Streaks, since values that change at every call would hardly ever pass.
            streaks = st.tuples(
                values_of(name) | values_of(name) | st.just(DOWN), st.integers(1, 9)
            )
            script = [
                v for v, n in draw(st.lists(streaks, min_size=1, max_size=5)) for _ in range(n)
            ]
            probes[name] = script, draw(st.booleans())
    answers = []
    for _ in range(draw(st.integers(1, 5))):
        answers.append({n: draw(values_of(n)) for n in names if draw(st.integers(0, 9)) < 9})
    return contract, answers, probes


def play(contract, answers, probes, options):
    """The result, with what the agent and each probe really gave in the last cycle."""
    cycles = [{}]

    async def agent(task):
        answer = answers[min(task.cycle, len(answers)) - 1]
        cycles[-1] |= {name: [meant] for name, (_, meant) in answer.items() if name not in probes}
        return {name: value for name, (value, _) in answer.items()}

    def probe(name, script, independent):
        steps = itertools.cycle(script)

        async def measure():
            value, meant = next(steps)
            if isinstance(value, Exception):
                raise value
            cycles[-1].setdefault(name, []).append(meant)
            return value

        return invariant.Probe(measure, independent=independent)

    result = invariant.run_sync(
        "\n".join(rule.source for rule in contract),
        agent,
        probes={name: probe(name, *settings) for name, settings in probes.items()},
        on_cycle=lambda report: cycles.append({}),
        **options,
    )
    return result, cycles[-2]


def engine_says(statement, values):
    run = liminate.run(statement, inject=values, auto_confirm_amber=True, enter_phase2=False)
    status = run.results[-1].status.name
    assert status in ("SUCCESS", "REQUIREMENT_NOT_MET", "PROHIBITION_VIOLATED"), run.results
    return status == "SUCCESS"


def engine_passes(rule, values):
    if rule.guard is not None and not engine_says(f"require {rule.guard}", values):
        return True
    return engine_says(rule.text, values)


def check(scenario, seen, **options):
    contract, answers, probes = scenario
    try:
        result, last = play(contract, answers, probes, options)
    except invariant.ContractError as error:
        assert "No value can fail" in str(error)
        return
    for rule, claim in zip(contract, result.claims, strict=True):
        seen[claim.cause or claim.status, claim.basis] += 1
        if claim.status == "escalated":
            continue
        series = {name: last.get(name, [JUNK]) for name in rule.names}
        assert all(JUNK not in given for given in series.values()), "passed without a value"
        assert all(len(series[name]) >= 3 for name in rule.names & probes.keys()), "too few samples"
        for row in range(max(map(len, series.values()))):
            values = {name: given[min(row, len(given) - 1)] for name, given in series.items()}
            assert engine_passes(rule, values), f"false pass: {rule.source} on {values}"
    truthful = not result.history[-1].misreports
    assert result.converged == (len(result.passed) == len(contract) and truthful)


# Too rare to be drawn: a claim's only failing sample is one that another claim asked for.
LATE_FAILURE = (
    [Rule("require x is above 0"), Rule("require x is below 3")],
    [{}],
    {"x": ([(n, n) for n in [1, 0, 1, *[1] * 8, 3]], False)},
)


@pytest.mark.slow
def test_a_pass_is_never_false():
    seen = Counter()

    @settings(max_examples=600)
    @example(LATE_FAILURE)
    @given(scenarios())
    def sound(scenario):
        check(scenario, seen)

    sound()
    # A loop that passed nothing would be sound too.
    for end in itertools.product(("verified", "corrected", "stalled"), ("agent", "probe", "mixed")):
        assert seen[end], end
    assert seen["flaky", "probe"] and seen["probe_error", "probe"]


def test_the_oracle_catches_a_loop_that_tolerates_failing_samples():
    @settings(max_examples=2_000, phases=[Phase.generate], report_multiple_bugs=False)
    @given(scenarios())
    def sound(scenario):
        check(scenario, Counter(), flaky_threshold=0.7)

    with pytest.raises(AssertionError, match="false pass"):
        sound()
