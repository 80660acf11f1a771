"""However a run was asked for, it ends pending at a call that waits, and goes on once decided."""

import json
import logging

import anyio
import pytest

import liminate_invariant as invariant
from tests.chat.refunds import ONE_REFUND, Desk, pausing

pytestmark = pytest.mark.anyio

ANSWERED = "require answered is 1"
APPROVED = 'require mail is "approved"'


async def test_a_resume_asks_the_agent_only_once_there_is_a_decision(any_store):
    desk = Desk(any_store)
    first = await invariant.run(ONE_REFUND, desk.agent, guard=desk.guard)
    again = await invariant.resume(first.checkpoint, desk.agent, guard=desk.guard)
    assert (again.waiting, len(again.pending), len(desk.tasks)) == (first.waiting, 1, 1)
    await desk.guard.approve(first.waiting[0].id, by="ann")
    assert await invariant.resume(again.checkpoint, desk.agent, guard=desk.guard)
    assert "has been approved" in invariant.render_prompt(desk.tasks[1])


async def test_a_request_that_has_expired_is_made_anew():
    desk = Desk(approval_timeout=0.05)
    first = await invariant.run(ONE_REFUND, desk.agent, guard=desk.guard)
    while await desk.guard.waiting():
        await anyio.sleep(0.01)
    again = await invariant.resume(first.checkpoint, desk.agent, guard=desk.guard)
    assert len(again.waiting) == 1
    assert again.waiting[0].id != first.waiting[0].id


@pytest.mark.parametrize("decision", ["approve", "deny"])
async def test_a_stored_run_goes_on_in_another_process(open_store, decision):
    before, after = Desk(), Desk()
    options = {"guard": before.guard, "store": open_store(), "run_id": "r"}
    first = await invariant.run(ANSWERED, before.patient_agent, **options)
    assert [run.run_id for run in open_store().runs(status="pending")] == ["r"]
    decider = invariant.Guard(store=open_store())
    await getattr(decider, decision)(first.waiting[0].id, by="ann", note="Ann has spoken.")
    assert await open_store().resume("r", after.patient_agent, guard=after.guard)
    assert after.paid == ([80] if decision == "approve" else [])
    assert "Ann has spoken." in invariant.render_prompt(after.tasks[0])


async def test_each_job_of_a_batch_waits_for_its_own_approval(any_store):
    desk = Desk(any_store)
    jobs = [invariant.Job(ONE_REFUND, desk.agent) for _ in range(2)]
    async with invariant.run_many(jobs, guard=desk.guard) as ended:
        results = [job.result async for job in ended]
    await desk.guard.approve(results[0].waiting[0].id, by="ann")
    again = [await invariant.resume(one, desk.agent, guard=desk.guard) for one in results]
    assert ([one.converged for one in again], desk.paid) == ([True, False], [80])
    assert again[1].waiting == results[1].waiting


async def test_verify_is_pending_while_a_call_of_the_session_waits(any_store):
    desk = Desk(any_store)
    with desk.guard.session("c42"), pytest.raises(invariant.ApprovalNeeded) as needed:
        desk.refund("A1", 80)
    options = {"guard": desk.guard, "session": "c42"}
    for contract in ONE_REFUND, "require count refund-calls is below 2":
        result = await invariant.verify(contract, **options)
        assert (result.converged, result.escalated) == (False, [])
        assert [one.id for one in result.waiting] == [needed.value.id]
    await desk.guard.approve(needed.value.id, by="ann")
    with desk.guard.session("c42"):
        desk.refund("A1", 80)
    assert await invariant.verify(ONE_REFUND, **options)


async def test_no_contract_makes_a_waiting_run_pass_in_a_replay():
    desk = Desk()
    first = await invariant.run(ANSWERED, desk.patient_agent, guard=desk.guard)
    replayed = invariant.replay(first, ANSWERED)
    assert replayed.waits is True
    assert replayed.converged is False
    assert replayed.first_passing_cycle is None
    await desk.guard.approve(first.waiting[0].id, by="ann")
    done = await invariant.resume(first, desk.patient_agent, guard=desk.guard)
    replayed = invariant.replay(done, ANSWERED)
    assert replayed.waits is False
    assert replayed.converged is True
    assert replayed.first_passing_cycle == 2


def team_of(**agents):
    members = {name: invariant.Member(agent, [name]) for name, agent in agents.items()}
    return invariant.Team(members)


@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize("names", [["mail"], ["mail", "post"]])
async def test_only_the_members_that_paused_are_resumed(guarded, names):
    tasks, prices = [], []

    def price(task):
        prices.append(task.resuming)
        return {"price": 5}

    team = team_of(price=price, **{name: pausing(name, tasks) for name in names})
    contract = "\n".join(["require price is 5", *(f'require {n} is "approved"' for n in names)])
    options = {"guard": invariant.Guard()} if guarded else {}
    first = await invariant.run(contract, team, **options)
    [waiting] = first.waiting
    assert all(f"send_{name}" in waiting.model_dump_json() for name in names)
    if guarded:
        await options["guard"].approve(waiting.id, by="ann")
    else:
        options["approve"] = waiting.id
    assert await invariant.resume(first.checkpoint, team, **options)
    assert (prices, len(tasks)) == ([None], 2 * len(names))


async def test_a_teams_standing_answer_survives_a_stored_pause(store):
    answer = {"link": "https://ann:correct-horse-battery@example.com/"}
    team = team_of(link=lambda task: answer, mail=pausing("mail", []))
    guard = invariant.Guard(store=store)
    first = await invariant.run(f"require link exists\n{APPROVED}", team, guard=guard)
    await guard.approve(first.waiting[0].id, by="ann")
    done = await invariant.resume(first.checkpoint, team, guard=guard)
    assert (done.converged, done.values["link"]) == (True, answer["link"])


async def test_a_member_whose_call_waited_is_asked_again_though_its_claim_passed():
    desk = Desk()
    team = team_of(answered=desk.patient_agent, price=lambda task: {"price": task.cycle})
    first = await invariant.run(f"{ANSWERED}\nrequire price is 2", team, guard=desk.guard)
    await desk.guard.approve(first.waiting[0].id, by="ann")
    assert await invariant.resume(first.checkpoint, team, guard=desk.guard)
    assert desk.paid == [80]


async def test_the_log_names_the_tools_that_wait_and_no_undecided_id(caplog):
    desk = Desk(log_values=True)
    with caplog.at_level(logging.INFO, "liminate_invariant"):
        first = await invariant.run(ONE_REFUND, desk.agent, guard=desk.guard, log_values=True)
        await invariant.resume(first, desk.agent, guard=desk.guard, log_values=True)
        paused = await invariant.run(APPROVED, pausing("mail", []), log_values=True)
    lines = [record.invariant for record in caplog.records]
    endings = [(line["outcome"], line["waiting"]) for line in lines if "outcome" in line]
    assert endings == [("pending", ["refund"])] * 2 + [("pending", ["send_mail"])]
    for approval in first.waiting + paused.waiting:
        assert approval.id not in json.dumps(lines)
