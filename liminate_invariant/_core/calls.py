"""A run's guarded calls as evidence: `NAME-calls` lists the successful calls of the tool NAME."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from .._contract import Invalid, Rules
from .._models.effects import REAL_ARGUMENTS, Call
from .._models.exchange import claimless_failure
from .._models.values import normalize_key, unreadable, why_unreadable
from .._support.masking import MARK
from .messages import Called, GuardNews
from .reversals import undoers_of
from .state import IN_A_STORE, GuardSlot, State


def list_name(tool: str) -> str:
    return f"{normalize_key(tool)}-calls"


def lists_in(names: Iterable[str], tools: Iterable[str]) -> list[str]:
    """Those of the names that stand for a tool's calls."""
    lists = set(map(list_name, tools))
    if not lists:
        return []
    return [name for name in names if normalize_key(name) in lists]


def take_calls(rules: Rules, state: State, called: Called) -> None:
    slot: GuardSlot = getattr(state, called.slot_name)
    known = {call.id: call for call in slot.calls}
    new = [call for call in called.calls if call.id not in known and call.outcome != "blocked"]
    known.update((call.id, call) for call in called.calls)
    for call_id in called.withdrawn:
        known.pop(call_id, None)
    setattr(state, called.slot_name, replace(slot, calls=tuple(known.values())))
    if called.waiting is not None:
        state.waiting = tuple(called.waiting)
    failures = list(called.failures)
    if state.phase in ("reporting", "consulting") and called.slot_name == "guard":
        for name in lists_in(rules.given, (call.tool for call in new)):
            message = f"{name} has grown since your answer was judged."
            failures.append(claimless_failure("effect", "LATE_CALL", message))
    state.cycle.findings += replace(called.findings, failures=failures)


def take_guard_news(state: State, news: GuardNews) -> None:
    guard: GuardSlot = getattr(state, news.slot_name)
    at_start = guard.rule_digests or {}
    late = {tool: digest for tool, digest in news.rule_digests.items() if tool not in at_start}
    updated = replace(
        guard,
        later_calls=news.later_calls,
        ledger_mark=news.ledger_mark,
        ledger_id=news.ledger_id,
        late_digests=guard.late_digests | late,
    )
    setattr(state, news.slot_name, updated)


def expecting_later_calls(state: State) -> State:
    """A copy for a checkpoint after which the agent is asked again, and may make more calls."""
    kept = state.copy()
    kept.guard = _expecting(state.guard)
    kept.effects = _expecting(state.effects)
    return kept


def _expecting(slot: GuardSlot | None) -> GuardSlot | None:
    if slot is None:
        return None
    if slot.ledger_id == IN_A_STORE:
        return replace(slot, later_calls="store")
    return replace(slot, later_calls="memory")


def read_lists(rules: Rules, state: State) -> tuple[dict[str, Any], dict[str, str]]:
    """The value of each list that a claim reads and, for those that are not known, why not."""
    values, doubts = {}, {}
    for name in lists_in(rules.given, state.tools):
        calls = [call for call in state.calls if list_name(call.tool) == normalize_key(name)]
        unknown = [call for call in calls if call.outcome == "unknown"]
        if unknown:
            doubts[name] = (
                f"A call of {unknown[0].tool} may or may not have happened, "
                f"so {name} is not known. "
                + (unknown[0].reason or "It had not ended when the agent answered.")
            )
            values[name] = Invalid(None, doubts[name])
        else:
            values[name] = _as_list(rules, name, calls)
    return values, doubts


def read_standing_lists(rules: Rules, state: State) -> dict[str, tuple[Any, str]]:
    """For each list of calls that has undone ones: the list without them, and a note for the agent.

    If the contract also reads the undoing tool's calls, those calls do not count as undoing any.
    """
    tools = {call.tool for call in state.calls}
    read = {tool for tool in tools if lists_in(rules.given, [tool])}
    lists = {}
    for tool in sorted(read):
        undone = undoers_of(tool, state.calls, ignored=read)
        if not undone:
            continue
        calls = [call for call in state.calls if call.tool == tool and call.id not in undone]
        undoers = " or ".join(sorted(set(undone.values())))
        why = f"That is without each call of {tool} that a later call of {undoers} has undone."
        for name in lists_in(rules.given, [tool]):
            lists[name] = _as_list(rules, name, calls), why
    return lists


def _as_list(rules: Rules, name: str, calls: list[Call]) -> Any:
    records = [_evidence(call) for call in calls if call.outcome == "succeeded"]
    if not rules.inputs[name].fields:
        records = list(map(_only_data, records))
    return rules.read(name, records)


def _evidence(call: Call) -> dict[str, Any]:
    """A call's arguments as a claim reads them.

    A masked secret is made unreadable, so that `***` is not compared as if it were the real value.
    """
    if REAL_ARGUMENTS not in call.digests:
        return call.arguments
    return {name: _unreadable_if_masked(value) for name, value in call.arguments.items()}


def _unreadable_if_masked(value: Any) -> Any:
    if isinstance(value, dict) and why_unreadable(value) is None:
        return {name: _unreadable_if_masked(part) for name, part in value.items()}
    if isinstance(value, list):
        return list(map(_unreadable_if_masked, value))
    if isinstance(value, str) and MARK in value:
        return unreadable("a secret that was not stored")
    return value


def _only_data(arguments: dict[str, Any]) -> dict[str, Any]:
    # An argument that is no data, such as a connection, must not spoil a mere count.
    return {name: value for name, value in arguments.items() if not why_unreadable(value)}
