"""What guarded tools have done, as plain serialisable data."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, Self

from .._support.masking import Mask
from .base import Record
from .values import masked_data

Outcome = Literal["succeeded", "failed", "blocked", "unknown"]

# What `tracker.effect` notes in a call's `digests`. No argument has a name with a space in it.
MODE = "made in mode"
SIGNED = "may be negative"
WATCHED = "only watched"
UNLISTED = "not listed"


# No model, which would take several times the memory: a guard keeps each session's calls.
@dataclass(slots=True)
class Call:
    """One call of a guarded tool. Its values are copies, as JSON data."""

    tool: str
    arguments: dict[str, Any] = field(default_factory=dict)
    """By name, with the tool's defaults."""
    result: Any = None
    outcome: Outcome = "unknown"
    """`failed` is as `failed_if` says. `unknown` raised, reported an error or has not ended."""
    reason: str = ""
    """Why it was blocked or in shadow mode would have been, and why its outcome is unknown."""
    id: str = ""
    run_id: str = ""
    """The run whose agent made it, if any."""
    cycle: int = 0
    broken: list[str] = field(default_factory=list)
    """The rules that blocked it, or in shadow mode would have."""
    digests: dict[str, str] = field(default_factory=dict, repr=False)
    """Opaque. They stand for arguments that are no JSON data, and for what else rules go by."""

    def _masked(self, mask: Mask) -> Self:
        return replace(
            self,
            arguments=masked_data(self.arguments, mask, judged=True),
            result=masked_data(self.result, mask, judged=True),
            reason=mask(self.reason),
        )


@dataclass(slots=True, kw_only=True)
class StoredCall(Call):
    """A call on a store's ledger."""

    session: str | None
    """None for a call that `tracker.effect` guarded in release 0.3.0 or earlier."""
    at: datetime
    """When it was let through, on the database's clock."""


class Breach(Record):
    """A rule that a call does not meet."""

    rule: str
    """A claim's text, a limit or an `after` in words, or `facts` for a lookup that failed."""
    message: str
    judged: bool = True
    """False if a value or a lookup was lacking, so that it is not known whether the rule holds."""


CallMode = Literal["DIRECT", "DELEGATED", "RETRY"]
"""Who made a call: the agent at its first try, a delegate, or either in a retry."""
