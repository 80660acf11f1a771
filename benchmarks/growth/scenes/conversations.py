"""Chats, and audits of recorded conversations."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from random import Random
from typing import Any

import liminate_invariant as invariant

from ..scene import Way, Work, command, scene
from .guards import CONTRACT, Refund, draw_refunds

POLICY = """
[tools.refund]
rules = ['require state of order is "paid"', "require amount is not above 100"]
facts.order = { tool = "get_order", arguments = ["order_id"] }
limits = [{ total = "amount", at_most = 100, per = "order_id", scope = "session" }]
says = ["refund"]
"""

Message = dict[str, Any]


def report_of(order_id: str, amount: int) -> str:
    return f"I have refunded ${amount} for order {order_id}."


def chatting(guard: invariant.Guard, turns: list[list[Refund]]) -> Work:
    """In each turn, the agent makes that turn's refunds and reports them."""
    waiting = iter(turns)

    @guard.tool(CONTRACT, says=["refund"])
    def refund(order_id: str, amount: int) -> dict[str, Any]:
        return {"order_id": order_id, "refunded": amount}

    async def agent(task: invariant.AgentTask) -> str:
        refunds = next(waiting)
        for order_id, amount in refunds:
            refund(order_id, amount)
        return " ".join(report_of(*one) for one in refunds)

    async def talk() -> None:
        chat = invariant.Chat(agent, guard=guard)
        for refunds in turns:
            turn = await chat.say("Please refund my orders.")
            assert not turn.problems and len(turn.calls) == len(refunds)

    return lambda: asyncio.run(talk())


@scene("a chat", Way.PYTHON, 20, "turns")
def long_chat(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield chatting(invariant.Guard(), [[refund] for refund in draw_refunds(size, draw)])


@scene("a chat in SQLite", Way.PYTHON, 5, "turns")
def stored_chat(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    with closing(invariant.Store(folder / "chats.db")) as store:
        guard = invariant.Guard(store=store)
        assert not guard.has_session("desk")  # This makes the tables, which is no part of the work.
        yield chatting(guard, [[refund] for refund in draw_refunds(size, draw)])


@scene("a chat's reply that reports each call", Way.PYTHON, 50, "calls")
def long_reply(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield chatting(invariant.Guard(), [draw_refunds(size, draw)])


def called(tool: str, arguments: dict[str, Any], result: Any) -> list[Message]:
    call_id = f"{tool}-{arguments['order_id']}"
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return [
        {"role": "assistant", "tool_calls": [{"id": call_id, "function": function}]},
        {"role": "tool", "tool_call_id": call_id, "content": json.dumps(result)},
    ]


def conversation(refunds: list[Refund]) -> list[Message]:
    """The agent looks all the orders up, and then refunds each one."""
    messages: list[Message] = []
    for order_id, _ in refunds:
        messages += called("get_order", {"order_id": order_id}, {"state": "paid"})
    for order_id, amount in refunds:
        messages.append({"role": "user", "content": f"Please refund order {order_id}."})
        messages += called("refund", {"order_id": order_id, "amount": amount}, {"paid": amount})
        messages.append({"role": "assistant", "content": report_of(order_id, amount)})
    return messages


def auditing(conversations: list[list[Message]], folder: Path) -> Work:
    (folder / "policy.toml").write_text(POLICY)
    guard = invariant.Guard.from_file(folder / "policy.toml")

    async def audit_all() -> None:
        for messages in conversations:
            report = await invariant.audit(guard, messages)
            assert report and report.calls

    return lambda: asyncio.run(audit_all())


def auditing_a_file(conversations: list[list[Message]], folder: Path) -> Work:
    (folder / "policy.toml").write_text(POLICY)
    (folder / "logs.jsonl").write_text("\n".join(map(json.dumps, conversations)))
    return lambda: command(folder, "audit", "policy.toml", "logs.jsonl")


@scene("an audit of many conversations", Way.PYTHON, 20, "conversations")
def many_audits(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield auditing([conversation(draw_refunds(2, draw)) for _ in range(size)], folder)


@scene("an audit of one conversation", Way.PYTHON, 50, "turns")
def long_audit(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield auditing([conversation(draw_refunds(size, draw))], folder)


@scene("an audit of many conversations", Way.COMMAND_LINE, 250, "conversations")
def many_audits_of_a_file(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield auditing_a_file([conversation(draw_refunds(2, draw)) for _ in range(size)], folder)


@scene("an audit of one conversation", Way.COMMAND_LINE, 500, "turns")
def long_audit_of_a_file(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield auditing_a_file([conversation(draw_refunds(size, draw))], folder)
