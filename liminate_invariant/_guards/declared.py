"""Adds a rule to those that a guard has, and checks that they fit together."""

import inspect
import threading

from .._models.errors import OptionError, did_you_mean
from .attempts import returns_text
from .limits import Limit, limits_agree
from .rules import NEEDS_FAILED_IF, ToolRule
from .state import GuardState

_LOCK = threading.Lock()


def declare_signature(state: GuardState, tool: str, signature: inspect.Signature) -> None:
    with _LOCK:
        state.signatures[tool] = signature
        state.changes += 1


def declare_rule(state: GuardState, rule: ToolRule, parameters: list[str] | None) -> None:
    with _LOCK:
        old = state.rules.get(rule.tool, ToolRule(rule.tool))
        # The same rule may come again, from a tool that is defined for each request.
        if not (old.is_empty or rule.is_empty or old == rule):
            raise OptionError(
                f"{rule.tool} has another rule already. Give all of a tool's rules at once, "
                "and each tool a name of its own."
            )
        if rule.is_empty:
            rule = old
        if parameters is not None:
            rule.check_names(parameters)
        _share_limits(state, rule)
        state.rules = {**state.rules, rule.tool: rule}
        state.changes += 1
        if rule.limits and not old.limits:
            state.tallies += (rule.tally,)
        state.spans_sessions |= rule.spans_sessions
        state.asks_for_approvals |= rule.approval is not None
        for tool, name in rule.after:
            state.awaited[tool] = state.awaited.get(tool, frozenset()) | {name}


def _share_limits(state: GuardState, rule: ToolRule) -> None:
    added: dict[str, Limit] = {}
    for limit in rule.limits:
        if not limit.name:
            continue
        first = state.shared_limits.get(limit.name) or added.setdefault(limit.name, limit)
        if not limits_agree(limit, first):
            raise OptionError(f"Two limits of one name differ: {first}, and {limit}.")
    state.shared_limits.update(added)


def check_declared(state: GuardState) -> None:
    """Refuse what can be known only once every tool is declared."""
    changes = state.changes
    if changes == state.checked_changes:
        return
    for rule in state.rules.values():
        for tool, name in rule.after:
            if tool not in state.rules:
                hint = did_you_mean(tool, state.rules) or " Decorate it with @guard.tool()."
                raise OptionError(
                    f"{rule.tool} must come after {tool}, which is no tool of this guard.{hint}"
                )
            if returns_text(state.signatures.get(tool)) and state.rules[tool].failed_if is None:
                raise OptionError(NEEDS_FAILED_IF.format(tool))
            parameters = state.parameters.get(tool)
            if parameters is not None:
                ToolRule(tool, after=((tool, name),)).check_names(parameters)
    state.checked_changes = changes
