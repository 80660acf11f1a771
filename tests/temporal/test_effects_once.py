"""A guarded effect is made once, however often Temporal tries the agent's turn."""

import asyncio
import os
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

import liminate_invariant as invariant
from liminate_invariant import temporal
from tests.cases.refunds import CONTRACT, noted, shop
from tests.forks.python import with_temporal

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def begin(client, queue):
    options = {"task_queue": queue, "guard": "shop", "heartbeat_timeout": 3}
    return lambda **more: temporal.start(client, CONTRACT, "agent", **options, **more)


@pytest.fixture
def kill_a_worker(address, queue):
    async def kill(location=""):
        Path("die-after").touch()
        worker = [*with_temporal(), "-m", "tests.temporal.refunding_worker"]
        command = [*worker, address, queue, location]
        env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=env) as doomed:
            assert await asyncio.to_thread(doomed.wait, 90) == -9

    return kill


@pytest.fixture
def shop_worker(serving):
    @asynccontextmanager
    async def serve(**registered):
        guard, _, agent = shop()
        async with serving(agent, guards={"shop": guard}, **registered):
            yield

    return serve


async def test_three_attempts_make_one_refund_through_the_workers_store(
    begin, kill_a_worker, shop_worker, location, store
):
    run = await begin(run_id="r", session="chat")
    await kill_a_worker(location)
    await kill_a_worker(location)
    async with shop_worker(store=store):
        result = await run.result()
    assert (result.converged, len(result.calls), noted("paid")) == (True, 1, [80])
    assert noted("tasks") == [["r/2", 0], ["r/2", 1], ["r/2", 1]]


async def test_with_no_store_a_killed_attempts_effect_is_blocked(begin, kill_a_worker, shop_worker):
    run = await begin()
    await kill_a_worker()
    async with shop_worker():
        result = await run.result()
    assert (result.converged, noted("paid")) == (False, [80])
    assert "may have had its effect already" in result.calls[-1].reason


async def test_a_run_whose_last_attempt_was_killed_is_blocked_when_it_is_resumed(
    begin, kill_a_worker, shop_worker
):
    run = await begin(attempts=1)
    await kill_a_worker()
    async with shop_worker():
        lost = await run.result()
    guard, _, agent = shop()
    result = await invariant.resume(lost.checkpoint, agent, guard=guard, more_cycles=1)
    assert (lost.error.type, result.converged, noted("paid")) == ("WorkerLost", False, [80])


async def test_with_no_store_attempts_that_were_stopped_hand_on_their_calls(
    begin, serving, shop_worker
):
    async def stop_a_worker():
        (guard, _, agent), refunded = shop(), asyncio.Event()

        async def hanging(task):
            answer = agent(task)
            if task.cycle == 2:
                refunded.set()
                await asyncio.Event().wait()
            return answer

        async with serving(hanging, guards={"shop": guard}):
            await refunded.wait()

    run = await begin(run_id="r")
    await stop_a_worker()
    await stop_a_worker()
    async with shop_worker():
        result = await run.result()
    assert (result.converged, len(result.calls), noted("paid")) == (True, 1, [80])
    assert noted("tasks") == [["r/2", 0], ["r/2", 1], ["r/2", 1]]


async def test_with_no_store_a_cap_holds_from_cycle_to_cycle(begin, serving):
    guard, refund, _ = shop(limits=[invariant.Limit(total="amount", at_most=100, scope="session")])
    async with serving(lambda task: refund(59 + task.cycle), guards={"shop": guard}):
        await (await begin(max_cycles=2)).result()
    assert noted("paid") == [60]


async def test_what_spans_runs_needs_the_workers_store(begin, serving, tmp_path):
    guard, _, agent = shop(limits=[invariant.Limit(total="amount", at_most=100, scope="all")])
    async with serving(agent, guards={"shop": guard}):
        for options in ({}, {"session": "chat"}):
            with pytest.raises(invariant.OptionError, match="store"):
                await (await begin(**options)).result()
    async with serving(agent, guards={"shop": guard}, store=invariant.Store(tmp_path / "r.db")):
        verdicts = [(await (await begin()).result()).converged for _ in range(2)]
    assert (verdicts, noted("paid")) == ([True, False], [80])


async def test_with_no_store_a_stopped_attempt_hands_on_a_trackers_effects(client, queue, serving):
    paid, has_paid = [], asyncio.Event()

    def worker(hangs):
        tracker = invariant.CoverageTracker.from_contract("require amount is below 100", "pay")
        pay = tracker.effect("pay")(lambda amount: paid.append(amount))

        async def agent(task):
            pay(80)
            if hangs:
                has_paid.set()
                await asyncio.Event().wait()
            return {"done": 1}

        return serving(agent, coverage={"t": tracker})

    options = {"task_queue": queue, "coverage": "t", "heartbeat_timeout": 3}
    run = await temporal.start(client, "require done is 1", "agent", **options)
    async with worker(hangs=True):
        await has_paid.wait()
    async with worker(hangs=False):
        result = await run.result()
    assert (result.converged, len(result.calls), paid) == (True, 1, [80])
