"""How a recorded run fares under another contract."""

from typing import Literal

from .base import Record
from .verdicts import ClaimState


class Change(Record):
    """One verdict that differs. A claim that is only in one contract has None on the other side."""

    cycle: int
    line: int
    """In the new contract; for a claim that was removed, in the old."""
    claim: str
    old_claim: str | None
    before: ClaimState | None
    after: ClaimState | None
    message: str | None
    """Why it does not pass now."""


class Replay(Record):
    format_version: Literal[1] = 1
    run_id: str
    converged_before: bool
    converged: bool
    """Whether the run's last answer passes the new contract. It says nothing of the world now."""
    first_passing_cycle: int | None
    """Where the run would have stopped, had the agent answered the same."""
    changes: list[Change]
    waits: bool = False
    """Whether the run waits for approval of a call. It is then pending under any contract."""
