"""Everything a run knows, as plain data. `_formats/checkpoint.py` says how it is stored."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from .._contract import ClaimVerdict, StoredSettings
from .._models.effects import Call, LedgerState
from .._models.evidence import Findings
from .._models.exchange import NO_USAGE, MemberReport, Usage
from .._models.policy import PolicyOptions
from .._models.proposals import Decision
from .._models.reports import CheckResult, CycleReport, ErrorInfo, Sample
from .._models.verdicts import Cause, ClaimState
from .confidence import SequentialTest

Phase = Literal["new", "baseline", "asking", "probing", "reporting", "consulting", "done"]


@dataclass(frozen=True, slots=True)
class ProbeSpec:
    """What the core needs to know of a probe. The function itself stays with the driver."""

    samples: int | None = None
    independent: bool = False
    takes_answer: bool = False
    outcomes: tuple[str, ...] = ()
    after: tuple[str, ...] | None = None
    """None in a Temporal history of format 1, which must replay with its probes in any order."""
    folder: str | None = None
    stateful: bool = False
    baseline_of: str | None = None
    """For `NAME-before`, the probe whose samples from the baseline phase stand in every cycle."""
    pass_rate: float | None = None
    confidence: float | None = None


@dataclass(slots=True)
class ClaimProgress:
    """One claim's course over the cycles so far."""

    state: ClaimState | None = None
    cause: Cause | None = None
    """Set while the claim is escalated. A later cycle can lift it."""
    message: str | None = None
    since: int = 0
    passes: int = 0
    samples: int = 0
    was_flaky: bool = False
    failed_on: list[str | None] = field(default_factory=list)
    """Per cycle since the ground was last unsteady: the failing values, or None for a pass."""
    corrections: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Cycle:
    """What has been observed in the cycle under way."""

    number: int = 0
    answer: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None
    usage: Usage = field(default_factory=lambda: NO_USAGE)
    last_words: str | None = None
    samples: dict[str, list[Sample]] = field(default_factory=dict)
    members: dict[str, MemberReport] = field(default_factory=dict)
    findings: Findings = field(default_factory=Findings)
    """From guarded effects. Their failures stay when the cycle closes: they prevent convergence."""
    in_flight: list[str] = field(default_factory=list)
    progress_before: list[ClaimProgress] | None = None
    """Kept if the cycle closed on pending or unknown ground, so that it can be opened again."""
    stale: list[str] = field(default_factory=list)
    """Probes whose samples are from before a wait. They are measured anew once it is over."""
    failed_earlier: dict[int, ClaimVerdict] = field(default_factory=dict)
    """By claim, a failure among those older samples, which still counts."""
    declined: str | None = None
    validated: dict[str, Any] | None = None
    """The typed output's fields, which the rules judge in place of the answer."""
    output: Any = None
    """The typed output as JSON data."""
    checked: dict[str, CheckResult] = field(default_factory=dict)
    checks_before: dict[str, ClaimProgress] | None = None
    """As `progress_before`."""


@dataclass(slots=True)
class State:
    run_id: str
    run_date: date
    policy: PolicyOptions
    digest: str = ""
    """Of the contract as the caller gave it."""
    recipe: StoredSettings = field(default_factory=StoredSettings)
    started_at: datetime | None = None
    duration: float | None = None
    """The driver keeps it up to date, since the core has no clock."""
    tags: dict[str, str] = field(default_factory=dict)
    goal: str | None = None
    hint: str | None = None
    probes: dict[str, ProbeSpec] = field(default_factory=dict)
    """By the name of the input that each supplies."""
    phase: Phase = "new"
    ended: bool = False
    """The run gave a result. What is stored with it keeps the phase in which it ended."""
    cycle: Cycle = field(default_factory=Cycle)
    progress: list[ClaimProgress] = field(default_factory=list)
    history: list[CycleReport] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)
    usage: Usage = field(default_factory=lambda: NO_USAGE)
    usage_by_member: dict[str, Usage] = field(default_factory=dict)
    memory: Any = None
    ledger: LedgerState = field(default_factory=LedgerState)
    session: str | None = None
    """Set if the run has a guard."""
    tools: list[str] = field(default_factory=list)
    """The guard's, as the run began."""
    calls: list[Call] = field(default_factory=list)
    call_prefix: str = ""
    """Begins the ids of its calls, since without a store another run may have had its id."""
    later_calls: Literal["memory", "store"] | None = None
    """In a copy that was saved just before the agent was asked: where its calls were kept."""
    ledger_mark: str | None = None
    """While the agent is at work: which stored ledger its guard has, and from when."""
    probe_calls: int = 0
    error: ErrorInfo | None = None
    has_proposer: bool = False
    decisions: list[Decision] = field(default_factory=list)
    baseline: dict[str, list[Sample]] = field(default_factory=dict)
    """The samples of each `NAME-before`."""
    probe_states: dict[str, Any] = field(default_factory=dict)
    """What each stateful probe keeps between its samples."""
    watched_tree: dict[str, str] = field(default_factory=dict)
    """The key of the baseline that the files of probes are compared with."""
    judge_files: dict[str, str] = field(default_factory=dict)
    """By path, the digest of each file that defines the rules and must not change."""
    given: dict[str, Any] = field(default_factory=dict)
    """The caller's trusted values as they are judged, less the hidden ones."""
    hidden: list[str] = field(default_factory=list)
    secrets: Annotated[dict[str, Any], Field(exclude=True)] = field(
        default_factory=dict, repr=False
    )
    """The values of `hidden`. They are never stored."""
    checks: dict[str, ClaimProgress] = field(default_factory=dict)
    """The claims that Python decides, by name: `output_claim`, and then the caller's checks."""
    output_claim: str | None = None
    output_schema: dict[str, Any] | None = None
    output: Any = None
    """That of the last cycle that closed."""
    attempts: int = 0
    """How often sampling has begun afresh: in each cycle, and again after a wait."""

    def sequential_test(self, probes: Iterable[str]) -> SequentialTest | None:
        """The strictest that these probes ask for."""
        specs = [spec for name in probes if (spec := self.probes[name]).pass_rate]
        if not specs:
            return None
        rate, confidence = (
            max(s.pass_rate or 0 for s in specs),
            max(s.confidence or 0 for s in specs),
        )
        return SequentialTest(rate, confidence, max(self.attempts, 1))

    @property
    def all_progress(self) -> list[ClaimProgress]:
        return [*self.progress, *self.checks.values()]

    @property
    def cut_off(self) -> bool:
        """At a run's end: no answer of the agent's closes it."""
        return self.phase in ("baseline", "asking")

    @property
    def handlers(self) -> list[str]:
        """The rules admitted in this run. They are the last of its claims."""
        return [decision.handler for decision in self.decisions if decision.handler]

    def mode_of(self, name: str) -> str | None:
        """By which kind of path this cycle's value of an input was reached.

        None for a member's earlier answer that merely stands.
        """
        members = self.cycle.members.values()
        if self.cycle.number == 1:
            return "DELEGATED" if members else "DIRECT"
        return None if any(name in m.owns and not m.asked for m in members) else "RETRY"

    def spend(self, usage: Usage, members: dict[str, MemberReport]) -> None:
        self.usage += usage
        self.cycle.usage, self.cycle.members = usage, members
        for name, member in members.items():
            self.usage_by_member[name] = self.usage_by_member.get(name, NO_USAGE) + member.usage

    @property
    def budget_remaining(self) -> int | None:
        budget = self.policy["acquisition_budget"]
        return None if budget is None else max(0, budget - self.probe_calls)
