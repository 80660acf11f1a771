"""A rule that would pass without checking what its author meant is refused beforehand."""

import enum
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from typing import Literal, TypedDict

import pytest
from pydantic import BaseModel

import liminate_invariant as invariant
from liminate_invariant import Contract, ContractError, Guard, OptionError, Probe
from liminate_invariant.testing import ScriptedAgent

SELF_APPROVAL = "forbid approver is requester"
BANNED = "remember a list called places with cn and ru\n"


def refusal(contract, error=ContractError, **options):
    agent = ScriptedAgent({})
    with pytest.raises(error) as raised:
        invariant.run_sync(contract, agent, **options)
    assert agent.calls == 0
    return str(raised.value)


def converges(contract, answer, **options):
    return invariant.run_sync(contract, ScriptedAgent(answer), max_cycles=1, **options).converged


@pytest.mark.parametrize(
    ("contract", "word"),
    [
        (SELF_APPROVAL, "requester"),
        ("require approver is not equal to requester", "requester"),
        ("require amount is below 5 or approver is not equal to requester", "requester"),
        ("forbid approvers includes requester", "requester"),
        ("require approvers not includes requester", "requester"),
        ("forbid amount is above 5 unless approver is not equal to requester", "requester"),
        ("when approver is requester\n  require amount is below 5", "requester"),
        ("choose if tier is gold: require days is below 60 otherwise require days is 1", "gold"),
        ("each lines forbid start is end", "end"),
        ("require each line in lines start of line is not equal to end", "end"),
        ("define own: is requester\nforbid approver is own", "requester"),
        ("define own: is requester\nrequire approver is not own", "requester"),
        (f"remember how to gate: {SELF_APPROVAL}\ngate", "requester"),
        (BANNED + "forbid places includes region", "cn"),
        (BANNED + "require each place in places region is not equal to place", "cn"),
        ("remember a string called boss with owner\nforbid approver is boss", "owner"),
        (
            "remember a list called own from keep lines where approver is requester\n"
            "require count own is 0",
            "requester",
        ),
    ],
)
def test_an_unquoted_word_is_refused_where_a_mismatch_passes(contract, word):
    assert f'Write "{word}" for text' in refusal(contract)
    with pytest.raises(ContractError, match=f"'{word}' is not quoted"):
        Contract(contract).check({})
    assert not Contract(contract, strict=False).check({})


@pytest.mark.parametrize(
    ("contract", "answer"),
    [
        ("require build is green", {"build": "green"}),
        ("require build is green or build is amber", {"build": "amber"}),
        ("forbid build is not equal to green", {"build": "green"}),
        ("require labels includes ready", {"labels": ["ready"]}),
        ("forbid amount is above 5 unless tier is gold", {"amount": 9, "tier": "gold"}),
        ("define good: is green\nforbid build is not good", {"build": "green"}),
        (BANNED + "require places includes region", {"region": "cn"}),
        ("forbid urgent is true", {"urgent": False}),
        ("forbid summary is empty\nforbid title is blank", {"summary": "a", "title": "b"}),
    ],
)
def test_it_is_text_where_a_mismatch_fails(contract, answer):
    assert converges(contract, answer)


def test_a_word_that_is_supplied_or_declared_is_a_name():
    declared = Contract(SELF_APPROVAL, inputs=["requester"])
    for approver, passes in ("kim", False), ("lee", True):
        answer = {"approver": approver}
        assert converges(SELF_APPROVAL, answer, probes={"requester": lambda: "kim"}) is passes
        assert converges(SELF_APPROVAL, answer, given={"requester": "kim"}) is passes
        assert converges(declared, answer | {"requester": "kim"}) is passes


def test_a_guard_takes_unquoted_text_only_from_a_contract_that_is_not_strict():
    def ship(region: str):
        return True

    with pytest.raises(ContractError, match="'cn' is not quoted"):
        Guard().tool(Contract("forbid region is cn"))(ship)
    guard = Guard()
    guarded = guard.tool(Contract("forbid region is cn", strict=False))(ship)
    with guard.session("chat"):
        assert guarded("de")
        with pytest.raises(invariant.EffectBlocked):
            guarded("cn")


def test_flags_and_settings_give_strict_its_three_values(cli):
    cli.file("passes.limn", "forbid build is red")
    cli.file("fails.limn", "require build is green")

    def statuses(*flags):
        return [cli("check", name, *flags).status for name in ("passes.limn", "fails.limn")]

    assert statuses() == [2, 0]
    assert statuses("--strict") == [2, 2]
    assert statuses("--no-strict") == [0, 0]
    supplies = '[agent]\nsupplies = ["build"]'
    cli.file("invariant.toml", supplies)
    assert statuses() == [2, 2]
    assert statuses("--no-strict") == [0, 0]
    cli.file("invariant.toml", f"strict = false\n{supplies}")
    assert statuses() == [0, 0]
    assert statuses("--strict") == [2, 2]


@pytest.mark.anyio
async def test_a_run_that_was_stored_as_not_strict_resumes_until_its_text_changes():
    """Earlier releases stored every run so, unless it was strict."""
    text = "forbid build is red"
    lax = Contract(text, strict=False)
    first = await invariant.run(lax, ScriptedAgent({"build": "red"}), max_cycles=1)
    agent = ScriptedAgent({"build": "green"})
    for contract in None, text, Contract(text), lax:
        assert await invariant.resume(first.checkpoint, agent, contract=contract, more_cycles=1)
    assert not invariant.replay(first, text).changes
    with pytest.raises(ContractError, match="'requester' is not quoted"):
        await invariant.resume(first.checkpoint, agent, contract=SELF_APPROVAL, accept_changes=True)
    with pytest.raises(ContractError, match="'requester' is not quoted"):
        invariant.replay(first, SELF_APPROVAL)


@pytest.mark.parametrize(
    "contract",
    [
        'forbid region is "cn" and region is "ru"',
        'require r is not equal to "a" or r is not equal to "b"',
        "forbid amount is below 0 and amount is above 100",
        "require amount is above 0 or amount is below 100",
        "require amount is equal to amount",
        "forbid amount is above 100 unless amount is above 50",
        "forbid due is below 2026-01-01 and due is above 2026-12-31",
        'forbid at is below "2026-01-01T09:00Z" and at is above "2026-01-01T17:00Z"',
        "forbid total of order is below 0 and total of order is above 5",
        "forbid urgent is true and urgent is false",
        "require count items is not below 0",
        "forbid sum price of lines is below 1 and sum price of lines is above 9",
        'forbid note is empty and note is "x"',
        "forbid items is empty and count items is above 3",
        'forbid log contains "x" unless log contains "x"',
        "when due exists\n  require due exists",
        'when tier is "gold"\n  forbid tier is "basic"',
        "choose if n is above 5: require n is above 1 otherwise require n is below 9",
        "define odd: is below 0 and is above 9\nforbid amount is odd",
        'each lines forbid region is "cn" and region is "ru"',
        "require each line in lines price of line is above 0 or price of line is below 9",
        "require each n in sizes n is above 0 or n is below 9",
        "remember a number called cap with 5\nrequire cap is above 1",
        'remember a list called bad with "cn"\nforbid bad includes region and region is "de"',
    ],
)
def test_a_rule_that_no_value_can_fail_is_refused(contract):
    with pytest.raises(ContractError, match="No value can fail"):
        Contract(f"require other is 1\n{contract}")
    with pytest.raises(ContractError, match="No value can fail"):
        Guard().rule("ship", contract)


def test_a_rule_on_words_is_judged_once_it_is_known_which_are_names():
    contract = Contract("forbid region is home and region is away", strict=False)
    assert "No value can fail" in refusal(contract)
    assert not converges(contract, {"region": "de"}, given={"home": "de", "away": "de"})


@pytest.mark.parametrize(
    ("contract", "failing"),
    [
        ('require r is "a" or r is "b"', {"r": "c"}),
        ("require done is true or done is false", {"done": "maybe"}),
        ("require note exists", {}),
        ("forbid n is above 1 and n is below 1.00001", {"n": 1.000005}),
        ("forbid a is b plus 7 and b is a multiplied by 2", {"a": -7, "b": -14}),
        ('forbid r is "a" unless r is "A"', {"r": "a"}),
        ("forbid count xs is above 6 and count xs is below 8", {"xs": [1] * 7}),
        ('forbid tags includes "a" and tags includes "b"', {"tags": ["a", "b"]}),
        ('forbid log contains "a" and log contains "b"', {"log": "a b"}),
        (
            'forbid at is above "2026-01-01T09:00Z" and at is below "2026-01-01T09:01Z"',
            {"at": "2026-01-01T09:00:30Z"},
        ),
        (
            "require each line in lines low of line is below 0 or high of line is above 0",
            {"lines": [{"low": 1, "high": 0}]},
        ),
    ],
)
def test_a_rule_that_few_values_fail_stands(contract, failing):
    assert not Contract(contract).check(failing)


def test_a_proposal_that_no_value_can_fail_is_not_admitted():
    decision = invariant.gate("when n is 1\n  forbid n is 2", "require n is below 9")
    assert (decision.admitted, decision.message) == (False, "No value can fail it.")


def test_ordinary_rules_do_not_load_the_solver():
    contract = """
        remember a list called allowed with "eu" and "us"
        remember a number called total from sum payments
        define large: is above 100
        require allowed includes region
        require status is "open" or status is "closed" or status is "held"
        forbid total is above 100 unless tier is "gold"
        forbid amount is large
        forbid age is above 12 and age is below 18
        require count passengers is not above 5
        require each line in lines price of line is below 10 or price of line is 99
        choose if tier is "gold": require days is below 60 otherwise require days is below 30
        when amount is above 50
          forbid amount is above 70
        when due exists
          require due is above 2026-01-01
    """
    code = "import sys, liminate_invariant as i; i.Contract(sys.argv[1]).check({})"
    code += "; print('z3' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, contract], text=True) == "False\n"


class State(enum.Enum):
    OK = "ok"
    FAIL = "fail"


def literal() -> Literal["ok", "fail"] | None:
    return "fail"


async def member() -> "State":
    return State.FAIL


@pytest.mark.parametrize("probe", [literal, member, Probe(lambda: "fail", outcomes=["ok", "fail"])])
@pytest.mark.parametrize(
    "contract",
    [
        'forbid job is "WORD"',
        'require job is not equal to "WORD"',
        'remember a list called bad with "WORD"\nforbid bad includes job',
        'remember a string called bad with "WORD"\nforbid job is bad',
        'when job is "WORD"\n  require n is 1',
        'choose if job is "WORD": require n is 1 otherwise require n is 2',
        'define bad: is "WORD"\nforbid job is bad',
        'remember how to vet from j: forbid j is "WORD"\nvet from job',
        'forbid job contains "WORD"',
        'forbid job matches "WORD"',
    ],
)
def test_a_word_that_a_probe_never_gives_is_refused(contract, probe):
    probes = {"job": probe}
    said = refusal(contract.replace("WORD", "failed"), OptionError, probes=probes)
    assert said == 'The contract compares job with "failed", but it can be only "ok" or "fail".'
    assert not converges(contract.replace("WORD", "fail"), {"n": 2}, probes=probes)


def test_a_boolean_probe_gives_only_true_or_false():
    def broken() -> bool:
        return False

    probes = {"broken": broken}
    assert '"true" or "false"' in refusal('forbid broken is "yes"', OptionError, probes=probes)
    assert converges('forbid broken is true\nrequire broken is "False"', {}, probes=probes)


def test_a_type_that_allows_any_text_rules_out_no_word():
    def job() -> Literal["ok"] | str:
        return "failed"

    assert not converges('forbid job is "failed"', {}, probes={"job": job})


@dataclass
class Step:
    state: State


class Job(BaseModel):
    steps: list[Step]


class Facts(TypedDict):
    job: Job
    state: Literal["ok", "fail"]


@pytest.mark.parametrize(
    "contract",
    ['forbid state is "WORD"', 'require each s in steps of job state of s is not equal to "WORD"'],
)
def test_the_fields_of_probes_and_facts_have_outcomes_too(contract):
    def job() -> Job:
        return Job(steps=[Step(State.OK)])

    def facts() -> Facts:
        return {"job": job(), "state": "ok"}

    probes = {"job": job} if "job" in contract else {"state": literal}
    wrong = contract.replace("WORD", "failed")
    assert 'only "ok" or "fail"' in refusal(wrong, OptionError, probes=probes)
    with pytest.raises(OptionError, match='only "ok" or "fail"'):
        Guard().rule("ship", wrong, facts=facts)
    guard = Guard()
    ship = guard.tool(contract.replace("WORD", "fail"), facts=facts, name="ship")(lambda: True)
    with guard.session("chat"):
        assert ship()


@pytest.mark.parametrize(
    ("contract", "name"),
    [
        ("require warnings is not above warnings-before", "warnings-before"),
        ("require warnings is warnings_before", "warnings_before"),
        ("require errors is below lint-before", "lint-before"),
        ("require due is above today", "today"),
        ("require due is today", "today"),
        (Contract("require due is above now", inputs={"now": "time"}), "now"),
        (Contract("require size is size-before", inputs=["size-before"]), "size-before"),
    ],
)
def test_an_agent_supplies_no_baseline_and_no_clock(contract, name):
    assert name in refusal(contract, OptionError)


def test_a_probe_without_a_baseline_does_not_leave_it_to_the_agent():
    contract = "require warnings is not above warnings-before"
    assert "baseline=True" in refusal(contract, OptionError, probes={"warnings": lambda: 3})
    assert converges(contract, {}, probes={"warnings": Probe(lambda: 3, baseline=True)})


def test_the_caller_may_supply_them():
    contract, today = "require due is above today", date(2026, 6, 1)
    assert converges(contract, {"due": "2026-06-02"}, given={"today": today})
    assert not converges(contract, {"due": "2026-05-02"}, probes={"today": lambda: today})
    assert Contract(contract).check({"due": date(2026, 6, 2), "today": today})


def test_a_declared_name_that_only_looks_like_a_baseline_is_the_agents():
    contract = Contract("require best-before is above 2026-01-01", inputs=["best-before"])
    assert converges(contract, {"best_before": "2026-06-01"})


def test_a_model_does_not_pass_the_date_to_a_guarded_tool():
    def book(due: str, today: str):
        return True

    with pytest.raises(OptionError, match="give it as a fact"):
        Guard().tool("require due is above today")(book)


@pytest.mark.parametrize(
    ("contract", "demand"),
    [
        ("require total is sum amounts", "total must be sum amounts."),
        ("require total is a plus sum amounts", "total must be a plus sum amounts."),
        ("require total is within 1 of sum amounts", "total must be within 1 of sum amounts."),
    ],
)
def test_feedback_does_not_quote_a_sum_as_if_it_were_text(contract, demand):
    (failure,) = Contract(contract).check({"total": 9, "a": 1, "amounts": [2, 3]}).failures
    assert failure["message"].startswith("sum amounts is 5")
    assert failure["message"].endswith(demand)


def test_coverage_does_not_advise_quoting_empty():
    tracker = invariant.CoverageTracker.from_contract("forbid note is empty\nrequire n is below 5")
    assert tracker.skipped == []
    assert tracker.request().invariants[0].id == "holds: forbid note is empty"
