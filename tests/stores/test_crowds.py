"""Many runs and calls share a few threads, and what a run held is freed when it ends."""

import asyncio
import gc
import os
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import anyio
import anyio.to_thread
import pytest

import liminate_invariant as invariant
from liminate_invariant._storage.store import backend_of
from liminate_invariant._support.workers import THREADS

pytestmark = pytest.mark.anyio
CONTRACT = "forbid amount is above 100"
CAP = invariant.Limit(total="amount", at_most=100, scope="session")
one_loop = pytest.mark.parametrize("anyio_backend", ["asyncio"])


def only(kind):
    return pytest.mark.parametrize("location", [kind], indirect=True)


def payer(guard):
    paid = []

    @guard.tool(limits=[CAP])
    async def pay(amount):
        paid.append(amount)

    return pay, paid


async def together(count, work):
    with anyio.fail_after(60):
        async with anyio.create_task_group() as group:
            for number in range(count):
                group.start_soon(work, number)


async def test_many_stored_runs_with_a_guard_each_use_a_few_threads(store):
    before, counts = threading.active_count(), []

    async def one(_):
        guard = invariant.Guard()
        pay, _ = payer(guard)

        async def agent(task):
            await pay(60)
            counts.append(threading.active_count() - before)
            return {"amount": 60}

        assert await invariant.run(CONTRACT, agent, store=store, guard=guard)

    await together(40, one)
    assert len(list(store.calls(outcome="succeeded"))) == 40
    assert max(counts) <= THREADS + 4


def test_a_wait_behind_this_processs_own_work_is_no_timeout(store, open_store):
    backend_of(store).database().open()
    database = backend_of(open_store(timeout=0.5)).database()
    writers = 15 if database.is_sqlite else 100
    with ThreadPoolExecutor(writers) as threads:
        list(threads.map(database.write, [lambda _: time.sleep(0.07)] * writers))


@one_loop
async def test_on_a_locked_database_all_who_wait_give_up_together(store, open_store, sql, location):
    await store.prune(0)
    impatient = open_store(timeout=0.3)
    sql("BEGIN")
    sql("LOCK invariant_runs" if "://" in location else "DELETE FROM invariant_tags")

    async def one(_):
        with pytest.raises(invariant.StoreError, match="is locked"):
            await invariant.verify(CONTRACT, {"amount": 1}, store=impatient)

    with anyio.fail_after(4):
        await together(200, one)
    sql("ROLLBACK")
    assert await invariant.verify(CONTRACT, {"amount": 1}, store=impatient)


@only("sqlite")
async def test_a_stored_call_does_not_wait_for_the_applications_threads(store):
    guard = invariant.Guard(store=store)

    @guard.tool("require seen is 0", facts=lambda calls: {"seen": len(calls)}, limits=[CAP])
    async def pay(amount):
        return "paid"

    limiter = anyio.to_thread.current_default_thread_limiter()
    borrowers = [object() for _ in range(int(limiter.available_tokens))]
    for borrower in borrowers:
        limiter.acquire_on_behalf_of_nowait(borrower)
    try:
        with anyio.fail_after(10), guard.session("s"):
            assert await pay(60) == "paid"
    finally:
        for borrower in borrowers:
            limiter.release_on_behalf_of(borrower)


@one_loop
async def test_leases_and_sync_calls_go_on_while_all_of_the_stores_threads_are_busy(open_store):
    store, guard, free = open_store(lease=1), invariant.Guard(), threading.Event()
    pay = guard.tool(name="pay", limits=[CAP])(lambda amount: "paid")

    def agent(task):
        for _ in range(THREADS):
            backend_of(store).workers.start(free.wait)
        try:
            assert pay(60) == "paid"
            time.sleep(1.3)
        finally:
            free.set()
        return {"amount": 60}

    assert await invariant.run(CONTRACT, agent, store=store, guard=guard)


@one_loop
@only("postgres")
async def test_one_locked_run_costs_no_other_its_lease(open_store, sql):
    store, ends = open_store(lease=1), {}

    async def agent(task):
        sql("BEGIN")
        sql("SELECT 1 FROM invariant_runs WHERE id = '0' FOR UPDATE")
        await anyio.sleep(1.5)
        sql("ROLLBACK")
        return {"amount": 1}

    async def one(number):
        try:
            ends[number] = bool(await invariant.run(CONTRACT, agent, store=store, run_id=number))
        except invariant.StoreError as error:
            ends[number] = error.code

    await together(2, one)
    assert ends == {0: "leased", 1: True}


@one_loop
@only("sqlite")
async def test_a_listener_may_use_the_store_from_every_one_of_its_threads(store):
    all_in = threading.Barrier(THREADS, timeout=10)

    def listener(event):
        all_in.wait()
        invariant.verify_sync(CONTRACT, {"amount": 1}, store=store)

    guard = invariant.Guard(store=store, on_event=listener)
    pay, _ = payer(guard)

    async def one(number):
        with guard.session(f"chat-{number}"):
            await pay(1)

    await together(THREADS, one)
    assert len(list(store.runs())) == THREADS


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows cannot fork.")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_gets_threads_and_leases_of_its_own(open_store):
    store = open_store(lease=0.6)

    async def slow(task):
        await anyio.sleep(0.8)
        return {"amount": 1}

    async def in_child():
        with anyio.fail_after(10):
            return await invariant.run(CONTRACT, slow, store=store)

    invariant.verify_sync(CONTRACT, {"amount": 1}, store=store)
    child = os.fork()
    if not child:
        try:
            os._exit(0 if anyio.run(in_child) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


class Held:
    """A listener that holds the first call up just after it is written to the ledger."""

    def __init__(self):
        self.reached, self.go_on = threading.Event(), threading.Event()

    def __call__(self, event):
        self.reached.set()
        self.go_on.wait(10)


async def test_a_call_that_is_cancelled_while_it_is_reserved_is_not_counted(store):
    guard = invariant.Guard(store=store, on_event=(held := Held()))
    pay, paid = payer(guard)
    with guard.session("s"):
        async with anyio.create_task_group() as group:
            group.start_soon(pay, 60)
            await anyio.to_thread.run_sync(held.reached.wait, 10)
            group.cancel_scope.cancel()
            held.go_on.set()
        assert (paid, list(store.calls())) == ([], [])
        await pay(100)


@one_loop
@pytest.mark.parametrize("times", [1, 3])
async def test_asyncios_own_cancellation_leaves_no_call_counted(store, times):
    guard = invariant.Guard(store=store, on_event=(held := Held()))
    pay, paid = payer(guard)
    with guard.session("s"):
        task = asyncio.create_task(pay(60))
        await anyio.to_thread.run_sync(held.reached.wait, 10)
        for _ in range(times):
            task.cancel()
            await asyncio.sleep(0.01)
        held.go_on.set()
        await asyncio.wait([task])
        if times > 1:  # The task no longer waits for its call to be taken back.
            backend_of(store).workers.wait(10)
        assert (task.cancelled(), paid, list(store.calls())) == (True, [], [])
        await pay(100)


@one_loop
@only("sqlite")
async def test_a_call_that_is_cancelled_in_the_queue_is_never_reserved(store):
    decided, free = [], threading.Event()
    guard = invariant.Guard(store=store, on_event=decided.append)
    pay, _ = payer(guard)
    for _ in range(THREADS):
        backend_of(store).workers.start(free.wait)
    with guard.session("s"), anyio.move_on_after(0.05):
        await pay(60)
    free.set()
    backend_of(store).workers.wait(10)
    assert (decided, list(store.calls())) == ([], [])


@pytest.mark.parametrize("named_in", ["the URL", "the environment"])
def test_two_schemas_of_one_database_share_no_turn_and_no_mark(locate, named_in, monkeypatch):
    def ledger_of(url):
        if named_in == "the environment":
            url, _, schema = url.partition("?options=-csearch_path%3D")
            monkeypatch.setenv("PGOPTIONS", f"-csearch_path={schema}")
            url += f"?application_name={schema}"
        ledger = backend_of(invariant.Store(url)).ledger(60)
        return ledger, ledger.mark()

    (one, mark), (other, _) = (ledger_of(locate("postgres")) for _ in range(2))
    turns = [ledger.turn([("s", "pay")]) for ledger in (one, other)]
    try:
        assert [turn.take() for turn in turns] == [True, True]
        assert [turn.is_held() for turn in turns] == [True, True]
    finally:
        for turn in turns:
            turn.leave()
    assert one.since(mark, "s") == []
    assert other.since(mark, "s") is None


def test_an_error_names_the_schema(locate):
    url = locate("postgres")
    with closing(invariant.Store(url)) as store, pytest.raises(invariant.StoreError) as raised:
        anyio.run(store.result, "r")
    assert url.partition("?")[2] in str(raised.value)


@one_loop
@pytest.mark.parametrize("stored", [False, True])
async def test_a_runs_results_are_freed_as_it_ends(tmp_path, stored):
    guard, kept = invariant.Guard(), []

    class Rows(list):
        pass

    @guard.tool(limits=[CAP])
    async def pay(amount):
        return Rows(["x" * 50_000])

    async def agent(task):
        kept.append(weakref.ref(await pay(60)))
        return {"amount": 60}

    with closing(invariant.Store(tmp_path / "runs.db")) as store:
        result = await invariant.run(CONTRACT, agent, guard=guard, store=store if stored else None)
        assert result.converged
        del result
        backend_of(store).workers.wait(10)
        gc.collect()
        assert kept[0]() is None
        assert not guard._state.ledger._sessions
