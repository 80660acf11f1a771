"""Guarded calls on Temporal, counted in a store."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

import liminate_invariant as invariant
from liminate_invariant import temporal
from tests.stores import shop

pytestmark = pytest.mark.anyio


async def test_a_killed_workers_retry_cannot_pass_a_cap(
    address, client, queue, serving, location, store
):
    options = {"task_queue": queue, "heartbeat_timeout": 3, "max_cycles": 2}
    runs = [
        await temporal.start(client, shop.HONEST, "agent", "guard", guard="shop", **options),
        await temporal.start(client, "require paid is 100", "agent", coverage="shop", **options),
    ]
    command = [sys.executable, "-m", "tests.temporal.paying_worker", address, queue, location]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=Path(__file__).parents[2]) as doomed:
        assert await asyncio.to_thread(doomed.wait, 90) == -9
    guard, pay = shop.guarded(store)
    tracker, effect = shop.tracked()

    def agent(task):
        tool = pay if task.goal == "guard" else effect
        if task.cycle > 1:
            return {"paid": 100}
        return {"paid": sum(amount for amount in (60, 40) if shop.runs(tool, amount))}

    async with serving(agent, guards={"shop": guard}, coverage={"shop": tracker}, store=store):
        results = [await run.result() for run in runs]
    for result in results:
        assert [report.answer["paid"] for report in result.history] == [40, 100]
        assert result.converged
    assert [call.outcome for call in results[0].calls] == ["succeeded", "blocked", "succeeded"]
    assert sorted(call.arguments["amount"] for call in store.calls()) == [40, 40, 60, 60]
    assert await invariant.resume(results[0].checkpoint, agent, guard=guard, store=store)
    assert [result.run_id for result in store.runs()] == [results[0].run_id]


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
async def test_an_attempt_that_was_given_up_makes_no_more_calls(serving, store):
    guard, pay = shop.guarded(store)

    def agent(task):
        store._fence(task.run_id, task.cycle, attempt=2)
        pay(1)

    async with serving(agent, guards={"shop": guard}, store=store) as start:
        run = await start(
            shop.HONEST, "agent", guard="shop", session="chat", tags={"a": "b"}, max_cycles=1
        )
        result = await run.result()
    assert "taken over" in result.calls[0].reason
    assert (result.tags, result.duration > 0, list(store.calls())) == ({"a": "b"}, True, [])


async def test_a_guard_needs_the_workers_store(client):
    with pytest.raises(invariant.OptionError, match="needs a store"):
        temporal.worker(client, task_queue="q", agents={}, guards={"shop": invariant.Guard()})
