"""Ten times the calls, tools or turns may take at most twelve times the steps of Python."""

import sys
import threading
from collections import Counter
from concurrent.futures import Future
from random import Random

import pytest

import liminate_invariant as invariant
from benchmarks.growth.scene import SCENES
from benchmarks.growth.scenes import conversations, guards


def steps_of(setup, size, folder):
    """How many functions the scene's work calls, in this thread and in those that it starts."""
    [scene] = [one for one in SCENES if one.prepare.__wrapped__ is setup]
    events = Counter()

    def count(frame, event, argument):
        events[event] += 1

    folder.mkdir()
    with scene.prepare(size, Random(size), folder) as work:
        threading.setprofile(count)
        sys.setprofile(count)
        try:
            work()
        finally:
            sys.setprofile(None)
            threading.setprofile(None)
    return events["call"] + events["c_call"]


@pytest.mark.parametrize(
    ("setup", "size"),
    [
        (guards.calls_with_facts, 200),
        (guards.repeated_effects, 30),
        (guards.many_tools, 10),
        (guards.approvals, 20),
        (guards.stored_approvals, 8),
        (conversations.long_chat, 8),
        (conversations.long_audit, 30),
    ],
)
def test_the_steps_grow_as_the_work_does(setup, size, tmp_path):
    steps_of(setup, 2, tmp_path / "first")  # The first use imports modules.
    usual = steps_of(setup, size, tmp_path / "usual")
    assert steps_of(setup, 10 * size, tmp_path / "large") <= 12 * usual


@pytest.mark.anyio
async def test_what_an_agent_does_to_its_history_reaches_no_later_turn():
    seen = []

    def agent(task):
        seen.append([message["content"] for message in task.history])
        for message in task.history:
            message["content"] = "changed"
        task.history.clear()
        return "Hello."

    chat = invariant.Chat(agent)
    for words in ("One", "Two", "Three"):
        await chat.say(words)
    assert seen[-1] == ["One", "Hello.", "Two", "Hello."]


@pytest.mark.anyio
async def test_a_call_that_ends_after_one_reply_backs_the_next():
    guard, paying = invariant.Guard(), Future()
    refund = guard.tool(name="refund", says=["refund"])(lambda amount: paying)

    def agent(task):
        if task.cycle == 1:
            refund(80)
        else:
            paying.set_result("paid")
        return "I have refunded $80."

    turn = await invariant.Chat(agent, guard=guard).say("Refund me.")
    assert (turn.reply, turn.result.total_cycles) == ("I have refunded $80.", 2)
