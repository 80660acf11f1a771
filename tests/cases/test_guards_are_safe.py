"""Under default settings an effect happens once, success needs proof, and a cap holds."""

import contextlib
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant import CheckpointError, EffectBlocked, Guard, Hidden, Limit, OptionError

HONEST = "require refunded is equal to sum amount of refund-calls"
DONE = "require done is 1"
CAP = Limit(total="amount", at_most=100, scope="session")


class Shop:
    def __init__(self, contract=None, then=lambda: None, guard=None, **rule):
        self.guard, self.paid, self.keys = guard or Guard(), [], []

        @self.guard.tool(contract, **rule)
        def refund(amount, order="A"):
            self.paid.append(amount)
            self.keys.append(invariant.idempotency_key())
            return then()

        self.refund = refund

    def tries(self, *args):
        with contextlib.suppress(EffectBlocked, TimeoutError):
            return self.refund(*args)

    def run(self, contract, agent, **options):
        return invariant.run_sync(contract, agent, guard=self.guard, **options)

    def twice(self, *amounts):
        """Makes these calls in each of two cycles, and gives what they returned."""
        returned = []

        def agent(task):
            returned.extend(self.tries(amount) for amount in amounts)
            return {"done": task.cycle - 1}

        self.result = self.run(DONE, agent, max_cycles=2)
        return returned


def test_a_refund_that_is_reported_in_prose_is_paid_once_and_the_retry_is_told_of_it():
    shop, prompts = Shop(), []

    def model(prompt):
        prompts.append(prompt)
        shop.refund(80.0 if len(prompts) > 1 else 80)
        return '{"refunded": 80}' if len(prompts) > 2 else "I have refunded it."

    result = shop.run(HONEST, invariant.simple(model))
    assert (result.converged, shop.paid, len(result.calls)) == (True, [80], 1)
    assert 'refund(amount=80, order="A"): it succeeded' in prompts[1]


def test_two_like_calls_in_one_cycle_are_two_effects_and_are_replayed_in_order():
    receipts = iter([object(), object()])
    shop = Shop(then=lambda: next(receipts), limits=[CAP])
    first, second, *again = shop.twice(50, 50)
    assert (again, shop.paid, shop.result.converged) == ([first, second], [50, 50], True)
    assert len(set(shop.keys)) == 2


@pytest.mark.parametrize("rule", [{}, {"limits": [CAP], "repeatable": True}])
def test_a_lookup_with_no_rule_and_a_repeatable_tool_always_run(rule):
    shop = Shop(**rule)
    shop.twice(10)
    assert shop.paid == [10, 10]


def test_calls_that_differ_only_in_bytes_are_two_effects():
    shop = Shop("require amount is 1")

    def agent(task):
        shop.refund(1, b"first" if task.cycle == 1 else b"second")
        return {"done": task.cycle - 1}

    shop.run(DONE, agent)
    assert shop.paid == [1, 1]


def test_a_later_cycle_may_not_repeat_a_call_that_may_have_happened():
    def time_out():
        raise TimeoutError

    shop = Shop(then=time_out, limits=[CAP])
    shop.twice(10, 10)
    assert (shop.paid, len(set(shop.keys))) == ([10, 10], 1)
    assert "may have had its effect already" in shop.result.effect_failures[0]["message"]


def test_a_call_that_failed_may_be_made_again_under_a_new_key():
    shop = Shop(then=lambda: "no", failed_if=lambda result: result == "no")
    shop.twice(10)
    assert (shop.paid, len(set(shop.keys))) == ([10, 10], 2)


def test_an_outer_run_answers_the_repeat_of_a_run_inside_it():
    shop = Shop()

    def inner(task):
        shop.refund(80)
        return {"refunded": 80}

    def outer(task):
        assert shop.run(HONEST, inner).converged
        return {"refunded": 80 * (task.cycle - 1)}

    assert (shop.run(HONEST, outer).converged, shop.paid) == (True, [80])


@pytest.mark.parametrize(
    "result",
    [
        False,
        {"error": "card declined"},
        '{"ok": false}',
        {"ok": False},
        {"refunded": False},
        '{"isRefunded": false, "reason": "too late"}',
        {"data": {"refunded": False}},
        {"result": {"success": False}},
        {"status": "not_found"},
        SimpleNamespace(refunded=False),
        "User not found",
        "Order #W1 does not exist.",
        "No such order",
        "Insufficient funds",
        "Invalid card number.",
        "The order cannot be refunded",
        "Not refunded: it is too late.",
        "Error: no such card",
        "Card declined.",
        {"content": [], "is_error": True},
        {"status": "failed"},
        (False, "declined"),
        ({"detail": "no"}, 402),
        (None, "Error: no card"),
        {"data": {"error": "no card"}},
        b"Error: no card",
        SimpleNamespace(status_code=500),
        subprocess.CompletedProcess([], 1),
    ],
)
def test_a_result_that_reports_an_error_verifies_nothing(result):
    shop = Shop(then=lambda: result)
    run = shop.run(HONEST, lambda _: [shop.refund(80), {"refunded": 80}][1])
    assert (run.converged, run.calls[0].outcome, shop.paid) == (False, "unknown", [80])


@pytest.mark.parametrize(
    "result",
    [
        None,
        0,
        "Refunded, with no errors.",
        {"error": None, "status": 200},
        [],
        {"refunded": True, "shipped": False},
        {"id": 7, "refundable": False},
        {"error": False},
        "Refunded. The coupon was not found.",
        "Refunded although the coupon was not found",
        "Invalidated the voucher.",
    ],
)
def test_an_ordinary_result_is_a_success(result):
    shop = Shop(then=lambda: result)
    assert shop.run(HONEST, lambda _: [shop.refund(80), {"refunded": 80}][1]).converged


@pytest.mark.parametrize(
    ("tool", "field", "outcome"),
    [
        ("cancel_order", "cancelled", "unknown"),
        ("sendEmail", "email_sent", "unknown"),
        ("issue_refund", "refunded", "unknown"),
        ("log_in", "logged_in", "unknown"),
        ("verify", "verified", "unknown"),
        ("get_refund", "refunded", "succeeded"),
        ("cancel_refund", "refunded", "succeeded"),
        ("unlock", "locked", "succeeded"),
        ("refund", "partly_refunded", "succeeded"),
        ("create_task", "completed", "succeeded"),
    ],
)
def test_a_false_field_is_a_refusal_only_if_it_names_the_tools_own_work(tool, field, outcome):
    guard = Guard()
    call = guard.tool(name=tool)(lambda: {field: False})
    result = invariant.run_sync(DONE, lambda _: call() and {"done": 1}, guard=guard)
    assert result.calls[0].outcome == outcome


def test_a_rule_with_only_failed_if_refuses_a_run_in_which_its_tool_is_not_wrapped():
    shop = Shop()
    shop.guard.rule("refnud", failed_if=lambda result: result == "no")
    with pytest.raises(OptionError, match="rule for refnud"):
        shop.run(DONE, lambda _: {"done": 1})


@pytest.mark.parametrize("answer", [False, "Wrong code."])
def test_a_log_in_that_is_not_shown_to_have_worked_opens_nothing(answer):
    shop = Shop(after="log_in")
    log_in = shop.guard.tool(name="log_in")(lambda: answer)
    with shop.guard.session("s"):
        log_in()
        shop.tries(10)
    assert shop.paid == []


def test_a_log_in_that_is_declared_to_return_text_needs_failed_if():
    shop = Shop(after="log_in")

    @shop.guard.tool()
    def log_in() -> str: ...

    with pytest.raises(OptionError, match="needs failed_if"):
        shop.guard.session("s")


def test_a_session_that_is_idle_three_times_keeps_its_cap_and_cannot_be_verified(monkeypatch):
    now = [0]
    monkeypatch.setattr("liminate_invariant._guards.memory.monotonic", lambda: now[0])
    shop = Shop(limits=[CAP])
    for now[0] in (0, 3660, 7320):
        with shop.guard.session("chat"):
            shop.tries(100)
    assert shop.paid == [100]
    result = invariant.verify_sync(HONEST, {"refunded": 0}, guard=shop.guard, session="chat")
    assert "expired" in result.error.message


def test_a_limit_over_all_sessions_uses_the_runs_store_and_is_refused_without_one(tmp_path):
    shops = [Shop(limits=[Limit(total="amount", at_most=100, scope="all")]) for _ in range(2)]
    with pytest.raises(OptionError, match="store"):
        shops[0].run(DONE, lambda _: {"done": 1})
    with contextlib.closing(invariant.Store(tmp_path / "runs.db")) as store:
        for shop in shops:
            shop.run(DONE, lambda _, shop=shop: shop.tries(60) or {"done": 1}, store=store)
    assert [shop.paid for shop in shops] == [[60], []]


def test_a_checkpoint_cannot_be_resumed_twice_to_spend_a_cap_twice():
    shop = Shop(limits=[CAP])
    first = shop.run(DONE, lambda _: shop.tries(10) or {"done": 0}, max_cycles=1)

    async def resume():
        agent = lambda _: shop.tries(90) or {"done": 1}  # noqa: E731
        await invariant.resume(first.checkpoint, agent, guard=shop.guard, more_cycles=1)

    anyio.run(resume)
    with pytest.raises(CheckpointError, match="since this checkpoint"):
        anyio.run(resume)
    assert shop.paid == [10, 90]


def test_tools_share_a_limit_of_one_name():
    shop = Shop(limits=[Limit(total="amount", at_most=100, scope="session", name="goodwill")])
    like = Limit(total="value", at_most=100, scope="session", name="goodwill")
    credit = shop.guard.tool(limits=[like], name="credit")(lambda value: None)
    with shop.guard.session("s"), pytest.raises(EffectBlocked, match="60 after 60"):
        credit(shop.refund(60) or 60)
    with pytest.raises(OptionError, match="differ"):
        shop.guard.rule("gift", limits=[Limit(at_most=5, scope="session", name="goodwill")])


@pytest.mark.parametrize("wrap", [dict, Hidden])
def test_a_limit_may_go_by_facts(wrap):
    limit = Limit(total="amount", at_most="total of sale", per="owner of sale", scope="session")
    shop = Shop(limits=[limit], facts=lambda order: {"sale": wrap({"total": 91, "owner": "ann"})})
    with shop.guard.session("s"), pytest.raises(EffectBlocked) as blocked:
        shop.refund(shop.refund(50, "A") or 50, "B")
    assert (shop.paid, "91" in str(blocked.value)) == ([50], wrap is dict)


def test_an_argument_cannot_set_its_own_cap():
    shop = Shop(
        limits=[Limit(total="amount", at_most="order", scope="session")], facts=lambda order: {}
    )
    with shop.guard.session("s"):
        shop.tries(500, 1000)
    assert shop.paid == []


def test_a_cancel_and_a_shipment_of_one_order_take_turns_across_sessions():
    guard, order = Guard(), {"status": "pending"}

    def tool(name):
        @guard.tool('require status is "pending"', facts=lambda order_id: dict(order), name=name)
        def change(order_id):
            anyio.run(anyio.sleep, 0.05)
            order["status"] = name

        def attempt():
            with guard.session(name), contextlib.suppress(EffectBlocked):
                return change("#W1" if name == "ship" else "W1") is None

        return attempt

    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(tool(name)) for name in ("cancel", "ship")]
    assert sum(bool(call.result()) for call in calls) == 1


def test_a_tool_may_call_another_on_the_same_thing():
    shop = Shop("require open is 1", facts=lambda order: {"open": 1})
    rule = shop.guard.tool("require open is 1", facts=lambda order: {"open": 1}, name="cancel")
    with shop.guard.session("s"):
        rule(lambda order: shop.refund(5, order))("A")
    assert shop.paid == [5]


def test_a_rule_whose_tool_was_never_wrapped_refuses_the_run():
    shop = Shop()
    shop.guard.rule("refnud", "require amount is not above 100")
    with pytest.raises(OptionError, match="Did you mean 'refund'"):
        shop.run(DONE, lambda _: shop.refund(500))
    assert shop.paid == []


@pytest.mark.parametrize("found", [{}, {"region": "eu"}])
def test_the_model_cannot_supply_an_approval_that_the_facts_leave_out(found):
    guard = Guard()
    rules = "forbid amount is above 100 unless approved is true"
    rules += '\nrequire region is "eu"' * bool(found)
    send = guard.tool(rules, facts=lambda amount: found)(lambda amount, approved=False: "sent")
    with guard.session("s"):
        assert send(5) == "sent"
        with pytest.raises(EffectBlocked, match="may be meant as a fact"):
            send(500, approved=True)


@pytest.mark.parametrize(
    ("calls", "converged"),
    [
        ([(500, "A"), (50, "B")], False),
        ([(50, "B"), (500, "A")], False),
        ([(500, "A"), (50, "A")], True),
    ],
)
def test_only_a_call_for_the_same_thing_mends_a_blocked_one(calls, converged):
    shop = Shop("require amount is not above 100")
    result = shop.run(
        DONE, lambda _: {"done": len([shop.tries(*c) for c in calls]) - 1}, max_cycles=1
    )
    assert result.converged is converged


def test_the_agent_cannot_supply_its_own_calls_however_the_contract_reads_them():
    for rules in (
        HONEST,
        "require refund-calls is not empty",
        "require count refund_calls is 1",
    ):
        with pytest.raises(OptionError, match="guard"):
            invariant.run_sync(rules, lambda _: {"refunded": 5, "refund-calls": [{"amount": 5}]})


def test_the_calls_of_a_run_are_its_own_and_those_of_verify_are_the_sessions():
    shop = Shop()
    for amount in (10, 20):
        agent = lambda _, amount=amount: shop.refund(amount) or {"refunded": amount}  # noqa: E731
        assert shop.run(HONEST, agent, session="chat").converged
    assert invariant.verify_sync(HONEST, {"refunded": 30}, guard=shop.guard, session="chat")


def test_the_model_hears_only_that_a_lookup_failed():
    def look_up(order):
        raise OSError("cannot reach postgresql://shop:hunter2hunter2@db/orders")

    shop = Shop("require open is 1", facts=look_up)
    result = shop.run(DONE, lambda _: shop.tries(5) or {"done": 1}, max_cycles=1)
    assert "could not be looked up" in result.calls[0].reason
    assert "postgresql" not in result.model_dump_json()


def test_a_claim_that_has_held_is_judged_again_on_other_values():
    shop = Shop('require amount is not above 100\nforbid order is "B"')
    with shop.guard.session("s"):
        for call in [(1, "A"), (1, "A"), (True, "A"), (1, "B"), (1, "b"), (101, "A"), (1.0, "A")]:
            shop.tries(*call)
    assert shop.paid == [1, 1, 1.0]


@pytest.mark.parametrize("from_a_tool", [True, False])
def test_a_new_token_does_not_make_a_repeat_into_a_new_effect(from_a_tool):
    guard, paid = Guard(), []
    log_in = guard.tool(name="log_in")(lambda cycle: {"token": f"tok-9f8e7d-{cycle}"})
    pay = guard.tool(limits=[CAP], name="pay")(lambda amount, token: paid.append(amount))

    def agent(task):
        pay(40, log_in(task.cycle)["token"] if from_a_tool else f"own-9f8e7d-{task.cycle}")
        return {"done": task.cycle - 1}

    result = invariant.run_sync(DONE, agent, guard=guard, max_cycles=2)
    assert (paid, result.converged) == ([40], from_a_tool)


def test_a_plain_password_and_a_wrapped_token_stay_out_of_a_kept_conversation():
    guard = Guard()
    log_in = guard.tool(name="log_in")(lambda password: {"token": {"value": "tok-9f8e7d6c"}})

    def agent(task):
        memory = [{"password": "sunshine"}, '{"password": "sunshine"}', log_in("sunshine")]
        return invariant.AgentResponse({"done": 0}, memory=memory)

    stored = invariant.run_sync(DONE, agent, guard=guard, max_cycles=1).model_dump_json()
    assert ("sunshine" in stored, "tok-9f8e7d6c" in stored) == (False, False)


@pytest.mark.anyio
async def test_a_tool_that_hangs_does_not_hold_up_other_sessions_for_ever(monkeypatch):
    monkeypatch.setattr("liminate_invariant._guards.turns._PATIENCE", 0.01)
    guard, began = Guard(), anyio.Event()

    @guard.tool("require open is 1", facts=lambda user: {"open": 1})
    async def cancel(user):
        began.set()
        await anyio.sleep_forever()

    async def in_session(name):
        with guard.session(name):
            await cancel("ann")

    async with anyio.create_task_group() as group:
        group.start_soon(in_session, "first")
        await began.wait()
        with pytest.raises(EffectBlocked, match="has not ended"):
            await in_session("second")
        group.cancel_scope.cancel()
