"""Everything a run knows. This is also the schema in which a checkpoint stores it.

Only the core changes a state. Each feature has one slot in it, and a slot is replaced whole and
never edited. So `State.copy` is cheap, and a copy stays as it was while the run goes on.

Stored runs hold these names. To change one, raise `FORMAT_VERSION` and add a step to
`_storage/migrations/states.py`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from .._contract import ClaimVerdict, StoredSettings
from .._models.approvals import Approval
from .._models.effect_notes import is_listed
from .._models.effects import Call
from .._models.evidence import NO_FINDINGS, Findings
from .._models.exchange import NO_USAGE, MemberReport, Usage
from .._models.policy import PolicyOptions
from .._models.proposals import Decision
from .._models.reports import CheckResult, CycleReport, ErrorInfo, Omissions, Sample
from .._models.result import AcceptedChange, JudgedChange
from .._models.review import Edit, Review
from .._models.values import normalize_key
from .._models.verdicts import Cause, ClaimState
from .confidence import SequentialTest

T = TypeVar("T")
Phase = Literal["new", "baseline", "asking", "probing", "reporting", "consulting", "done"]
GuardSlotName = Literal["guard", "effects"]
_Chance = Annotated[float, Field(gt=0, lt=1)]


@dataclass(frozen=True, slots=True)
class ProbeSpec:
    """What the core needs to know of a probe. The function itself stays with the driver."""

    samples: Annotated[int, Field(ge=1)] | None = None
    independent: bool = False
    takes_answer: bool = False
    outcomes: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    folder: str | None = None
    stateful: bool = False
    baseline_of: str | None = None
    """For `NAME-before`, the probe whose samples from the baseline phase stand in every cycle."""
    pass_rate: _Chance | None = None
    confidence: _Chance | None = None
    settings: dict[str, str] | None = None
    """As `Probe.settings`. None where a stored run did not record them."""


# It is not frozen only because that would take five times as long to make.
@dataclass
class ClaimProgress:
    """One claim's course over the cycles so far. It is never edited, so claims may share one."""

    state: ClaimState | None = None
    cause: Cause | None = None
    """Set while the claim is escalated. A later cycle can lift it."""
    message: str | None = None
    since: int = 0
    passes: int = 0
    samples: int = 0
    was_flaky: bool = False
    flaky_samples: int = 0
    """The samples that failed in the cycles in which it was flaky."""
    failed_on: tuple[str | None, ...] = ()
    """The failing values since the ground was last unsteady. None marks a stretch of passes."""
    corrections: tuple[str, ...] = ()


NOT_JUDGED = ClaimProgress()


@dataclass
class Cycle:
    """What has been observed in the cycle under way."""

    number: int = 0
    answer: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None
    declined: str | None = None
    validated: dict[str, Any] | None = None
    """The typed output's fields, which the rules judge in place of the answer."""
    output: Any = None
    """The typed output as JSON data."""
    omissions: Omissions | None = None
    usage: Usage = NO_USAGE
    last_words: str | None = None
    members: dict[str, MemberReport] = field(default_factory=dict)
    samples: dict[str, list[Sample]] = field(default_factory=dict)
    in_flight: list[str] = field(default_factory=list)
    checked: dict[str, CheckResult] = field(default_factory=dict)
    findings: Findings = field(default_factory=lambda: NO_FINDINGS)
    """From guarded effects. Their failures stay when the cycle closes: they prevent convergence."""
    progress_before: list[ClaimProgress] | None = None
    """Kept if the cycle closed on pending or unknown ground, so that it can be opened again."""
    checks_before: dict[str, ClaimProgress] | None = None
    """As `progress_before`."""
    stale: list[str] = field(default_factory=list)
    """Probes whose samples are from before a wait. They are measured anew once it is over."""
    stale_checks: list[str] = field(default_factory=list)
    """The same for checks that passed before the wait, since a check may read the world too."""
    failed_earlier: dict[int, ClaimVerdict] = field(default_factory=dict)
    """By claim, a failure among those older samples, which still counts."""
    edits: list[Edit] = field(default_factory=list)
    """The edits to the contract, the settings and the probes' own files."""
    doubted: list[str] = field(default_factory=list)
    """The probes whose own files were edited. Their claims cannot pass without an approval."""
    review: Review | None = None


@dataclass(frozen=True, slots=True)
class ContractSlot:
    """The contract as the caller gave it. Its text is stored beside the state."""

    digest: str = ""
    recipe: StoredSettings = field(default_factory=StoredSettings)


@dataclass(frozen=True, slots=True)
class AgentSlot:
    usage: Usage = NO_USAGE
    usage_by_member: dict[str, Usage] = field(default_factory=dict)
    memory: Any = None
    uncounted: Literal["tokens", "cost"] | None = None
    """What the last reply did not report, although the run has a budget for it."""


@dataclass(frozen=True, slots=True)
class SamplingSlot:
    probes: dict[str, ProbeSpec] = field(default_factory=dict)
    """By the name of the input that each supplies."""
    calls: int = 0
    restarts: Annotated[int, Field(ge=0)] = 0
    """How often sampling began afresh without a new cycle, as it does after a wait."""
    baseline: dict[str, list[Sample]] = field(default_factory=dict)
    """The samples of each `NAME-before`."""
    probe_states: dict[str, Any] = field(default_factory=dict)
    """What each stateful probe keeps between its samples."""
    outdated: tuple[str, ...] = ()
    """The stateful probes whose states were kept under other settings."""


@dataclass(frozen=True, slots=True)
class TrustedSlot:
    given: dict[str, Any] = field(default_factory=dict)
    """The caller's values as they are judged, less the hidden ones."""
    hidden: tuple[str, ...] = ()
    secrets: Annotated[dict[str, Any], Field(exclude=True)] = field(
        default_factory=dict, repr=False
    )
    """The values of `hidden`. They are never stored."""


@dataclass(frozen=True, slots=True)
class CheckingSlot:
    checks: dict[str, ClaimProgress] = field(default_factory=dict)
    """The claims that Python decides, by name: `output_claim`, and then the caller's checks."""
    output_claim: str | None = None
    output_schema: dict[str, Any] | None = None
    output: Any = None
    """That of the last cycle that closed."""


IN_A_STORE = "store"


@dataclass(frozen=True, slots=True)
class GuardSlot:
    session: str
    tools: tuple[str, ...] = ()
    """The guard's, as the run began."""
    mode: str | None = None
    rule_digests: dict[str, str] | None = None
    """The digest of each tool's rule as the run began.

    Like `mode`, it is None where a stored run did not record it.
    """
    late_digests: dict[str, str] = field(default_factory=dict)
    """By tool, the digests of rules that were declared while the agent was at work."""
    calls: tuple[Call, ...] = ()
    call_prefix: str = ""
    """Begins the ids of its calls, since without a store another run may have had its id."""
    later_calls: Literal["memory", "store"] | None = None
    """Where the agent's further calls are kept, while it is at work or is about to be asked."""
    ledger_id: str | None = None
    """Which ledger has the calls: `IN_A_STORE`, or an id of one guard's memory in one process."""
    ledger_mark: str | None = None
    """While the agent is at work: which stored ledger its guard has, and from when."""
    own_session: bool = False
    """Whether the session was made for this run, and so ends with it."""
    judged_arguments: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By tool, the arguments that a claim, a `per` or an `after` reads again after a resume."""
    inherited: Annotated[tuple[Call, ...], Field(exclude=True)] = ()
    """In a chat, the calls of earlier turns that this one must not make again."""


@dataclass(frozen=True, slots=True)
class NarratiaSlot:
    has_proposer: bool = False
    decisions: tuple[Decision, ...] = ()


@dataclass(frozen=True, slots=True)
class MaskSlot:
    has_option: bool = False
    """Whether it was given the option `mask`, which is not stored, since it may tell a secret."""
    patterns: tuple[str, ...] = ()
    """Those of a settings file. They and the `variables` are masked after a resume too."""
    variables: tuple[str, ...] = ()
    """The names of the environment variables whose values are masked."""


Snapshot = Mapping[str, Mapping[str, str]]
"""For each `JudgeFiles` of a probe, the digests by path. A missing file has an empty digest."""


@dataclass(frozen=True, slots=True)
class FilesSlot:
    pinned: Mapping[str, str] = field(default_factory=dict)
    """By path, the digest of each file that defines the rules and must not change."""
    watched_tree: Mapping[str, str] = field(default_factory=dict)
    """The key of the baseline to take the snapshot from, if that is not the work tree."""
    snapshot: Snapshot | None = None
    """The files that probes judge with, as they were before the agent was first asked."""

    def snapshot_of(self, probe: str) -> Snapshot:
        name = normalize_key(probe)
        whole = self.snapshot or {}
        return {key: files for key, files in whole.items() if key.partition(":")[0] == name}


def _shallow(original: T) -> T:
    """As `copy.copy`, in a tenth of its time."""
    duplicate = object.__new__(type(original))
    duplicate.__dict__ = original.__dict__.copy()
    return duplicate


@dataclass
class State:
    run_id: str
    run_date: date
    policy: PolicyOptions
    started_at: datetime | None = None
    duration: float | None = None
    tags: dict[str, str] = field(default_factory=dict)
    goal: str | None = None
    hint: str | None = None
    change: JudgedChange | None = None
    accepted_changes: tuple[AcceptedChange, ...] = ()
    once_supplied: tuple[str, ...] = ()
    """The inputs that a probe or the caller supplied under an earlier judge."""
    approval: str | None = None
    """The approval token given to this call. A resumed run does not inherit the stored one."""
    told_of: str | None = None
    """The token of the edits that the agent has been told of, and could have taken back."""
    waiting: tuple[Approval, ...] = ()
    """The calls of this run that wait for a person's approval."""
    is_turn: bool = False
    """Whether the run is one turn of a chat."""

    phase: Phase = "new"
    ended: bool = False
    """The run gave a result. What is stored with it keeps the phase in which it ended."""
    error: ErrorInfo | None = None
    cycle: Cycle = field(default_factory=Cycle)
    progress: list[ClaimProgress] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)
    history: Annotated[list[CycleReport], Field(exclude=True)] = field(default_factory=list)
    """Results and checkpoints hold it beside the state."""

    contract: ContractSlot = ContractSlot()
    agent: AgentSlot = AgentSlot()
    sampling: SamplingSlot = SamplingSlot()
    trusted: TrustedSlot = TrustedSlot()
    checking: CheckingSlot = CheckingSlot()
    guard: GuardSlot | None = None
    effects: GuardSlot | None = None
    """For the guard behind `tracker.effect`. No claim reads its calls."""
    narratia: NarratiaSlot = NarratiaSlot()
    files: FilesSlot = FilesSlot()
    mask: MaskSlot = MaskSlot()

    def copy(self) -> "State":
        """A copy that later steps do not change.

        It can share the lists of samples with a closed cycle, since no samples are added to one.
        """
        duplicate = _shallow(self)
        duplicate.cycle = _shallow(self.cycle)
        return duplicate

    def with_history(self, history: Iterable[CycleReport]) -> "State":
        return replace(self, history=list(history))

    def sequential_test(self, probes: Iterable[str]) -> SequentialTest | None:
        """The strictest that these probes ask for."""
        specs = [self.sampling.probes[name] for name in probes]
        rate = max((spec.pass_rate or 0 for spec in specs), default=0)
        if not rate:
            return None
        confidence = max(spec.confidence or 0 for spec in specs)
        attempt = max(self.cycle.number, 1) + self.sampling.restarts
        return SequentialTest(rate, confidence, attempt)

    @property
    def all_progress(self) -> list[ClaimProgress]:
        checks = self.checking.checks
        if not checks:
            return self.progress
        return [*self.progress, *checks.values()]

    @property
    def cut_off(self) -> bool:
        """Whether a run that ends here would end without an answer from the agent."""
        return self.phase in ("baseline", "asking")

    @property
    def judged_from(self) -> int:
        """The first cycle under today's judge."""
        return self.accepted_changes[-1].cycle if self.accepted_changes else 1

    @property
    def handlers(self) -> list[str]:
        """The rules admitted in this run. They are the last of its claims."""
        return [decision.handler for decision in self.narratia.decisions if decision.handler]

    @property
    def tools(self) -> tuple[str, ...]:
        return self.guard.tools if self.guard else ()

    @property
    def calls(self) -> tuple[Call, ...]:
        return self.guard.calls if self.guard else ()

    @property
    def all_calls(self) -> tuple[Call, ...]:
        if self.effects is None:
            return self.calls
        return self.calls + self.effects.calls

    @property
    def listed_calls(self) -> list[Call]:
        """For the agent and the result: the guard's calls and the effects', cycle by cycle."""
        if not (self.effects and self.effects.calls):
            return list(self.calls)
        effects = [call for call in self.effects.calls if is_listed(call)]
        return sorted([*self.calls, *effects], key=lambda call: call.cycle)

    @property
    def budget_remaining(self) -> int | None:
        budget = self.policy["acquisition_budget"]
        if budget is None:
            return None
        return max(0, budget - self.sampling.calls)

    def mode_of(self, name: str) -> str | None:
        """By which kind of path this cycle's value of an input was reached.

        None for a member's earlier answer that merely stands.
        """
        members = self.cycle.members.values()
        if self.cycle.number == 1:
            return "DELEGATED" if members else "DIRECT"
        for member in members:
            if name in member.owns and not member.asked:
                return None
        return "RETRY"
