"""Which failures a proposer hears of, in a run and from its history alike."""

import contextlib

import pytest

import liminate_invariant as invariant
from liminate_invariant.testing import ScriptedAgent

pytestmark = pytest.mark.anyio

CONTRACT = 'require amount is not above 1000\nforbid region is "cn"'
RULE = 'when region is "eu"\n  forbid amount is above 50'
CAP = "require amount is not above 100"


def paying(tool, **arguments):
    def agent(task):
        amount = 200 + task.cycle
        with contextlib.suppress(invariant.EffectBlocked):
            tool(amount, **arguments)
        return {"amount": amount, "region": "eu"}

    return agent


async def test_blocked_calls(proposer):
    guard, narratia = invariant.Guard(), proposer([RULE])

    @guard.tool(CAP)
    def pay(amount, password): ...

    agent = paying(pay, password="hunter")
    result = await invariant.run(CONTRACT, agent, guard=guard, narratia=narratia, max_cycles=5)
    [failure] = narratia.calls[0][0]
    assert failure["tool"] == "pay"
    assert failure["claim"] == CAP
    assert failure["status"] == "EFFECT_BLOCKED"
    assert failure["values"] == {"amount": 202, "password": "***"}
    assert len(result.new_handlers) == 1


async def test_a_failing_check(proposer):
    narratia = proposer([RULE])
    agent = ScriptedAgent(*({"amount": 200 + n, "region": "eu"} for n in range(5)))
    checks = {"in stock": lambda answer: False}
    result = await invariant.run(CONTRACT, agent, checks=checks, narratia=narratia, max_cycles=5)
    [failure] = narratia.calls[0][0]
    assert (failure["claim"], failure["status"]) == ("in stock", "CHECK_FAILED")
    assert len(result.new_handlers) == 1


async def test_not_a_call_that_waits_for_approval(proposer):
    guard, narratia = invariant.Guard(), proposer()

    @guard.tool(approve_if="amount is above 100")
    def pay(amount): ...

    options = {"guard": guard, "narratia": narratia, "narratia_after": 1, "session": "s"}
    result = await invariant.run(CONTRACT, paying(pay), **options)
    assert (len(result.waiting), narratia.calls) == (1, [])


async def test_not_a_call_whose_facts_could_not_be_looked_up(proposer):
    guard, narratia = invariant.Guard(), proposer()

    def down(amount):
        raise ConnectionError

    @guard.tool("require amount is not above total", facts=down)
    def pay(amount): ...

    result = await invariant.run(CONTRACT, paying(pay), guard=guard, narratia=narratia)
    assert result.total_cycles > 2
    assert ({call.outcome for call in result.calls}, narratia.calls) == ({"blocked"}, [])


async def test_not_a_check_that_gave_no_verdict(proposer):
    def down(answer):
        raise ConnectionError

    narratia, agent = proposer(), lambda task: {"amount": 1, "region": "eu"}
    options = {"checks": {"in stock": down}, "narratia": narratia, "narratia_after": 1}
    result = await invariant.run(CONTRACT, agent, **options)
    assert (result.converged, narratia.calls) == (False, [])
