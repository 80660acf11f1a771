"""Puts a task into words for a model."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from .._models.effects import Call
from .._models.exchange import AgentTask, Failure, Message
from .._models.kinds import Kind
from .._models.values import normalize_key, snapshot, writable
from .._support.numbers import unquoted
from .conversation import turn_messages, turn_prompt
from .notes import (
    MAX_CALLS,
    MAX_FAILURES,
    MAX_MESSAGE,
    MAX_VALUE,
    approval_notes,
    describe_failures,
    fenced,
    left_out,
    on_one_line,
    written_call,
)

MAX_VALUES = 30

_BUT = ", but it "
# An agent that is pressed to pass, and has no way out, is more likely to cheat.
_WAY_OUT = 'If this cannot be done honestly, reply with only {"declined": <your reason, as text>}.'
_WRONG = "This was wrong, and must be put right:"
_REJECTED = "An earlier answer was rejected:"
_AGAIN = "Reply with a new answer that avoids this."
_OUTCOMES = {
    "succeeded": "it succeeded",
    "failed": "it failed and had no effect, so you may try it again",
    "unknown": "it may or may not have had its effect",
}
_SCALARS = {
    "number": "a plain number, with no unit or thousands separator",
    "text": "text",
    "date": "a date, as YYYY-MM-DD",
    "time": "a time with its offset, as in 2026-12-31T09:30:00+01:00",
    "any": "a number or text",
}


def render_prompt(task: AgentTask, *, terse: bool = False) -> str:
    """A prompt that stands alone: the goal, the contract, what failed and what to reply.

    The goal and the contract are given whole. All that changes between cycles is bounded. In a
    chat's turn, the prompt is the conversation so far.

    Args:
        task: What the loop gave the agent.
        terse: For small models: do not say what a wrong value was, only what it must be.
    """
    if task.is_chat:
        return writable(turn_prompt(task))
    # Where probes judge, the agent has work to go on with, and not just an answer to give again.
    only_answers = bool(task.wanted or task.checks) and not task.measured
    return _prompt(task, _ask_for_answer(task), terse=terse, faults_last=only_answers)


def render_messages(task: AgentTask, *, terse: bool = False) -> list[Message]:
    """What to send to a model, as OpenAI chat messages. Put your system message before them.

    In a chat's turn they are the conversation so far, and then any feedback. Otherwise there is
    one message, which holds the prompt.

    Args:
        task: What the loop gave the agent.
        terse: As for `render_prompt`.
    """
    if task.is_chat:
        return turn_messages(task)
    return [{"role": "user", "content": render_prompt(task, terse=terse)}]


def render_value_prompt(task: AgentTask, name: str) -> str:
    """The prompt for an agent whose whole reply is the value of one name."""
    kind = task.wanted.get(name)
    what = name
    form = "without quotes"
    if kind is not None:
        what = f"{name} ({describe(kind)})"
        if kind.shape in ("list", "record"):
            form = "written as JSON"
    return _prompt(task, f"Reply with only the value of {what}, {form}, and nothing else.")


def describe(kind: Kind) -> str:
    if kind.optional:
        return f"{describe(Kind(kind.partition(' ')[2]))}, or null if there is none"
    if kind.shape not in ("list", "record"):
        return _SCALARS[kind]
    fields = ", ".join(f'"{name}" ({field})' for name, field in kind.fields.items())
    having = f" with {fields}" if fields else ""
    if kind.shape == "record":
        return f"an object{having}"
    if kind.item.shape == "record":
        return f"a list of objects{having}"
    if kind.item == "date":
        return f"a {kind}, each as YYYY-MM-DD"
    return f"a {kind}"


def _prompt(
    task: AgentTask, request: str, *, terse: bool = False, faults_last: bool = False
) -> str:
    demands: list[tuple[str, str]] = []
    failures: Sequence[Failure] = task.failures
    if terse:
        demands, failures = _split_off_demands(task)
    feedback = []
    kept = _not_at_fault(task)
    if kept:
        feedback.append(_last_answer(kept, task.wanted))
    if failures:
        heading = _REJECTED if faults_last else _WRONG
        feedback.append(describe_failures(failures, heading))
    asking = [request]
    if task.may_decline:
        asking.insert(0, _WAY_OUT)
    sections = _background(task)
    if faults_last:
        sections += asking + feedback
        if failures:
            sections.append(_AGAIN)
    else:
        sections += feedback + asking
    if demands:
        sections.append(_demands(demands))
    return writable("\n\n".join(sections))


def _background(task: AgentTask) -> list[str]:
    """The sections that say what the work is, and what has been done."""
    sections = []
    if task.goal:
        sections.append(f"Goal: {task.goal}")
    if task.hint:
        sections.append(f"A hint from the person in charge: {task.hint}")
    if task.contract:
        sections.append(f"Your work is checked against these rules:\n{fenced(task.contract)}")
    if task.checks:
        sections.append(f"Your answer must pass these checks: {'; '.join(task.checks)}.")
    if task.given:
        sections.append(f"These are given, and not yours to supply: {', '.join(task.given)}.")
    if task.measured:
        sections.append(
            "These are measured by probes once you are done, so leave them out of your "
            f"answer: {', '.join(task.measured)}."
        )
    calls = _calls_made(task.calls)
    if calls:
        sections.append(calls)
    if task.approvals:
        sections.append(approval_notes(task.approvals))
    return sections


def _calls_made(calls: Sequence[Call]) -> str:
    made = [call for call in calls if call.outcome != "blocked"]
    if not made:
        return ""
    lines = ["You have made these calls already. Do not repeat one that has had an effect:"]
    if len(made) > MAX_CALLS:
        lines.append(f"- {len(made) - MAX_CALLS:,} earlier calls are left out here.")
    for call in made[-MAX_CALLS:]:
        lines.append(f"- {written_call(call.tool, call.arguments)}: {_OUTCOMES[call.outcome]}")
    return "\n".join(lines)


def _not_at_fault(task: AgentTask) -> dict[str, Any]:
    """The last answer, less what failed: a model that is shown a wrong answer tends to copy it."""
    at_fault: set[str] = set()
    for failure in task.failures:
        if failure["kind"] != "claim":
            continue
        if failure["status"] in ("CHECK_FAILED", "INVALID_OUTPUT"):
            return {}  # These judge the answer as a whole.
        at_fault.update(map(normalize_key, failure.get("inputs", ())))
    previous = task.previous or {}
    return {key: value for key, value in previous.items() if normalize_key(key) not in at_fault}


def _split_off_demands(task: AgentTask) -> tuple[list[tuple[str, str]], list[Failure]]:
    """The failures that come down to a demand on one value, and the others."""
    demands = []
    others = []
    for failure in task.failures:
        demand = _as_demand(failure, task.wanted)
        if demand is None:
            others.append(failure)
        elif demand not in demands:
            demands.append(demand)
    return demands, others


def _as_demand(failure: Failure, wanted: Mapping[str, Kind]) -> tuple[str, str] | None:
    """`amount is 120, but it must be at most 100.` as the name and `must be at most 100.`"""
    names = failure.get("inputs", [])
    if len(names) != 1 or wanted.get(names[0]) not in _SCALARS or failure["detail"]:
        return None
    if failure["status"] == "INVALID_VALUE":  # "$60" is to be rewritten, not replaced.
        return None
    # An agent's own text must not be read as the demand.
    if any(_BUT in str(value) for value in failure["values"].values()):
        return None
    given, _, demand = failure["message"].partition(_BUT)
    # `must include` asks for an edit, which needs the old value.
    replaces = demand.startswith(("must be ", "must not be "))
    if replaces and given.startswith(f"{names[0]} is "):
        return names[0], demand
    return None


def _demands(demands: Sequence[tuple[str, str]]) -> str:
    lines = [f"- {on_one_line(' '.join(demand), MAX_MESSAGE)}" for demand in demands[:MAX_FAILURES]]
    return "\n".join(["In your answer:", *lines, *left_out(len(demands) - MAX_FAILURES)])


def _ask_for_answer(task: AgentTask) -> str:
    if task.output_schema is not None:
        schema = fenced(json.dumps(task.output_schema, ensure_ascii=False))
        return f"Reply with one JSON object that fits this JSON Schema:\n{schema}"
    wanted = task.wanted
    if not wanted and task.checks:
        return "Reply with one JSON object that holds your answer."
    if not wanted:
        return "Do the work so that every rule holds, then say briefly what you did."
    lines = [f'- "{name}": {describe(kind)}' for name, kind in wanted.items()]
    return "\n".join(["Reply with one JSON object that has all of these keys:", *lines])


def _last_answer(answer: Mapping[str, Any], wanted: Mapping[str, Kind]) -> str:
    # Not a JSON object, which a tool that echoes its prompt would hand back as a second answer.
    names = {normalize_key(name) for name in wanted}
    keys = sorted(answer, key=lambda key: normalize_key(key) not in names)
    lines = ["Your last answer included:"]
    for key in keys[:MAX_VALUES]:
        value = unquoted(json.dumps(snapshot(answer[key]), ensure_ascii=False))
        lines.append(f"- {on_one_line(key, 80)}: {on_one_line(value, MAX_VALUE)}")
    return "\n".join(lines + left_out(len(keys) - MAX_VALUES))
