"""What an audit of a recorded conversation found."""

from pydantic import Field

from .base import Record
from .effects import Call, Outcome


class AuditFinding(Record):
    """A rule that a recorded call broke, or could not be judged by."""

    tool: str
    index: int
    """The place of the message that made the call, counted from 0."""
    message: str
    rule: str
    """A claim's text, a limit or an `after` in words, or `facts`, `arguments` or `recording`."""
    call_id: str
    """As it was recorded, so it need not be unique."""
    outcome: Outcome
    """How the call ended. One that `failed` was tried, and the tool itself refused it."""


class ReplyFinding(Record):
    """A sentence of the agent's that reports something which the calls before it do not show."""

    index: int
    """The place of its message, counted from 0."""
    sentence: str
    message: str
    """It quotes the sentence, and says what the calls show."""


class AuditReport(Record):
    """It is true if every call that has a rule was judged, and met it.

    If some tool has `says`, `replies` must be empty too.
    """

    violations: list[AuditFinding]
    """One for each rule that a call broke, in the order of the calls."""
    unjudged: list[AuditFinding]
    """Where it is not known whether a rule held, as when a fact is lacking."""
    calls: list[Call]
    """Every recorded call, whether or not its tool has a rule."""
    replies: list[ReplyFinding] = Field(default_factory=list)
    """Patterns find these, so an empty list does not show that the replies were true."""
    has_says: bool = False
    """Whether some tool of the guard has `says`, so that `replies` counts against the report."""

    def __bool__(self) -> bool:
        if self.has_says and self.replies:
            return False
        return not (self.violations or self.unjudged)
