"""The records that pass between client, workflow and activities."""

from dataclasses import dataclass
from datetime import date
from typing import Any, Literal, Self

from pydantic import Field
from pydantic_core import from_json, to_json

from liminate_coverage import CoverageRequest

from .._contract import StoredSettings
from .._core.messages import (
    AgentFailed,
    Answered,
    Ask,
    Called,
    Checked,
    Consult,
    Consulted,
    GuardNews,
    Measure,
    Measured,
    Recall,
    RunCheck,
)
from .._core.state import GuardSlot, Snapshot
from .._models.base import Record
from .._models.checkpoints import LazyText
from .._models.exchange import Usage
from .._models.policy import PolicyOptions
from .._models.proposals import Decision, GateCode
from .._models.reports import CheckResult, CycleReport, ErrorInfo, Sample
from .._models.result import InvariantResult
from .._models.verdicts import ClaimState

WORKFLOW = "liminate_invariant.run"
ADMIT = "liminate_invariant.admit"
PERFORM = "liminate_invariant.perform"
SAVE = "liminate_invariant.save"

RemoteCommand = Ask | Recall | Measure | RunCheck | Consult
RemoteObservation = Answered | AgentFailed | Measured | Checked | Consulted


@dataclass(frozen=True, slots=True)
class ContractRequest:
    text: str | None
    recipe: StoredSettings | None
    """None in a resume that reads the text as the stored run did."""
    packs: tuple[str, ...]
    """Their fingerprints."""


@dataclass(frozen=True, slots=True)
class OutputRequest:
    name: str
    of_type: bool
    """Whether it is a type's `__name__`, and not the name that the type is registered under."""


@dataclass(frozen=True, slots=True)
class Pace:
    """The options that only a run on Temporal has."""

    recheck_every: float
    max_wait: float
    heartbeat_timeout: float
    attempts: int


@dataclass(frozen=True, slots=True)
class RunRequest:
    """A `RunSpec` with registered names in place of its objects."""

    contract: ContractRequest
    agent: str
    goal: str | None
    probes: dict[str, str]
    """Maps each name in the run to a registered name, as `checks` and `hidden` do."""
    checks: dict[str, str]
    hidden: dict[str, str]
    output: OutputRequest | None
    narratia: str | None
    coverage: str | None
    guard: str | None
    session: str | None
    given: dict[str, Any]
    mask: list[str | tuple[str, int]]
    """A pattern that was compiled comes with its flags."""
    policy: PolicyOptions
    """Only the options that were given."""
    log_values: bool
    tags: dict[str, str]
    run_id: str | None
    pace: Pace


@dataclass(frozen=True, slots=True)
class ResumeRequest:
    checkpoint: str
    hint: str | None
    more_cycles: int | None
    accept_changes: bool
    approve: str | None = None
    """The id of a pause that no guard keeps."""


@dataclass(frozen=True, slots=True)
class SentResult:
    """A result whose state is data. As text, its quoting would hide that it repeats the answer."""

    result: InvariantResult
    state: Any

    @classmethod
    def of(cls, result: InvariantResult) -> Self:
        bare = result.model_copy(update={"resume_state": LazyText("")})
        return cls(bare, from_json(str(result.resume_state)))

    def whole(self) -> InvariantResult:
        return self.result.model_copy(update={"resume_state": to_json(self.state).decode()})


@dataclass(frozen=True, slots=True)
class WorkflowSetup:
    """What a worker found in preparing the run, and the workflow needs to its end."""

    contract: ContractRequest
    bound_with: tuple[tuple[str, ...], date, tuple[str, ...], tuple[str, ...]]
    """As `Rules.bound_with`."""
    declared: CoverageRequest | None
    """The tracker's graph and invariants."""
    has_store: bool
    max_bytes: int
    """The largest payload, given the workers' codec."""


@dataclass(slots=True)
class WorkflowState:
    """What the workflow knows besides the core's state. Times are on the workflow's clock."""

    guarded: set[str]
    deadline: float | None
    waited: float
    woken: bool
    steps: int
    """How many saves and agent calls there have been."""


@dataclass(frozen=True, slots=True)
class Continued:
    """What a workflow leaves for itself when it continues as new."""

    run: SentResult
    setting: WorkflowSetup
    course: WorkflowState


@dataclass(frozen=True, slots=True)
class WorkflowInput:
    request: RunRequest
    resume: ResumeRequest | None
    continued: Continued | None


@dataclass(frozen=True, slots=True)
class CallNews:
    """What a worker has learnt of guarded calls."""

    for_core: list[Called | GuardNews]
    guarded: list[str]
    """The tracker's effects. An agent may guard its tools only when it is called."""


@dataclass(frozen=True, slots=True)
class Admitted:
    state: Any
    """As data, for the same reason as in `SentResult`."""
    history: list[CycleReport]
    setting: WorkflowSetup
    news: CallNews | None


@dataclass(frozen=True, slots=True)
class CommandCall:
    command: RemoteCommand
    run_id: str
    guard: GuardSlot | None
    effects: GuardSlot | None
    """This and `step` are set only for a call of an agent whose tools are guarded."""
    step: int | None
    max_bytes: int
    snapshot: Snapshot | None = None
    """For a sample, the part of the run's snapshot that has its probe's files."""


@dataclass(frozen=True, slots=True)
class CommandOutcome:
    observation: RemoteObservation | None
    """None for an agent call that was cancelled."""
    news: CallNews | None


@dataclass(frozen=True, slots=True)
class SaveCall:
    run_id: str
    run: SentResult | None
    first_execution: str
    step: int
    resuming: bool
    last: bool


def failure_of(command: RemoteCommand, error: ErrorInfo) -> RemoteObservation:
    """What would be observed if the command's function had raised."""
    match command:
        case Ask() | Recall():
            return AgentFailed(error)
        case Measure():
            return Measured(command.probe, Sample(error=error))
        case RunCheck():
            return Checked(command.name, CheckResult(passed=False, error=error))
        case Consult():
            code = GateCode.PROPOSER_ERROR
            return Consulted([Decision(admitted=False, code=code, message=str(error), proposal="")])


class Progress(Record):
    """Where a run stands. It is no verdict: only the result is.

    Attributes:
        phase: What the run is doing.
        cycle: The number of the cycle under way.
        claims: Each claim's state, as of the last complete cycle.
        usage: The tokens spent so far.
        probe_calls: How often probes have been called.
    """

    phase: Literal[
        "new", "baseline", "asking", "probing", "reporting", "consulting", "waiting", "done"
    ] = "new"
    cycle: int = 0
    claims: dict[str, ClaimState] = Field(default_factory=dict)
    usage: Usage = Usage()
    probe_calls: int = 0
