"""What a run hands to a coverage tracker, besides the resolver's own records."""

from dataclasses import dataclass, field

from liminate_coverage import Evidence

from .base import Record
from .exchange import Failure


class Drift(Record):
    """Something that happened although the graph declares it unreachable."""

    invariant_id: str
    surface: str
    mode: str
    condition: str
    reason: str
    """The resolver's reason for calling it unreachable."""
    witness_id: str


@dataclass(slots=True)
class Findings:
    evidence: list[Evidence] = field(default_factory=list)
    drift: list[Drift] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    """What guarded effects were blocked from, or fell short of."""

    def __add__(self, other: "Findings") -> "Findings":
        """Both together, with no record twice."""
        return Findings(
            self.evidence + [new for new in other.evidence if new not in self.evidence],
            self.drift + [new for new in other.drift if new not in self.drift],
            self.failures + [new for new in other.failures if new not in self.failures],
        )


NO_FINDINGS = Findings()
"""Empty findings that cycles can share, since a cycle's are replaced and never edited."""
