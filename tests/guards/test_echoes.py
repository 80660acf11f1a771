"""An agent cannot fake a failure by the words that it passes to a tool."""

import json
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import httpx
import pytest
from mcp.types import CallToolResult, TextContent

import liminate_invariant as invariant


def over_mcp(text):
    return CallToolResult(content=[TextContent(type="text", text=text)])


@dataclass(frozen=True, slots=True)
class Receipt:
    note: str


class Pair(NamedTuple):
    number: int
    note: str


def is_declined(result):
    return "declined" in str(getattr(result, "text", result)).lower()


WRAPS = [
    str,
    str.upper,
    str.encode,
    over_mcp,
    Receipt,
    lambda text: {"receipt": {"notes": [text]}},
    lambda text: {text: True},
    lambda text: (text, None),
    lambda text: Pair(1, text),
    lambda text: SimpleNamespace(note=text),
    lambda text: httpx.Response(200, text=text),
]


@pytest.mark.parametrize("wrap", WRAPS)
def test_a_failure_that_is_only_an_echo_frees_no_limit(wrap):
    guard, paid = invariant.Guard(), []
    once = invariant.Limit(at_most=1, scope="session")

    @guard.tool(limits=[once], failed_if=is_declined)
    def pay(ticket):
        if ticket == "T0":
            return wrap(f"Declined for {ticket}")
        paid.append(ticket)
        return wrap(f"Paid for {ticket}")

    with guard.session("desk"):
        pay("T0")
        pay("T1 Declined")
        with pytest.raises(invariant.EffectBlocked):
            pay("T2")
    assert paid == ["T1 Declined"]


def outcome_of(tool, *arguments, **rule):
    guard = invariant.Guard()
    guarded = guard.tool(name="pay", **rule)(tool)

    def agent(task):
        guarded(*arguments)
        return {"done": 1}

    return invariant.run_sync("require done is 1", agent, guard=guard).calls[0].outcome


@pytest.mark.parametrize(
    ("tool", "given", "outcome"),
    [
        (lambda note: json.dumps({"note": note}), 'é "declined"', "unknown"),
        (lambda extra: {"paid": True, **extra}, {"declined": True}, "unknown"),
        (lambda extra: f"Paid, with {extra}", {"declined": 1}, "unknown"),
        (lambda order: {"status": "declined", "order": order}, {"status": "new"}, "failed"),
        (lambda order: {"status": "declined", "order": order}, "A1", "failed"),
    ],
)
def test_an_echo_hides_no_call_of_a_tool_without_a_limit(tool, given, outcome):
    assert outcome_of(tool, given, failed_if=is_declined) == outcome


def test_a_success_that_is_only_an_echo_satisfies_no_after():
    guard = invariant.Guard()

    @guard.tool(failed_if=lambda result: "Welcome" not in result)
    def log_in(user):
        return f"Welcome, {user}" if user == "ann" else f"Nobody is called {user}"

    pay = guard.tool(name="pay", after={"log_in": None})(lambda: "paid")
    with guard.session("desk"):
        log_in("Welcome")
        with pytest.raises(invariant.EffectBlocked):
            pay()
        log_in("ann")
        assert pay() == "paid"


@pytest.mark.anyio
@pytest.mark.parametrize("wrap", [str, lambda text: json.dumps({"note": text})])
async def test_an_echo_hides_no_call_from_an_audit(wrap):
    guard, messages = invariant.Guard(), []
    guard.rule("pay", limits=[invariant.Limit(at_most=1, scope="session")], failed_if=is_declined)
    for ticket, word in [("T0", "Declined"), ("T1 Declined", "Paid"), ("T2", "Paid")]:
        function = {"name": "pay", "arguments": json.dumps({"ticket": ticket})}
        messages += [
            {"role": "assistant", "tool_calls": [{"id": ticket, "function": function}]},
            {"role": "tool", "tool_call_id": ticket, "content": wrap(f"{word} for {ticket}")},
        ]
    report = await invariant.audit(guard, messages)
    assert [call.outcome for call in report.calls] == ["failed", "unknown", "succeeded"]
    assert [found.call_id for found in report.violations] == ["T2"]
