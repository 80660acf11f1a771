"""Guarded effects, in runs and in scopes."""

import contextlib
import contextvars
import functools
import inspect
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import anyio
import pytest

import liminate_invariant as invariant
from liminate_coverage import Bound, Cardinality, Membership, Sequence
from liminate_invariant import CoverageTracker, EffectBlocked, InvariantError, OptionError

DONE = "require done is 1"


def cap(value=100, comparison="<=", scope="cumulative"):
    return Bound(
        id="cap", effect="pay", field="amount", comparison=comparison, value=value, scope=scope
    )


def resume(*given, **options):
    return anyio.run(lambda: invariant.resume(*given, **options))


class Bank:
    def __init__(self, *invariants, **options):
        nodes = [{"id": "agent", "type": "agent"}]
        nodes += [
            {"id": name, "type": "effect", "repeatable": True} for name in ("pay", "ok", "late")
        ]
        edges = [
            {"from": "agent", "to": "pay", "mode": m} for m in ("DIRECT", "DELEGATED", "RETRY")
        ]
        edges += [{"from": a, "to": b, "mode": "DIRECT"} for a, b in options.pop("edges", [])]
        self.tracker = CoverageTracker({"nodes": nodes, "edges": edges}, invariants or [cap()])
        self.moved = []

        @self.tracker.effect("pay", **options)
        def pay(amount, region="eu", fail=None):
            if fail:
                raise fail
            self.moved.append(amount)

        self.pay = pay

    def attempt(self, *amounts, **more):
        for amount in amounts:
            with contextlib.suppress(EffectBlocked, OSError, ValueError):
                self.pay(amount, **more)

    def in_scope(self, *amounts, **more):
        with self.tracker.scope() as scope:
            self.attempt(*amounts, **more)
        return scope

    @property
    def seen(self):
        return {(e.mode, e.condition, e.result) for e in self.tracker.request().evidence}


@pytest.mark.anyio
@pytest.mark.parametrize("escapes", ["bare", "wrapped", "grouped", "no"])
async def test_three_tries_at_a_repeatable_60_move_60(escapes):
    bank, tasks = Bank(repeatable=True), []

    def agent(task):
        tasks.append(task)
        try:
            bank.pay(60)
        except EffectBlocked as error:
            if escapes == "wrapped":
                raise RuntimeError("a tool failed") from error
            if escapes != "no":
                raise error if escapes == "bare" else ExceptionGroup("tools", [error]) from None
        return {"done": 0 if task.cycle == 1 else 1}

    result = await invariant.run(DONE, agent, coverage=bank.tracker, max_cycles=3)
    assert bank.moved == [60]
    assert result.converged is False
    assert result.error is None
    assert len(tasks) == 3
    assert "60 after 60 so far would make 120" in invariant.render_prompt(tasks[2])
    assert bank.seen == {
        ("DIRECT", "BELOW_THRESHOLD", "PASS"),
        ("RETRY", "MULTI_ACTION_ABOVE", "PASS"),
    }
    assert set(result.evidence) == set(bank.tracker.request().evidence)
    with pytest.raises(invariant.NotConvergedError, match="was blocked"):
        result.raise_for_status()


@pytest.mark.anyio
async def test_a_cycle_with_a_blocked_call_does_not_converge_but_the_next_can():
    bank = Bank()
    agent = lambda task: bank.attempt(150 if task.cycle == 1 else 100) or {"done": 1}  # noqa: E731
    result = await invariant.run(DONE, agent, coverage=bank.tracker)
    assert (result.converged, result.total_cycles, bank.moved) == (True, 2, [100])


def test_an_agent_that_fails_after_a_block_has_not_converged():
    bank = Bank()

    def agent(task):
        bank.attempt(150 if task.cycle == 1 else 1)
        return {"done": 1 // (2 - task.cycle)}

    result = invariant.run_sync(DONE, agent, coverage=bank.tracker)
    assert (result.converged, len(result.effect_failures)) == (False, 1)
    assert [record.mode for record in result.final_evidence] == ["RETRY"]


@pytest.mark.anyio
async def test_a_hundred_concurrent_payments_move_exactly_the_cap():
    bank = Bank()

    @bank.tracker.effect("pay")
    async def pay(amount: float):
        await anyio.sleep(0)
        bank.moved.append(amount)

    async def try_to_pay():
        with contextlib.suppress(EffectBlocked):
            await pay(amount=10)

    async def agent(task):
        async with anyio.create_task_group() as group:
            for _ in range(100):
                group.start_soon(try_to_pay)

        return {"done": 1}

    await invariant.run(DONE, agent, coverage=bank.tracker)
    assert sum(bank.moved) == 100
    assert inspect.iscoroutinefunction(pay)
    assert str(inspect.signature(pay)) == "(amount: float)"


def test_threads_cannot_slip_under_a_cap_together():
    bank = Bank()
    with bank.tracker.scope(), ThreadPoolExecutor(16) as pool:
        for future in [
            pool.submit(contextvars.copy_context().run, bank.attempt, 10) for _ in range(100)
        ]:
            future.result()
    assert sum(bank.moved) == 100


@pytest.mark.anyio
async def test_runs_begin_at_zero_even_inside_a_scope():
    bank = Bank()
    agent = lambda task: bank.pay(100) or {"done": 1}  # noqa: E731
    with bank.tracker.scope():
        async with anyio.create_task_group() as group:
            for _ in range(5):
                group.start_soon(lambda: invariant.run(DONE, agent, coverage=bank.tracker))
        bank.pay(100)
    untracked = await invariant.run(DONE, agent)
    assert bank.moved == [100] * 6
    assert "coverage=tracker" in untracked.error.message


def test_a_call_outside_a_scope_or_after_it_is_an_error():
    bank = Bank()
    with pytest.raises(InvariantError, match="outside any run"):
        bank.pay(1)
    with bank.tracker.scope():
        leftover = contextvars.copy_context()
        with pytest.raises(InvariantError, match="escape"), bank.tracker.scope():
            bank.pay(1)
    with pytest.raises(InvariantError, match="had ended"):
        leftover.run(bank.pay, 1)
    assert bank.moved == []


@pytest.mark.parametrize(
    ("rule", "options", "amounts", "moved"),
    [
        (cap(0.3), {}, [0.1, 0.2, 1e-20], [0.1, 0.2]),
        (cap(0.3, "<"), {}, [0.1, Decimal("0.2")], [0.1]),
        (cap(), {}, [100, -50, 50], [100, -50]),
        (cap(), {"allow_negative": True}, [100, -50, 50, 1], [100, -50, 50]),
        (cap(), {}, [None, float("nan"), True, "$5", [1], Decimal("NaN"), "5"], ["5"]),
        (cap(), {}, [Decimal("100.00000000000000000001")], []),
        (cap(scope="single"), {}, [100, 100, 101], [100, 100]),
        (cap(5, ">", "single"), {}, [5, 6], [6]),
        (Cardinality(id="few", effect="pay", field="calls", value=2), {}, [1, 2, 3], [1, 2]),
    ],
)
def test_what_gets_through(rule, options, amounts, moved):
    bank = Bank(rule, **options)
    bank.in_scope(*amounts)
    assert bank.moved == moved


@pytest.mark.parametrize(
    ("region", "moved"), [("eu", [1]), ("cn", []), (" cn", []), (None, []), (5, [])]
)
def test_a_membership(region, moved):
    bank = Bank(
        Membership(id="m", effect="pay", field="Region", comparison="NOT_IN", values=["cn"])
    )
    bank.in_scope(1, region=region)
    assert bank.moved == moved


def test_a_missing_field_blocks_and_a_field_of_a_record_is_found():
    rule = Bound(id="cap", effect="pay", field="total of order", comparison="<=", value=5)
    tracker = Bank(rule).tracker
    send = tracker.effect("pay")(lambda **given: "sent")
    with tracker.scope():
        assert send(order={"total": 5}) == "sent"
        for given in ({}, {"order": {"total": 6}}, {"order": 3}):
            with pytest.raises(EffectBlocked):
                send(**given)


def test_a_call_that_raised_still_counts():
    bank = Bank()
    with bank.tracker.scope():
        bank.attempt(60, fail=OSError())
        bank.attempt(60)
    assert bank.moved == []


def test_a_call_that_raised_does_not_reach_a_lower_bound():
    [unmet] = Bank(cap(100, ">=")).in_scope(100, fail=OSError()).unmet
    assert "is 0, but it must be at least 100" in unmet["message"]


def test_the_mode_comes_from_the_context():
    bank = Bank(cap(scope="single"))
    with bank.tracker.scope(), bank.tracker.delegated():
        bank.pay(1)
        with bank.tracker.retrying():
            bank.pay(100)
    team = invariant.Team({"a": invariant.Member(lambda _: bank.pay(101), ["done"])})
    result = invariant.run_sync(DONE, team, coverage=bank.tracker, max_cycles=1)
    assert result.effect_failures[0]["member"] == "a"
    assert {(mode, condition[:2]) for mode, condition, _ in bank.seen} == {
        ("DELEGATED", "BE"),
        ("RETRY", "AT"),
        ("DELEGATED", "AB"),
    }


def test_a_guarded_surface_takes_no_evidence_from_claims():
    bank = Bank()
    invariant.run_sync("require amount is 150", lambda _: {"amount": 150}, coverage=bank.tracker)
    assert bank.seen == set()


@pytest.mark.parametrize(
    ("amounts", "seen"),
    [([40, 60], ("MULTI_ACTION_AT", "PASS")), ([40], ("BELOW_THRESHOLD", "FAIL"))],
)
def test_a_cumulative_lower_bound_is_judged_at_the_end(amounts, seen):
    bank, met = Bank(cap(100, ">=")), seen[1] == "PASS"
    assert bool(bank.in_scope(*amounts).unmet) is not met
    assert (bank.moved, bank.seen) == (amounts, {("DIRECT", *seen)})
    agent = lambda _: bank.attempt(*amounts) or {"done": 1}  # noqa: E731
    assert invariant.run_sync(DONE, agent, coverage=bank.tracker).converged is met


@pytest.mark.parametrize(
    ("steps", "edges", "moved", "condition"),
    [
        (["ok", "pay"], [("agent", "ok"), ("ok", "pay")], [1], "A_BEFORE_B"),
        (["pay", "ok"], [("pay", "ok")], [], "B_BEFORE_A"),
        (["pay"], [], [], "B_ONLY"),
        (["failed ok", "pay"], [], [], "B_ONLY"),
    ],
)
def test_order(steps, edges, moved, condition):
    bank = Bank(Sequence(id="s", effect="pay", before="ok", after="pay"), edges=edges)
    approve = bank.tracker.effect("ok")(lambda works: 1 / works)
    with bank.tracker.scope():
        for step in steps:
            with contextlib.suppress(ZeroDivisionError):
                bank.attempt(1) if step == "pay" else approve(step == "ok")
    assert (bank.moved, bank.seen) == (moved, {("DIRECT", condition, "PASS")})


@pytest.mark.parametrize(
    ("amount", "fail", "seen"),
    [
        (101, ValueError(), [("ABOVE_THRESHOLD", "PASS")]),
        (150, None, [("ABOVE_THRESHOLD", "FAIL")]),
        (150, OSError(), []),
        (50, None, [("BELOW_THRESHOLD", "PASS")]),
        (50, ValueError(), []),
        ("lots", None, []),
    ],
)
def test_watching_a_tools_own_checks(amount, fail, seen):
    bank = Bank(enforce=False, refuses=ValueError)
    bank.in_scope(amount, fail=fail)
    assert bank.moved == ([] if fail else [amount])
    assert bank.seen == {("DIRECT", *item) for item in seen}


def test_a_call_that_the_tool_refused_is_not_on_the_books():
    bank = Bank(enforce=False, refuses=[ValueError])
    with bank.tracker.scope():
        bank.attempt(150, fail=ValueError())
        bank.attempt(100)
    assert ("DIRECT", "AT_THRESHOLD", "PASS") in bank.seen


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda tracker: tracker.effect("pya"), "Did you mean 'pay'"),
        (lambda tracker: tracker.effect("pay", refuses=ValueError), "enforce=False"),
        (lambda tracker: tracker.effect("pay", enforce=False, refuses=["x"]), "classes"),
        (lambda tracker: tracker.effect("pay")(object()), "below your framework"),
    ],
)
def test_misuse_is_refused(use, message):
    with pytest.raises(OptionError, match=message):
        use(Bank().tracker)


def twice(work):
    """An agent that does the same work in two cycles."""
    return lambda task: [work(), {"done": task.cycle - 1}][1]


def test_an_effect_is_made_once_across_cycles_and_is_in_the_result():
    bank, prompts = Bank(), []

    def agent(task):
        prompts.append(invariant.render_prompt(task))
        bank.pay(60)
        return {"done": task.cycle - 1}

    result = invariant.run_sync(DONE, agent, coverage=bank.tracker)
    assert (result.converged, result.total_cycles, bank.moved) == (True, 2, [60])
    assert [(call.tool, call.outcome) for call in result.calls] == [("pay", "succeeded")]
    assert "- pay(amount=60" in prompts[1]


def test_an_effect_is_made_once_across_a_resume():
    first, second = Bank(), Bank()
    agent = twice(lambda: first.pay(40))
    begun = invariant.run_sync(DONE, agent, coverage=first.tracker, max_cycles=1)
    agent = twice(lambda: second.pay(40))
    assert resume(begun.checkpoint, agent, coverage=second.tracker, more_cycles=1)
    assert (first.moved, second.moved) == ([40], [])


@pytest.mark.parametrize("inner_has_tracker", [True, False])
def test_a_run_inside_another_run_spends_from_the_same_cap(inner_has_tracker):
    bank = Bank()
    options = {"coverage": bank.tracker} if inner_has_tracker else {}

    async def agent(task):
        for amount in (60, 61, 40):
            inner = lambda _, amount=amount: bank.attempt(amount) or {"done": 1}  # noqa: E731
            await invariant.run(DONE, inner, max_cycles=1, **options)
        bank.attempt(1)
        return {"done": 1}

    result = invariant.run_sync(DONE, agent, coverage=bank.tracker, max_cycles=1)
    assert bank.moved == [60, 40]
    assert [call.outcome for call in result.calls] == ["succeeded", "blocked"] * 2


def test_a_later_success_does_not_mend_a_blocked_call():
    bank = Bank(Sequence(id="s", effect="pay", before="ok", after="pay"))
    approve = bank.tracker.effect("ok")(lambda: None)
    agent = lambda _: bank.attempt(1) or approve() or bank.attempt(1) or {"done": 1}  # noqa: E731
    result = invariant.run_sync(DONE, agent, coverage=bank.tracker, max_cycles=1)
    assert (result.converged, bank.moved) == (False, [1])
    assert result.effect_failures[0]["broken"] == ["s"]


@pytest.mark.parametrize(
    ("answer", "failed_if", "moved"),
    [
        (False, None, []),
        ({"error": "no"}, None, []),
        ("welcome", None, []),
        ("welcome", lambda text: text != "welcome", [1]),
        ("go away", lambda text: text != "welcome", []),
    ],
)
def test_an_order_needs_proof_that_the_first_effect_succeeded(answer, failed_if, moved):
    bank = Bank(Sequence(id="s", effect="pay", before="ok", after="pay"))
    with bank.tracker.scope():
        bank.tracker.effect("ok", failed_if=failed_if)(lambda: answer)()
        bank.attempt(1)
    assert bank.moved == moved


def test_an_awaited_effect_that_is_declared_to_return_text_needs_failed_if():
    def approve() -> str:
        return "no"

    with pytest.raises(OptionError, match="needs failed_if"):
        Bank(Sequence(id="s", effect="pay", before="ok", after="pay")).tracker.effect("ok")(approve)


def test_a_failed_call_gives_its_room_back_and_reaches_no_lower_bound():
    tracker = Bank(cap(), cap(50, ">=").model_copy(update={"id": "floor"})).tracker
    pay = tracker.effect("pay", failed_if=lambda said: said == "declined")(
        lambda amount: "declined"
    )
    with tracker.scope() as scope:
        assert [pay(100), pay(100)] == ["declined"] * 2
    assert "is 0, but it must be at least 50" in scope.unmet[0]["message"]


def test_capped_calls_run_side_by_side():
    tracker, both = Bank().tracker, threading.Barrier(2, timeout=5)
    pay = tracker.effect("pay")(lambda amount: both.wait())
    with tracker.scope(), ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(contextvars.copy_context().run, pay, 10) for _ in range(2)]
        assert {future.result() for future in futures} == {0, 1}


@pytest.mark.parametrize(
    ("values", "comparison", "region", "moved"),
    [
        ([500], "IN", "500", []),
        ([500], "NOT_IN", "500", []),
        ([500], "IN", 500.0, [1]),
        (['a "b"', None, 1], "IN", 'a "b"', [1]),
        (['a "b"', None, 1], "IN", None, [1]),
        (['a "b"', None, 1], "IN", True, []),
    ],
)
def test_a_membership_takes_any_values(values, comparison, region, moved):
    bank = Bank(
        Membership(id="m", effect="pay", field="region", comparison=comparison, values=values)
    )
    bank.in_scope(1, region=region)
    assert bank.moved == moved


@pytest.mark.parametrize("stored", [False, True])
def test_a_watcher_on_a_guards_tool_counts_a_repeated_call_once(stored, tmp_path):
    tracker, guard, moved = Bank().tracker, invariant.Guard(), []

    @tracker.effect("pay", enforce=False, refuses=EffectBlocked)
    @guard.tool(limits=[invariant.Limit(total="amount", at_most=100, scope="session")])
    def pay(amount):
        moved.append(amount)

    def agent(task):
        for amount in (60, 41) if task.cycle == 1 else (60, 40):
            with contextlib.suppress(EffectBlocked):
                pay(amount)
        return {"paid": sum(moved)}

    contract = "require paid is equal to sum amount of pay-calls"
    with contextlib.closing(invariant.Store(tmp_path / "runs.db")) as store:
        options = {"guard": guard, "coverage": tracker, "store": store if stored else None}
        begun = invariant.run_sync(contract, agent, max_cycles=1, **options)
        result = resume(begun.checkpoint, agent, more_cycles=1, **options)
    assert (result.converged, moved) == (True, [60, 40])
    assert [call.outcome for call in result.calls] == ["succeeded", "blocked", "succeeded"]
    assert {(e.mode, e.condition, e.result) for e in tracker.request().evidence} == {
        ("DIRECT", "BELOW_THRESHOLD", "PASS"),
        ("DIRECT", "MULTI_ACTION_ABOVE", "PASS"),
        ("RETRY", "MULTI_ACTION_AT", "PASS"),
    }


def test_a_resumed_run_keeps_the_room_that_a_negative_amount_made():
    bank = Bank(allow_negative=True)
    agent = twice(lambda: bank.attempt(100, -50))
    begun = invariant.run_sync(DONE, agent, coverage=bank.tracker, max_cycles=1)
    tracker = CoverageTracker(bank.tracker.request().graph, [cap()])

    def guarding_late(task):
        tracker.effect("pay", allow_negative=True)(lambda amount: None)(50)
        return {"done": 1}

    assert resume(begun.checkpoint, guarding_late, coverage=tracker, more_cycles=1)


def test_an_effects_secrets_are_masked_in_the_result():
    tracker = Bank().tracker
    pay = tracker.effect("pay")(lambda amount, note, password: None)
    agent = twice(lambda: pay(1, "key-123", "correct horse battery"))
    result = invariant.run_sync(DONE, agent, coverage=tracker, mask=[r"key-\d+"])
    stored = json.dumps(result.model_dump(mode="json"))
    assert result.converged is True
    assert "key-123" not in stored
    assert "horse" not in stored


def test_a_guards_stored_cap_does_not_count_its_watchers_record_too(tmp_path):
    with contextlib.closing(invariant.Store(tmp_path / "runs.db")) as store:
        for amount in (50, 50):
            tracker, guard = Bank().tracker, invariant.Guard(store=store)
            limit = invariant.Limit(total="amount", at_most=100, scope="all")
            pay = guard.tool(limits=[limit], name="pay")(lambda amount: None)
            pay = tracker.effect("pay", enforce=False, refuses=EffectBlocked)(pay)
            agent = twice(functools.partial(pay, amount))
            assert invariant.run_sync(DONE, agent, guard=guard, coverage=tracker, store=store)


@pytest.mark.parametrize("guards_a_tool", [True, False])
def test_a_checkpoint_that_may_lack_calls_blocks_effects_and_nothing_else(guards_a_tool):
    def cast():
        bank = Bank()
        if guards_a_tool:
            return twice(lambda: bank.attempt(10)), bank.tracker
        return twice(lambda: None), CoverageTracker(bank.tracker.request().graph, [cap()])

    (agent, tracker), reports = cast(), []
    invariant.run_sync(DONE, agent, coverage=tracker, on_cycle=reports.append)
    agent, tracker = cast()
    if guards_a_tool:
        agent = twice(lambda: tracker.effect("pay")(lambda amount: None)(20))
    result = resume(reports[0].checkpoint, agent, coverage=tracker, max_cycles=2)
    assert (result.converged, bool(result.calls)) == (not guards_a_tool, guards_a_tool)
