"""A stored cap holds through idleness, pruning, resumes, changes to its limit and other workers."""

import subprocess
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant import EffectBlocked, Guard, Limit
from tests.forks.python import with_package
from tests.stores.shop import HONEST, guarded, pays, runs

DAY = 86_400
IN_A_SESSION = Limit(total="amount", at_most=100, scope="session")
ORDER = uuid.UUID("12345678-9abc-4def-8123-456789abcdef")
on_postgres = pytest.mark.parametrize("location", ["postgres"], indirect=True)


@pytest.mark.parametrize("pruning", [False, True])
def test_a_session_that_is_idle_three_times_pays_its_cap_once(store, later, pruning):
    paid = []
    for _ in range(3):
        paid.append(pays(store, 100, limit=IN_A_SESSION))
        later(61 * 60)
        if pruning:
            anyio.run(store.prune, 0)
    assert paid == [True, False, False]


@pytest.mark.parametrize("pruning", [False, True])
def test_a_session_that_lost_calls_does_not_verify_even_after_later_ones(store, later, pruning):
    assert pays(store, 60)
    later(61 * 60)
    if pruning:
        anyio.run(store.prune, 0)
    for paid in (0, 5):
        rule = f"require sum amount of pay-calls is {paid}"
        result = invariant.verify_sync(rule, guard=guarded(store)[0], session="s")
        assert "expired" in result.error.message
        assert pays(store, 5)


PAYER = """
import sys, liminate_invariant as invariant
from tests.stores.shop import guarded, runs
guard, pay = guarded(None)
agent = lambda task: print(runs(pay, 60)) or {"x": 1}
store = invariant.Store(sys.argv[1])
invariant.run_sync("require x is 1", agent, guard=guard, store=store, max_cycles=1)
"""


@pytest.mark.slow
def test_two_processes_with_only_a_runs_store_share_a_cap_over_all_sessions(location, request):
    command = [*with_package(), "-c", PAYER, location]
    options = {"stdout": subprocess.PIPE, "text": True, "cwd": request.config.rootpath}
    with subprocess.Popen(command, **options) as one, subprocess.Popen(command, **options) as other:
        assert sorted([one.stdout.read(), other.stdout.read()]) == ["False\n", "True\n"]


def resumed(checkpoint, guard, pay, amounts):
    """Those of the amounts that a further cycle pays."""
    paid = []

    def agent(task):
        paid.extend(amount for amount in amounts if runs(pay, amount))
        return {"paid": 0}

    anyio.run(lambda: invariant.resume(checkpoint, agent, guard=guard, more_cycles=1))
    return paid


def first_cycle(guard, pay):
    agent = lambda task: pay(30) or {"paid": 0}  # noqa: E731
    return invariant.run_sync(HONEST, agent, guard=guard, max_cycles=1).checkpoint


@pytest.mark.parametrize("pruning", [False, True])
@pytest.mark.parametrize("scope", ["session", "all"])
def test_a_checkpoint_that_is_resumed_twice_spends_its_cap_once(store, later, scope, pruning):
    limit = Limit(total="amount", at_most=100, scope=scope)
    checkpoint = first_cycle(*guarded(store, limit))
    for amounts, paid in [([71, 60], [60]), ([11, 10], [10])]:
        if pruning:
            later(DAY)
            anyio.run(store.prune, 0)
            assert not list(store.calls())
        assert resumed(checkpoint, *guarded(store, limit), amounts) == paid


def test_in_memory_the_second_resume_of_a_checkpoint_is_refused():
    guard, pay = guarded(None, IN_A_SESSION)
    checkpoint = first_cycle(guard, pay)
    assert resumed(checkpoint, guard, pay, [71, 70]) == [70]
    with pytest.raises(invariant.CheckpointError, match="since this checkpoint"):
        resumed(checkpoint, guard, pay, [69])


def within(days):
    return Limit(total="amount", at_most=100, scope="all", window=days * DAY)


def test_a_window_that_is_changed_from_a_day_to_a_week_counts_the_weeks_calls(store, later):
    for wait, amount in [(6, 100), (2, 40), (0, 30)]:
        assert pays(store, amount, limit=within(1))
        later(wait * DAY)
    assert [pays(store, amount, limit=within(7)) for amount in (31, 30, 1)] == [False, True, False]
    later(5.5 * DAY)
    assert [pays(store, amount, limit=within(7)) for amount in (41, 40)] == [False, True]


def test_a_limit_that_is_put_back_counts_the_calls_in_between(store, later):
    for days in (1, 7, 1, 7):
        assert pays(store, 20, limit=within(days))
        later(100)
    assert [pays(store, amount, limit=within(1)) for amount in (21, 20)] == [False, True]


def test_a_call_that_was_counted_again_gives_its_room_back_when_it_fails(store):
    guard, pay = guarded(store, within(1))
    with guard.session("s"), pytest.raises(ZeroDivisionError):
        pay(60, lambda: 1 / 0)
    assert not pays(store, 41, limit=within(7))
    anyio.run(store.settle, next(store.calls()).id, "failed")
    assert pays(store, 100, limit=within(7))


def test_workers_that_start_at_once_count_earlier_calls_once(open_store):
    assert all(pays(open_store(), 20, limit=within(1)) for _ in range(3))
    start = threading.Barrier(6)

    def work(store):
        start.wait()
        return pays(store, 10, limit=within(7))

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(work, [open_store() for _ in range(6)])) == 4


def in_a_new_worker(store, tool, session, *arguments, **rule):
    guard = Guard(store=store)
    call = guard.tool(name=tool, **rule)(lambda order, amount: None)
    with guard.session(session):
        return runs(call, *arguments)


@pytest.mark.parametrize("spellings", [("#W123", "W123"), (ORDER, ORDER.hex)])
def test_two_spellings_of_one_thing_share_a_cap(store, spellings):
    limits = [Limit(total="amount", at_most=100, per="order", scope="all")]
    ran = [in_a_new_worker(store, "refund", "s", one, 60, limits=limits) for one in spellings]
    assert ran == [True, False]


def test_two_chats_cannot_refund_more_than_the_orders_total(open_store):
    rule = {
        "limits": [Limit(total="amount", at_most="total of found", per="order", scope="all")],
        "facts": lambda order: {"found": {"total": 90}},
    }

    def refunds(chat):
        return in_a_new_worker(open_store(), "refund", chat, "W1", 50, **rule)

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(refunds, ["one", "other"])) == [False, True]


def test_tools_share_a_named_limit_which_counts_calls_from_before_it_had_a_name(store):
    assert in_a_new_worker(store, "refund", "s", "W1", 60, limits=[within(1)])
    limits = [Limit(total="amount", at_most=100, scope="all", name="goodwill")]
    guard = Guard(store=store)
    refund = guard.tool(name="refund", limits=limits)(lambda order, amount: None)
    credit = guard.tool(name="credit", limits=limits)(lambda amount: None)
    with guard.session("t"):
        assert [runs(credit, 41), runs(credit, 30), runs(refund, "W2", 11)] == [False, True, False]
    assert in_a_new_worker(store, "voucher", "u", "W3", 10, limits=limits)
    assert not in_a_new_worker(store, "voucher", "u", "W3", 1, limits=limits)


# Turns

CANCELLER = """
import pathlib, sys, liminate_invariant as invariant
store, status = invariant.Store(sys.argv[1]), pathlib.Path(sys.argv[2])
guard = invariant.Guard(store=store)
@guard.tool('require status is "pending"', facts=lambda order: {"status": status.read_text()})
def cancel(order):
    store.close()
    print("cancelling", flush=True)
    sys.stdin.read()
    status.write_text("cancelled")
with guard.session("one"):
    cancel("#W1")
"""


def ship_while_another_process_cancels(location, status, store):
    status.write_text("pending")
    guard = Guard(store=store)
    facts = lambda order: {"status": status.read_text()}  # noqa: E731
    ship = guard.tool('require status is "pending"', facts=facts, name="ship")(lambda order: None)
    command = [*with_package(), "-c", CANCELLER, location, status]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as other, guard.session("other"):
        assert other.stdout.readline()
        ship("W2")
        threading.Timer(0.8, other.stdin.close).start()
        with pytest.raises(EffectBlocked, match="cancelled"):
            ship("W1")


@pytest.mark.slow
def test_an_order_is_not_shipped_while_a_process_that_closed_its_store_cancels_it(
    location, store, tmp_path
):
    ship_while_another_process_cancels(location, tmp_path / "status", store)


@pytest.mark.slow
@on_postgres
def test_a_turn_outlasts_the_servers_timeouts_for_idle_connections(location, store, tmp_path):
    impatient = f"{location}%20-cidle_session_timeout%3D300"
    ship_while_another_process_cancels(impatient, tmp_path / "status", store)


@on_postgres
def test_a_turn_is_one_transaction_so_that_a_pooler_keeps_its_connection(store, sql):
    holders = (
        "SELECT state FROM pg_stat_activity JOIN pg_locks USING (pid) WHERE locktype = 'advisory'"
    )
    guard = Guard(store=store)
    tool = guard.tool("require ok is 1", facts=lambda: {"ok": 1}, name="x")(lambda: sql(holders))
    with guard.session("s"):
        assert tool() == [("idle in transaction",)]
    assert not sql(holders)
    assert not sql("SELECT pid FROM pg_stat_activity WHERE state = 'idle in transaction'")


@on_postgres
def test_a_turn_is_taken_after_its_idle_connection_was_closed(location):
    store = invariant.Store(f"{location}%20-cidle_session_timeout%3D100")
    guard = Guard(store=store)
    tool = guard.tool("require ok is 1", facts=lambda: {"ok": 1}, name="x")(lambda: None)
    with guard.session("s"):
        tool()
        time.sleep(0.3)
        tool()
    store.close()
