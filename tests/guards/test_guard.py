"""A `Guard` on its own: contracts, limits, sessions and shadow mode."""

import asyncio
import contextlib
import contextvars
import inspect
import logging
import multiprocessing
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal

import anyio
import pytest

from liminate_invariant import (
    Contract,
    ContractError,
    EffectBlocked,
    Guard,
    Hidden,
    InvariantError,
    Limit,
    OptionError,
    Store,
)

PENDING = 'require status of order is "pending"'
CAP = Limit(total="amount", at_most=100, per="customer_id", scope="session")


def runs(tool, *args, **kwargs):
    try:
        tool(*args, **kwargs)
    except EffectBlocked:
        return False
    return True


def refunder(guard, **rule):
    paid = []

    @guard.tool(**rule)
    def refund(customer_id=None, amount=None, then=lambda: None):
        paid.append(amount)
        return then()

    return refund, paid


@pytest.fixture(
    params=["memory", *(pytest.param(on, marks=pytest.mark.slow) for on in ("sqlite", "postgres"))]
)
def guard(request, locate):
    with contextlib.ExitStack() as stack:
        store = None if request.param == "memory" else Store(locate(request.param))
        stack.callback(store.close if store else list)
        guard = Guard(store=store)
        with guard.session("s"):
            yield guard


@pytest.fixture
def clock(monkeypatch):
    now = [0]
    monkeypatch.setattr("liminate_invariant._guards.memory.monotonic", lambda: now[0])
    return now


async def look_up(order_id):
    await anyio.sleep(0)
    return {"order": {"status": order_id}}


@pytest.mark.anyio
@pytest.mark.parametrize("facts", [look_up, lambda order_id: {"order": {"status": order_id}}])
async def test_facts_and_tools_may_each_be_sync_or_async(guard, facts):
    @guard.tool(PENDING, facts=facts)
    def cancel(order_id: str, reason: str = ""):
        return "done"

    @guard.tool(PENDING, facts=facts)
    async def stop(order_id):
        return "done"

    assert (cancel("pending"), await stop(order_id="pending")) == ("done", "done")
    assert str(inspect.signature(cancel)) == "(order_id: str, reason: str = '')"
    assert not runs(cancel, "shipped")
    with pytest.raises(EffectBlocked, match=r'stop was blocked.*"shipped"') as caught:
        await stop("shipped")
    assert (caught.value.surface, caught.value.invariant_ids) == ("stop", (PENDING,))


@pytest.mark.parametrize(
    ("facts", "reason"),
    [
        (lambda: {}["o1"], "could not be looked up.$"),
        (lambda: None, "could not be looked up.$"),
        (lambda: {"other": 1}, "No value was given for order"),
        (lambda: {"order": None}, "order is null"),
        (lambda: {"order": Hidden({"status": "secret"})}, "not shown"),
    ],
)
def test_a_lookup_that_does_not_bear_the_call_out_blocks_it(guard, facts, reason):
    with pytest.raises(EffectBlocked, match=reason) as caught:
        guard.tool(PENDING, facts=facts, name="cancel")(lambda: pytest.fail("ran"))()
    assert "secret" not in str(caught.value)


def test_an_argument_cannot_stand_in_for_a_fact(guard):
    tool = guard.tool("require approved is true", facts=lambda: {"approved": False})(lambda **k: 1)
    assert not runs(tool, approved=True)
    assert not runs(tool, Approved=True)


@pytest.mark.parametrize("text", ["done", "Done", "done.", "do\u200bne"])
def test_a_near_miss_does_not_pass_a_ban(guard, text):
    assert not runs(guard.tool('forbid status is "done"')(lambda status: 1), text)


def test_an_unquoted_word_is_the_argument_of_that_name(guard):
    fly = guard.tool("forbid origin is destination")(lambda origin, destination: 1)
    assert (runs(fly, "JFK", "JFK"), runs(fly, "JFK", "LAX")) == (False, True)


def test_facts_read_the_sessions_earlier_calls_that_ran(guard):
    seen = []
    search = guard.tool("require n is below 5", name="search")(lambda n: {"hits": 1 // n})
    facts = lambda calls: seen.extend(calls) or {"ok": 1}  # noqa: E731
    for n in (1, 9, 0):
        with contextlib.suppress(EffectBlocked, ZeroDivisionError):
            search(n)
    with guard.session("other"):
        search(2)
    guard.tool("require ok is 1", facts=facts, name="book")(lambda: 1)()
    assert [(c.tool, c.arguments, c.result, c.outcome) for c in seen] == [
        ("search", {"n": 1}, {"hits": 1}, "succeeded"),
        ("search", {"n": 0}, None, "unknown"),
    ]


@pytest.mark.parametrize(
    ("amounts", "paid"),
    [
        ([60, 60, 40, 0.01], [60, 40]),
        ([99.7, 0.1, Decimal("0.2"), 1e-30], [99.7, 0.1, Decimal("0.2")]),
        ([Decimal("100.000000000000000000001"), "100.000000000000000000001"], []),
        ([100, -50, "-50", 50], [100]),
        ([None, float("nan"), Decimal("NaN"), float("inf"), -float("inf"), True, "$5", [1]], []),
        (["60", "60"], ["60"]),
    ],
)
def test_no_amount_opens_a_cap(guard, amounts, paid):
    refund, ran = refunder(guard, limits=[CAP])
    for amount in amounts:
        runs(refund, "c", amount)
    assert ran == paid


@pytest.mark.parametrize(
    ("first", "others"),
    [
        (7, ["7", 7.0, Decimal("7.00"), " 7", "07", "\uff17", None, [7], {"id": 7}, float("nan")]),
        (1, [True]),
        ("W123", ["#W123", "# w123", "W-123"]),
        ("in_progress", ["in progress", "In-Progress.", "inProgress", "\x1b[1min progress\x1b[0m"]),
        ("6f9619ff-8b86-d011-b42d-00c04fc964ff", ["6F9619FF8B86D011B42D00C04FC964FF"]),
        ("Ann", ["ann", "Ann ", "A\u200bnn"]),
    ],
)
def test_no_other_form_of_a_per_value_opens_a_cap(guard, first, others):
    refund, _ = refunder(guard, limits=[CAP])
    assert runs(refund, first, 100)
    assert [other for other in others if runs(refund, other, 1)] == []
    assert runs(refund, "someone else", 100)


@pytest.mark.parametrize(("scope", "ran"), [("session", [1, 0, 1, 0]), ("all", [1, 0, 0, 0])])
def test_a_count_in_its_scope(guard, scope, ran):
    refund, _ = refunder(guard, limits=[Limit(at_most=1, scope=scope)])
    if scope == "all" and guard._state.store is None:
        with pytest.raises(OptionError, match="store"):
            refund()
        return
    found = []
    for session in "aaba":
        with guard.session(session):
            found.append(runs(refund))
    assert found == ran


def test_a_blocked_call_takes_from_no_limit(guard):
    refund, _ = refunder(guard, limits=[Limit(at_most=2, scope="session"), CAP])
    assert [runs(refund, "c", n) for n in (500, 500, 1, 2, 3)] == [False, False, True, True, False]


def test_a_window_slides(clock):
    guard = Guard(session_timeout=5)
    limit = Limit(total="amount", at_most=100, scope="session", window=timedelta(minutes=1))
    refund, _ = refunder(guard, limits=[limit])
    for clock[0], amount, ran in [(0, 60, 1), (30, 40, 1), (59, 1, 0), (60, 61, 0), (61, 60, 1)]:
        with guard.session("s"):
            assert runs(refund, "c", amount) == ran


def test_an_idle_session_is_forgotten_but_not_its_totals(clock):
    guard = Guard(session_timeout=10)
    log_in = guard.tool(name="log_in")(lambda: 1)
    refund, _ = refunder(guard, limits=[CAP], after="log_in")
    with guard.session("s"):
        log_in()
        clock[0] = 100  # An open session is not idle.
        assert runs(refund, "c", 60)
    for clock[0] in (109, 118):
        with guard.session("s"):
            pass
    with guard.session("s"):
        assert runs(refund, "c", 1)
    clock[0] = 200
    with guard.session("s"):
        assert not runs(refund, "c", 1)
        log_in()
        assert (runs(refund, "c", 40), runs(refund, "c", 39)) == (False, True)


def test_after_wants_a_success_for_the_same_value_in_this_session(guard):
    @guard.tool(failed_if=lambda result: result == "no")
    def authenticate(customer_id, answer=lambda: "yes"):
        return answer()

    refund, _ = refunder(guard, after={"authenticate": "customer_id"})
    authenticate("ann")
    authenticate(1)
    authenticate(None)
    authenticate("refused", lambda: "no")
    authenticate("waiting", Future)
    with pytest.raises(ZeroDivisionError):
        authenticate("raised", lambda: 1 / 0)
    asked = ["ann", 1, "Ann", "bob", True, "1", None, "refused", "waiting", "raised"]
    assert [who for who in asked if runs(refund, who)] == ["ann", 1]
    with guard.session("other"), pytest.raises(EffectBlocked, match=r'authenticate for.*"ann"'):
        refund("ann")


@pytest.mark.parametrize("window", [None, 60])
@pytest.mark.parametrize(
    ("then", "room"), [(lambda: {"error": 1}, True), (lambda: 1 / 0, False), (lambda: 5, False)]
)
def test_only_a_call_that_is_known_to_have_failed_gives_its_room_back(guard, then, room, window):
    limit = Limit(total="amount", at_most=100, scope="session", window=window)
    refund, _ = refunder(guard, limits=[limit], failed_if=lambda result: "error" in result)
    with contextlib.suppress(ZeroDivisionError):
        refund("c", 100, then)
    assert runs(refund, "c", 100) is room


def test_a_failed_if_that_gives_a_coroutine_gives_no_room_back(guard):
    refund, _ = refunder(guard, limits=[CAP], failed_if=lambda result: look_up(result))
    assert [runs(refund, "c", 100) for _ in range(2)] == [True, False]


@pytest.mark.parametrize("facts_read_it", [False, True])
def test_an_argument_that_changes_while_the_call_waits_is_not_judged_as_it_was(facts_read_it):
    guard, mine = Guard(), {"amount": 1}

    def facts(order=None):
        found = {"ok": mine["amount"] < 10}
        mine["amount"] = 999
        return found

    contract = "require ok is true" + "\nrequire amount of order is below 10" * (not facts_read_it)
    pay = guard.tool(contract, facts=facts if facts_read_it else lambda: facts())(lambda order: 0)
    with guard.session("s"), pytest.raises(EffectBlocked, match=r"changed|999"):
        pay(mine)


def test_cls_is_an_argument_unless_it_is_a_class(guard):
    book = guard.tool('require cls is "economy"')(lambda cls: None)
    assert (runs(book, "economy"), runs(book, "business")) == (True, False)


def widest_cap(guard):
    """The limit, and how many sessions share it."""
    return (replace(CAP, scope="all"), 7) if guard._state.store else (CAP, 1)


def test_racing_threads_move_exactly_the_cap(guard):
    cap, sessions = widest_cap(guard)
    refund, paid = refunder(guard, limits=[cap])

    def attempt(n):
        with guard.session(str(n % sessions)):
            runs(refund, "c", 1, lambda: time.sleep(0))

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(attempt, range(500)))
    assert sum(paid) == 100


@pytest.mark.anyio
async def test_racing_tasks_that_are_cancelled_move_exactly_the_cap(guard):
    paid, (cap, sessions) = [], widest_cap(guard)

    @guard.tool(limits=[cap])
    async def refund(customer_id, amount):
        paid.append(amount)
        await anyio.sleep(0.002)

    async def attempt(n):
        patience = 0.001 if n % 2 else 60
        unless_blocked = contextlib.suppress(EffectBlocked)
        with guard.session(str(n % sessions)), anyio.move_on_after(patience), unless_blocked:
            await refund("c", 10)

    async with anyio.create_task_group() as group:
        for n in range(100):
            group.start_soon(attempt, n)
    assert sum(paid) == 100


@pytest.mark.anyio
async def test_parallel_cancels_in_tasks_and_threads_do_not_both_see_pending(guard):
    order, done = {"status": "pending"}, []
    guard.rule("cancel", PENDING, facts=lambda: {"order": dict(order)})

    @guard.tool(name="cancel")
    def in_thread():
        time.sleep(0.01)
        done.append(order.update(status="cancelled"))

    @guard.tool(name="cancel")
    async def in_task():
        await anyio.sleep(0.01)
        done.append(order.update(status="cancelled"))

    async def attempt():
        with contextlib.suppress(EffectBlocked):
            await in_task()

    async with anyio.create_task_group() as group:
        for _ in range(4):
            group.start_soon(anyio.to_thread.run_sync, runs, in_thread)
            group.start_soon(attempt)
    assert len(done) == 1


def test_a_call_that_cannot_wait_for_the_one_ahead_is_blocked(guard):
    guard.rule("cancel", "require ok is 1", facts=lambda: {"ok": 1})
    cancel = guard.tool(name="cancel")(lambda then=lambda: 1: then())
    assert cancel(lambda: runs(cancel)) is False
    future = cancel(Future)
    assert not runs(cancel)
    future.set_result(1)

    async def main():
        waiting = asyncio.create_task(guard.tool(name="cancel")(asyncio.sleep)(0.01))
        await asyncio.sleep(0)
        assert not runs(cancel)
        await waiting
        later = cancel(lambda: asyncio.sleep(0, "slept"))
        assert not runs(cancel)
        assert (await later, runs(cancel)) == ("slept", True)

    asyncio.run(main())


@pytest.mark.anyio
async def test_a_slow_ledger_stays_off_the_event_loop_and_a_broken_one_blocks(guard):
    threads, ledger = set(), guard._state.ledger

    class Slow:
        blocking = True

        def __getattr__(self, name):
            if name not in ("turn", "workers"):  # These wait for nothing.
                threads.add(threading.get_ident())
            return getattr(ledger, name)

    @guard.tool("require ok is 1", facts=lambda calls: {"ok": 1}, limits=[CAP])
    async def refund(customer_id, amount):
        return "paid"

    guard._state.ledger = Slow()
    with guard.session("s"):
        threads.clear()
        assert await refund("c", 60) == "paid"
        assert threads and threading.get_ident() not in threads
        ledger.reserve = None
        with pytest.raises(EffectBlocked, match="ledger cannot be used"):
            await refund("c", 1)


def test_a_call_outside_any_session_does_not_run():
    refund, paid = refunder(Guard())
    with pytest.raises(InvariantError, match="outside any run"):
        refund()
    assert paid == []


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_nor_does_one_in_a_forked_child(guard):
    refund, _ = refunder(guard, limits=[CAP])

    def in_child():
        with guard.session("new"), pytest.raises(InvariantError, match="forked"):
            refund("c", 90)

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join()
    assert child.exitcode == 0


@pytest.mark.parametrize("mode", ["enforce", "shadow"])
def test_each_decision_is_an_event_and_a_log_line_with_its_rule(mode, caplog):
    events = []
    guard = Guard(mode=mode, on_event=events.append)
    refund, paid = refunder(guard, limits=[CAP])
    with caplog.at_level(logging.INFO, "liminate_invariant"), guard.session("s"):
        for amount in (61, 62, "x"):
            runs(refund, "c", amount)
    assert paid == ([61] if mode == "enforce" else [61, 62, "x"])
    assert [(e.allowed, e.rules, e.session) for e in events] == [
        (allowed, [str(CAP)], "s") for allowed in (True, False, False)
    ]
    assert "would make 123" in events[1].breaches[0].message
    assert [(r.levelname, r.invariant["rules"], r.invariant["mode"]) for r in caplog.records] == [
        (level, [str(CAP)], mode) for level in ("INFO", "WARNING", "WARNING")
    ]
    assert "would make" not in caplog.text


def test_shadow_mode_lets_everything_run():
    guard = Guard(mode="shadow", on_event=lambda event: 1 / 0)
    tool = guard.tool(PENDING, facts=lambda: 1 / 0)(lambda: "ran")
    assert contextvars.Context().run(tool) == "ran"


def test_a_rule_and_its_tool_may_be_declared_apart_in_either_order(guard):
    early = guard.tool(name="pay")(lambda amount: 1)
    guard.rule("pay", "require amount is below 5", limits=[Limit(at_most=2, scope="session")])
    late = guard.tool(name="pay")(early)
    assert [runs(late, 9), runs(early, 9), runs(late, 1), runs(early, 1)] == [0, 0, 1, 1]
    assert guard.tools == ["pay"]


def test_a_tool_that_is_defined_for_each_request_keeps_its_own_facts_and_shares_limits(guard):
    def make(ok):
        rule = {"facts": lambda: {"ok": ok}, "limits": [Limit(at_most=1, scope="session")]}
        return guard.tool("require ok is 1", **rule)(lambda: 1)

    assert [runs(tool) for tool in [make(0), make(1), make(1)]] == [False, True, False]


def test_a_frameworks_context_reaches_facts_but_is_not_recorded(guard):
    @dataclass
    class RunContext:
        key: str

    seen = []
    facts = lambda ctx, calls: seen.extend(calls) or {"key": ctx.key}  # noqa: E731
    tool = guard.tool('require key is "k"', facts=facts)(lambda ctx, n: 1)
    assert runs(tool, RunContext("k"), 1) and runs(tool, RunContext("k"), 2)
    assert [call.arguments for call in seen] == [{"n": 1}]


def pay(customer_id, amount): ...


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda g: g.tool("require amuont is 1")(pay), "Did you mean 'amount'"),
        (lambda g: g.tool("require amount is pending")(pay), "not quoted"),
        (lambda g: g.rule("pay", Contract("require status is pending")), "not quoted"),
        (lambda g: g.tool(PENDING, facts=lambda order_id: {})(pay), "facts needs order_id"),
        (lambda g: g.tool(limits=[Limit(at_most=1, per="who", scope="all")])(pay), "needs who"),
        (lambda g: g.tool(after={"log_in": "who"})(pay), "needs who"),
        (lambda g: (g.tool(after="log_in")(pay), g.session("s")), "no tool of this guard"),
        (lambda g: (g.tool(pay), g.rule("x", after={"pay": "who"}), g.session("s")), "needs who"),
        (lambda g: (g.tool(pay), g.rule("pay", "require who is 1")), "needs who"),
        (lambda g: (g.rule("pay", PENDING), g.rule("pay", limits=[CAP])), "another rule"),
        (lambda g: g.tool(facts=dict)(pay), "none is given"),
        (lambda g: g.tool(failed_if=look_up)(pay), "sync function"),
        (lambda g: g.tool(limits=[5])(pay), "list of Limit"),
        (lambda g: g.tool()(lambda: (yield)), "no generator"),
        (lambda g: g.session(None), "some text"),
        (lambda g: Guard(mode="watch"), "shadow"),
        (lambda g: Limit(at_most=1, scope="run"), "scope must"),
        (lambda g: Limit(at_most=float("nan"), total="a", scope="all"), "at_most must"),
        (lambda g: Limit(at_most=1.5, scope="all"), "whole number"),
        (lambda g: Limit(at_most=1, scope="all", window=0), "window must"),
    ],
)
def test_misuse_is_refused_before_any_call(use, message):
    with pytest.raises((OptionError, ContractError), match=message):
        use(Guard())


def test_a_reason_that_two_rules_share_is_given_once():
    guard = Guard()
    tool = guard.tool("require amount is above 0\nrequire amount is below 9")(lambda amount: None)
    with guard.session("s"), pytest.raises(EffectBlocked) as blocked:
        tool("five")
    assert str(blocked.value).count("five") == 1
