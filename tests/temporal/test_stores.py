"""Runs on Temporal, and their guarded calls, in a store."""

import asyncio
import subprocess
from pathlib import Path

import pytest
from temporalio.client import WorkflowFailureError

import liminate_invariant as invariant
from liminate_invariant import temporal
from liminate_invariant._storage.workflow import Workflow, WorkflowRunStore, Writer
from liminate_invariant.temporal import _limits
from liminate_invariant.testing import ScriptedAgent
from tests.forks.python import with_temporal
from tests.stores import shop

pytestmark = pytest.mark.anyio
CAP = "require amount is not above 100"
BOTH = f'{CAP}\nrequire ci is "pass"'
ANOTHER = Writer(Workflow("default", "another", "first"), step=1, attempt=1)


async def test_a_killed_workers_retry_cannot_pass_a_cap(
    address, client, queue, serving, location, store
):
    options = {"task_queue": queue, "heartbeat_timeout": 3, "max_cycles": 2}
    runs = [
        await temporal.start(client, shop.HONEST, "agent", "guard", guard="shop", **options),
        await temporal.start(client, "require paid is 100", "agent", coverage="shop", **options),
    ]
    command = [*with_temporal(), "-m", "tests.temporal.paying_worker", address, queue, location]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=Path(__file__).parents[2]) as doomed:
        assert await asyncio.to_thread(doomed.wait, 90) == -9
    guard, pay = shop.guarded(store)
    tracker, effect = shop.tracked()

    def agent(task):
        tool = pay if task.goal == "guard" else effect
        if task.cycle > 1:
            return {"paid": 100}
        return {"paid": sum(amount for amount in (70, 40) if shop.runs(tool, amount))}

    async with serving(agent, guards={"shop": guard}, coverage={"shop": tracker}, store=store):
        results = [await run.result() for run in runs]
    for result in results:
        assert [report.answer["paid"] for report in result.history] == [40, 100]
        assert result.converged
    assert [call.outcome for call in results[0].calls] == ["succeeded", "blocked", "succeeded"]
    assert sorted(call.arguments["amount"] for call in store.calls()) == [40, 40, 60, 60]
    assert await invariant.resume(results[0].checkpoint, agent, guard=guard, store=store)
    assert {result.run_id for result in store.runs()} == {result.run_id for result in results}


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
async def test_an_attempt_that_was_given_up_makes_no_more_calls(serving, store):
    guard, pay = shop.guarded(store)

    async def agent(task):
        holder = await WorkflowRunStore(store, task.run_id, ANOTHER).holder()
        await WorkflowRunStore(store, task.run_id, holder._replace(attempt=2)).fence()
        await asyncio.to_thread(pay, 1)

    async with serving(agent, guards={"shop": guard}, store=store) as start:
        run = await start(
            shop.HONEST, "agent", guard="shop", session="chat", tags={"a": "b"}, max_cycles=1
        )
        result = await run.result()
    assert "taken over" in result.calls[0].reason
    assert (result.tags, result.duration > 0, list(store.calls())) == ({"a": "b"}, True, [])


async def test_a_guards_own_store_must_be_the_workers(client, tmp_path):
    guard = invariant.Guard(store=invariant.Store(tmp_path / "calls.db"))
    with pytest.raises(invariant.OptionError, match="not the worker's"):
        temporal.worker(client, task_queue="q", agents={}, guards={"shop": guard})


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
async def test_a_tools_secrets_are_masked_and_its_repeat_is_still_known(serving, store):
    guard, tokens = invariant.Guard(store=store), []
    login = guard.tool('require user is "ann"', name="login")(
        lambda user, password: {"token": f"tok_9f8e7d{len(tokens)}"}
    )

    def agent(task):
        tokens.append(login("ann", "hunter2-pw")["token"])
        return invariant.AgentResponse({"amount": 160 // task.cycle}, last_words=tokens[-1])

    async with serving(agent, guards={"shop": guard}, store=store) as start:
        result = await (await start(CAP, "agent", guard="shop")).result()
    assert (result.converged, tokens) == (True, ["tok_9f8e7d0"] * 2)
    (stored,) = store.runs()
    for text in result.model_dump_json(), stored.model_dump_json(), str(list(store.calls())):
        assert ("hunter2" in text, "tok_9f" in text) == (False, False)


async def test_a_run_is_saved_at_its_start_after_each_cycle_and_at_its_end(serving, store):
    seen, tracker = [], invariant.CoverageTracker.from_contract(CAP)

    async def agent(task):
        saved = await store.result("order-1")
        seen.append((saved.finished, saved.total_cycles, list(store.runs(status="interrupted"))))
        return {"amount": 102 - task.cycle, "note": "key-123"}

    async with serving(agent, store=store, coverage={"t": tracker}, mask=[r"key-\d+"]) as start:
        run = await start(CAP, "agent", run_id="order-1", tags={"a": "b"}, coverage="t")
        result = await run.result()
        with pytest.raises(invariant.StoreError, match="already") as caught:
            await (await start(CAP, "agent", run_id="order-1")).result()
    assert (caught.value.code, seen) == ("exists", [(False, 0, []), (False, 1, [])])
    assert list(store.runs(tags={"a": "b"}, status="converged")) == [result]
    assert "key-123" not in result.model_dump_json()
    await store.coverage(tracker)
    assert tracker.request().evidence


async def test_a_waiting_run_is_held_until_temporal_resumes_it(
    serving, store, reaches, client, queue
):
    agent, ci = ScriptedAgent({"amount": 1}), [invariant.PENDING]
    async with serving(agent, probes={"ci": lambda: ci[0]}, store=store) as start:
        run = await start(BOTH, "agent", probes=["ci"], run_id="r")
        await reaches(run, "waiting")
        [saved] = store.runs(status="pending")
        assert await store.prune(0) == 0
        with pytest.raises(invariant.StoreError, match="Temporal workflow holds"):
            await store.resume("r", agent, {"ci": lambda: ci[0]})

        async def resumed():
            again = await temporal.resume(
                client, saved.checkpoint, "agent", ["ci"], task_queue=queue
            )
            return await again.result()

        with pytest.raises(invariant.StoreError, match="Temporal workflow holds"):
            await resumed()
        await run.handle.terminate()
        ci[0] = "pass"
        assert await resumed()
    assert ((await store.result("r")).converged, agent.calls) == (True, 1)


async def test_a_cancelled_run_is_saved_with_its_calls_and_let_go(serving, store):
    (guard, pay), paid = shop.guarded(store), asyncio.Event()

    async def agent(task):
        await asyncio.to_thread(pay, 60)
        paid.set()
        await asyncio.Event().wait()

    async with serving(agent, guards={"shop": guard}, store=store) as start:
        run = await start(shop.HONEST, "agent", guard="shop", run_id="r", heartbeat_timeout=3)
        await paid.wait()
        await run.cancel()
        with pytest.raises(WorkflowFailureError):
            await run.result()
    [saved] = store.runs(status="interrupted")
    assert [call.arguments["amount"] for call in saved.calls] == [60]
    assert await store.resume("r", lambda task: {"paid": 60}, guard=guard)


async def test_an_older_save_never_overwrites_a_newer_one(store):
    def step(number):
        return WorkflowRunStore(store, "r", ANOTHER._replace(step=number))

    older = await invariant.verify(CAP, {"amount": 150}, run_id="r")
    newer = await invariant.resume(older.checkpoint, lambda task: {"amount": 1}, more_cycles=1)
    await step(1).save(older)
    await step(3).release(newer)
    await step(2).save(older)
    await step(1).save(older)
    assert (step(4).load(), await step(4).holder()) == (newer, None)
    assert await store.resume("r", print)
    with pytest.raises(invariant.StoreError, match="does not hold"):
        await step(3).release(older)


async def test_a_run_that_fails_is_let_go(serving, store, monkeypatch):
    monkeypatch.setattr(_limits, "MAX_HISTORY_EVENTS", 0)
    async with serving(print, store=store) as start:
        with pytest.raises(invariant.InvariantError, match="history has reached"):
            await (await start(CAP, "agent", run_id="r")).result()
    assert [result.run_id for result in store.runs(status="interrupted")] == ["r"]
