"""What the gate says of a proposed rule."""

from enum import StrEnum

from pydantic import Field

from .base import Record

MAX_PROPOSAL = 2_000
"""In characters."""


class GateCode(StrEnum):
    """Why a proposal was admitted or rejected. Each compares equal to its plain string."""

    ADMITTED = "ADMITTED"
    OVERSIZED = "OVERSIZED"
    UNPARSABLE = "UNPARSABLE"
    NOT_A_HANDLER = "NOT_A_HANDLER"
    UNKNOWN_NAME = "UNKNOWN_NAME"
    WRONG_KIND = "WRONG_KIND"
    DUPLICATE = "DUPLICATE"
    CONTRADICTION = "CONTRADICTION"
    UNDECIDABLE = "UNDECIDABLE"
    UNSTEADY_GROUND = "UNSTEADY_GROUND"
    OVER_QUOTA = "OVER_QUOTA"
    PROPOSER_ERROR = "PROPOSER_ERROR"


class Decision(Record):
    """The gate's verdict on one proposal. It is true only if the proposal was admitted."""

    admitted: bool
    code: GateCode
    message: str
    proposal: str
    """As it was proposed; cut short if it was oversized."""
    handler: str | None = None
    """For an admitted proposal, the text that joins the contract."""
    advisory: bool = False
    """The handler adds advice and no constraint: it fails only where the contract already does."""
    lines: list[int] = Field(default_factory=list)
    """The contract's lines that a rejection rests on."""
    cycle: int | None = None
    """In a run, the cycle after which it was proposed."""

    def __bool__(self) -> bool:
        return self.admitted


class Rejected(Exception):
    """Ends the gate's checks. It never leaves the gate."""

    def __init__(self, code: GateCode, message: str, lines: list[int] | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.lines = lines or []
