"""What guarded effects have done in one run or scope, as plain serialisable data."""

from dataclasses import dataclass, field

from liminate_coverage import Mode


@dataclass(slots=True)
class EffectTotals:
    """The calls of one effect that were let through."""

    calls: int = 0
    returned: bool = False
    """Whether a call has come back without raising."""
    enforced: bool = False
    mode: Mode = "DIRECT"
    """Of the last call."""
    sums: dict[str, str] = field(default_factory=dict)
    """Per field, the exact sum as a fraction."""
    gains: dict[str, str] = field(default_factory=dict)
    """The same without negative amounts."""
    delivered: dict[str, str] = field(default_factory=dict)
    """The same again, of the calls that returned."""


@dataclass(slots=True)
class EarlyCall:
    """A call of B with no A before it. Only the scope's end shows whether A followed."""

    invariant_id: str
    mode: Mode
    refused: bool
    followed: bool = False


@dataclass(slots=True)
class LedgerState:
    surfaces: dict[str, EffectTotals] = field(default_factory=dict)
    early: list[EarlyCall] = field(default_factory=list)
