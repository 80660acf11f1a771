"""What the agent has spent, and whether the run's budgets allow another cycle."""

from dataclasses import replace
from typing import Literal

from .._models.exchange import NO_USAGE, MemberReport, Usage
from .._models.reports import ErrorInfo
from .._models.verdicts import Cause
from .state import State


def spend(state: State, usage: Usage, members: dict[str, MemberReport]) -> None:
    state.cycle.usage = usage
    state.cycle.members = members
    if usage is NO_USAGE and not members:
        return
    by_member = dict(state.agent.usage_by_member)
    for name, member in members.items():
        by_member[name] = by_member.get(name, NO_USAGE) + member.usage
    state.agent = replace(state.agent, usage=state.agent.usage + usage, usage_by_member=by_member)


def note_uncounted(state: State, usage: Usage, members: dict[str, MemberReport]) -> None:
    """Note whether a reply left out the usage that a budget needs.

    The agent is then not asked again, since a budget that cannot be counted would limit nothing.
    """
    tokens, dollars = state.policy["token_budget"], state.policy["cost_budget"]
    if tokens is None and dollars is None and state.agent.uncounted is None:
        return
    reported = [usage]
    if members:
        # A member that is plain code need not report usage, as long as another member does.
        spenders = [member for member in members.values() if member.asked and not member.bare]
        reported = [state.agent.usage, *(member.usage for member in spenders)]
    uncounted: Literal["tokens", "cost"] | None = None
    if tokens is not None and not all(one.total_tokens for one in reported):
        uncounted = "tokens"
    elif dollars is not None and not all(one.cost for one in reported):
        uncounted = "cost"
    state.agent = replace(state.agent, uncounted=uncounted)


def exhausted(state: State) -> Cause | None:
    """Why the agent may not be asked again, if it may not."""
    policy, agent = state.policy, state.agent
    if state.cycle.number >= policy["max_cycles"]:
        return Cause.OUT_OF_CYCLES
    tokens, dollars = policy["token_budget"], policy["cost_budget"]
    if tokens is not None and (agent.uncounted == "tokens" or agent.usage.total_tokens >= tokens):
        return Cause.OUT_OF_TOKENS
    if dollars is not None and (agent.uncounted == "cost" or agent.usage.cost >= dollars):
        return Cause.OUT_OF_MONEY
    return None


def uncounted_error(state: State, stop: Cause | None) -> ErrorInfo | None:
    """The error for a run that ended because a reply left out the usage that a budget needs."""
    match state.agent.uncounted, stop:
        case "tokens", Cause.OUT_OF_TOKENS:
            what, option = "tokens", "token_budget"
        case "cost", Cause.OUT_OF_MONEY:
            what, option = "cost", "cost_budget"
        case _:
            return None
    message = (
        f"The agent's reply reported no {what}, or 0, so {option} cannot be counted and the agent "
        f"was not asked again. Have it return AgentResponse(..., usage=...), or leave {option} out."
    )
    return ErrorInfo(type="BudgetError", message=message)
