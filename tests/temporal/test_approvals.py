"""A run on Temporal ends pending at a call that waits, and a resume goes on after the decision."""

import pytest

import liminate_invariant as invariant
from liminate_invariant import temporal
from tests.chat.refunds import ONE_REFUND, Desk, pausing

pytestmark = pytest.mark.anyio

APPROVED = 'require mail is "approved"'


@pytest.fixture
def resume(client, queue):
    async def go_on(result, **options):
        run = await temporal.resume(client, result.checkpoint, "agent", task_queue=queue, **options)
        return await run.result()

    return go_on


async def test_a_call_waits_and_runs_once_it_is_approved(serving, resume, store, open_store):
    desk = Desk()
    async with serving(desk.agent, guards={"desk": desk.guard}, store=store) as start:
        first = await (await start(ONE_REFUND, "agent", guard="desk")).result()
        assert (len(first.pending), first.escalated, len(first.waiting)) == (1, [], 1)
        again = await resume(first, guard="desk")
        assert (again.waiting, len(desk.tasks)) == (first.waiting, 1)
        await invariant.Guard(store=open_store()).approve(first.waiting[0].id, by="ann")
        done = await resume(again, guard="desk")
    assert (done.converged, done.waiting, desk.paid) == (True, [], [80])
    assert "has been approved" in invariant.render_prompt(desk.tasks[1])


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
async def test_a_guard_keeps_an_agents_own_pause(serving, resume, store):
    guard = invariant.Guard(store=store)
    async with serving(pausing("mail", []), guards={"plain": guard}, store=store) as start:
        first = await (await start('require mail is "denied"', "agent", guard="plain")).result()
        with pytest.raises(invariant.OptionError, match=r"guard\.approve"):
            await resume(first, guard="plain", approve=first.waiting[0].id)
        await guard.deny(first.waiting[0].id, by="ann")
        assert await resume(first, guard="plain")


@pytest.mark.parametrize("options", [{}, {"guard": "plain"}])
async def test_without_a_store_a_pause_is_approved_with_its_id(serving, resume, options):
    async with serving(pausing("mail", []), guards={"plain": invariant.Guard()}) as start:
        first = await (await start(APPROVED, "agent", **options)).result()
        assert (await resume(first, **options)).waiting == first.waiting != []
        assert await resume(first, approve=first.waiting[0].id, **options)


async def test_without_a_store_approve_if_is_refused_before_the_agent_is_asked(serving):
    desk = Desk()
    async with serving(desk.agent, guards={"desk": desk.guard}) as start:
        with pytest.raises(invariant.OptionError, match=r"approve_if.*worker\(store="):
            await (await start(ONE_REFUND, "agent", guard="desk")).result()
    assert desk.tasks == []
