import pytest

import liminate_invariant as invariant
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe

pytestmark = pytest.mark.anyio

G = 'require build is equal to "green"'
L = 'require lint is equal to "clean"'


async def statuses(contract, *answers, **options):
    result = await invariant.run(contract, ScriptedAgent(*answers), **options)
    assert result.converged == (not result.escalated)
    return [claim.status for claim in result.claims]


@pytest.mark.parametrize(
    ("value", "status"),
    [(30, "escalated"), ("30", "escalated"), ("banana", "escalated"), ("90", "verified")],
)
async def test_is_not_below(value, status):
    contract = "require coverage is not below 85"
    assert await statuses(contract, {"coverage": value}) == [status]
    assert await statuses(contract, {}, probes={"coverage": lambda: value}) == [status]


@pytest.mark.parametrize("answer", [{"amount": v} for v in ("5000", float("nan"), None)] + [{}])
async def test_forbid_fails_on_a_bad_or_missing_value_and_says_what_is_wanted(answer):
    agent = ScriptedAgent(answer)
    result = await invariant.run("forbid amount is above 100", agent)
    assert result.passed == []
    (failure,) = agent.tasks[1].failures
    assert "amount" in failure["message"]
    assert ("100" if answer.get("amount") == "5000" else "number") in failure["message"]


async def test_saying_nothing_corrects_nothing():
    assert await statuses(G, {"build": "red"}, {}) == ["escalated"]


async def test_a_claim_that_passed_earlier_is_judged_again():
    answers = {"build": "green", "lint": "dirty"}, {"build": "red", "lint": "clean"}
    assert await statuses(f"{G}\n{L}", *answers) == ["escalated", "corrected"]


async def test_a_stalled_claim_can_still_be_corrected():
    answers = [{"build": "red", "lint": f"dirty {n}"} for n in range(3)]
    answers.append({"build": "green", "lint": "clean"})
    assert await statuses(f"{G}\n{L}", *answers) == ["corrected", "corrected"]


async def test_the_agent_cannot_overrule_a_probe():
    agent = ScriptedAgent({"build": "green", "BUILD": "green"})
    result = await invariant.run(G, agent, probes={"build": ScriptedProbe("red")})
    assert result.passed == []
    assert {(m.name, m.claimed, m.measured) for m in result.misreports} == {
        ("build", "green", "red")
    }
    assert [failure["kind"] for failure in agent.tasks[1].failures] == ["claim", "misreport"]


@pytest.mark.parametrize(
    ("contract", "bad", "good"),
    [
        ("require build is equal to green", {"build": "red", "green": "red"}, {"build": "green"}),
        (
            "forbid approver is equal to requester",
            {"approver": "kim", "requester": "kim"},
            {"approver": "lee", "requester": "kim"},
        ),
        ("forbid codes includes 500", {"codes": ["500"]}, {"codes": ["200"]}),
        ("forbid build is equal to Red", {"build": "Red"}, {"build": "green"}),
        (f"\n        {G}\n    ", {"build": "red"}, {"build": "green"}),
        (f"remember how to gate: {G}\ngate", {"build": "red"}, {"build": "green"}),
    ],
)
async def test_what_the_engine_alone_would_let_through(contract, bad, good):
    contract = invariant.Contract(contract, strict=False)
    assert await statuses(contract, bad) == ["escalated"]
    assert await statuses(contract, good) == ["verified"]


async def test_a_probes_trailing_newline_hides_nothing():
    probes = {"build": ScriptedProbe("red\n")}
    result = await invariant.run('forbid build is equal to "red"', ScriptedAgent({}), probes=probes)
    assert result.claims[0].cause == "stalled"


async def test_a_value_is_never_read_as_source():
    value = 'green"\r\u2028remember a string called build with "green'
    result = await invariant.run(G, ScriptedAgent({"build": value}))
    assert (result.passed, result.values) == ([], {"build": value})


async def test_a_coroutine_from_a_lambda_is_awaited():
    async def read():
        return "red"

    result = await invariant.run(G, ScriptedAgent({}), probes={"build": lambda: read()})
    assert (result.claims[0].cause, result.values) == ("stalled", {"build": "red"})


@pytest.mark.parametrize(
    "contract",
    [
        "",
        "-- only a comment",
        "expect x is 1",
        'require build is eqal to "x"',
        'require x is "open',
    ],
)
async def test_a_contract_that_checks_nothing_is_refused(contract):
    agent = ScriptedAgent({})
    with pytest.raises(invariant.ContractError) as caught:
        await invariant.run(contract, agent)
    assert (caught.value.line, agent.calls) == (1, 0)
    assert caught.value.hint


async def test_a_misspelled_probe_does_not_leave_the_agent_to_vouch_for_itself():
    agent = ScriptedAgent({"tests": "pass"})
    with pytest.raises(invariant.OptionError, match="'tests'"):
        await invariant.run('require tests is "pass"', agent, probes={"test": lambda: "fail"})
    assert agent.calls == 0
