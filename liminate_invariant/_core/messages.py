"""The core's vocabulary: commands go out to a driver, and observations come back."""

from dataclasses import dataclass, field
from typing import Any

from .._models.effects import LedgerState
from .._models.evidence import Findings
from .._models.exchange import AgentResponse, AgentTask, Failure, MemberReport
from .._models.proposals import Decision
from .._models.reports import CycleReport, ErrorInfo, Sample


@dataclass(frozen=True, slots=True)
class Ask:
    """Call the agent. Answer with `Answered` or `AgentFailed`."""

    task: AgentTask


@dataclass(frozen=True, slots=True)
class Measure:
    """Call a probe once. Answer with `Measured`."""

    probe: str
    answer: dict[str, Any] | None


@dataclass(frozen=True, slots=True)
class Report:
    """Show a finished cycle to whoever watches. Answer with `Proceed`."""

    report: CycleReport


@dataclass(frozen=True, slots=True)
class Consult:
    """Ask the proposer for rules, and gate them. Answer with `Consulted`."""

    failures: list[Failure]
    handlers: list[str]
    """Those admitted so far."""
    unsteady: list[str]
    """Probes that no rule may be built on."""
    outcomes: dict[str, list[str]]
    timeout: float


@dataclass(frozen=True, slots=True)
class Consulted:
    decisions: list[Decision]


@dataclass(frozen=True, slots=True)
class Proceed:
    """Begin the run, or go on from the end of a cycle."""


@dataclass(frozen=True, slots=True)
class Resumed:
    """Go on from a restored state. With `renewed`, escalated claims get another chance."""

    renewed: bool = False


@dataclass(frozen=True, slots=True)
class Answered:
    response: AgentResponse


@dataclass(frozen=True, slots=True)
class AgentFailed:
    error: ErrorInfo
    members: dict[str, MemberReport] = field(default_factory=dict)
    """What a team's other members had spent by then."""


@dataclass(frozen=True, slots=True)
class Measured:
    probe: str
    sample: Sample


@dataclass(frozen=True, slots=True)
class Effects:
    """Guarded effects were called. It may come at any time, and leads to no command."""

    books: LedgerState
    findings: Findings


@dataclass(frozen=True, slots=True)
class DeadlinePassed:
    """The run's time is up, and the driver has abandoned every command."""


Command = Ask | Measure | Report | Consult
Observation = (
    Proceed | Resumed | Answered | AgentFailed | Measured | Consulted | Effects | DeadlinePassed
)
