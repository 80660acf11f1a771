"""Rules, probes and checks see the same values, and no value is lost on the way to them."""

from decimal import Decimal

import pytest
from pydantic import BaseModel, field_validator

import liminate_invariant as invariant
from liminate_invariant import Contract, OptionError

LONG = Decimal("1.000000000000000001")


class Payment(BaseModel):
    cents: int
    currency: str = "EUR"

    @field_validator("cents")
    @classmethod
    def from_euros(cls, euros):
        return euros * 100


class Order(BaseModel):
    payments: list[Payment] = []
    first: Payment | None = None
    extra: dict[str, int] = {}


def replying(contract, text):
    return invariant.run_sync(contract, invariant.simple(lambda prompt: text), max_cycles=1)


def test_probes_and_checks_get_every_digit():
    seen = []
    result = invariant.verify_sync(
        "require excess is 0",
        {"eth": [LONG]},
        probes={"excess": lambda answer: answer["eth"][0] - 1},
    )
    invariant.verify_sync(None, {"eth": LONG}, checks={"seen": lambda a: not seen.append(a)})
    assert not result.converged
    assert seen == [{"eth": LONG}]


def test_a_probe_gets_the_validated_answer():
    seen = []
    probes = {"bank": lambda answer: seen.append(answer) or 1}
    invariant.verify_sync("require bank is 1", {"cents": "2"}, probes=probes, output=Payment)
    assert seen[0] == {"cents": 200, "currency": "EUR"}


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ('{"note": "x"}', True),
        ('{"note": "x", "amount": 4}', True),
        ('{"note": "x", "amount": null, "old": {"amount": 500}}', True),
        ('{"note": "x", "answer": {"amount": 500}}', False),
        ('{"note": "x", "refunds": [{"Amount": 500}]}', False),
        ('{"amount": 500} and {"note": "x"}', False),
        ('{"note": "x", "declined": true}', False),
    ],
)
def test_a_misplaced_value_is_not_absent(text, passes):
    contract = 'require note is "x"\nwhen amount exists\n  require amount is below 5'
    assert replying(contract, text).converged is passes


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ('Okay, the user wants a refund. Maybe {"amount": 80}? But wait, the policy says', False),
        ('We need to answer {"amount": 80}, unless', False),
        ('Okay, so the cap is 100. {"amount": 80}', True),
        ('Okay, so the cap is 100.</think>{"amount": 80} it is.', True),
        ('Okay, so the cap is 100.</think>{"amount": 80} but it is', False),
        ('Here: {"amount": 80} hope that helps', True),
    ],
)
def test_reasoning_that_is_cut_off_without_a_mark(text, passes):
    assert replying("forbid amount is above 100", text).converged is passes


@pytest.mark.parametrize(
    "rule", ["forbid cnts of first exists", "require each p in payments cnts of p not exists"]
)
def test_a_field_that_the_output_type_never_has(rule):
    with pytest.raises(OptionError, match=r"\.cnts'"):
        invariant.verify_sync(rule, {}, output=Order)


def test_a_mapping_in_the_output_type_may_have_any_field():
    assert invariant.verify_sync("forbid fee of extra exists", {}, output=Order).converged


@pytest.mark.parametrize(("verb", "hold"), [("includes", list), ("contains", str)])
@pytest.mark.parametrize(
    ("top", "own", "passes"),
    [
        ("a", None, True),
        ("z", None, False),
        (None, "a", True),
        ("a", "a", True),
        ("z", "a", False),
        ("a", "z", False),
    ],
)
def test_check_looks_in_the_callers_own_list(verb, hold, top, own, passes):
    values = {"cites": [{"id": "a"} | ({"known": hold(own)} if own else {})]}
    values |= {"known": hold(top)} if top else {}
    contract = Contract(f"require each c in cites known {verb} id of c")
    assert bool(contract.check(values)) is passes


def test_an_items_list_cannot_stand_in_for_the_answers_own():
    rule, cites = "require each c in cites known includes id of c", [{"id": "a", "known": ["a"]}]
    assert invariant.verify_sync(rule, {"cites": cites})
    assert not invariant.verify_sync(rule, {"cites": cites, "known": ["z"]})
    assert not invariant.verify_sync(rule, {"cites": cites}, given={"known": {"z": 1}.keys()})
    assert invariant.verify_sync(rule, {"cites": cites}, given={"known": {"a": 1}.keys()})


@pytest.mark.parametrize(
    ("path", "inputs", "values"),
    [
        ("net of price of lines", {"lines": "list"}, {"lines": [{"price": {"net": 3}}]}),
        ("amounts of order", {"order": "record"}, {"order": {"amounts": [1, 2]}}),
    ],
)
def test_a_declared_kind_says_which_list_is_summed(path, inputs, values):
    assert Contract(f"require sum {path} is 3", inputs=inputs).check(values)


def test_an_output_field_named_declined_is_data():
    class Charge(BaseModel):
        amount: int
        declined: bool

    assert invariant.verify_sync(None, {"amount": 1, "declined": True}, output=Charge).converged


@pytest.mark.parametrize(("said", "known"), [("done", "done."), ("done.", "done")])
@pytest.mark.parametrize("rule", ["forbid said contains known", "forbid known contains said"])
def test_a_final_full_stop_does_not_get_past_contains(rule, said, known):
    assert not invariant.verify_sync(rule, {"said": said}, given={"known": known})
    assert invariant.verify_sync(rule, {"said": "open"}, given={"known": known})
