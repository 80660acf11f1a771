import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant import Probe, events
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe

pytestmark = pytest.mark.anyio

CAP = "forbid amount is above 100"
TESTS = 'require tests is "pass"'


async def test_a_stream_ends_in_the_result_that_run_gives():
    agent = ScriptedAgent({"amount": 120}, {"amount": 1})
    probes = {"tests": Probe(ScriptedProbe("pass"), independent=True)}
    async with invariant.stream(f"{CAP}\n{TESTS}", agent, probes=probes) as stream:
        seen = [event async for event in stream]
    result = await invariant.run(f"{CAP}\n{TESTS}", agent, probes=probes)
    assert (seen[-1].result.claims, seen[-1].result.history) == (result.claims, result.history)
    assert {event.run_id for event in seen} == {seen[-1].result.run_id} != {result.run_id}


async def test_events_arrive_as_they_happen():
    heard = anyio.Event()

    async def probe():
        await heard.wait()
        return "pass"

    async with invariant.stream(
        TESTS, ScriptedAgent({}), None, {"tests": probe}, timeout=30
    ) as run:
        async for event in run:
            if isinstance(event, events.AgentAnswered):
                heard.set()
    assert event.result.converged


async def test_the_agent_waits_for_a_slow_reader():
    agent = ScriptedAgent({"amount": 120})
    async with invariant.stream(CAP, agent) as stream:
        async for event in stream:
            await anyio.wait_all_tasks_blocked()
            if isinstance(event, events.CycleStarted):
                assert agent.calls == event.cycle - 1
    assert agent.calls == 3


async def test_a_reader_that_edits_events_changes_nothing():
    agent = ScriptedAgent({"codes": [500]})
    async with invariant.stream("forbid codes includes 500", agent) as stream:
        async for event in stream:
            if isinstance(event, events.AgentAnswered):
                event.answer["codes"].clear()
            elif isinstance(event, events.CycleFinished):
                event.report.failures.clear()
    assert event.result.answer == {"codes": [500]}
    assert [len(report.failures) for report in event.result.history] == [1, 1, 1]


async def test_the_readers_exception_comes_out_bare():
    with pytest.raises(KeyError, match="mine"):
        async with invariant.stream(CAP, ScriptedAgent({})) as stream:
            async for _ in stream:
                raise KeyError("mine")


async def test_a_bad_contract_is_raised_on_entry():
    with pytest.raises(invariant.ContractError):
        async with invariant.stream("", ScriptedAgent({})):
            pytest.fail("entered")


async def test_a_stream_that_is_never_read_calls_no_agent():
    agent = ScriptedAgent({})
    async with invariant.stream(CAP, agent):
        await anyio.wait_all_tasks_blocked()
    assert agent.calls == 0
