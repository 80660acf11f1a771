"""A `Guard` in a run: its sessions, `result.calls`, and the lists that a contract reads."""

import contextlib
import contextvars
import threading
from decimal import Decimal

import anyio
import pytest
from langchain_core.messages import ToolMessage
from langgraph.types import Command
from mcp.types import CallToolResult

import liminate_invariant as invariant
from liminate_invariant import CheckpointError, EffectBlocked, Guard, Limit, OptionError
from liminate_invariant._reports.run_sections import background

pytestmark = pytest.mark.anyio

HONEST = "require refunded is equal to sum amount of refund-calls"
SMALL = "each refund-calls require amount is below 100"
DONE = "require done is 1"


class Shop:
    def __init__(self, **options):
        self.guard, self.paid = Guard(**options), []
        cap = Limit(total="amount", at_most=100, scope="session")

        @self.guard.tool(limits=[cap], failed_if=lambda result: result == "no")
        def refund(amount, then=lambda: "ok"):
            self.paid.append(amount)
            return then()

        self.refund = refund

    def agent(self, *amounts, says=None, **more):
        def agent(task):
            for amount in amounts:
                with contextlib.suppress(EffectBlocked, ZeroDivisionError):
                    self.refund(amount, **more)
            return says or {"done": 1}

        return agent

    async def run(self, contract, agent, **options):
        return await invariant.run(contract, agent, guard=self.guard, **{"max_cycles": 1} | options)


@pytest.mark.parametrize(
    ("amounts", "says", "converged"),
    [
        ([80], {"refunded": 80}, True),
        ([0.1, Decimal("0.2")], {"refunded": 0.3}, True),
        ([], {"refunded": 0}, True),
        ([], {"refunded": 80}, False),
        ([5], {"refunded": 80}, False),
        ([150], {"refunded": 150}, False),
        ([Decimal("80.000000000000000001")], {"refunded": 80}, False),
        ([], {"refunded": 80, "refund-calls": [{"amount": 80}]}, False),
        ([], {"refunded": 80, "Refund_Calls": [{"amount": 80}]}, False),
    ],
)
async def test_only_the_refund_that_was_made_can_be_reported(amounts, says, converged):
    shop = Shop()
    result = await shop.run(HONEST, shop.agent(*amounts, says=says))
    assert result.converged is converged
    assert invariant.replay(result, HONEST).converged is converged


@pytest.mark.parametrize("amounts", [[], [5]])
async def test_a_contract_can_ask_whether_a_tool_was_called(amounts):
    for rule, converged in [("is empty", not amounts), ("is not empty", bool(amounts))]:
        shop = Shop()
        result = await shop.run(f"require refund-calls {rule}", shop.agent(*amounts))
        assert result.converged is converged


async def test_a_call_that_failed_is_not_on_the_list():
    shop = Shop()
    result = await shop.run(HONEST, shop.agent(80, says={"refunded": 80}, then=lambda: "no"))
    assert (result.converged, result.calls[0].outcome) == (False, "failed")


async def test_the_list_spans_the_runs_cycles_but_not_the_sessions_other_runs():
    shop = Shop()
    await shop.run(DONE, shop.agent(10), session="chat")
    agent = lambda task: shop.agent(10 + 10 * task.cycle, says={"refunded": 50})(task)  # noqa: E731
    result = await shop.run(HONEST, agent, session="chat", max_cycles=3)
    assert (result.converged, [call.cycle for call in result.calls]) == (True, [1, 2])
    assert invariant.replay(result, HONEST).first_passing_cycle == 2
    with shop.guard.session("chat"):
        assert not await shop.run(DONE, shop.agent(51))
    assert await shop.run(DONE, shop.agent(100))


async def test_a_result_keeps_its_calls_and_reports_show_them():
    shop = Shop()
    result = await shop.run(SMALL, shop.agent(150, 60))
    assert (result.converged, result.claims[0].basis) == (True, "calls")
    assert [(c.tool, c.arguments["amount"], c.result, c.outcome) for c in result.calls] == [
        ("refund", 150, None, "blocked"),
        ("refund", 60, "ok", "succeeded"),
    ]
    assert invariant.InvariantResult.model_validate_json(result.model_dump_json()) == result
    [section] = background(result)
    assert [note.label for note in section.notes] == ["Cycle 1, blocked", "Cycle 1, succeeded"]


async def test_a_blocked_call_that_is_not_mended_is_fed_back():
    shop, tasks = Shop(), []
    agent = lambda task: tasks.append(task) or shop.refund(150)  # noqa: E731
    result = await shop.run(SMALL, agent, max_cycles=2)
    assert result.converged is False
    assert result.error is None
    assert len(result.effect_failures) == 1
    assert "would make 150" in invariant.render_prompt(tasks[1])


async def test_a_call_that_raised_leaves_claims_on_its_list_unverified():
    shop = Shop()
    result = await shop.run(f"{SMALL}\n{DONE}", shop.agent(5, then=lambda: 1 / 0), max_cycles=5)
    assert [(c.status, c.cause) for c in result.claims] == [
        ("escalated", "unknown_call"),
        ("verified", None),
    ]
    assert "ZeroDivisionError" in result.claims[0].message
    assert shop.paid == [5]


async def streams():
    yield "ok"


DECLINED = ToolMessage("declined", tool_call_id="1", status="error")


@pytest.mark.parametrize(
    ("then", "outcome"),
    [
        (lambda: (part for part in "ok"), "unknown"),
        (streams, "unknown"),
        (contextlib.asynccontextmanager(streams), "unknown"),
        (lambda: map(str, "ok"), "unknown"),
        (lambda: ValueError("declined"), "unknown"),
        (lambda: DECLINED, "unknown"),
        (lambda: Command(update={"messages": [DECLINED]}), "unknown"),
        (lambda: CallToolResult(content=[], isError=True), "unknown"),
        (lambda: CallToolResult(content=[]), "succeeded"),
        (lambda: Command(update={"messages": [ToolMessage("ok", tool_call_id="1")]}), "succeeded"),
    ],
)
async def test_a_result_that_is_lazy_or_an_error_is_no_success(then, outcome):
    shop = Shop()
    result = await shop.run(HONEST, shop.agent(80, says={"refunded": 80}, then=then))
    assert (result.converged, result.calls[0].outcome) == (outcome == "succeeded", outcome)


async def test_so_does_one_that_timed_out_or_is_still_running():
    guard = Guard()
    refund = guard.tool(name="refund")(anyio.sleep)

    async def impatient(task):
        with anyio.move_on_after(0.01):
            await refund(60)

    contract = "remember a number called n from count refund-calls\nrequire n is 0"
    assert (await invariant.run(contract, impatient, guard=guard)).claims[0].cause == "unknown_call"
    shop, began, end = Shop(), threading.Event(), threading.Event()

    def hasty(task):
        work = (shop.refund, 5, lambda: began.set() or end.wait())
        threading.Thread(target=contextvars.copy_context().run, args=work).start()
        began.wait()

    result = await shop.run(contract, hasty)
    end.set()
    assert result.claims[0].cause == "unknown_call"


async def test_a_pass_does_not_outlive_an_agent_that_called_again_and_crashed():
    shop = Shop(mode="shadow")

    def agent(task):
        shop.refund(5 if task.cycle == 1 else 500)
        return {"done": 0 // (2 - task.cycle)}

    result = await shop.run(f"{SMALL}\n{DONE}", agent, max_cycles=2)
    assert (result.passed, len(result.calls)) == ([], 2)


@pytest.mark.parametrize(("mode", "paid"), [("enforce", []), ("shadow", [500])])
async def test_no_call_escapes_the_list_by_a_thread_or_by_coming_late(mode, paid):
    def lost(task):
        with contextlib.suppress(invariant.InvariantError):
            contextvars.Context().run(shop.refund, 500)

    shop = Shop(mode=mode)
    assert ((await shop.run(SMALL, lost)).converged, shop.paid) == (not paid, paid)
    shop, kept = Shop(mode=mode), []
    result = await shop.run(
        SMALL,
        lambda task: kept.append(contextvars.copy_context()),
        on_cycle=lambda report: kept[0].run(shop.refund, 500),
    )
    assert (result.converged, shop.paid) == (not paid, paid)


@pytest.mark.parametrize(
    ("session", "amount", "converged"), [("chat", 80, False), ("chat", 500, True), ("b", 80, True)]
)
async def test_nor_by_entering_the_runs_session_from_outside(session, amount, converged):
    shop = Shop()

    def worker():
        with shop.guard.session(session), contextlib.suppress(EffectBlocked):
            shop.refund(amount)

    def agent(task):
        contextvars.Context().run(worker)
        return {"refunded": 0}

    assert (await shop.run(HONEST, agent, session="chat")).converged is converged


async def test_another_run_in_the_session_raises_no_doubt():
    shop, asked, done = Shop(), anyio.Event(), anyio.Event()

    async def waits(task):
        asked.set()
        await done.wait()
        return {"refunded": 0}

    async def other():
        await asked.wait()
        probes = {"p": lambda: shop.refund(1)}
        await shop.run('require p is "ok"', shop.agent(5), probes=probes, session="chat")
        done.set()

    async with anyio.create_task_group() as group:
        group.start_soon(other)
        result = await shop.run(HONEST, waits, session="chat")
    assert (result.converged, result.calls) == (True, [])


@pytest.mark.slow
@pytest.mark.parametrize("before", [False, True])
@pytest.mark.parametrize("after", [False, True])
async def test_a_copy_saved_before_the_agents_turn_does_not_hide_its_calls(tmp_path, before, after):
    with contextlib.closing(invariant.Store(tmp_path / "runs.db")) as store:
        first, second = (Shop(store=store if stored else None) for stored in (before, after))
        saved = []

        async def agent(task):
            saved.append(await store.result("r"))  # All that a kill would leave.
            return first.agent(60)(task)

        await first.run(HONEST, agent, store=store, run_id="r")
        for said in (0, 60):
            agent = second.agent(says={"refunded": said})
            result = await invariant.resume(saved[0].checkpoint, agent, guard=second.guard)
            assert result.converged is (after and said == 60)


async def test_a_probes_calls_are_not_the_agents_but_an_inner_runs_are():
    shop = Shop()

    async def outer(task):
        await shop.run(DONE, shop.agent(30))
        await invariant.run(DONE, shop.agent(3))
        return {"refunded": 33}

    result = await shop.run(
        f'{HONEST}\nrequire p is "ok"', outer, probes={"p": lambda: shop.refund(1)}
    )
    assert (result.converged, sum(shop.paid)) == (True, 36)


async def test_stream_teams_and_batches():
    shop = Shop()
    team = invariant.Team(
        {"a": invariant.Member(shop.agent(150, says={"refunded": 0}), ["refunded"])}
    )
    async with invariant.stream(HONEST, team, guard=shop.guard, max_cycles=1) as stream:
        events = [event async for event in stream]
    assert [e.type for e in events[2:4]] == ["call.decided", "agent.answered"]
    assert events[2].allowed is False
    assert events[2].run_id == events[0].run_id
    assert events[2].cycle == 1
    assert events[-1].result.effect_failures[0]["member"] == "a"
    jobs = [invariant.Job(HONEST, shop.agent(n, says={"refunded": n})) for n in range(90, 100)]
    async with invariant.run_many(jobs, guard=shop.guard) as results:
        assert [len(done.result.calls) async for done in results if done] == [1] * 10


async def test_verify_judges_the_sessions_calls():
    shop = Shop()
    with shop.guard.session("chat"):
        shop.refund(80)
    for said in (80, 0):
        result = await invariant.verify(
            HONEST, {"refunded": said}, guard=shop.guard, session="chat"
        )
        assert result.converged is (said == 80)
    with pytest.raises(OptionError, match="session="):
        await invariant.verify(SMALL, guard=shop.guard)


@pytest.mark.parametrize("restarted", [False, True])
async def test_a_resumed_run_keeps_its_calls_and_its_caps(restarted):
    shop = Shop()
    first = await shop.run(HONEST, shop.agent(60, says={"refunded": 1}))
    shop = Shop() if restarted else shop
    agent = shop.agent(41, 40, says={"refunded": 100})
    result = await invariant.resume(first.checkpoint, agent, guard=shop.guard, more_cycles=1)
    assert result.converged
    assert [call.outcome for call in result.calls] == ["succeeded", "blocked", "succeeded"]
    for options in ({}, {"guard": Guard()}, {"guard": shop.guard, "session": "other"}):
        with pytest.raises(CheckpointError):
            await invariant.resume(first.checkpoint, agent, more_cycles=1, **options)


async def test_an_older_checkpoint_does_not_hide_the_runs_later_calls():
    shop, saved = Shop(), []
    agent = lambda task: shop.agent(29 + task.cycle, says={"refunded": 1})(task)  # noqa: E731
    await shop.run(HONEST, agent, max_cycles=2, on_cycle=lambda r: saved.append(r.checkpoint))
    with pytest.raises(CheckpointError, match="since this checkpoint"):
        await invariant.resume(saved[0], shop.agent(says={"refunded": 30}), guard=shop.guard)


@pytest.mark.parametrize(("session", "paid"), [(None, [80, 80]), ("chat", [80])])
async def test_a_run_inherits_nothing_from_an_earlier_one_with_its_id(session, paid):
    shop, same = Shop(), {"run_id": "order-7", "session": session}
    await shop.run(DONE, shop.agent(80), **same)
    liar = shop.agent(says={"refunded": 80})
    second = await shop.run(HONEST, liar, **same)
    result = await invariant.resume(second.checkpoint, liar, guard=shop.guard, more_cycles=1)
    assert (result.converged, result.calls) == (False, [])
    await shop.run(DONE, shop.agent(80), **same)
    assert shop.paid == paid


async def test_a_list_that_no_guard_fills_is_refused():
    shop, declared = Shop(), Guard()
    declared.rule("refund", "require amount is below 5")
    for contract, options, message in [
        (SMALL, {}, "guard="),
        ("require refund-calls is empty", {}, "guard="),
        ("require paid is equal to sum amount of unheard-of-calls", {}, "guard="),
        ("forbid count unheard-of-calls is above 0", {}, "guard="),
        (SMALL, {"guard": declared}, "only a rule"),
        (SMALL.replace("refund", "refnud"), {"guard": shop.guard}, "Did you mean 'refund-calls'"),
        ("require refund-calls is below 2", {"guard": shop.guard}, "is a list of calls"),
        (SMALL, {"guard": shop.guard, "given": {"refund_calls": []}}, "guard supplies"),
        (DONE, {"session": "chat"}, "guard="),
    ]:
        with pytest.raises(OptionError, match=message):
            await invariant.run(contract, pytest.fail, **options)


async def test_a_list_named_like_calls_is_never_the_agents_but_a_number_may_be():
    contract = "each phone-calls require minutes is below 5"
    listed = {"phone-calls": [{"minutes": 1}]}
    with pytest.raises(OptionError, match="an agent may not supply"):
        await invariant.run(contract, lambda _: listed)
    assert await invariant.verify(contract, given=listed)
    assert await invariant.run("require api-calls is above 1", lambda _: {"api-calls": 2})
