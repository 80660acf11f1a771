"""What an agent did not give never makes a rule pass: a default, an absence or an empty list."""

import dataclasses
from datetime import date, datetime, time
from decimal import Decimal
from enum import IntEnum
from typing import Annotated, Literal, NotRequired

import pytest
from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    RootModel,
    computed_field,
    create_model,
    field_validator,
)
from typing_extensions import TypedDict

import liminate_invariant as invariant
from liminate_invariant import Contract, ContractError, EffectBlocked, Guard, InvariantResult
from liminate_invariant.testing import ScriptedAgent

pytestmark = pytest.mark.anyio


class Review(BaseModel):
    issues: list[str] = []
    summary: str = ""


class OpenReview(Review):
    model_config = ConfigDict(extra="allow")


class Line(BaseModel):
    sku: str = "a"
    qty: int = 1


class Order(BaseModel):
    lines: list[Line]

    @computed_field
    def units(self) -> int:
        return sum(line.qty for line in self.lines)


class DistinctOrder(Order):
    @field_validator("lines")
    @classmethod
    def _distinct(cls, lines):
        return list({line.sku: line for line in lines}.values())


class Refund(BaseModel):
    amount: float = 0
    discount: float | None = None
    meta: dict[str, float] = {}


class Aliased(BaseModel):
    qty: int = Field(1, validation_alias=AliasChoices("Count", AliasPath("sizes", 0)))
    unit_price: int = Field(1, alias="unitPrice")


@dataclasses.dataclass
class PlainLine:
    qty: Annotated[int, Field(alias="Count")] = 1
    price: int = 1


class LineDict(TypedDict):
    sku: str
    qty: NotRequired[int]


class Lines(RootModel[list[Line]]):
    pass


NO_ISSUES = "require issues is empty"
FEW = "require each line in lines qty is below 5"
DISCOUNT = "when discount exists\n  require discount is below 10"
NOTES = "require each line in lines note of line not exists or price of line is below 10"


@pytest.mark.parametrize(
    ("output", "rule", "answer", "missing", "key"),
    [
        (Review, NO_ISSUES, {"Issues": ["x"]}, "issues", "Issues"),
        (Review, NO_ISSUES, {"findings": ["x"]}, "issues", "findings"),
        (OpenReview, NO_ISSUES, {"findings": ["x"]}, "issues", "findings"),
        (OpenReview, NO_ISSUES, OpenReview(findings=["x"]), "issues", "findings"),
        (Order, FEW, {"lines": [{"qty": 1}, {"quantity": 9}]}, "lines[1].qty", "lines[1].quantity"),
        (Order, "require units is below 5", {"lines": [{"quantity": 9}]}, "units", "quantity"),
        (DistinctOrder, FEW, {"lines": [{"qty": 1}, {"quantity": 9}]}, "qty", "quantity"),
        (Refund, "require amount is below 5", {"fault": {"code": 404}}, "amount", "fault"),
        (Refund, DISCOUNT, {"discount_percent": 90}, "discount", "discount_percent"),
        (Aliased, "require qty is below 5", {"quantity": 9}, "qty", "quantity"),
        (PlainLine, "require qty is below 5", {"quantity": 9}, "qty", "quantity"),
        (LineDict, "forbid qty exists", {"sku": "a", "quantity": 9}, "qty", "quantity"),
        (list[Line], "require sum qty of output is 1", {"output": [{"n": 9}]}, "qty", "[0].n"),
        (Lines, "each root of output require qty is 1", {"output": [{"n": 9}]}, "qty", "[0].n"),
        (list[Line], "require sum qty of output is 1", {"output": [{}], "n": 9}, "qty", '"n"'),
        (None, DISCOUNT, {"discount_percent": 90}, "discount", "discount_percent"),
        (None, DISCOUNT, {"order": {"discount": 90}}, "discount", "order"),
        (None, NOTES, {"lines": [{"price": 50, "remark": "x"}]}, "lines[0].note", "remark"),
        (
            Refund,
            "forbid late_fee of meta exists",
            {"meta": {"lateFee": 90}},
            "meta.late_fee",
            "lateFee",
        ),
    ],
)
async def test_an_unknown_key_unsettles_what_is_left_out(output, rule, answer, missing, key):
    result = await invariant.verify(rule, answer, output=output)
    assert not result.converged
    assert missing in result.claims[0].message
    assert key in result.claims[0].message


@pytest.mark.parametrize(
    ("output", "rule", "answer"),
    [
        (Review, NO_ISSUES, {}),
        (Review, NO_ISSUES, Review()),
        (Review, NO_ISSUES, {"summary": "Fine."}),
        (Review, NO_ISSUES, {"findings": None}),
        (Review, NO_ISSUES, {"issues": [], "mood": "good"}),
        (Review, 'require issues is empty or summary is "ok"', {"summary": "ok", "mood": "good"}),
        (OpenReview, 'require issues is empty and mood is "good"', {"mood": "good"}),
        (Order, FEW, {"lines": [{"qty": 1, "colour": "red"}]}),
        (Refund, DISCOUNT, {"amount": 5, "meta": {"anything": 1}}),
        (Refund, DISCOUNT, {"discount": None, "mood": "good"}),
        (Aliased, "require qty is 1", {"unitPrice": 3}),
        (Aliased, "require unit_price is 1", {"sizes": [3]}),
        (PlainLine, "require price is 1", {"Count": 3}),
        (None, DISCOUNT, {}),
        (None, DISCOUNT, {"discount": None, "discount_percent": 90}),
        (None, DISCOUNT, {"discount_percent": None}),
        (None, "when discount exists\n  require n is 1", {"n": 1, "discount_percent": 90}),
        (None, NOTES, {"lines": [{"price": 5}, {"price": 50, "note": None}], "mood": "good"}),
    ],
)
async def test_an_honest_absence_stands(output, rule, answer):
    result = await invariant.verify(rule, answer, output=output)
    assert result.converged, result.claims


@pytest.mark.parametrize(
    "rule",
    [
        "forbid discount exists",
        "require discount not exists",
        "require n is 2 unless discount not exists",
        "choose if discount exists: require n is 2 otherwise require n is 1",
        "when n is 1 unless discount not exists\n  require n is 2",
    ],
)
def test_every_form_of_exists_is_read_both_ways(rule):
    answer = {"n": 1} if " n " in rule else {}
    assert Contract(rule).check(answer)
    assert not Contract(rule).check(answer | {"discount_percent": 90})


def test_items_are_not_kept_or_dropped_by_an_unknown_value():
    contract = Contract(
        "remember a list called noted from keep lines where note exists\nrequire count noted is 0"
    )
    assert contract.check({"lines": [{}]})
    assert not contract.check({"lines": [{"remark": "x"}]})


@pytest.mark.parametrize("output", [None, Refund])
async def test_the_names_of_probes_and_given_values_are_known(output):
    result = await invariant.verify(
        f'{DISCOUNT}\nrequire tests is "pass"\nforbid note of order exists',
        {"tests": "pass", "order": 7},
        probes={"tests": lambda: "pass"},
        given={"order": {"remark": "Its keys are not the agent's."}},
        output=output,
    )
    assert result.converged


async def test_the_agent_is_asked_again():
    agent = ScriptedAgent({"findings": ["x"]}, {"issues": []})
    result = await invariant.run(NO_ISSUES, agent, output=Review)
    assert (result.converged, result.total_cycles) == (True, 2)


async def test_a_team_is_asked_again():
    team = invariant.Team(
        {
            "first": invariant.Member(ScriptedAgent({"n": 1, "percent": None}), ["n"]),
            "second": invariant.Member(
                ScriptedAgent({"percent": 90}, {"discount": 5}), ["discount"]
            ),
        }
    )
    result = await invariant.run(f"require n is 1\n{DISCOUNT}", team)
    assert (result.converged, result.total_cycles) == (True, 2)


async def test_a_default_is_still_unknown_in_a_replay():
    result = await invariant.verify('require summary is "a"', {"findings": ["x"]}, output=Review)
    stored = InvariantResult.model_validate_json(result.model_dump_json())
    assert not invariant.replay(stored, NO_ISSUES).converged
    honest = await invariant.verify('require summary is "a"', {}, output=Review)
    assert invariant.replay(honest, NO_ISSUES).converged


@pytest.mark.parametrize(("answer", "passes"), [({"findings": ["x"]}, False), ({}, True)])
async def test_a_default_is_still_unknown_after_a_wait(answer, passes):
    rule, agent = 'require issues is empty or ci is "skip"', ScriptedAgent(answer)
    options = {"output": Review, "max_cycles": 1}
    first = await invariant.run(rule, agent, probes={"ci": lambda: invariant.PENDING}, **options)
    assert first.pending
    probes = {"ci": lambda: "done"}
    second = await invariant.resume(first.checkpoint, agent, probes=probes, **options)
    assert second.converged is passes


@pytest.mark.parametrize(("answer", "passes"), [({"findings": ["x"]}, False), ({}, True)])
async def test_a_default_is_still_unknown_to_a_new_contract(answer, passes):
    agent = ScriptedAgent(answer)
    first = await invariant.run('require summary is "a"', agent, output=Review, max_cycles=1)
    second = await invariant.resume(
        first.checkpoint, agent, contract=NO_ISSUES, output=Review, accept_changes=True
    )
    assert second.converged is passes


class Level(IntEnum):
    LOW = 1


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        *[(kind, True) for kind in (int, float, Decimal, Level, Literal[1], int | None)],
        *[(kind, 0) for kind in (bool, date, datetime, time, Literal[False])],
        *[(bool, text) for text in ("yes", "off", "1")],
        (date, "0"),
        (list[int], [2, True]),
        (set[int], [2, 2, True]),
        (dict[str, float], {"a": False}),
        (Line, {"qty": True}),
    ],
)
async def test_a_type_turns_no_kind_into_another(kind, given):
    output = create_model("Answer", value=(kind, ...))
    result = await invariant.verify(None, {"value": given}, output=output)
    assert not result.converged
    assert result.output is None
    assert result.history[0].failures[0]["message"].startswith("value")


@pytest.mark.parametrize(
    ("kind", "given", "made"),
    [
        (int, "85", 85),
        (float, 85, 85.0),
        (bool, "True", True),
        (date, "2026-12-31", date(2026, 12, 31)),
        (int | bool, True, True),
        (Annotated[bool, BeforeValidator(lambda word: word == "oui")], "oui", True),
        (Annotated[bool, BeforeValidator(lambda flag: flag == 1)], 1, True),
    ],
)
async def test_a_type_still_reads_what_a_contract_would(kind, given, made):
    output = create_model("Answer", value=(kind, ...))
    result = await invariant.verify(None, {"value": given}, output=output)
    assert result.output.value == made


ON_EACH = [
    "require each c in cites is above 0",
    "require each c in cites c is above 0",
    "require each c in cites price is below 10",
    "require each c in cites price of c is below 10",
    'require each c in cites id of c matches "[a-z]+"',
    "each cites require price is below 10",
]


@pytest.mark.parametrize("rule", ON_EACH)
def test_a_demand_on_each_item_needs_an_item(rule):
    (failure,) = Contract(rule).check({"cites": []}).failures
    assert "cites must have at least one" in failure["message"]
    nested = Contract(rule.replace("cites", "cites of reply"))
    assert not nested.check({"reply": {"cites": []}})


@pytest.mark.parametrize("rule", ON_EACH)
@pytest.mark.parametrize(
    "form",
    [
        "{} unless cites is empty",
        '{} unless cites is empty because "it is policy"',
        "when cites is not empty\n  {}",
        "choose if cites is not empty: {}",
    ],
)
def test_a_rule_may_allow_an_empty_list(rule, form):
    bad = -1 if "above" in rule else {"price": 50, "id": "1"}
    good = 1 if "above" in rule else {"price": 5, "id": "a"}
    contract = Contract(form.format(rule))
    nested = Contract(form.format(rule).replace("cites", "cites of reply"))
    for items, passes in (([], True), ([good], True), ([good, bad], False)):
        assert bool(contract.check({"cites": items})) is passes
        assert bool(nested.check({"reply": {"cites": items}})) is passes


@pytest.mark.parametrize("rule", ON_EACH)
def test_an_optional_list_may_be_absent_but_not_empty(rule):
    contract = Contract(f"when cites exists\n  {rule}")
    assert contract.check({})
    assert not contract.check({"cites": []})


def test_an_exception_is_for_its_own_rule():
    lines = [f"require each c in {name} c is above 0 unless {name} is empty" for name in "xyz"]
    contract = Contract("\n".join(lines) + " and require each c in w c is above 0")
    assert contract.check({"x": [], "y": [], "z": [], "w": [1]})
    assert not contract.check({"x": [], "y": [], "z": [], "w": []})


@pytest.mark.parametrize(
    "exception", ['kind is "gift"', "other is empty", "cites is empty or n is 1"]
)
def test_any_other_exception_is_refused(exception):
    with pytest.raises(ContractError, match="unless cites is empty"):
        Contract(f"require each c in cites price is below 10 unless {exception}")


@pytest.mark.parametrize(
    "text",
    [
        "remember a list called own from lines\nrequire each c in own price is below 100",
        "remember a list called big from keep lines where price is above 10\n"
        "require each c in big price is below 100",
        "filter lines where price is above 10\nrequire each c in lines price is below 100",
        "remember how to cap from own: require each c in own price is below 100\ncap from lines",
    ],
)
def test_a_list_that_the_contract_makes_may_be_empty_if_the_agents_was_not(text):
    assert Contract(text).check({"lines": [{"price": 1}]})
    assert not Contract(text).check({"lines": []})


def test_forbidding_something_of_each_item_needs_no_item():
    assert Contract("each lines forbid price is above 10").check({"lines": []})


@pytest.mark.parametrize("rule", ON_EACH)
async def test_a_trusted_list_may_be_empty(rule):
    assert await invariant.verify(rule, {}, given={"cites": []})
    assert await invariant.verify(rule, {}, probes={"cites": list})
    nested = rule.replace("cites", "cites of reply")
    assert await invariant.verify(nested, {}, given={"reply": {"cites": []}})


@pytest.mark.parametrize("rule", ON_EACH)
async def test_a_guard_trusts_its_facts_and_calls_but_not_the_arguments(rule):
    guard = Guard()

    @guard.tool(rule)
    def publish(cites: list):
        return True

    @guard.tool(rule, facts=lambda: {"cites": []})
    def archive():
        return True

    with guard.session("one"):
        assert archive()
        with pytest.raises(EffectBlocked, match="at least one"):
            publish([])
    on_calls = rule.replace("cites", "publish-calls")
    if "price" in rule:
        assert await invariant.run(on_calls, ScriptedAgent({}), guard=guard)


def test_a_tool_knows_the_arguments_that_its_rule_does_not_read():
    guard = Guard()

    @guard.tool("when late_fee exists\n  require late_fee is below 10")
    def refund(order: str, **more):
        return True

    with guard.session("one"):
        assert refund("A1")
        with pytest.raises(EffectBlocked, match="lateFee"):
            refund("A1", lateFee=90)


@pytest.mark.parametrize(
    "line",
    [
        "expect amount is below 100",
        "expect amount is below cap",
        "require n is 1 and expect amount is below 100",
        "choose if n is 1: expect amount is below 100",
    ],
)
async def test_an_expectation_is_reported_and_fails_nothing(line):
    contract, given = f"require n is below cap\n{line}", {"cap": 100}
    result = await invariant.verify(contract, {"n": 1, "amount": 150}, given=given)
    assert result.converged
    (unmet,) = result.unmet_expectations
    assert (unmet.line, unmet.name) == (2, line)
    assert "amount is 150" in unmet.message
    met = await invariant.verify(contract, {"n": 1, "amount": 50}, given=given)
    assert met.unmet_expectations == []


async def test_an_expectation_shows_no_hidden_value():
    contract = "require n is below cap\nexpect amount is below cap"
    given = {"cap": invariant.Hidden(4321)}
    result = await invariant.verify(contract, {"n": 1, "amount": 5000}, given=given)
    assert len(result.unmet_expectations) == 1
    assert "4321" not in result.unmet_expectations[0].message


def test_the_terminal_shows_an_unmet_expectation(cli):
    contract = cli.contract("require amount is above 0", "expect amount is below 100")
    done = cli("run", contract, "--agent-cmd", cli.saying('{"amount": 150}'))
    assert done.status == 0
    assert "Expectations that did not hold" in done.out
    assert "amount is 150" in done.out


@pytest.mark.parametrize("rule", ON_EACH)
async def test_a_reusable_rule_passes_on_a_given_empty_list(rule):
    contract = f"remember how to gate: {rule}\ngate"
    assert (await invariant.verify(contract, given={"cites": []})).converged
    assert not (await invariant.verify(contract, {"cites": []})).converged


def test_a_null_does_not_stand_beside_its_own_value_in_another_spelling():
    rule = "when refund_amount exists\n  require refund_amount is below 100"
    contract = Contract(rule)
    assert not contract.check({"refund_amount": None, "refundAmount": 500})
    assert contract.check({"refund_amount": None, "reason": "Nothing is owed."})


@pytest.mark.parametrize(
    ("answer", "checks", "passes"),
    [
        ({"summary": "Fine.", "findings": ["x"]}, {"clean": lambda made: not made.issues}, False),
        ({"summary": "Fine."}, {"clean": lambda made: not made.issues}, True),
        ({"summary": "Fine.", "findings": ["x"]}, {}, True),
        (Review.model_json_schema(), {}, False),
    ],
)
async def test_a_default_beside_an_unknown_key_passes_no_check(answer, checks, passes):
    result = await invariant.verify(None, answer, output=Review, checks=checks)
    assert result.converged is passes


def test_a_null_stands_beside_a_like_name_in_another_record():
    answer = {"order": {"note": None}, "note": "Thanks."}
    assert Contract("forbid note of order exists").check(answer)
