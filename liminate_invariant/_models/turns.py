"""One turn of a chat."""

from pydantic import Field

from .approvals import Approval
from .base import Record
from .effects import Call
from .result import InvariantResult


class Turn(Record):
    """What came of one message.

    Attributes:
        reply: What to show the person: the agent's reply if it passed, and else the chat's own.
        problems: Why `reply` is the fallback. It is empty otherwise. It is not for the person.
        calls: The turn's guarded calls, blocked ones too.
        waiting: The turn's calls that wait for approval.
        result: The turn as a run. It holds the rejected replies, so the turn's JSON leaves it out.
    """

    reply: str
    problems: list[str]
    calls: list[Call]
    waiting: list[Approval]
    result: InvariantResult = Field(repr=False, exclude=True)
