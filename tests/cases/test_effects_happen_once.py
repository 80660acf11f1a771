"""A guarded effect is made once, whatever becomes of the process, the turn or the batch."""

import contextvars
import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import anyio
import pytest

import liminate_invariant as invariant
from tests.cases import refunds
from tests.cases.refunds import CONTRACT, noted, shop

pytestmark = pytest.mark.anyio
MAY_HAVE = "may have had its effect already"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def kill_a_run(where, moment):
    Path(moment).touch()
    assert subprocess.run([sys.executable, refunds.__file__, where]).returncode == -signal.SIGKILL
    assert noted("paid") == [80]


def checkpoint_of(source):
    if source == "on_cycle":
        return Path("checkpoint").read_text()
    return invariant.InvariantResult.model_validate_json(Path("run.json").read_text()).checkpoint


async def lease_runs_out(store):
    with anyio.fail_after(10):
        while not list(store.runs(status="interrupted")):
            await anyio.sleep(0.05)


@pytest.mark.parametrize("source", ["on_cycle", "save"])
async def test_after_a_kill_with_no_store_the_effect_is_blocked(source):
    kill_a_run("memory", "die-after")
    guard, _, agent = shop()
    result = await invariant.resume(checkpoint_of(source), agent, guard=guard)
    assert (noted("paid"), result.converged) == ([80], False)
    assert MAY_HAVE in result.calls[-1].reason

    await invariant.resume(result.checkpoint, agent, guard=shop()[0], more_cycles=1)
    assert noted("paid") == [80]


@pytest.mark.parametrize("source", ["on_cycle", "store"])
async def test_after_a_kill_a_store_gives_the_recorded_result(source):
    kill_a_run("store", "die-after")
    (guard, _, agent), store = shop(), invariant.Store("runs.db")
    await lease_runs_out(store)
    if source == "store":
        result = await store.resume("r", agent, guard=guard)
    else:
        result = await invariant.resume(checkpoint_of(source), agent, guard=guard, store=store)
    assert (noted("paid"), result.converged, len(result.calls)) == ([80], True, 1)
    assert noted("tasks") == [["r/2", 0], ["r/2", 1]]


async def test_a_stored_run_that_is_resumed_without_its_store_is_blocked():
    kill_a_run("store", "die-after")
    guard, _, agent = shop()
    assert not await invariant.resume(checkpoint_of("on_cycle"), agent, guard=guard)
    assert noted("paid") == [80]


async def test_a_call_that_was_killed_midway_is_blocked_until_a_person_settles_it():
    kill_a_run("store", "die-during")
    (guard, _, agent), store = shop(), invariant.Store("runs.db")
    await lease_runs_out(store)
    result = await store.resume("r", agent, guard=guard)
    assert [call.outcome for call in result.calls] == ["unknown", "blocked"]
    assert noted("paid") == [80]

    await store.settle(result.calls[0].id, "failed")
    assert await store.resume("r", agent, guard=guard, more_cycles=1)
    assert noted("paid") == [80, 80]


@pytest.mark.parametrize("source", ["on_cycle", "save"])
async def test_in_the_same_process_the_guards_memory_gives_the_recorded_result(source):
    guard, _, agent = shop()
    kept = []

    async def stopped(task):
        answer = agent(task)
        if task.cycle == 2:
            kept.append(checkpoint_of(source))
            scope.cancel()
            await anyio.sleep_forever()
        return answer

    with anyio.CancelScope() as scope:
        options = {"save": "run.json", "on_cycle": refunds.keep_checkpoint}
        await invariant.run(CONTRACT, stopped, guard=guard, **options)
    assert await invariant.resume(kept[0], agent, guard=guard)
    assert noted("paid") == [80]


async def test_a_result_has_all_of_its_calls_so_a_new_guard_may_make_new_ones():
    guard, _, agent = shop()
    first = await invariant.run(CONTRACT, agent, guard=guard, max_cycles=1)
    guard, _, agent = shop()
    assert await invariant.resume(first.checkpoint, agent, guard=guard, more_cycles=1)
    assert noted("paid") == [80]


async def test_lost_calls_of_a_repeatable_tool_do_not_free_its_cap():
    cap = invariant.Limit(total="amount", at_most=100, scope="session")
    options = {"repeatable": True, "limits": [cap]}
    guard, _, agent = shop(**options)
    first = await invariant.run(CONTRACT, agent, guard=guard)
    guard, _, agent = shop(**options)
    assert not await invariant.resume(first.history[0].checkpoint, agent, guard=guard)
    assert noted("paid") == [80]


def late(refund, go, heard):
    go.wait(10)
    try:
        heard.append(refund(80))
    except invariant.InvariantError as error:
        heard.append(str(error))


async def test_a_sync_agent_that_timed_out_makes_no_call_beside_its_retry():
    (guard, refund, _), go, heard = shop(), threading.Event(), []
    first = await invariant.run(
        CONTRACT, lambda task: late(refund, go, heard), guard=guard, agent_timeout=0.05
    )

    async def retry(task):
        go.set()
        with anyio.fail_after(10):
            while not heard:
                await anyio.sleep(0.01)
        return refund(80)

    assert await invariant.resume(first.checkpoint, retry, guard=guard, more_cycles=1)
    assert (noted("paid"), "turn had ended" in heard[0]) == ([80], True)


@pytest.mark.parametrize("paid_before", [False, True])
async def test_a_thread_from_an_earlier_turn_neither_runs_a_call_nor_takes_its_result(paid_before):
    (guard, refund, _), go, heard = shop(), threading.Event(), []
    threads = []

    def agent(task):
        if task.cycle > 1:
            go.set()
            threads[0].join()
            return refund(80)
        if paid_before:
            refund(80)
        context = contextvars.copy_context()
        threads.append(threading.Thread(target=context.run, args=(late, refund, go, heard)))
        threads[0].start()
        return {"receipt": "none yet"}

    result = await invariant.run(CONTRACT, agent, guard=guard)
    assert (result.converged, len(result.calls), noted("paid")) == (True, 1, [80])
    assert "turn had ended" in heard[0]


async def test_a_teams_members_are_one_run():
    guard, refund, _ = shop()

    def first(task):
        return {"ready": refund(80) and task.cycle}

    def second(task):
        return refund(80) if task.cycle == 3 else {"receipt": f"none in cycle {task.cycle}"}

    members = {"a": invariant.Member(first, ["ready"]), "b": invariant.Member(second, ["receipt"])}
    assert await invariant.run(
        f"{CONTRACT}\nrequire ready is 2", invariant.Team(members), guard=guard
    )
    assert noted("paid") == [80]


def killed_batch(cli, *more, prefix=""):
    """Gives the result of its one job, after the batch was killed and started again."""
    cli.file("refunds.py", Path(refunds.__file__).read_text())
    cli.file("jobs.jsonl", '{"id": 1, "goal": "Refund 80."}\n')
    batch = "batch", "jobs.jsonl", cli.contract(CONTRACT), "--out", "out.jsonl", *more
    batch += "--agent", f"refunds:{prefix}agent", "--guard", f"refunds:{prefix}guard"
    cli.file("die-after", "")
    assert cli(*batch).status == -signal.SIGKILL
    done = cli(*batch)
    assert done.status in (0, 1), done.err
    assert len({key for key, _ in noted("tasks")}) == 1
    assert not list(cli.folder.glob(".*unfinished"))
    return json.loads(Path("out.jsonl").read_text())["result"]


@pytest.mark.process
def test_a_killed_batch_job_with_no_store_is_blocked(cli):
    result = killed_batch(cli)
    assert (noted("paid"), result["converged"]) == ([80], False)
    assert MAY_HAVE in result["calls"][-1]["reason"]


@pytest.mark.process
def test_a_killed_batch_job_gets_the_recorded_result_from_its_store(cli):
    # The flag's store has the default lease, which is too long to wait for.
    cli.file("sitecustomize.py", SHORT_LEASE)
    cli.env["PYTHONPATH"] = str(cli.folder)
    result = killed_batch(cli, "--store", "runs.db")
    assert (noted("paid"), result["converged"]) == ([80], True)


SHORT_LEASE = """
import functools
from liminate_invariant import Store
Store.__init__ = functools.partialmethod(Store.__init__, lease=1)
"""


@pytest.mark.process
def test_a_killed_batch_job_gives_its_provider_the_same_key(cli):
    assert killed_batch(cli, prefix="repeating_")["converged"]
    assert (noted("paid"), len(set(noted("keys")))) == ([80, 80], 1)
