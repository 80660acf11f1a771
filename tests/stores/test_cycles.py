"""An unfinished run's earlier cycles are written once, and every reader gets all of them."""

import subprocess
import threading

import anyio
import pytest
import sqlalchemy as sa

import liminate_invariant as invariant
from liminate_invariant._storage.workflow import FIRST_STEP, Workflow, WorkflowRunStore, Writer
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe
from tests.forks.python import with_package

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("anyio_backend", ["asyncio"])]
CAP = "forbid amount is above 100"
SECRET = "q7Zk2mX9vB4nT8wL"


def failing(task):
    return {"amount": 100 + task.cycle}


def amounts(result):
    return [report.answer["amount"] for report in result.history]


def stored_text(sql):
    rows = sql("SELECT result FROM invariant_runs") + sql("SELECT report FROM invariant_cycles")
    return "".join(text for (text,) in rows)


async def interrupt(store, in_cycle):
    async def agent(task):
        if task.cycle == in_cycle:
            scope.cancel()
            await anyio.sleep_forever()
        return failing(task)

    with anyio.CancelScope() as scope:
        await invariant.run(CAP, agent, store=store, run_id="r", max_cycles=20)


@pytest.mark.parametrize(
    ("said", "options"),
    [
        ({}, {}),
        ({"api_key": SECRET}, {}),
        ({"key": SECRET}, {"mask": [SECRET]}),
        ({}, {"goal": f"Read postgresql://shop:{SECRET}@db/orders."}),
    ],
    ids=["no secret", "a secret value", "a mask", "a secret in a text"],
)
async def test_the_bytes_written_grow_in_step_with_the_cycles(store, said, options):
    written = []

    def count(connection, cursor, statement, parameters, *_):
        written.append(len(str(parameters)))

    def agent(task):
        return failing(task) | said | {"essay": "word " * 2000}

    async def bytes_for(cycles):
        written.clear()
        await invariant.run(CAP, agent, store=store, max_cycles=cycles, **options)
        return sum(written)

    list(store.runs())  # This makes the tables.
    sa.event.listen(sa.Engine, "before_cursor_execute", count)
    try:
        few, many = await bytes_for(6), await bytes_for(60)
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", count)
    assert many < 12 * few


async def test_a_store_and_a_file_hold_the_same_run_at_each_cycle(store, sql, tmp_path):
    file, seen = tmp_path / "run.json", []

    async def agent(task):
        saved = invariant.InvariantResult.model_validate_json(file.read_bytes())
        laid_out = saved.model_dump_json(indent=2, ensure_ascii=True) + "\n"
        same = [await store.result("r"), *store.runs()] == [saved, saved]
        seen.append((saved.total_cycles, same, file.read_text() == laid_out))
        return failing(task) | {"history": [], "note": '\0 é\n  "history": []'}

    result = await invariant.run(CAP, agent, store=store, save=file, run_id="r", max_cycles=5)
    assert seen == [(cycles, True, True) for cycles in range(5)]
    assert await store.result("r") == result
    assert sql("SELECT count(*) FROM invariant_cycles") == [(0,)]


async def test_a_reader_never_sees_half_of_a_save(store, open_store):
    other, done, seen = open_store(), threading.Event(), []

    def read():
        while not done.is_set():
            seen.extend((result.total_cycles, amounts(result)) for result in other.runs())

    async with anyio.create_task_group() as group:
        group.start_soon(anyio.to_thread.run_sync, read)
        try:
            await invariant.run(CAP, failing, store=store, max_cycles=25)
        finally:
            done.set()
    assert seen
    for cycles, found in seen:
        assert found == list(range(101, 101 + cycles))


async def test_a_secret_that_is_learned_later_is_hidden_in_earlier_cycles(store, sql, tmp_path):
    file, shown = tmp_path / "run.json", []

    async def agent(task):
        so_far = await store.result("r")
        shown.append((SECRET in stored_text(sql), SECRET in file.read_text(), amounts(so_far)))
        said = {2: {"note": f"I used {SECRET}."}, 5: {"api_key": SECRET}}
        return failing(task) | said.get(task.cycle, {})

    await invariant.run(CAP, agent, store=store, save=file, run_id="r", max_cycles=6)
    assert shown[4] == (True, True, [101, 102, 103, 104])
    assert shown[5] == (False, False, [101, 102, 103, 104, 105])


@pytest.mark.parametrize("had_a_secret", [False, True])
async def test_so_is_one_that_enters_the_environment(store, sql, monkeypatch, had_a_secret):
    shown = []

    async def agent(task):
        shown.append(SECRET in stored_text(sql))
        if task.cycle == 5:
            monkeypatch.setenv("SHOP_TOKEN", SECRET)
        words = f"I used {SECRET}." if task.cycle == 2 else None
        return invariant.AgentResponse(failing(task), last_words=words)

    goal = "Read postgresql://shop:hunter2abc9@db/orders." if had_a_secret else None
    await invariant.run(CAP, agent, store=store, max_cycles=6, goal=goal)
    assert shown[4:] == [True, False]


KILLED = """
import os, signal, sys, liminate_invariant as invariant
def agent(task):
    return {"amount": 100 + task.cycle} if task.cycle < 6 else os.kill(os.getpid(), signal.SIGKILL)
store = invariant.Store(sys.argv[1])
invariant.run_sync(sys.argv[2], agent, store=store, run_id="r", max_cycles=9)
"""


@pytest.mark.slow
async def test_no_cycle_is_lost_to_a_kill(location, store, sql):
    assert subprocess.run([*with_package(), "-c", KILLED, location, CAP]).returncode == -9
    assert sql("SELECT count(*) FROM invariant_cycles") == [(4,)]
    sql("UPDATE invariant_runs SET lease_until = 0")
    seen = []

    async def agent(task):
        seen.append(amounts(await store.result("r")))
        return {"amount": 1} if task.cycle == 8 else failing(task)

    result = await store.resume("r", agent)
    assert seen == [list(range(101, last + 1)) for last in (105, 106, 107)]
    assert (result.converged, amounts(result)) == (True, [*range(101, 108), 1])
    assert await store.result("r") == result
    assert sql("SELECT count(*) FROM invariant_cycles") == [(0,)]


async def test_a_worker_that_lost_its_lease_adds_no_cycle(store, open_store, sql):
    async def overtaken(task):
        if task.cycle == 4:
            sql("UPDATE invariant_runs SET lease_until = 0")
            await store.resume("r", ScriptedAgent({"amount": 1}))
        return failing(task)

    with pytest.raises(invariant.StoreError, match="lease"):
        await invariant.run(CAP, overtaken, store=open_store(), run_id="r", max_cycles=9)
    assert amounts(await store.result("r")) == [101, 102, 103, 1]
    assert sql("SELECT count(*) FROM invariant_cycles") == [(0,)]


async def test_a_cycle_that_is_opened_again_is_stored_once(store):
    contract, seen = 'require ci is "pass"', []
    agent = ScriptedAgent(*({"amount": amount} for amount in range(1, 6)))
    verdicts = iter(["red", "amber", invariant.PENDING])
    probes = {"ci": invariant.Probe(lambda: next(verdicts), samples=1)}
    await invariant.run(contract, agent, probes=probes, store=store, run_id="r", max_cycles=5)

    async def watching(task):
        seen.append(amounts(await store.result("r")))
        return {"amount": 4}

    probes = {"ci": invariant.Probe(ScriptedProbe("grey", "pass"), samples=1)}
    result = await store.resume("r", watching, probes)
    assert (seen, amounts(result)) == ([[1, 2, 3]], [1, 2, 3, 4])


async def test_a_workflow_that_takes_over_gets_each_cycle_once(store, sql):
    await interrupt(store, in_cycle=5)
    left = await store.result("r")
    writer = Writer(Workflow("default", "w", "first"), FIRST_STEP, attempt=1)
    await WorkflowRunStore(store, "r", writer, resuming=True).save(left)
    assert await store.result("r") == left
    assert sql("SELECT count(*) FROM invariant_cycles") == [(0,)]


async def test_pruning_deletes_the_cycles(store, sql):
    await interrupt(store, in_cycle=5)
    assert amounts(await store.result("r")) == [101, 102, 103, 104]
    assert await store.prune(0) == 1
    assert sql("SELECT count(*) FROM invariant_cycles") == [(0,)]


async def test_a_run_that_lacks_a_cycle_is_damaged(store, sql):
    await interrupt(store, in_cycle=5)
    sql("DELETE FROM invariant_cycles WHERE number = 2")
    with pytest.raises(invariant.StoreError, match="has 3 cycles, and should have 4") as raised:
        await store.resume("r", failing)
    assert raised.value.code == "damaged"
