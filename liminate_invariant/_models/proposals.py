"""What the gate says of a proposed rule."""

from enum import StrEnum

from pydantic import Field

from .base import Record

MAX_PROPOSAL = 2_000
"""In characters."""


class GateCode(StrEnum):
    """Why a proposal was admitted or rejected. Each compares equal to its plain string."""

    ADMITTED = "ADMITTED"
    """The rule is in `Decision.handler`, rewritten as `inherited when ... from narratia`."""
    OVERSIZED = "OVERSIZED"
    """The rule has over 2,000 characters or 12 lines, or the contract is at its size limit."""
    UNPARSABLE = "UNPARSABLE"
    """The proposal is not text, does not parse, or holds an invisible character."""
    NOT_A_HANDLER = "NOT_A_HANDLER"
    """It is not one `when` block that only requires and forbids, or it is dated."""
    UNKNOWN_NAME = "UNKNOWN_NAME"
    """It uses a name or field that the contract lacks, or unquoted text that it would refuse."""
    WRONG_KIND = "WRONG_KIND"
    """It uses a value as another kind, or compares a probe with a text outside its `outcomes`.
    Or it would change how values are read, by making one valid or optional, or by adding another
    spelling of a text."""
    DUPLICATE = "DUPLICATE"
    """It repeats a `when` block that is in force, apart from spacing, letter case or reasons."""
    CONTRADICTION = "CONTRADICTION"
    """It contradicts the claims that share an input with it, directly or through other claims, or
    no value can fail it. `Decision.lines` holds the lines involved."""
    UNDECIDABLE = "UNDECIDABLE"
    """The gate could neither prove a contradiction nor show that there is none."""
    UNSTEADY_GROUND = "UNSTEADY_GROUND"
    """It reads the probe of a claim that was flaky or unmeasured. `gate` never gives this."""
    OVER_QUOTA = "OVER_QUOTA"
    """Its failure already has a new rule, or it came after the 20th proposal of a reply."""
    PROPOSER_ERROR = "PROPOSER_ERROR"
    """The proposer raised, timed out or returned no list. The run, or `learn`, goes on."""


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
