"""What guarded effects have done in one run or scope, as plain serialisable data."""

from dataclasses import dataclass, field
from typing import Literal

CallMode = Literal["DIRECT", "DELEGATED", "RETRY"]
"""Who made a call: the agent at its first try, a delegate, or either in a retry."""


@dataclass(slots=True)
class EffectTotals:
    """The calls of one effect that were let through."""

    calls: int = 0
    returned: bool = False
    """Whether a call has come back without raising."""
    enforced: bool = False
    mode: CallMode = "DIRECT"
    """Of the last call."""
    sums: dict[str, str] = field(default_factory=dict)
    """Per field, the exact sum as a fraction."""
    gains: dict[str, str] = field(default_factory=dict)
    """The same without negative amounts."""
    delivered: dict[str, str] = field(default_factory=dict)
    """The same again, of the calls that returned."""


@dataclass(slots=True)
class EarlyCall:
    """A call made before the effect that should precede it, which may yet follow."""

    invariant_id: str
    mode: CallMode
    refused: bool
    followed: bool = False


@dataclass(slots=True)
class LedgerState:
    """Checkpoints and Temporal histories hold it, so its keys never change."""

    surfaces: dict[str, EffectTotals] = field(default_factory=dict)
    """By the effect's name."""
    early: list[EarlyCall] = field(default_factory=list)
