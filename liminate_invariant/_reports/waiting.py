"""Describes a run that waits for approval: the calls to decide on, and what to do then."""

import json
from datetime import UTC

from .._models.approvals import Approval
from .._models.result import InvariantResult, RunStatus, status_of
from .._support.text import count, inert_line
from .document import Document, Note, Section
from .review import how_to_approve, left_to_a_person

WAITS = "Waits for approval"
_DECIDE = "Decide with `approvals approve` or `approvals deny`, or through the guard."


def is_waiting(result: InvariantResult) -> bool:
    """Whether it is a person's turn to decide on calls."""
    return bool(result.waiting) and status_of(result) is RunStatus.PENDING


def name_of(approval: Approval) -> str:
    return approval.tool or "the agent's question"


def details_of(approval: Approval) -> list[str]:
    """What a person needs in order to decide. Nothing is cut, since they consent to all of it."""
    facts = {
        "arguments": json.dumps(approval.arguments, ensure_ascii=False),
        "why": approval.rule or "the agent paused",
        "session": approval.session,
        "run": approval.run_id,
    }
    if approval.expires_at:
        facts["expires"] = f"{approval.expires_at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
    return [inert_line(f"{name}: {text}") for name, text in facts.items() if text]


def waiting_calls(result: InvariantResult) -> Section:
    notes = []
    for approval in result.waiting:
        lines = [inert_line(f"id: {approval.id}"), *details_of(approval)]
        notes.append(Note("", inert_line(name_of(approval)), detail="\n".join(lines)))
    return Section("Calls that wait for approval", notes, "open", is_whole=True)


def describe_waiting(result: InvariantResult) -> Document:
    calls = waiting_calls(result)
    summary = f"{count(len(calls.notes), 'call')} to decide on."
    summary += f" {len(result.passed)} of {count(len(result.claims), 'claim')} passed so far."
    return left_to_a_person(result, WAITS, summary, calls, _next_step(result))


def _next_step(result: InvariantResult) -> str:
    for approval in result.waiting:
        if not approval.session:
            return how_to_approve("resume the run", approval.id)
    if result.change:
        return f"{_DECIDE} Then let the agent go on, and verify again."
    if "chat" in result.tags:
        return f"{_DECIDE} The chat's next turn then tells the agent."
    return f"{_DECIDE} Then resume the run."
