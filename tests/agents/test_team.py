import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant import AgentResponse, Member, OptionError, Team
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe

pytestmark = pytest.mark.anyio
CONTRACT = 'require amount is not above 100\nrequire region is "eu"'


def team_of(pricing, routing, also=()):
    return Team(
        {"pricing": Member(pricing, ["Amount", *also]), "routing": Member(routing, ["region"])}
    )


async def test_only_the_owner_of_a_failing_claim_is_asked_again():
    pricing = ScriptedAgent(AgentResponse({"amount": 150}, 10), AgentResponse({"amount": 80}, 20))
    routing = ScriptedAgent(AgentResponse({"region": "eu"}, 5), {"region": "cn"})
    result = await invariant.run(CONTRACT, team_of(pricing, routing))
    assert (result.converged, result.values) == (True, {"amount": 80, "region": "eu"})
    assert (pricing.calls, routing.calls) == (2, 1)
    assert [claim.owners for claim in result.claims] == [["pricing"], ["routing"]]
    spent = {name: usage.total_tokens for name, usage in result.usage_by_member.items()}
    assert (spent, result.usage.total_tokens) == ({"pricing": 30, "routing": 5}, 35)
    again = pricing.tasks[1]
    assert list(again.wanted) == ["amount"]
    assert again.previous == {"amount": 150}
    assert again.member == "pricing"
    assert again.idempotency_key == f"{result.run_id}/2/pricing"
    assert invariant.InvariantResult.model_validate_json(result.model_dump_json()) == result


async def test_no_member_can_supply_anothers_input():
    pricing = ScriptedAgent({"amount": 1, "region": "eu", "REGION": "eu"})
    result = await invariant.run(CONTRACT, team_of(pricing, ScriptedAgent({})))
    assert [claim.status for claim in result.claims] == ["verified", "escalated"]
    assert "region" not in result.values


async def test_members_run_side_by_side():
    started = anyio.Event()

    async def pricing(task):
        await started.wait()
        return {"amount": 1}

    async def routing(task):
        started.set()
        return {"region": "eu"}

    assert await invariant.run(CONTRACT, team_of(pricing, routing), timeout=30)


@pytest.mark.parametrize(("also", "calls"), [(["tests"], 1), ([], 2)])
async def test_a_failing_probe_goes_to_its_owner_or_else_to_everyone(also, calls):
    pricing, routing = (
        ScriptedAgent({"amount": 1}),
        ScriptedAgent({"region": "eu", "tests": "pass"}),
    )
    probes = {"tests": ScriptedProbe("fail", "fail", "fail", "pass")}
    contract = CONTRACT + '\nrequire tests is "pass"'
    result = await invariant.run(contract, team_of(pricing, routing, also), probes=probes)
    assert (result.converged, pricing.calls, routing.calls) == (True, 2, calls)
    assert [(m.member, m.cycle) for m in result.misreports] == [("routing", 1)]
    assert [failure["kind"] for failure in pricing.tasks[1].failures] == ["claim"]


async def test_an_unreadable_reply_spoils_only_its_member():
    pricing = ScriptedAgent(AgentResponse({"amount": 1}, problem="cut off"), {"amount": 1})
    routing = ScriptedAgent({"region": "eu"})
    result = await invariant.run(CONTRACT, team_of(pricing, routing))
    assert [claim.status for claim in result.claims] == ["corrected", "verified"]
    assert pricing.tasks[1].failures[0]["message"] == "cut off"


async def test_a_member_that_raises_is_named_and_the_others_usage_counts():
    async def routing(task):
        await anyio.wait_all_tasks_blocked()
        raise KeyError("no route")

    result = await invariant.run(CONTRACT, team_of(ScriptedAgent(AgentResponse({}, 7)), routing))
    assert (result.error.type, result.error.member) == ("KeyError", "routing")
    assert result.usage.total_tokens == 7


async def test_a_members_first_answer_is_delegated_evidence():
    tracker = invariant.CoverageTracker.from_contract(CONTRACT, delegated=True)
    team = team_of(ScriptedAgent({"amount": 150}, {"amount": 100}), ScriptedAgent({"region": "eu"}))
    result = await invariant.run(CONTRACT, team, coverage=tracker)
    assert [[(e.mode, e.condition) for e in cycle.evidence] for cycle in result.history] == [
        [("DELEGATED", "ABOVE_THRESHOLD"), ("DELEGATED", "MEMBER")],
        [("RETRY", "AT_THRESHOLD")],
    ]


async def test_memory_comes_back_per_run_and_per_member():
    def pricing(task):
        seen = [*(task.memory or []), task.cycle]
        return AgentResponse({"amount": 103 - len(seen), "seen": seen}, memory=seen)

    team = team_of(pricing, ScriptedAgent({"region": "eu"}))
    for _ in range(2):
        assert (await invariant.run(CONTRACT, team)).answer["seen"] == [1, 2, 3]


@pytest.mark.parametrize(
    ("owns", "message"),
    [
        ({"a": ["amount"]}, "No member of the team owns 'region'"),
        ({"a": ["amount"], "b": ["regoin"]}, "Did you mean 'region'"),
        ({"a": ["amount"], "b": ["AMOUNT", "region"]}, "both own"),
        ({"a": "amount"}, "must be a list"),
        ({}, "mapping of names to members"),
    ],
)
async def test_a_bad_team_is_refused_before_anyone_is_asked(owns, message):
    agent = ScriptedAgent({})
    with pytest.raises(OptionError, match=message):
        await invariant.run(CONTRACT, Team({n: Member(agent, names) for n, names in owns.items()}))
    assert agent.calls == 0
