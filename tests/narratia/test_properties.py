"""The gate against brute force through the engine, and what admission must preserve."""

import itertools
from datetime import date, timedelta
from functools import cache
from typing import NamedTuple

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

import liminate_invariant as invariant
from liminate_invariant import GateCode, gate
from liminate_invariant._contract import NO_EXTRAS, bind
from liminate_invariant.testing import ScriptedAgent
from tests.unchecked import unchecked

pytestmark = pytest.mark.slow

TODAY = date(2026, 6, 1)
# It spells out each text, so that "EU" is a text of its own and no near miss.
PRELUDE = """\
remember a list called allowed with "eu" and "us"
remember a list called spoken with eu and cn
remember a list called sizes with 1 and 3
remember a number called cap with 2
remember a number called twice from amount multiplied by 2
remember a date called grace from start plus 1
define large: is above cap
define middling: is above 1 and is not large
define pricey: price is above 1
define european: is "eu"
remember how to bound from n: require n is not above 2
remember how to exceed from n: require amount is above n
remember how to relay from m: bound from m
remember how to vet from r: forbid price of r is 1
remember how to avoid from t: forbid region is t
require amount is above 0 or amount is not above 0
require price of order is above 0 or price of order is not above 0
require region is "eu" or region is not equal to "eu"
require home is "eu" or home is not equal to "eu"
remember a list called texts with "eu" and "EU" and "Eu" and "us" and "US" and "Us" and "cn" \
and "CN" and "xx" and "yy"
require texts includes region and texts includes home
require done is true or done is false
require due is above 2026-01-01 or due is not above 2026-01-01
require start is above 2026-01-01 or start is not above 2026-01-01"""


class Theme(NamedTuple):
    """Some inputs, and values so dense that they meet every mix of truths that the parts can."""

    domain: dict
    conditions: tuple[str, ...]
    calls: tuple[str, ...] = ()


EIGHTHS = [n / 8 for n in range(-12, 45)]
TEXTS = ["eu", "EU", "Eu", "us", "US", "Us", "cn", "CN", "xx", "yy"]
DAYS = [str(date(2026, 1, 1) + timedelta(n)) for n in range(-5, 9)]
THEMES = [
    Theme(
        {"amount": EIGHTHS, "order": [{"price": n} for n in EIGHTHS]},
        (
            "amount is above 1",
            "amount is below 2",
            "amount is not above 1",
            "amount is not below cap",
            "amount is 2",
            "amount is not equal to 1",
            "amount is large",
            "amount is not middling",
            "amount is within 1 of 2",
            "amount is within 1 of price of order",
            "amount is above price of order",
            "amount is price of order plus 1",
            "amount is below 3 minus price of order",
            "price of order is not above amount divided by 2",
            "price of order is below 2",
            "price of order is large",
            "order is pricey",
            "twice is above 2",
            "sizes includes amount",
        ),
        ("bound from amount", "relay from twice", "exceed from 2", "vet from order"),
    ),
    Theme(
        {"region": TEXTS, "home": TEXTS},
        (
            'region is "eu"',
            'region is "EU"',
            'region is not equal to "us"',
            "region is eu",
            "region is not equal to US",
            "region is home",
            'home is "eu"',
            "home is cn",
            "region is european",
            "allowed includes region",
            "allowed not includes home",
            "spoken includes region",
        ),
        ('avoid from "eu"', "avoid from home"),
    ),
    Theme(
        {"due": DAYS, "start": DAYS},
        (
            "due is above 2026-01-01",
            "due is below 2026-01-02",
            "due is 2026-01-03",
            "start is not below 2026-01-02",
            "due is above start",
            "due is below grace",
            "due is not above start minus 2",
            "due is within 1 of start",
        ),
    ),
    Theme({"done": [True, False]}, ("done is true", "done is false")),
]


def truths(lines, answers):
    """Per answer, whether the engine passes each of these claims."""
    rules = bind(unchecked("\n".join([PRELUDE, *lines])), ("region", "home"), TODAY)
    claims = range(len(rules.claims) - len(lines), len(rules.claims))
    for answer in answers:
        verdicts = rules.judge({n: rules.read(n, v) for n, v in answer.items()}, claims, NO_EXTRAS)
        assert {v.status for v in verdicts}.isdisjoint({"ENGINE_ERROR", "MISSING_VALUE"})
        yield [verdict.passed for verdict in verdicts]


@cache
def survey(number):
    """One answer for each mix of truths that a theme's parts can have."""
    domain, conditions, calls = THEMES[number]
    answers = [dict(zip(domain, v, strict=True)) for v in itertools.product(*domain.values())]
    rows = truths([*(f"require {c}" for c in conditions), *calls], answers)
    mixes = {tuple(row): answer for row, answer in zip(rows, answers, strict=True)}
    return [(dict(zip(conditions + calls, row, strict=True)), a) for row, a in mixes.items()]


def answers_for(parts):
    per_theme = [
        {tuple(truth.get(part) for part in parts): answer for truth, answer in survey(n)}.values()
        for n in range(len(THEMES))
    ]
    return [
        {name: value for piece in pieces for name, value in piece.items()}
        for pieces in itertools.product(*per_theme)
    ]


class Case(NamedTuple):
    parts: list[str]
    claims: list[str]
    guard: str
    unless: str | None
    body: list[str]

    @property
    def contract(self):
        return "\n".join([PRELUDE, *self.claims])

    @property
    def proposal(self):
        unless = f" unless {self.unless}" if self.unless else ""
        return "\n  ".join([f"when {self.guard}{unless}", *self.body])


@st.composite
def cases(draw):
    chance = draw(st.randoms(use_true_random=True))
    themes = chance.choices(THEMES, [4, 3, 2, 1], k=2)
    atoms = [chance.choice(theme.conditions) for theme in themes[:1] * 3 + themes[1:]]
    calls = [chance.choice(themes[0].calls)] if themes[0].calls else []

    def condition():
        first, *more = chance.choices(atoms, k=chance.choice([1, 1, 1, 2, 3]))
        return first + "".join(f" {chance.choice(['and', 'or'])} {atom}" for atom in more)

    def exception():
        return condition() if chance.random() < 0.25 else None

    def rule(unless=None):
        verb = chance.choice(["require", "forbid"])
        return f"{verb} {condition()}" + (f" unless {unless}" if unless else "")

    def claim():
        shapes = [
            rule(exception()),
            rule(exception()),
            f"{rule()} and {rule()}",
            f"choose if {condition()}: {rule()}",
            f"choose if {condition()}: {rule()} otherwise if {condition()}: {rule()}"
            f" otherwise {rule()}",
            f"when {condition()}\n  {rule()}",
            *calls * 2,
        ]
        return chance.choice(shapes)

    claims = [claim() for _ in range(chance.choice([0, 1, 1, 2, 3]))]
    body = [rule(exception()) for _ in range(chance.choice([1, 1, 2]))]
    return Case(atoms + calls, claims, condition(), exception(), body)


def linked(case):
    """The places, among the case's claims, of those that share inputs with its proposal."""
    claims = bind(unchecked(f"{case.contract}\n{case.proposal}"), (), TODAY).claims
    *own, proposed = (set(claim.inputs) for claim in claims[-len(case.claims) - 1 :])
    for _ in own:
        proposed = proposed.union(*(inputs for inputs in own if inputs & proposed))
    return [place for place, inputs in enumerate(own) if inputs & proposed]


def brute_force(case):

    guards = [f"require {case.guard}", *([f"forbid {case.unless}"] if case.unless else [])]
    answers, own = answers_for(case.parts), len(case.claims)
    rows = list(truths([*case.claims, *guards, *case.body], answers))
    places = linked(case)
    worlds = {
        (all(row[p] for p in places), all(row[own:][: len(guards)]), all(row[-len(case.body) :]))
        for row in rows
    }
    if (
        not any(guard and not body for _, guard, body in worlds)
        or not any(claims and body for claims, _, body in worlds)
        or ((True, True, False) in worlds and (True, True, True) not in worlds)
    ):
        return "contradiction"
    return "constraint" if (True, True, False) in worlds else "advice"


def test_the_verdict_equals_brute_force():
    seen, parts = set(), set()

    @settings(max_examples=300)
    @given(cases())
    def compare(case):
        decision = gate(case.proposal, unchecked(case.contract))
        assume(decision.code != "DUPLICATE")
        assert decision.code in ("ADMITTED", "CONTRADICTION"), decision.message
        found = ("advice" if decision.advisory else "constraint") if decision else "contradiction"
        assert found == brute_force(case)
        seen.add(found)
        parts.update(part for part in case.parts if part in case.proposal + "".join(case.claims))

    compare()
    assert seen == {"advice", "constraint", "contradiction"}
    assert parts == {part for theme in THEMES for part in theme.conditions + theme.calls}


def passes(contract, answer):
    rules = bind(unchecked(contract), (), TODAY)
    values, shadows = rules.read_answer(answer)
    return [v.passed for v in rules.judge(values, range(len(rules.claims)), shadows)]


# How a value is read depends on what the contract compares it with, so a handler could loosen it.
NAMES = ["x", "y"]
OPERANDS = ['"red"', "red", '"200"', "true", '"True"', "empty", "5", "2026-01-01", "y", "x"]
ODD_VALUES = ["red", "blue", "200", 200, 7, True, False, "false", "", "2026-01-02", None, [1]]
odd_conditions = st.builds(
    "{} {} {}".format,
    st.sampled_from(NAMES),
    st.sampled_from(["is", "is", "is", "is not equal to", "is above"]),
    st.sampled_from(OPERANDS),
)


@settings(max_examples=400)
@given(st.lists(odd_conditions, min_size=1, max_size=2), odd_conditions, odd_conditions)
@example(['x is "red"'], 'x is "200"', 'x is "red"')
@example(["x is true"], 'x is "red"', "x is true")
@example(["x is red", "y is red"], "x is true", "x is y")
def test_no_admitted_handler_turns_a_failing_answer_into_a_passing_one(forbidden, guard, body):
    contract = "\n".join(f"forbid {condition}" for condition in forbidden)
    try:
        decision = gate(f"when {guard}\n  forbid {body}", contract)
    except invariant.ContractError:
        return
    for values in itertools.product(ODD_VALUES, repeat=2) if decision else ():
        answer = dict(zip(NAMES, values, strict=True))
        before, after = passes(contract, answer), passes(f"{contract}\n{decision.handler}", answer)
        assert all(was or not now for was, now in zip(before, after, strict=False))


WORDS = """when inherited unless require forbid is not above below within of includes and or each in
from because choose if otherwise : plus minus multiplied divided by highest lowest count sum finish
amount region order price due done allowed sizes twice large pricey bound eu true 0 1 -2.5
2026-01-01 9999-12-31 " "eu" ' -- \u2028 \ufeff \0 \ud800""".replace("\n", " ").split(" ")


@st.composite
def garbled(draw):
    words = draw(cases()).proposal.split(" ")
    for _ in range(draw(st.integers(1, 3))):
        place = draw(st.integers(0, len(words)))
        inserted = draw(st.lists(st.sampled_from([*WORDS, "\n", "\n  ", "\t"]), max_size=2))
        words[place : place + draw(st.integers(0, 1))] = inserted
    return " ".join(words)


@settings(max_examples=400)
@given(st.one_of(garbled(), st.text(st.characters(exclude_categories=()))))
@example("when amount is 1" + " or amount is 1" * 125 + "\n  forbid amount is 2")
@example("when amount is 1" + " plus 1" * 270 + "\n  forbid amount is 2")
@example("when due is 9999-12-31 plus 9\n  forbid amount is 2")
@example('when region is "eu\n  forbid amount is 2')
@example("when amount is 1 divided by 0\n  forbid amount is 2")
def test_no_text_makes_the_gate_raise(text):
    decision = gate(text, unchecked(PRELUDE))
    assert decision.admitted == (decision.code is GateCode.ADMITTED) == bool(decision.handler)
    assert decision.model_dump_json()
    if decision:
        assert gate(decision.handler, unchecked(PRELUDE)).handler == decision.handler
        assert gate(text, unchecked(f"{PRELUDE}\n{decision.handler}")).code == "DUPLICATE"


@settings(max_examples=40)
@given(cases())
def test_a_pasted_handler_judges_as_it_did_in_the_run(proposer, case):
    # `tries` fails in a new way in each cycle, which keeps the run going through the answers.
    contract = f"{PRELUDE}\nrequire tries is below 0"
    answers = [answer | {"tries": n} for n, answer in enumerate(answers_for(case.parts)[:12])]
    result = invariant.run_sync(
        unchecked(contract),
        ScriptedAgent(answers[0] | {"tries": 99}, *answers),
        narratia=proposer([case.proposal]),
        narratia_after=1,
        max_cycles=len(answers) + 1,
        stall_after=99,
    )
    assume(result.new_handlers)
    (handler,) = result.new_handlers
    in_the_run = [report.verdicts[handler][0] for report in result.history[1:]]
    for pasted in (handler, case.proposal):
        assert [passes(f"{contract}\n{pasted}", answer)[-1] for answer in answers] == in_the_run
