"""An agent cannot fake a failure by the words that it passes to a tool."""

import pytest
from mcp.types import CallToolResult, TextContent

import liminate_invariant as invariant


def over_mcp(text):
    return CallToolResult(content=[TextContent(type="text", text=text)])


@pytest.mark.parametrize("wrap", [str, over_mcp])
def test_a_failure_that_is_only_an_echo_frees_no_limit(wrap):
    guard, paid = invariant.Guard(), []
    once = invariant.Limit(at_most=1, scope="session")

    @guard.tool(limits=[once], failed_if=lambda result: "Declined" in str(result))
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
