"""A call that needs a person waits, and runs once when they have approved it."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

import liminate_invariant as invariant

pytestmark = pytest.mark.anyio


@pytest.fixture
def store(any_store):
    return any_store


class Shop:
    def __init__(self, store=None, **options):
        self.paid, self.status = [], "open"
        self.guard = invariant.Guard(store=store, **options)

        @self.guard.tool(
            'require status is "open"',
            facts=lambda order_id: {"status": self.status},
            approve_if="amount is above 50",
            limits=[invariant.Limit(total="amount", at_most=200, scope="session")],
        )
        def refund(order_id: str, amount: float, password: str = ""):
            self.paid.append(amount)

        self.refund = refund

    def attempt(self, *arguments, session="c42"):
        """None if the call ran, and else the exception."""
        with self.guard.session(session):
            try:
                return self.refund(*arguments)
            except invariant.EffectBlocked as refusal:
                return refusal

    def agent(self, task):
        try:
            self.refund("A1", 80)
        except invariant.ApprovalNeeded:
            return "It waits for a manager."
        except invariant.EffectBlocked:
            return "It was refused."
        return "It is on its way."


async def test_an_approval_lets_that_very_call_run_once(store):
    shop = Shop(store)
    needed = shop.attempt("A1", 80)
    assert isinstance(needed, invariant.ApprovalNeeded)
    assert needed.id not in str(needed)
    assert pickle.loads(pickle.dumps(needed)).id == shop.attempt("A1", 80).id == needed.id
    assert shop.attempt("A1", 20) is None
    (waiting,) = await shop.guard.waiting()
    assert waiting.id == needed.id
    assert waiting.session == "c42"
    assert waiting.arguments["amount"] == 80

    approved = await shop.guard.approve(needed.id, by="ann")
    assert (approved.status, approved.by, shop.paid) == ("approved", "ann", [20])
    assert shop.attempt("A1", 81).id != needed.id
    assert shop.attempt("A1", 80, session="other").id != needed.id
    assert shop.attempt("A1", 80) is None
    assert shop.attempt("A1", 80).id != needed.id
    assert shop.paid == [20, 80]
    with pytest.raises(invariant.ApprovalError, match="used"):
        await shop.guard.approve(needed.id, by="ann")


async def test_approval_is_asked_last_and_the_rules_are_judged_again(store):
    shop = Shop(store)
    assert not isinstance(shop.attempt("A1", 500), invariant.ApprovalNeeded)
    assert await shop.guard.waiting() == []
    await shop.guard.approve(shop.attempt("A1", 80).id, by="ann")
    shop.status = "closed"
    assert "closed" in str(shop.attempt("A1", 80))
    assert shop.paid == []


async def test_a_waiting_call_counts_towards_no_limit(store):
    shop = Shop(store)
    shop.attempt("A1", 190)
    assert shop.attempt("A1", 50) is None


async def test_a_denial_blocks_the_call_with_its_note(store):
    shop = Shop(store)
    needed = shop.attempt("A1", 80)
    await shop.guard.approve(needed.id, by="ann")
    await shop.guard.deny(needed.id, by="bob", note="It was paid by hand.")
    refusal = shop.attempt("A1", 80)
    assert not isinstance(refusal, invariant.ApprovalNeeded)
    assert "It was paid by hand." in str(refusal)
    with pytest.raises(invariant.ApprovalError, match="denied"):
        await shop.guard.approve(needed.id, by="ann")


async def test_an_approval_expires(store):
    shop = Shop(store, approval_timeout=1)
    approved, unanswered = shop.attempt("A1", 80), shop.attempt("A2", 80)
    await shop.guard.approve(approved.id, by="ann")
    await anyio.sleep(1.05)
    with pytest.raises(invariant.ApprovalError, match="expired"):
        await shop.guard.approve(unanswered.id, by="ann")
    assert shop.attempt("A1", 80).id != approved.id


async def test_racing_calls_use_one_approval_once(open_store):
    shops = [Shop(open_store()) for _ in range(4)]
    await shops[1].guard.approve(shops[0].attempt("A1", 60).id, by="ann")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda shop: shop.attempt("A1", 60), shops))
    assert [amount for shop in shops for amount in shop.paid] == [60]


async def test_a_secret_argument_is_masked_and_still_tells_calls_apart(store):
    shop = Shop(store)
    needed = shop.attempt("A1", 80, "correct-horse-battery")
    assert (await shop.guard.approve(needed.id, by="ann")).arguments["password"] == "***"
    assert shop.attempt("A1", 80, "another-long-secret") is not None
    assert shop.attempt("A1", 80, "correct-horse-battery") is None


async def test_a_condition_that_cannot_be_judged_blocks_the_call():
    guard = invariant.Guard()
    pay = guard.tool(approve_if="amount is above 50", name="pay")(lambda amount: None)
    with guard.session("c42"), pytest.raises(invariant.EffectBlocked) as refusal:
        pay("plenty")
    assert not isinstance(refusal.value, invariant.ApprovalNeeded)


@pytest.mark.parametrize("condition", ["amont is above 50", "amount > 50", "", "a is 1\nb is 2"])
def test_a_bad_condition_is_refused_at_once(condition):
    with pytest.raises((invariant.OptionError, invariant.ContractError)):
        invariant.Guard().tool(approve_if=condition, name="pay")(lambda amount: None)


async def test_an_unknown_id_is_named():
    with pytest.raises(invariant.ApprovalError, match="no approval abc"):
        await invariant.Guard().approve("abc", by="ann")


async def test_shadow_mode_only_reports():
    shop = Shop(mode="shadow")
    assert shop.attempt("A1", 80) is None
    assert await shop.guard.waiting() == []


async def test_a_chat_waits_and_goes_on(store):
    shop, prompts = Shop(store), []

    def agent(task):
        prompts.append(invariant.render_messages(task)[-1]["content"])
        return shop.agent(task)

    chat = invariant.Chat(agent, guard=shop.guard)
    turn = await chat.say("Refund A1.")
    assert (turn.reply, turn.problems) == ("It waits for a manager.", [])
    assert (turn.result.converged, turn.result.total_cycles) == (False, 1)
    await shop.guard.approve(turn.waiting[0].id, by="ann")
    later = await chat.say()
    assert (later.reply, later.waiting, shop.paid) == ("It is on its way.", [], [80])
    assert later.calls[0].approval == turn.waiting[0].id
    assert "has been approved" in prompts[1]
    assert turn.waiting[0].id not in prompts[1]
    assert "has been approved" not in str(await chat.history())


async def test_a_turn_whose_agent_lets_the_exception_out_is_on_hold():
    shop = Shop()
    chat = invariant.Chat(lambda task: shop.refund("A1", 80), guard=shop.guard, on_hold="Wait.")
    turn = await chat.say("Refund A1.")
    assert (turn.reply, turn.problems, len(turn.waiting)) == ("Wait.", [], 1)
    assert turn.result.total_cycles == 1


async def test_a_run_is_pending_until_its_call_is_approved(store):
    shop = Shop(store)
    contract = "require count refund-calls is 1"

    def agent(task):
        shop.refund("A1", 80)

    result = await invariant.run(contract, agent, guard=shop.guard, max_cycles=1)
    assert (result.converged, len(result.pending), result.escalated) == (False, 1, [])
    again = await invariant.resume(result.checkpoint, agent, guard=shop.guard)
    assert again.waiting == result.waiting != []
    await shop.guard.approve(result.waiting[0].id, by="ann")
    done = await invariant.resume(again.checkpoint, agent, guard=shop.guard)
    assert (done.converged, done.waiting, shop.paid) == (True, [], [80])


def pausing(answer):
    def agent(task):
        if task.resuming:
            return answer(task.resuming.status, task.memory)
        pause = invariant.Pause(tool="send", arguments={"to": "ann", "api_key": "k" * 24})
        return invariant.AgentResponse(paused=pause, memory={"step": 2}, usage=5)

    return agent


async def test_an_agents_own_pause_needs_no_guard():
    agent = pausing(lambda status, memory: {"step": memory["step"]})
    result = await invariant.run("require step is 2", agent)
    assert (len(result.pending), result.total_cycles) == (1, 1)
    assert "k" * 24 not in result.model_dump_json()
    assert (await invariant.resume(result.checkpoint, agent)).total_cycles == 1
    assert await invariant.resume(result.checkpoint, agent, approve=result.waiting[0].id)


@pytest.mark.parametrize("words", [None, "Any news?"])
@pytest.mark.parametrize("decision", ["approve", "deny"])
async def test_a_chat_resumes_an_agents_own_pause(store, words, decision):
    agent = pausing(lambda status, memory: f"{status} at {memory['step']}")
    chat = invariant.Chat(agent, store=store)
    first = await chat.say("Send it.")
    assert (await chat.say("Well?")).waiting == first.waiting != []
    decided = await getattr(chat.guard, decision)(first.waiting[0].id, by="ann")
    assert (await chat.say(words)).reply == f"{decided.status} at 2"
    assert (await chat.say("Once more.")).waiting[0].id != decided.id


@pytest.mark.parametrize("words_between", [[], ["Thanks."]])
async def test_an_agent_that_begins_again_after_an_approval_pays_nothing_twice(
    store, words_between
):
    shop = Shop(store)

    def agent(task):
        if task.goal == "Thanks.":
            return "You are welcome."
        shop.refund("A0", 20)
        return shop.agent(task)

    chat = invariant.Chat(agent, guard=shop.guard)
    first = await chat.say("Refund both orders.")
    for words in words_between:
        await chat.say(words)
    await shop.guard.approve(first.waiting[0].id, by="ann")
    later = await chat.say()
    assert (later.reply, shop.paid) == ("It is on its way.", [20, 80])
    assert [call.arguments["amount"] for call in later.calls] == [80]
    assert str(await chat.history()).count("A0") == 1


async def test_a_second_call_that_is_approved_runs_although_it_is_like_the_first(store):
    shop = Shop(store)

    def agent(task):
        shop.refund("A1", 80)
        if len(shop.paid) == 1:
            shop.refund("A1", 80)
        return "Both are on their way."

    chat = invariant.Chat(agent, guard=shop.guard)
    turn = await chat.say("Refund it twice.")
    for _ in range(2):
        await shop.guard.approve(turn.waiting[0].id, by="ann")
        turn = await chat.say()
    assert (turn.waiting, shop.paid) == ([], [80, 80])


async def test_a_retry_is_not_asked_about_a_pause_that_it_has_passed():
    sent = []

    def answer(status, memory):
        if status == "approved":
            sent.append("mail")
            return "I guarantee it."
        return "Here you are."

    chat = invariant.Chat(pausing(answer), contract='forbid reply contains "guarantee"')
    await chat.guard.approve((await chat.say("Send it.")).waiting[0].id, by="ann")
    turn = await chat.say()
    assert (turn.reply, turn.waiting, sent) == ("Here you are.", [], ["mail"])


@pytest.mark.parametrize("listens", [True, False])
async def test_an_agent_is_reminded_once_of_an_approved_call(listens):
    shop = Shop()

    def agent(task):
        if task.goal or (task.failures and listens):
            return shop.agent(task)
        return "Thank you for waiting."

    chat = invariant.Chat(agent, guard=shop.guard)
    await shop.guard.approve((await chat.say("Refund A1.")).waiting[0].id, by="ann")
    turn = await chat.say()
    assert (turn.problems, turn.result.total_cycles) == ([], 2)
    assert shop.paid == ([80] if listens else [])
