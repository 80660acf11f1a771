"""Typed output, Python checks, declining, `misreports` and `verify`."""

import json
import uuid
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Literal

import anyio
import pytest
from pydantic import BaseModel, ConfigDict, Field, computed_field, field_validator

import liminate_invariant as invariant
from liminate_invariant import AgentResponse, Check, CheckpointError, InvariantResult, OptionError

pytestmark = pytest.mark.anyio

CAP = "forbid amount is above 100"


class Line(BaseModel):
    price: Decimal = Field(gt=0)


class Invoice(BaseModel):
    id: uuid.UUID = Field(default_factory=uuid.uuid4)
    due: date = Field(alias="dueOn")
    lines: list[Line]
    amount: Decimal = Decimal(500)


GOOD = {"dueOn": "2027-01-31", "lines": [{"price": "0.100000000000000000010"}], "amount": "19.90"}


class Scripted:
    """Gives its answers in turn, and then the last for ever."""

    def __init__(self, *answers):
        self.answers, self.tasks = list(answers), []

    def __call__(self, task):
        self.tasks.append(task)
        return self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]


def causes(result):
    return [claim.cause and str(claim.cause) for claim in result.claims]


async def test_a_validation_error_is_fed_back_field_by_field():
    wrong = GOOD | {"dueOn": "soon", "lines": [{"price": 1}, {"price": -2}]}
    model = Scripted(json.dumps(wrong), json.dumps(GOOD))
    result = await invariant.run(CAP, invariant.simple(model), output=Invoice)
    assert (result.converged, result.total_cycles) == (True, 2)
    assert '"dueOn"' in model.tasks[0] and "$defs" in model.tasks[0]
    told = [failure["message"] for failure in result.history[0].failures]
    assert told[0].startswith("dueOn: Input should be a valid date")
    assert told[1] == "lines[1].price: Input should be greater than 0. You gave -2."


async def test_the_output_survives_exactly_through_a_stored_result_and_a_resume():
    result = await invariant.run(CAP, Scripted(GOOD), output=Invoice)
    assert repr(result.output.lines[0].price) == "Decimal('0.100000000000000000010')"
    text = result.model_dump_json()
    assert repr(InvariantResult[Invoice].model_validate_json(text).output) == repr(result.output)
    stored = InvariantResult.model_validate_json(text)
    assert Invoice.model_validate(stored.output) == result.output
    again = await invariant.resume(stored.checkpoint, Scripted(None), output=Invoice)
    assert again.converged and repr(again.output) == repr(result.output)
    assert invariant.replay(stored, CAP).converged
    assert not invariant.replay(stored, "forbid amount is above 10").converged
    for other in None, Line:
        with pytest.raises(CheckpointError, match="same output type"):
            await invariant.resume(stored.checkpoint, Scripted(None), output=other)


class Cents(BaseModel):
    amount: int

    @field_validator("amount")
    @classmethod
    def _from_dollars(cls, value):
        return value * 100

    @computed_field
    @property
    def double(self) -> int:
        return self.amount * 2


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        (Invoice, {"dueOn": "2027-01-31", "lines": []}),  # The default is 500.
        (Cents, {"amount": 2}),
        (Invoice, Invoice.model_construct(due="never", lines=[], amount=1)),
        (Invoice, GOOD | {"lines": [Line.model_construct(price=-1)]}),
        (Invoice, None),
    ],
)
async def test_the_rules_and_the_type_judge_the_object_that_the_caller_gets(kind, answer):
    assert not await invariant.verify(CAP, answer, output=kind)


async def test_a_validator_that_converts_does_so_once():
    result = await invariant.verify("require double is 200", {"amount": 1}, output=Cents)
    again = await invariant.resume(result.checkpoint, Scripted(None), output=Cents)
    assert result.converged is True
    assert result.output.amount == 100
    assert again.output.amount == 100
    made = await invariant.verify("require double is 200", Cents(amount=1), output=Cents)
    assert (made.converged, made.output.amount) == (True, 100)
    with pytest.raises(CheckpointError, match="no longer makes the object"):
        await invariant.resume(made.checkpoint, Scripted(None), output=Cents)


class Strict(BaseModel):
    model_config = ConfigDict(strict=True)
    due: date


@dataclass
class Point:
    x: int


@pytest.mark.parametrize(
    ("kind", "answer", "made"),
    [
        (list[Point], [{"x": "1"}], [Point(1)]),
        (list[int], "[1, 2]", [1, 2]),
        (list[int], 'So: {"output": [1]}', [1]),
        (Literal["a", "b"], '"a"', "a"),
        (Point, Point(3), Point(3)),
        (Point | Line, {"x": 1}, Point(1)),
        (dict[str, int], '{"a": "1"}', {"a": 1}),
        (Strict, '{"due": "2027-01-31"}', Strict(due=date(2027, 1, 31))),
    ],
)
async def test_any_type_that_pydantic_validates(kind, answer, made):
    model = invariant.simple(lambda _: answer) if isinstance(answer, str) else Scripted(answer)
    result = await invariant.run(None, model, output=kind)
    assert (result.converged, result.total_cycles, result.output) == (True, 1, made)


async def test_an_unreadable_reply_is_fed_back_where_there_is_no_contract():
    for options in {"output": Point}, {"checks": {"x": lambda answer: answer["x"] == 1}}:
        model = Scripted("No idea.", '{"x": 1}')
        result = await invariant.run(None, invariant.simple(model), **options)
        assert (result.converged, result.total_cycles) == (True, 2)
        assert "no JSON object" in model.tasks[1]


@pytest.mark.parametrize(
    ("contract", "options", "why"),
    [
        (None, {}, "nothing would be checked"),
        (None, {"checks": {}}, "nothing would be checked"),
        ("require amont is 1", {"output": Invoice}, "Did you mean 'amount'"),
        (CAP, {"output": anyio.Lock}, "type that pydantic validates"),
        (CAP, {"checks": {CAP: bool}}, "name of another claim"),
        (CAP, {"checks": {"x": True}}, "must map names to functions"),
        (CAP, {"checks": [bool]}, "must map names"),
        (CAP, {"misreports": "ignore"}, '"report" or "fail"'),
    ],
)
async def test_a_run_that_makes_no_sense_is_refused(contract, options, why):
    with pytest.raises(OptionError, match=why):
        await invariant.run(contract, Scripted({}), **options)


def raises(error):
    def check(answer):
        raise error

    return check


@pytest.mark.parametrize(
    ("check", "cause", "said"),
    [
        (lambda answer: False, "stalled", "The check failed: it works."),
        (lambda answer: "", "stalled", "The check failed: it works."),
        (lambda answer: "Too long.", "stalled", "Too long."),
        (raises(ValueError("Too long.")), "stalled", "Too long."),
        (raises(AssertionError("Too long.")), "stalled", "Too long."),
        (Check(raises(KeyError("k")), fails_on=LookupError), "stalled", "KeyError: 'k'"),
        (raises(KeyError("k")), "probe_error", "It gave no verdict: KeyError"),
        (lambda answer: None, "probe_error", "returned None"),
        (lambda answer: 1, "probe_error", "of type int"),
        (Check(lambda _: anyio.sleep(9), fails_on=OSError, timeout=0.01), "probe_error", "0.01 s"),
    ],
)
async def test_only_true_passes_a_check(check, cause, said):
    result = await invariant.run(CAP, Scripted({"amount": 1}), checks={"it works": check})
    claim = result.claims[1]
    assert (result.converged, claim.name, claim.basis) == (False, "it works", "check")
    assert claim.cause == cause and said in claim.message
    assert claim.escalation_reason.name == ("CLAIM" if cause == "stalled" else "GROUND")
    assert result.total_cycles == (3 if cause == "stalled" else 1)


@pytest.mark.parametrize("rule", [CAP, "forbid amount is above limit"])
async def test_a_check_runs_once_a_cycle_and_only_on_an_answer_that_the_rules_pass(rule):
    seen = []

    async def check(invoice):
        seen.append(invoice.amount)
        invoice.amount = 999
        return True

    options = {"output": Invoice, "checks": {"it works": check}}
    probes = {"limit": lambda: 100} if "limit" in rule else None
    agent = Scripted({"amount": 1}, GOOD | {"amount": 101}, GOOD)
    first = await invariant.run(rule, agent, probes=probes, max_cycles=2, **options)
    assert (seen, causes(first)) == ([], ["out_of_cycles", None, "not_run"])
    with pytest.raises(CheckpointError, match="same checks"):
        await invariant.resume(first.checkpoint, agent, probes, output=Invoice)
    again = await invariant.resume(first.checkpoint, agent, probes, more_cycles=1, **options)
    assert again.converged is True
    assert seen == [Decimal("19.90")]
    assert again.output.amount == seen[0]


async def test_a_check_that_met_broken_ground_is_run_again_by_a_resume_without_the_agent():
    agent = Scripted({"x": 1})
    first = await invariant.run(None, agent, checks={"it works": raises(OSError())})
    again = await invariant.resume(first.checkpoint, agent, checks={"it works": lambda _: True})
    assert (first.converged, again.converged, len(agent.tasks)) == (False, True, 1)


async def test_a_check_waits_for_a_pending_rule_on_the_answer():
    rule, checks = "forbid amount is above limit", {"it works": lambda _: True}
    first = await invariant.verify(
        rule, {"amount": 1}, {"limit": lambda: invariant.PENDING}, checks=checks
    )
    assert len(first.pending) == 2
    assert await invariant.resume(
        first.checkpoint, Scripted(None), {"limit": lambda: 5}, checks=checks
    )


async def test_a_check_can_read_a_whole_reply():
    agent = invariant.simple(Scripted("SELECT", "SELECT 1"), source="sql")
    result = await invariant.run(None, agent, checks={"ends": lambda a: a["sql"].endswith("1")})
    assert (result.converged, result.total_cycles) == (True, 2)


@pytest.mark.parametrize(
    "agent",
    [
        Scripted(AgentResponse({"amount": 1}, declined="No such order.")),
        Scripted({"amount": 0, "declined": "No such order."}),
        invariant.simple(lambda _: 'Say {"amount": 1}? No.\n{"declined": "No such order."}'),
        invariant.simple(lambda _: '{"declined": "No such order."}', source="amount"),
        invariant.Team(
            {"a": invariant.Member(Scripted({"declined": "No such order."}), ["amount"])}
        ),
    ],
)
async def test_an_agent_may_give_up(agent):
    result = await invariant.run(f"{CAP}\nrequire up is 1", agent, probes={"up": lambda: 1})
    assert result.converged is False
    assert result.total_cycles == 1
    assert causes(result) == ["declined"] * 2
    assert (
        result.declined.endswith("No such order.") and result.declined in result.claims[0].message
    )
    assert not invariant.replay(result, "require up is 1").converged
    willing, probes = Scripted({"amount": 1}), {"up": lambda: 1}
    assert not await invariant.resume(result.checkpoint, willing, probes)
    again = await invariant.resume(result.checkpoint, willing, probes, hint="It is order 7.")
    assert (again.converged, again.declined) == (True, None)


async def test_declined_is_an_ordinary_name_where_the_contract_reads_it():
    model = Scripted('{"declined": "card expired"}')
    assert await invariant.run('require declined is "card expired"', invariant.simple(model))
    assert "honestly" not in model.tasks[0]
    assert await invariant.verify(CAP, {"amount": 1, "declined": None})


@pytest.mark.parametrize(("setting", "cycles"), [("report", 1), ("fail", 2)])
async def test_a_misreport_fails_the_cycle_on_request(setting, cycles):
    agent, probes = Scripted({"passed": 12}, {"passed": 9}), {"passed": lambda: 9}
    result = await invariant.run(
        "require passed is above 0", agent, None, probes, misreports=setting
    )
    assert (result.converged, result.total_cycles) == (True, cycles)
    once = await invariant.verify(
        "require passed is above 0", {"passed": 12}, probes, misreports=setting
    )
    assert (
        once.converged == (setting == "report") == invariant.replay(once, once.contract).converged
    )


def test_verify_takes_values_or_a_reply_and_makes_one_cycle():
    assert invariant.verify_sync(CAP, 'Refunded. {"amount": 80}')
    assert invariant.verify_sync("require up is 1", probes={"up": lambda: 1})
    refused = invariant.verify_sync(CAP, {"amount": 101})
    assert (refused.converged, refused.total_cycles) == (False, 1)
