"""Saving, finding, resuming and pruning runs."""

import subprocess
from datetime import timedelta

import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe
from tests.forks.python import with_package

pytestmark = pytest.mark.anyio
CAP = "forbid amount is above 100"
one_loop = pytest.mark.parametrize("anyio_backend", ["asyncio"])


def saying(*amounts):
    return ScriptedAgent(*({"amount": amount} for amount in amounts))


async def refusal(awaitable):
    with pytest.raises(invariant.StoreError) as raised:
        await awaitable
    return raised.value


def ids(results):
    return [result.run_id for result in results]


async def test_each_cycle_is_saved_as_it_ends(store, open_store):
    other, seen = open_store(), []

    async def agent(task):
        so_far = await other.result("r")
        seen.append((so_far.total_cycles, so_far.finished, so_far.converged))
        return {"amount": 130 - 10 * task.cycle, "note": "\0 <é>"}

    result = await invariant.run(CAP, agent, store=store, run_id="r", tags={"prompt": "v7"})
    assert seen == [(0, False, False), (1, False, False), (2, False, False)]
    assert result.converged
    assert await other.result("r") == result


async def test_every_way_in_saves(store):
    async with invariant.stream(CAP, saying(1), store=store, run_id="stream") as events:
        async for event in events:
            if event.type == "run.finished":
                assert (await store.result("stream")).converged
    await invariant.verify(CAP, {"amount": 1}, store=store, run_id="verify")
    jobs = [invariant.Job(CAP, saying(1), run_id=name) for name in ("job", "verify")]
    async with invariant.run_many(jobs, store=store) as results:
        errors = {done.index: done.error and done.error.type async for done in results}
    assert errors == {0: None, 1: "StoreError"}
    unstored = await invariant.run(CAP, saying(150), max_cycles=1, run_id="resume")
    await invariant.resume(unstored.checkpoint, saying(1), more_cycles=1, store=store)
    found = [result async for result in store.runs(status="converged")]
    assert ids(found) == ["resume", "job", "verify", "stream"]


@one_loop
async def test_an_old_verdict_does_not_pass_for_a_new_one(store):
    first = await invariant.run(CAP, saying(1), store=store, run_id=7)
    agent = saying(150)
    error = await refusal(invariant.run(CAP, agent, store=store, run_id="7"))
    assert (error.code, error.result, agent.tasks) == ("exists", None, [])
    assert "store.resume('7'" in str(error)
    assert "store.result('7')" in str(error)
    namesake = await invariant.run(CAP, agent, max_cycles=1, run_id=7)
    error = await refusal(invariant.resume(namesake.checkpoint, agent, store=store))
    assert error.code == "exists"
    assert await store.result(7) == first
    assert (await refusal(store.resume(8, agent))).code == "missing"


async def test_a_cancelled_run_is_let_go_at_once(store, open_store):
    checkpoints = []

    async def agent(task):
        if task.cycle == 3:
            assert (await refusal(open_store().resume("r", saying(1)))).code == "leased"
            assert ids(store.runs(status="interrupted")) == []
            scope.cancel()
            await anyio.sleep_forever()
        return {"amount": 150 + task.cycle}

    with anyio.CancelScope() as scope:
        await invariant.run(CAP, agent, store=store, run_id="r", on_cycle=checkpoints.append)
    assert ids(store.runs(status="interrupted")) == ["r"]
    # An older checkpoint does not take the run back.
    result = await invariant.resume(checkpoints[0].checkpoint, saying(1), store=store)
    assert (result.converged, result.total_cycles) == (True, 3)


@one_loop
async def test_a_pending_run_goes_on_elsewhere(store, open_store):
    contract = 'require ci is "pass"'
    probes = {"ci": ScriptedProbe(invariant.PENDING, "pass")}
    await invariant.run(contract, saying(1), probes=probes, store=store, run_id="r")
    assert ids(store.runs(status="pending")) == ["r"]
    result = await open_store().resume("r", saying(1), probes, tags={"by": "cron"})
    assert result.converged
    assert list(store.runs(tags={"by": "cron"})) == [result]


KILLED = """
import os, signal, sys, liminate_invariant as invariant
def agent(task):
    return {"amount": 150} if task.cycle == 1 else os.kill(os.getpid(), signal.SIGKILL)
invariant.run_sync(sys.argv[2], agent, store=invariant.Store(sys.argv[1], lease=2), run_id="r")
"""


@pytest.mark.slow
@one_loop
async def test_one_of_many_takes_over_from_a_killed_worker(location, store, open_store):
    assert subprocess.run([*with_package(), "-c", KILLED, location, CAP]).returncode == -9
    with anyio.fail_after(30):
        while not ids(store.runs(status="interrupted")):
            await anyio.sleep(0.1)
    agent = saying(80)

    async def take_over():
        try:
            assert await open_store().resume("r", agent)
        except invariant.StoreError as error:
            assert error.code in ("leased", "exists")

    async with anyio.create_task_group() as group:
        for _ in range(6):
            group.start_soon(take_over)
    assert [task.cycle for task in agent.tasks] == [2]
    assert (await store.result("r")).converged


@pytest.mark.slow
@one_loop
async def test_a_lease_is_renewed_while_the_agent_works(store, open_store):
    async def agent(task):
        await anyio.sleep(2.2)
        assert (await refusal(store.resume("r", saying(1)))).code == "leased"
        return {"amount": 1}

    assert await invariant.run(CAP, agent, store=open_store(lease=1.5), run_id="r")


@pytest.mark.parametrize("goes_on", [False, True])
async def test_a_worker_that_lost_its_lease_stops_and_writes_nothing(
    store, open_store, sql, goes_on
):
    async def overtaken(task):
        sql("UPDATE invariant_runs SET lease_until = 0")
        await store.resume("r", saying(150), max_cycles=1)
        if goes_on:
            await anyio.sleep_forever()
        return {"amount": 1}

    slow = open_store(lease=2 if goes_on else 30)
    error = await refusal(invariant.run(CAP, overtaken, store=slow, run_id="r"))
    assert error.code == "leased"
    assert (await store.result("r")).answer == {"amount": 150}


@one_loop
async def test_runs_are_found_by_tag_status_and_time(store, monkeypatch):
    monkeypatch.setattr("liminate_invariant._storage.runs._PAGE", 2)
    made = [
        await invariant.verify(
            CAP, {"amount": 40 * n}, store=store, run_id=n, tags={"odd": f"'{n % 2}%", "all": ""}
        )
        for n in range(5)
    ]
    assert list(store.runs()) == made[::-1]
    assert ids(store.runs(tags={"odd": "'0%", "all": ""})) == ["4", "2", "0"]
    assert ids(store.runs(tags={"odd": "'1%"}, status="not converged")) == ["3"]
    assert ids(store.runs(since=made[3].started_at)) == ["4", "3"]
    with pytest.raises(invariant.OptionError, match="one of: converged"):
        store.runs(status="passed")


@one_loop
async def test_pruning_keeps_ids_and_runs_under_way(store):
    await invariant.verify(CAP, {"amount": 1}, store=store, run_id="old", tags={"a": "b"})

    async def pruner(task):
        return {"amount": 1, "pruned": [await store.prune(age) for age in (timedelta(1), 0, 0)]}

    result = await invariant.run(CAP, pruner, store=store, run_id="new")
    assert result.answer["pruned"] == [0, 1, 0]
    assert list(store.runs()) == [result]
    for attempt in (store.result("old"), invariant.run(CAP, pruner, store=store, run_id="old")):
        assert (await refusal(attempt)).code == "pruned"


@one_loop
async def test_evidence_gathers_across_processes(store, open_store):
    def tracker(contract=CAP):
        return invariant.CoverageTracker.from_contract(contract)

    def covered(report):
        return [obligation.status for obligation in report.obligations]

    alone = tracker()
    for amount in (99, 100, 100):
        await invariant.verify(CAP, {"amount": amount}, coverage=alone)
        last = await invariant.verify(CAP, {"amount": amount}, coverage=tracker(), store=store)
    assert covered(last.coverage) == covered(alone.report()) != covered(tracker().report())
    await store.prune(0)
    assert covered(await open_store().coverage(tracker())) == covered(alone.report())
    other = "forbid amount is above 5"
    assert await store.coverage(tracker(other)) == tracker(other).report()
    await store.prune(0, evidence=True)
    assert await store.coverage(tracker()) == tracker().report()
