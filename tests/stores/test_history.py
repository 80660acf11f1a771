"""The earlier calls that a facts function gets."""

import copy
import subprocess
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant import EffectBlocked, Guard
from tests.forks.python import with_package
from tests.stores.shop import guarded, runs

SECRET = "hunter2-hunter2"


def reader(guard):
    """A function that gives the list which a facts function gets."""
    seen = []

    def facts(calls):
        seen.append(calls)
        return {"ok": 1}

    look = guard.tool("require ok is 1", facts=facts, name="look")(lambda: None)
    return lambda: look() or seen.pop()


def payments(calls):
    return [(call.arguments["amount"], call.outcome) for call in calls if call.tool == "pay"]


def test_calls_are_a_list_that_later_calls_and_its_reader_leave_as_it_is():
    guard = Guard()
    read, pay = reader(guard), guard.tool(name="pay")(lambda amount: None)
    with guard.session("s"):
        empty = read()
        pay(1)
        calls = read()
        pay(2)
        assert not empty and empty == []
        look, paid = calls
        assert len(calls) == 2
        assert calls[-1] == paid
        assert calls[-5:] == calls
        assert calls[::-1] == [paid, look]
        assert [*reversed(calls)] == [paid, look]
        assert calls + [look] == [look] + calls[1:] + [look] == [look, paid, look]  # noqa: RUF005
        assert paid in calls
        assert calls.index(paid) == 1
        assert copy.copy(calls) == [look, paid]
        with pytest.raises(IndexError):
            calls[2]
        calls.clear()
        assert payments(read()) == [(1, "succeeded"), (2, "succeeded")]


def test_calls_can_be_a_fact():
    guard = Guard()
    once = guard.tool("require count made is 0", facts=lambda calls: {"made": calls}, name="x")
    tool = once(lambda: None)
    with guard.session("s"):
        assert [runs(tool), runs(tool)] == [True, False]


def test_a_call_is_seen_as_it_ends_or_is_settled_by_hand(open_store):
    guard, (other, pay) = Guard(store=open_store()), guarded(store := open_store())
    read, seen = reader(guard), []
    with guard.session("s"), other.session("s"):
        pay(1, lambda: seen.append(payments(read())))
        with pytest.raises(ZeroDivisionError):
            pay(2, lambda: 1 / 0)
        seen.append(payments(read()))
        anyio.run(store.settle, next(store.calls(outcome="unknown")).id, "failed")
        seen.append(payments(read()))
    assert seen == [
        [(1, "unknown")],
        [(1, "succeeded"), (2, "unknown")],
        [(1, "succeeded"), (2, "failed")],
    ]


@pytest.mark.parametrize("stored", [True, False])
def test_a_call_that_pauses_is_forgotten(store, stored):
    approval = pytest.importorskip("pydantic_ai").ApprovalRequired
    guard = Guard(store=store if stored else None)
    read, pay = reader(guard), guard.tool(name="pay")(lambda amount, then: then())

    def pause():
        assert payments(read()) == [(1, "unknown")]
        raise approval

    with guard.session("s"):
        with pytest.raises(approval):
            pay(1, pause)
        pay(2, list)
        assert payments(read()) == [(2, "succeeded")]


def test_no_call_is_missed_while_several_workers_add_to_a_session(open_store):
    def work(store):
        guard = Guard(store=store)
        pay = guard.tool(name="pay")(lambda amount: None)
        with guard.session("s"):
            for amount in range(25):
                pay(amount)

    guard = Guard(store=open_store())
    read = reader(guard)
    with guard.session("s"), ThreadPoolExecutor(4) as pool:
        workers = [pool.submit(work, open_store()) for _ in range(4)]
        while not all(worker.done() for worker in workers):
            read()
        assert [outcome for _, outcome in payments(read())] == ["succeeded"] * 100


def test_old_calls_are_not_read_again(store, sql):
    guard, pay = guarded(store)
    read = reader(guard)
    with guard.session("s"):
        pay(1)
        read()
        sql("UPDATE invariant_calls SET record = 'unreadable' WHERE number = 1")
        pay(2)
        assert payments(read()) == [(1, "succeeded"), (2, "succeeded")]


def log_in(store, **options):
    guard = Guard(store=store)
    tool = guard.tool(name="log_in")(lambda password: None)
    agent = lambda task: tool(SECRET) or {"x": 1}  # noqa: E731
    assert invariant.run_sync("require x is 1", agent, guard=guard, session="s", **options)


def log_in_elsewhere(location, folder, options):
    code = (
        "import sys, liminate_invariant as i; from tests.stores.test_history import *; "
        f"log_in(i.Store(sys.argv[1]), {options})"
    )
    subprocess.run([*with_package(), "-c", code, location], check=True, cwd=folder)


@pytest.mark.parametrize("options", [{}, {"mask": [SECRET]}])
def test_facts_get_the_real_values_of_masked_calls_from_their_own_process(store, options):
    log_in(store, **options)
    assert SECRET not in str(list(store.calls()))
    guard = Guard(store=store)
    with guard.session("s"):
        assert reader(guard)()[0].arguments == {"password": SECRET}


@pytest.mark.slow
def test_only_an_explicit_mask_on_a_call_from_another_process_blocks(location, store, request):
    guard = Guard(store=store)
    read = reader(guard)
    with guard.session("s"):
        log_in_elsewhere(location, request.config.rootpath, "mask=['something else']")
        assert [call.arguments for call in read()] == [{"password": "***"}]
        log_in_elsewhere(location, request.config.rootpath, "mask=[SECRET]")
        with pytest.raises(EffectBlocked, match="facts could not be looked up"):
            read()
