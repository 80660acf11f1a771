"""Guards that share a store. `tests/guards/test_guard.py` runs on stores too."""

import json
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from fractions import Fraction

import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant import EffectBlocked, Guard, Limit
from tests.forks.python import with_package
from tests.stores import shop
from tests.stores.shop import HONEST, guarded, pays, runs, tracked
from tools.postgres import PASSWORD

pytestmark = pytest.mark.anyio
one_loop = pytest.mark.parametrize("anyio_backend", ["asyncio"])


@pytest.fixture
def killed(location, sql):
    def kill(kind, when):
        done = subprocess.run([*with_package(), shop.__file__, location, kind, when])
        assert done.returncode == -9
        sql("UPDATE invariant_runs SET lease_until = 1")

    return kill


def test_sums_are_exact_across_guards(open_store):
    amounts = [Decimal("99.7"), 0.1, 0.1, Fraction(1, 30), Fraction(2, 30), Decimal("1e-30")]
    assert [pays(open_store(), amount) for amount in amounts] == [True] * 5 + [False]


def test_a_window_slides_on_the_databases_clock(store, later):
    limit = Limit(total="amount", at_most=100, scope="session", window=10_000)
    for wait, amount, ran in [(0, 60, 1), (5000, 40, 1), (4900, 1, 0), (200, 61, 0), (0, 60, 1)]:
        later(wait) if wait else None
        assert pays(store, amount, limit=limit) == ran


def test_a_sessions_calls_and_log_ins_span_processes_until_it_is_idle(open_store, later):
    def worker():
        guard = Guard(store=open_store())
        log_in = guard.tool(name="log_in")(lambda who: None)
        facts = lambda calls: {"n": len(calls)}  # noqa: E731
        rule = guard.tool("require n is 1", facts=facts, after={"log_in": "who"}, name="x")
        return guard.session("chat\0\ud800"), log_in, rule(lambda who: None)

    for _ in range(2):
        session, log_in, refund = worker()
        with session:
            assert not runs(refund, "ann")
            log_in("ann")
        session, _, refund = worker()
        with session:
            assert [runs(refund, who) for who in ("bob", "ann", "ann")] == [False, True, False]
        later(3601)


@pytest.mark.slow
@pytest.mark.parametrize("stored", [True, False])
def test_an_expired_session_does_not_verify_as_one_without_calls(open_store, stored):
    guard = invariant.Guard(store=open_store() if stored else None, session_timeout=0.05)
    with guard.session("chat"):
        guard.tool(name="pay")(lambda amount: None)(5)
    time.sleep(0.2)
    rule = "require sum amount of pay-calls is 0"
    assert "expired" in invariant.verify_sync(rule, guard=guard, session="chat").error.message
    with guard.session("other"):
        assert invariant.verify_sync(rule, guard=guard)


def test_a_session_that_one_process_keeps_is_not_idle_for_another(open_store):
    limit = Limit(at_most=1, scope="session")
    guard, pay = guarded(open_store(), limit, session_timeout=1.5)
    with guard.session("s"):
        pay(1)
        time.sleep(2)
        assert not pays(open_store(), 1, limit=limit)


TURN_HOLDER = """
import sys, liminate_invariant as invariant
guard = invariant.Guard(store=invariant.Store(sys.argv[1]))
@guard.tool("require ok is 1", facts=lambda: {"ok": 1})
def cancel():
    print("cancelling", flush=True)
    sys.stdin.read()
with guard.session("s"):
    cancel()
"""


@pytest.mark.slow
@one_loop
async def test_calls_take_turns_across_processes_and_a_dead_one_holds_none(location, open_store):
    def canceller(timeout):
        guard = Guard(store=open_store(timeout=timeout))
        tool = guard.tool("require ok is 1", facts=lambda: {"ok": 1}, name="cancel")
        return guard, tool(anyio.lowlevel.checkpoint)

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", TURN_HOLDER, location], **pipes) as holder:
        holder.stdout.readline()
        guard, cancel = canceller(0.5)
        with guard.session("other"):
            await cancel()
        with guard.session("s"), pytest.raises(EffectBlocked, match="has not ended"):
            await cancel()
        guard, cancel = canceller(60)
        with guard.session("s"):
            with anyio.move_on_after(0.1) as waiting:
                await cancel()
            assert waiting.cancelled_caught
            holder.kill()
            await cancel()


def test_parallel_cancels_by_many_workers_do_not_both_see_pending(open_store):
    order, start = {"status": "pending"}, threading.Barrier(4)

    def work(store):
        guard = Guard(store=store)

        @guard.tool('require status is "pending"', facts=lambda: dict(order))
        def cancel():
            time.sleep(0.05)
            order["status"] = "cancelled"

        with guard.session("s"):
            start.wait()
            return runs(cancel)

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(work, [open_store() for _ in range(4)])) == 1


@pytest.mark.parametrize("location", ["postgres"], indirect=True)
def test_facts_are_not_trusted_once_their_turn_is_lost(store, sql):
    def facts():
        sql("SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory'")
        return {"ok": 1}

    guard = Guard(store=store)
    with guard.session("s"), pytest.raises(EffectBlocked, match="connection was lost"):
        guard.tool("require ok is 1", facts=facts, name="cancel")(lambda: None)()


@pytest.mark.parametrize("rule", [{}, {"limits": [shop.CAP]}])
async def test_a_call_is_blocked_if_the_database_cannot_be_reached(rule):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        store = invariant.Store(f"postgres://me:{PASSWORD}@127.0.0.1:{unheard.getsockname()[1]}/db")
        guard = Guard(store=store)

        @guard.tool(**rule)
        async def pay(amount):
            pytest.fail("It ran.")

        with guard.session("s"), pytest.raises(EffectBlocked, match="cannot be reached") as raised:
            await pay(1)
    assert PASSWORD not in str(raised.value)


@pytest.mark.slow
@one_loop
async def test_a_killed_runs_call_counts_and_is_listed_among_its_calls(store, killed):
    killed("guard", "after")
    guard, pay = guarded(store)

    def agent(task):
        return (
            {"paid": 100}
            if task.cycle > 1
            else {"paid": 40 * (not runs(pay, 41) and runs(pay, 40))}
        )

    result = await store.resume("r", agent, guard=guard)
    assert (result.converged, [report.answer["paid"] for report in result.history]) == (
        True,
        [40, 100],
    )


@pytest.mark.slow
@one_loop
async def test_a_guard_without_a_store_finds_a_killed_runs_call_in_the_runs_store(store, killed):
    killed("forgetful", "after")
    guard, pay = guarded(None)
    result = await store.resume("r", lambda task: pay(60) or {"paid": 60}, guard=guard)
    assert (result.converged, len(list(store.calls()))) == (True, 1)


@pytest.mark.slow
@one_loop
@pytest.mark.parametrize("how", ["delegated", "delegated elsewhere", "stray"])
async def test_a_kill_hides_no_call_that_was_made_for_the_agent(store, killed, sql, how):
    killed("guard", how)
    sql("UPDATE invariant_sessions SET ends = 1")
    guard, _ = guarded(store)
    result = await store.resume("r", lambda task: {"paid": 60 * (task.cycle > 1)}, guard=guard)
    expected = ("escalated", "unknown_call") if how == "stray" else ("corrected", None)
    assert (result.claims[0].status, result.claims[0].cause) == expected


@pytest.mark.slow
@one_loop
async def test_with_another_store_a_killed_runs_calls_are_in_doubt(store, killed, tmp_path):
    killed("guard", "after")
    with closing(invariant.Store(tmp_path / "other.db")) as other:
        guard, pay = guarded(other)
        result = await store.resume("r", lambda task: pay(60) or {"paid": 60}, guard=guard)
    assert (result.converged, result.claims[0].cause) == (False, "unknown_call")


@one_loop
@pytest.mark.parametrize(
    ("who", "doubted"), [("helper", True), ("probe", False), ("run", False), ("stranger", False)]
)
async def test_another_workers_call_in_the_session_may_be_the_agents(
    store, open_store, who, doubted
):
    other, pay = guarded(open_store())

    def agent(task):
        if who in ("helper", "stranger"):
            with other.session("s" if who == "helper" else "t"):
                pay(60)
        else:
            probes = {"x": lambda: pay(1) or 1} if who == "probe" else {}
            worker = (lambda _: {}) if probes else lambda _: pay(60) or {"x": 1}
            assert invariant.run_sync(
                "require x is 1", worker, None, probes, guard=other, session="s"
            )
        return {"paid": 0}

    assert pays(store, 1)
    result = await invariant.run(HONEST, agent, guard=guarded(store)[0], session="s")
    assert result.claims[0].cause == ("unknown_call" if doubted else None)
    assert result.converged != doubted


@pytest.mark.slow
@pytest.mark.parametrize(("outcome", "paid"), [("succeeded", 60), ("failed", 0)])
def test_a_person_settles_a_call_whose_process_died(store, killed, cli, location, outcome, paid):
    killed("guard", "in")
    guard, _ = guarded(store)

    def resume():
        return anyio.run(lambda: store.resume("r", lambda task: {"paid": paid}, guard=guard))

    assert not resume()
    assert not pays(store, 41)
    [call] = map(json.loads, cli("ledger", "list", location, "--json").out.splitlines())
    assert call["tool"] == "pay"
    assert call["arguments"]["amount"] == 60
    assert call["run_id"] == "r"
    assert call["id"] in cli("ledger", "list", location).out
    cli("ledger", "settle", location, call["id"], "maybe").refused('"succeeded" or "failed"')
    cli("ledger", "settle", location, "other", outcome).refused("no call 'other'")
    assert cli("ledger", "settle", location, call["id"], outcome).status == 0
    cli("ledger", "settle", location, call["id"], "failed").refused("settled already")
    assert cli("ledger", "list", location).out == "Every call is settled.\n"
    assert resume()
    assert pays(store, 41) is (outcome == "failed")


@pytest.mark.parametrize("window", [None, 1000])
def test_a_call_that_ends_overrules_a_person_who_settled_it_too_soon(store, window):
    guard, pay = guarded(store, Limit(total="amount", at_most=100, scope="all", window=window))
    with guard.session("s"):
        pay(60, lambda: anyio.run(store.settle, next(store.calls()).id, "failed"))
        assert [runs(pay, 41), runs(pay, 40)] == [False, True]


@pytest.mark.slow
@one_loop
async def test_a_killed_runs_effects_count(store, killed):
    killed("tracker", "in")
    tracker, pay = tracked()
    ran = []

    def agent(task):
        ran.extend(runs(pay, amount) for amount in (60, 40))
        return {"paid": 1}

    await store.resume("r", agent, coverage=tracker, max_cycles=1)
    assert ran == [False, True]


@pytest.mark.parametrize("first_in_store", [False, True])
async def test_a_floor_is_met_by_effects_from_before_a_resume(store, first_in_store):
    tracker, pay = tracked(">=")

    def agent(task):
        pay(49 + task.cycle)
        return {"paid": task.cycle - 1}

    options = {"coverage": tracker, "store": store if first_in_store else None, "max_cycles": 1}
    first = await invariant.run("require paid is above 0", agent, **options)
    assert await invariant.resume(
        first.checkpoint, agent, coverage=tracker, store=store, more_cycles=1
    )
    assert not await invariant.run(
        "require paid is 0", agent, coverage=tracker, store=store, max_cycles=1
    )


@one_loop
@pytest.mark.parametrize("idle", [0, 4000])
async def test_a_checkpoint_from_before_a_cancelled_cycle_knows_its_calls(open_store, later, idle):
    limit, reports = Limit(total="amount", at_most=100, scope="session"), []
    guard, pay = guarded(open_store(), limit)

    async def agent(task):
        pay(10 if task.cycle == 1 else 50)
        if task.cycle == 2:
            scope.cancel()
        return {"paid": 0}

    with anyio.CancelScope() as scope:
        await invariant.run(HONEST, agent, guard=guard, on_cycle=reports.append)
    later(idle)
    guard, pay = guarded(open_store(), limit)

    def again(task):
        return {"paid": 60 + sum(amount for amount in (41, 40) if runs(pay, amount))}

    result = await invariant.resume(reports[0].checkpoint, again, guard=guard)
    assert (result.converged, result.answer) == (True, {"paid": 100})


@one_loop
async def test_a_worker_that_lost_its_lease_makes_no_call(store, sql):
    guard, pay = guarded(store)

    async def overtaken(task):
        sql("UPDATE invariant_runs SET lease = 'another'")
        with pytest.raises(EffectBlocked, match="taken over"):
            pay(1)
        return {"paid": 0}

    with pytest.raises(invariant.StoreError) as raised:
        await invariant.run(HONEST, overtaken, guard=guard, store=store, max_cycles=1)
    assert (raised.value.result.error, list(store.calls())) == (None, [])


def test_pruning_keeps_what_limits_and_people_need(store, later, sql):
    limits = [
        shop.CAP,
        Limit(total="amount", at_most=100, scope="all", window=100_000),
        Limit(total="amount", at_most=100, scope="all", window=10),
        Limit(total="amount", at_most=100, scope="session"),
    ]
    guard = Guard(store=store)
    pay = guard.tool(limits=limits, name="pay")(lambda amount, then=lambda: None: then())
    with guard.session("old"), pytest.raises(ZeroDivisionError):
        pay(60)
        pay(1, lambda: 1 / 0)
    later(5000)
    with guard.session("live"):
        pay(10)
    anyio.run(store.prune, 0)
    assert [(call.session, call.outcome) for call in store.calls()] == [
        ("old", "unknown"),
        ("live", "succeeded"),
    ]
    with guard.session("old"), pytest.raises(EffectBlocked) as blocked:
        pay(40)
    assert blocked.value.invariant_ids == tuple(str(limits[n]) for n in (0, 1, 3))


def test_the_command_makes_no_store(cli):
    cli("ledger", "list", "typo.db").refused("no store at")
    with closing(invariant.Store(cli.folder / "runs.db")) as store:
        pays(store, 1, session="\x1b[2J")
    assert "\x1b" not in cli("ledger", "list", "runs.db", "--all").out


def test_a_session_without_calls_is_known_to_every_guard_on_the_store(open_store):
    first, second = Guard(store=open_store()), Guard(store=open_store())
    assert [second.has_session("s"), second.has_session("s")] == [False, False]
    with first.session("s"):
        assert second.has_session("s")
    assert not second.has_session("t")


def test_a_session_is_known_after_its_process_has_ended(location, store):
    code = """
import sys, liminate_invariant as invariant
guard = invariant.Guard(store=invariant.Store(sys.argv[1]))
with guard.session("s"):
    pass
"""
    subprocess.run([*with_package(), "-c", code, location], check=True)
    assert Guard(store=store).has_session("s")


def test_only_a_session_that_had_calls_expires(open_store, later):
    first = open_store()
    pays(first, 1, "busy")
    with Guard(store=first).session("quiet"):
        first.close()
    later(10_000)
    second = open_store()
    guard = Guard(store=second)
    with guard.session("busy"), guard.session("quiet"):
        second.close()
        assert guard._state.ledger.expired("busy")
        assert not guard._state.ledger.expired("quiet")


def test_a_child_that_is_forked_just_after_a_session_can_use_the_store(location):
    code = """
import os, sys, liminate_invariant as invariant
guard = invariant.Guard(store=invariant.Store(sys.argv[1], timeout=5))
pay = guard.tool(name="pay")(lambda: None)
with guard.session("parent"):
    pass
if not os.fork():
    with guard.session("child"):
        pay()
    os._exit(0)
sys.exit(bool(os.wait()[1]))
"""
    subprocess.run([*with_package(), "-c", code, location], check=True, timeout=60)
