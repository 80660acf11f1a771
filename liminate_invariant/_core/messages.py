"""The core's vocabulary: commands go out to a driver, and observations come back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from .._models.approvals import Approval, Pause
from .._models.effects import Call
from .._models.evidence import Findings
from .._models.exchange import NO_USAGE, AgentTask, Failure, MemberReport, Usage
from .._models.probe import ProbeContext
from .._models.proposals import Decision
from .._models.reports import CheckResult, CycleReport, ErrorInfo, Omissions, Sample
from .._models.review import Edit
from .state import GuardSlotName


@dataclass(slots=True)
class Ask:
    """Call the agent. Answer with `Answered` or `AgentFailed`."""

    task: AgentTask


@dataclass(slots=True)
class Measure:
    """Call a probe once. Answer with `Measured`."""

    probe: str
    answer: dict[str, Any] | None
    context: ProbeContext | None = None
    """For a stateful probe."""
    outdated: bool = False
    """Whether the probe's state was kept under other settings, so `begin_again` comes first."""


@dataclass(slots=True)
class RunCheck:
    """Call a Python check on this cycle's output or answer. Answer with `Checked`."""

    name: str
    judged: "Judged"
    calls: list[Call] | None = None
    """In a chat's turn, its calls, which the check reads beside the reply."""


@dataclass(slots=True)
class Recall:
    """Validate an earlier answer under a new judge, and ask no agent. Answer with `Answered`."""

    response: "AgentReply"
    judged: "Judged"


@dataclass(slots=True)
class Judged:
    """An answer as data, from which any process can make its typed output again."""

    cycle: int
    answer: dict[str, Any]
    validated: dict[str, Any] | None
    output: Any
    omissions: Omissions | None = None


@dataclass(slots=True)
class ReportCycle:
    """Show a finished cycle to whoever watches. Answer with `Proceed`."""

    report: CycleReport


@dataclass(slots=True)
class Consult:
    """Ask the proposer for rules, and gate them. Answer with `Consulted`."""

    failures: list[Failure]
    handlers: list[str]
    """Those admitted so far."""
    unsteady: list[str]
    """Probes that no rule may be built on."""
    outcomes: dict[str, list[str]]
    timeout: float


@dataclass(slots=True)
class Consulted:
    decisions: list[Decision]


@dataclass(slots=True)
class Proceed:
    """Begin the run, or go on from the end of a cycle."""


@dataclass(slots=True)
class Resumed:
    """Go on from a restored state."""


@dataclass(slots=True)
class Validated:
    """What became of an answer that is to have the `output` type."""

    result: CheckResult
    values: dict[str, Any] | None = None
    output: Any = None
    omissions: Omissions | None = None


@dataclass(slots=True)
class AgentReply:
    """What an agent answered, as the run's own copy. The fields are those of `AgentResponse`."""

    claims: dict[str, Any]
    usage: Usage = NO_USAGE
    problem: str | None = None
    memory: Any = None
    members: dict[str, MemberReport] = field(default_factory=dict)
    last_words: str | None = None
    declined: str | None = None
    paused: Pause | None = None
    bare: bool = False
    """Whether the agent returned plain values, and no `AgentResponse`."""
    original: Annotated[Any, Field(exclude=True)] = field(default=None, compare=False, repr=False)
    """The answer before it was copied as JSON, for a typed output."""


@dataclass(slots=True)
class Answered:
    response: "AgentReply"
    validated: Validated | None = None


@dataclass(slots=True)
class Checked:
    name: str
    result: CheckResult


@dataclass(slots=True)
class AgentFailed:
    error: ErrorInfo
    members: dict[str, MemberReport] = field(default_factory=dict)
    """What a team's other members had spent by then."""


@dataclass(slots=True)
class Measured:
    probe: str
    sample: Sample
    state: Any = None
    """What a stateful probe wants to keep, if that has changed."""


@dataclass(slots=True)
class JudgeChanged:
    """A file that `FilesSlot` has a digest of has changed."""

    edit: Edit
    message: str
    """For the agent."""
    probe: str | None = None
    """The probe that judges with the file. None if the file holds rules, as the contract does."""


@dataclass(slots=True)
class Called:
    """Calls of a guard's tools began or ended."""

    calls: list[Call]
    failures: list[Failure]
    withdrawn: list[str] = field(default_factory=list)
    """The ids of calls to take off the record, such as those that a framework has paused."""
    slot_name: GuardSlotName = "guard"
    findings: Findings = field(default_factory=Findings)
    """The evidence that they give."""
    waiting: list[Approval] | None = None
    """All the run's calls that wait for approval, if that has changed."""


@dataclass(slots=True)
class GuardNews:
    """The agent's turn begins or ends, with these fields of `GuardSlot`."""

    later_calls: Literal["memory", "store"] | None
    ledger_mark: str | None
    rule_digests: dict[str, str]
    ledger_id: str | None
    slot_name: GuardSlotName = "guard"
    undecided: tuple[str, ...] = ()
    """As a waiting run is resumed, the ids of the requests on which nobody has decided yet."""


@dataclass(slots=True)
class SnapshotTaken:
    """The files of probes will be compared with this `Snapshot`."""

    snapshot: Mapping[str, Mapping[str, str]]


@dataclass(slots=True)
class DeadlinePassed:
    """The run's time is up, and the driver has abandoned every command."""


Command = Ask | Recall | Measure | RunCheck | ReportCycle | Consult
News = Called | GuardNews | JudgeChanged | SnapshotTaken
"""What may happen in any phase, and neither answers a command nor leads to one."""
Observation = (
    Proceed | Resumed | Answered | AgentFailed | Measured | Checked | Consulted | DeadlinePassed
)
