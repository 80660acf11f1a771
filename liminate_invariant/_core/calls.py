"""A run's guarded calls as evidence: `NAME-calls` lists the successful calls of the tool NAME."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from .._contract import Invalid, Rules
from .._models.evidence import Findings
from .._models.exchange import claimless_failure
from .._models.values import normalize_key, why_unreadable
from .messages import Called, GuardNews
from .state import IN_A_STORE, State


def list_name(tool: str) -> str:
    return f"{normalize_key(tool)}-calls"


def lists_in(names: Iterable[str], tools: Iterable[str]) -> list[str]:
    """Those of the names that stand for a tool's calls."""
    lists = set(map(list_name, tools))
    return [name for name in names if normalize_key(name) in lists] if lists else []


def take_calls(rules: Rules, state: State, called: Called) -> None:
    assert state.guard is not None
    known = {call.id: call for call in state.calls}
    new = [call for call in called.calls if call.id not in known and call.outcome != "blocked"]
    known.update((call.id, call) for call in called.calls)
    for call_id in called.withdrawn:
        known.pop(call_id, None)
    state.guard = replace(state.guard, calls=tuple(known.values()))
    failures = list(called.failures)
    if state.phase in ("reporting", "consulting"):
        for name in lists_in(rules.given, (call.tool for call in new)):
            message = f"{name} has grown since your answer was judged."
            failures.append(claimless_failure("effect", "LATE_CALL", message))
    state.cycle.findings += Findings(failures=failures)


def take_guard_news(state: State, news: GuardNews) -> None:
    guard = state.guard
    assert guard is not None
    at_start = guard.rule_digests or {}
    late = {tool: digest for tool, digest in news.rule_digests.items() if tool not in at_start}
    state.guard = replace(
        guard,
        later_calls=news.later_calls,
        ledger_mark=news.ledger_mark,
        ledger_id=news.ledger_id,
        late_digests=guard.late_digests | late,
    )


def expecting_later_calls(state: State) -> State:
    """A copy for a checkpoint after which the agent is asked again, and may make more calls."""
    assert state.guard is not None
    in_a_store = state.guard.ledger_id == IN_A_STORE
    kept = state.copy()
    kept.guard = replace(state.guard, later_calls="store" if in_a_store else "memory")
    return kept


def read_lists(rules: Rules, state: State) -> tuple[dict[str, Any], dict[str, str]]:
    """The value of each list that a claim reads and, for those that are not known, why not."""
    values, doubts = {}, {}
    for name in lists_in(rules.given, state.tools):
        calls = [call for call in state.calls if list_name(call.tool) == normalize_key(name)]
        if unknown := next((call for call in calls if call.outcome == "unknown"), None):
            doubts[name] = (
                f"A call of {unknown.tool} may or may not have happened, so {name} is not known. "
                + (unknown.reason or "It had not ended when the agent answered.")
            )
            values[name] = Invalid(None, doubts[name])
        else:
            records = [call.arguments for call in calls if call.outcome == "succeeded"]
            if not rules.inputs[name].fields:
                records = list(map(_only_data, records))
            values[name] = rules.read(name, records)
    return values, doubts


def _only_data(arguments: dict[str, Any]) -> dict[str, Any]:
    # An argument that is no data, such as a connection, must not spoil a mere count.
    return {name: value for name, value in arguments.items() if not why_unreadable(value)}
