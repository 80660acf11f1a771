"""Calls that wait for a person."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from .base import Record

ApprovalStatus = Literal["waiting", "approved", "denied", "used"]


class Pause(Record):
    """What a framework has stopped to ask a person.

    An approved call is made once. If a later cycle pauses at the same call, the agent gets a denial
    which says so. If a chat's user writes before the agent has gone on, the agent answers that
    message, and the decision is kept for the same pause later. In a team, only the members that
    paused are resumed, and those that pause together make one request.

    Attributes:
        tool: The tool that it wants to call. It is empty if the question is about no tool.
        arguments: The call's arguments, or whatever else the person needs to decide, as JSON data.
    """

    tool: str = ""
    arguments: dict[str, Any] = Field(default_factory=dict)


class Approval(Record):
    """A request for a person's consent to one call.

    Attributes:
        id: What `Guard.approve` and `Guard.deny` take. Keep it from the agent and its customer.
        session: The session in which the call may be made. It is empty in a run without a guard.
        tool: The tool.
        arguments: The call's arguments, with their secrets masked.
        rule: The `approve_if` that asks for it. None if the agent's framework paused by itself.
        status: `used` means that the call has been let through, or the agent has been resumed.
        by: Who decided.
        note: What they added, which the agent is told.
        run_id: The run that first asked, if any.
        expires_at: When the request, or the decision on it, stops counting.
    """

    id: str
    session: str = ""
    tool: str
    arguments: dict[str, Any]
    rule: str | None = None
    status: ApprovalStatus = "waiting"
    by: str | None = None
    note: str | None = None
    run_id: str = ""
    expires_at: datetime | None = None
