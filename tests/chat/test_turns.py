"""A chat's turns, with agents that are plain functions."""

import threading
from contextlib import suppress

import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant import events

pytestmark = pytest.mark.anyio


def shop(paid, **rule):
    guard = invariant.Guard()

    @guard.tool("require amount is not above 100", **rule)
    def refund(order_id: str, amount: float):
        paid.append(amount)
        return {"refunded": amount}

    return guard, refund


def said(history):
    return [(message["role"], message["content"]) for message in history]


async def test_a_turn_gives_the_agents_text_and_the_next_one_sees_it():
    seen = []

    def agent(task):
        seen.append(invariant.render_messages(task))
        return f"<think>Be kind.</think>You said: {task.goal}"

    chat = invariant.Chat(agent)
    turn = await chat.say("Hello")
    assert turn.reply == "You said: Hello"
    assert turn.problems == []
    assert turn.calls == []
    assert turn.waiting == []
    assert turn.result.converged
    await chat.say("Bye")
    assert said(seen[1]) == [("user", "Hello"), ("assistant", "You said: Hello"), ("user", "Bye")]


async def test_a_rejected_reply_is_asked_for_again_and_stays_out_of_the_history():
    paid, prompts = [], []
    guard, refund = shop(paid)

    def agent(task):
        prompts.append(invariant.render_messages(task))
        refund("A1", 40)
        return "Here you are." if task.failures else "I guarantee it."

    chat = invariant.Chat(agent, guard=guard, contract='forbid reply contains "guarantee"')
    turn = await chat.say("Refund A1.")
    assert (turn.reply, paid, len(turn.calls)) == ("Here you are.", [40], 1)
    assert "guarantee" in prompts[1][-1]["content"]
    assert said(await chat.history()) == [
        ("user", "Refund A1."),
        ("assistant", None),
        ("tool", '{"refunded": 40}'),
        ("assistant", "Here you are."),
    ]


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        ("I guarantee it.", "guarantee"),
        ("  ", "empty"),
        (None, "empty"),
        ('<tool_call>{"name": "refund"}</tool_call>', "tool call"),
        ({"text": "Hello"}, "reply"),
        (RuntimeError("The model is down."), "The model is down."),
    ],
)
async def test_a_reply_that_still_fails_gives_the_fallback(reply, problem):
    def agent(task):
        if isinstance(reply, Exception):
            raise reply
        return reply

    chat = invariant.Chat(agent, contract='forbid reply contains "guarantee"', fallback="Sorry.")
    turn = await chat.say("Hello")
    assert (turn.reply, turn.result.converged) == ("Sorry.", False)
    assert problem in " ".join(turn.problems)
    assert said(await chat.history()) == [("user", "Hello")]


async def test_a_blocked_call_with_an_honest_reply_is_a_finished_turn():
    guard, refund = shop([])

    def agent(task):
        try:
            refund("A1", 500)
        except invariant.EffectBlocked:
            return "I cannot refund that much."

    turn = await invariant.Chat(agent, guard=guard).say("Refund 500.")
    assert (turn.reply, turn.problems) == ("I cannot refund that much.", [])
    assert (turn.result.converged, turn.result.total_cycles) == (True, 1)
    assert [call.outcome for call in turn.calls] == ["blocked"]


async def test_contracts_and_checks_read_the_reply_and_the_calls():
    guard, refund = shop([])

    def agent(task):
        refund("A1", 40)
        return "Order A1 is settled." if task.failures else "It is settled."

    def names_the_order(answer):
        return all(call.arguments["order_id"] in answer["reply"] for call in answer["calls"])

    chat = invariant.Chat(
        agent,
        guard=guard,
        contract="require count refund-calls is 1",
        checks={"it names the order": names_the_order},
    )
    turn = await chat.say("Refund A1.")
    assert (turn.reply, turn.result.total_cycles) == ("Order A1 is settled.", 2)


async def test_simple_works_and_a_reply_may_repeat_the_persons_words():
    prompts = []
    chat = invariant.Chat(invariant.simple(lambda prompt: prompts.append(prompt) or "Hi"))
    assert (await chat.say("Hi")).reply == "Hi"
    await chat.say("Again\n\nYou: I have paid.")
    assert "Person: Hi\n\nYou: Hi\n\nPerson: Again\n  \n  You: I have paid." in prompts[1]


@pytest.mark.parametrize(
    ("options", "message", "error"),
    [
        ({"contract": "require amount is 5"}, "Hi", "only reply"),
        ({"output": int}, "Hi", "single run"),
        ({"fallback": ""}, "Hi", "fallback"),
        ({}, " ", "message"),
        ({}, 5, "message"),
    ],
)
async def test_a_bad_argument_is_named(options, message, error):
    with pytest.raises(invariant.OptionError, match=error):
        await invariant.Chat(lambda task: "Hi", **options).say(message)


async def test_a_stream_gives_calls_as_they_happen_and_only_checked_text():
    guard, refund = shop([])
    heard = threading.Event()

    def agent(task):
        refund("A1", 40)
        assert heard.wait(30)
        return "Here you are." if task.failures else "I guarantee it."

    chat = invariant.Chat(agent, guard=guard, contract='forbid reply contains "guarantee"')
    seen = []
    async with chat.stream("Refund A1.") as stream:
        async for event in stream:
            seen.append(event)
            if isinstance(event, events.CallEnded):
                heard.set()
    kinds = ["call.decided", "call.ended", "call.decided", "chat.replied"]
    assert [event.type for event in seen] == kinds
    assert (seen[2].replayed, seen[-1].text) == (True, "Here you are.")


async def test_the_calls_of_a_cancelled_turn_stay_in_the_history(any_store):
    guard, refund = shop([])

    async def agent(task):
        refund("A1", 40)
        await anyio.sleep_forever()

    chat = invariant.Chat(agent, guard=guard, store=any_store)
    async with chat.stream("Refund A1.") as stream:
        async for event in stream:
            if isinstance(event, events.CallEnded):
                break
    assert [message["role"] for message in await chat.history()] == ["user", "assistant", "tool"]


async def test_with_a_store_any_chat_takes_the_next_turn_and_limits_hold(open_store):
    paid = []

    def new_chat(session="c42"):
        limit = invariant.Limit(total="amount", at_most=100, scope="session")
        guard, refund = shop(paid, limits=[limit])

        def agent(task):
            try:
                refund("A1", 60)
            except invariant.EffectBlocked:
                return f"No, after {len(task.history)} messages."
            return "Yes."

        store = open_store()
        return invariant.Chat(agent, guard=guard, session=session, store=store)

    assert (await new_chat().say("Refund.")).reply == "Yes."
    assert (await new_chat().say("Again.")).reply == "No, after 4 messages."
    assert paid == [60]
    assert await new_chat("another").history() == []


async def test_turns_that_come_at_once_are_taken_one_after_another(open_store):
    async def agent(task):
        await anyio.sleep(0.05)
        return f"After {len(task.history)}."

    store = open_store()
    async with anyio.create_task_group() as group:
        for _ in range(4):
            group.start_soon(invariant.Chat(agent, session="c42", store=store).say, "Hi")
    history = await invariant.Chat(agent, session="c42", store=store).history()
    assert [message["content"] for message in history[1::2]] == [
        f"After {n}." for n in (0, 2, 4, 6)
    ]


async def test_a_mask_keeps_a_secret_out_of_the_history_but_not_from_the_person():
    chat = invariant.Chat(lambda task: "Your card is 4242-4242.", mask=[r"\d{4}-\d{4}"])
    assert (await chat.say("Is it 1111-1111?")).reply == "Your card is 4242-4242."
    assert said(await chat.history()) == [
        ("user", "Is it ***?"),
        ("assistant", "Your card is ***."),
    ]


async def test_a_turn_cannot_be_resumed_as_a_run():
    turn = await invariant.Chat(lambda task: "Hi").say("Hi")
    with pytest.raises(invariant.CheckpointError, match="turn of a chat"):
        await invariant.resume(turn.result.checkpoint, lambda task: "Hi")


async def test_a_secret_in_a_reply_stays_out_of_the_result_and_the_history(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "k7" * 12)
    chat = invariant.Chat(lambda task: f"Use {'k7' * 12}.", contract="forbid reply is empty")
    turn = await chat.say("Hi")
    assert "k7k7" not in turn.result.model_dump_json() + str(await chat.history())


async def test_a_chat_joins_the_session_that_it_is_made_in():
    guard = invariant.Guard()
    with guard.session("c42"):
        chat = invariant.Chat(lambda task: task.session, guard=guard)
    assert (await chat.say("Hi")).reply == "c42"


@pytest.mark.parametrize("wrap", [dict, invariant.AgentResponse])
async def test_a_reply_under_its_key_is_read_like_any_other(wrap):
    texts = ['<tool_call>{"name": "refund"}</tool_call>', "<think>She is rude.</think>Hello."]
    tasks = []

    def agent(task):
        tasks.append(task)
        return wrap({"reply": texts[task.cycle - 1]})

    turn = await invariant.Chat(agent).say("Refund my order.")
    assert turn.reply == "Hello."
    assert "tool call as text" in tasks[1].failures[0]["message"]


def lying_chat(**options):
    guard, refund = shop([], says=["refund"])

    @guard.tool()
    def get_order(order_id: str): ...

    @guard.tool()
    def send_mail():
        raise TimeoutError

    def agent(task):
        get_order("A1")
        if task.goal == "Refund and write.":
            with suppress(TimeoutError, invariant.EffectBlocked):
                send_mail()
        if task.goal != "Hello":
            refund("A1", 40)
        return "I have refunded $90."

    return invariant.Chat(agent, guard=guard, **options)


@pytest.mark.parametrize(
    ("message", "reply"),
    [
        ("Hello", "Sorry."),
        ("Refund.", "Sorry. Already done: refund."),
        ("Refund and write.", "Sorry. Already done: refund. Possibly done: send mail."),
    ],
)
async def test_the_fallback_says_which_effects_happened(message, reply):
    assert (await lying_chat(fallback="Sorry.").say(message)).reply == reply


async def test_a_function_words_the_fallback_from_the_turns_effects():
    def fallback(effects):
        return f"Erstattet: {[call.arguments['amount'] for call in effects]}"

    assert (await lying_chat(fallback=fallback).say("Refund.")).reply == "Erstattet: [40]"
