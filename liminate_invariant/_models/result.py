"""The record of a whole run."""

from datetime import UTC, date, datetime, time
from enum import StrEnum
from itertools import chain
from typing import Annotated, Any, Generic, Literal

from pydantic import AfterValidator, Field, field_serializer
from typing_extensions import TypeVar

from liminate_coverage import CoverageReport, Evidence

from .._support.numbers import as_long_numbers, in_full
from .approvals import Approval
from .base import Record
from .checkpoints import FORMAT_VERSION, FormatVersion, LazyText, seal
from .effects import Call
from .errors import NotConvergedError
from .exchange import Failure, Usage
from .probe import Finding
from .proposals import Decision
from .reports import CycleReport, ErrorInfo, Misreport
from .review import Review
from .values import output_as_json
from .verdicts import Cause, ClaimStatus, EscalationReason

Basis = Literal["probe", "agent", "mixed", "given", "calls", "check"]
OutputT = TypeVar("OutputT", default=Any)


class ClaimOutcome(Record):
    """Where one claim ended."""

    name: str
    """The claim's source text, or the name of a check."""
    line: int
    """0 for a check, and for the claim that the answer is of the `output` type."""
    status: ClaimStatus
    escalation_reason: EscalationReason | None = None
    cause: Cause | None = None
    message: str | None = None
    """For a claim that did not pass or was flaky, what is wrong, in plain words."""
    basis: Basis
    """Whose values the claim rests on."""
    owners: list[str] = Field(default_factory=list)
    """In a team, the members who own the claim's inputs."""
    cycles: int
    """The cycle in which it reached its final status."""
    corrections: list[str] = Field(default_factory=list)
    """A short note for each cycle whose failure was fed back."""
    handler: bool = False
    """Whether the claim is a `when` block."""
    passes: int
    samples: int
    pass_rate_interval: tuple[float, float] | None = None
    """The 95% Wilson interval of the last cycle's pass rate, for a claim that was sampled. With a
    `pass_rate`, it is one-sided, at the probe's confidence, and valid wherever sampling stopped."""
    shown: str | None = None
    """With a `pass_rate`, what the samples show, in a sentence."""
    flaky: list[str] = Field(default_factory=list)
    """Tests behind the claim that passed only when their runner tried again, in the last cycle."""
    was_flaky: bool = False
    """Whether its ground was flaky in any cycle. A later pass may then be luck, and no mending."""
    flaky_samples: int = 0
    """The samples that failed in those cycles."""


def place_of(claim: ClaimOutcome) -> str:
    if claim.line:
        return f"line {claim.line}"
    return "check" if claim.basis == "check" else "output"


class SkippedRule(Record):
    """A rule that was left out, such as one outside its `starting` and `until` dates."""

    name: str
    line: int
    reason: str


class UnmetExpectation(Record):
    """An `expect` line that did not hold in the last cycle. It fails nothing."""

    name: str
    line: int
    message: str


class JudgedChange(Record):
    """What the command `verify` compared a work tree with."""

    base: str
    """The id of the commit."""
    chosen: str
    """What that commit is, in words."""
    edited: list[str] = Field(default_factory=list)
    """The settings, contract or packs that the change edits. The base's versions judged it."""
    own: list[str] = Field(default_factory=list)
    """Files that judged the change as it has them: the base lacks them, or they are editable."""


class AcceptedChange(Record):
    """A resume with `accept_changes`, after which everything was judged again."""

    cycle: int
    """The first cycle under the new judge."""
    differences: list[str]
    """How it differs from the judge before, a sentence each."""


class InvariantResult(Record, Generic[OutputT]):
    """What a run found. It survives JSON unchanged, and is true only if the run converged."""

    format_version: FormatVersion = FORMAT_VERSION
    run_id: str
    run_date: date
    """The UTC day on which the run began, against which date windows were applied."""
    started_at: datetime | None = None
    """When the run began, in UTC. None in a result of format 1."""
    duration: float | None = None
    """Seconds for which it was driven, without the time before a `resume`. None in format 1."""
    tags: dict[str, str] = Field(default_factory=dict)
    contract: str
    """As the run began."""
    goal: str | None = None
    change: JudgedChange | None = None
    """Only in a result of the command `verify`."""
    accepted_changes: list[AcceptedChange] = Field(default_factory=list)
    review: Review | None = None
    """The edits that a person must approve for the run to pass, or those that one did approve."""
    waiting: list[Approval] = Field(default_factory=list)
    """The calls that wait for a person's approval. While there are any, the run is pending."""
    converged: bool
    """Whether all claims passed in the last cycle, and there are no `effect_failures`."""
    finished: bool = True
    """False in what is saved while a run is under way. Such a result never converged."""
    claims: list[ClaimOutcome]
    effect_failures: list[Failure] = Field(default_factory=list)
    """What prevents convergence beside the claims, such as a blocked call or an edited contract."""
    calls: list[Call] = Field(default_factory=list)
    """The agent's calls of the guard's tools, in all cycles, blocked ones too."""
    out_of_window: list[SkippedRule] = Field(default_factory=list)
    unmet_expectations: list[UnmetExpectation] = Field(default_factory=list)
    """The `expect` lines that did not hold in the last cycle. They have no part in `converged`."""
    total_cycles: int
    values: Annotated[dict[str, Any], AfterValidator(in_full)]
    """The inputs as judged, with dates as ISO text. Callers should use these. A number that no
    float can hold is a `Decimal`, or a `Fraction` if it has no end."""
    answer: dict[str, Any]
    """The last answer, as the agent gave it."""
    output: OutputT | None = None
    """The last answer as the `output` type, if it was valid. Read from JSON it is plain data,
    unless the class is given the type: `InvariantResult[Invoice].model_validate_json(text)`."""
    declined: str | None = None
    """Why the agent gave up, if it did."""
    misreports: list[Misreport]
    """Values that the agent stated for a probe's name, and that no sample matched."""
    history: list[CycleReport] = Field(repr=False)
    usage: Usage
    usage_by_member: dict[str, Usage] = Field(default_factory=dict)
    error: ErrorInfo | None = None
    """The agent's exception, or the timeout, that ended the run. Its `type` is `BudgetError` if a
    budget could not be counted."""
    inherited_handlers: list[str] = Field(default_factory=list)
    """The `when` blocks that the contract held at the start."""
    new_handlers: list[str] = Field(default_factory=list)
    """The rules admitted in this run. They are not part of `contract`."""
    admitted_proposals: list[Decision] = Field(default_factory=list)
    rejected_proposals: list[Decision] = Field(default_factory=list)
    final_evidence: list[Evidence] = Field(default_factory=list)
    """Evidence that is in no cycle's report: from the run's end, or a cycle that was cut off."""
    coverage: CoverageReport | None = None
    """The tracker's report as the run ended, with other runs' evidence too."""
    resume_state: LazyText = Field(repr=False)
    """Opaque. With the history it makes `checkpoint`."""

    @field_serializer("values", when_used="json")
    def _write_values(self, values: dict[str, Any]) -> Any:
        return as_long_numbers(values)

    @field_serializer("output", when_used="json")
    def _write_output(self, output: Any) -> Any:
        return output_as_json(output)

    @property
    def checkpoint(self) -> str:
        """Text from which `resume` goes on. Storing it is up to you."""
        return seal(self.contract, self.resume_state, self.history)

    @property
    def last_words(self) -> str | None:
        """What the agent said at the end of the last complete cycle. It is never judged."""
        return self.history[-1].last_words if self.history else None

    @property
    def pending(self) -> list[ClaimOutcome]:
        return [claim for claim in self.claims if claim.status is ClaimStatus.PENDING]

    @property
    def needs_review(self) -> bool:
        """Whether the run waits for a person to approve the edits in `review`."""
        return self.review is not None and not self.review.approved

    @property
    def passed(self) -> list[ClaimOutcome]:
        """The claims that are verified or corrected. For "did all pass?", read `converged`."""
        good = (ClaimStatus.VERIFIED, ClaimStatus.CORRECTED)
        return [claim for claim in self.claims if claim.status in good]

    @property
    def escalated(self) -> list[ClaimOutcome]:
        return [claim for claim in self.claims if claim.status is ClaimStatus.ESCALATED]

    @property
    def findings(self) -> dict[str, list[Finding]]:
        """By probe, what its last sample saw: each test's outcome, and each path that changed.

        `suite` keeps 200 findings of each kind. One of the kind `left out` counts the rest.
        """
        if not self.history:
            return {}
        findings = {}
        for name, samples in self.history[-1].samples.items():
            if samples and samples[-1].findings:
                findings[name] = samples[-1].findings
        return findings

    @property
    def needs_editable(self) -> list[str]:
        """The old tests whose change was refused in any cycle. Empty if the run converged.

        Given as `editable`, they allow that change. An agent may have taken it back since.
        """
        if self.converged:
            return []
        tests: dict[str, None] = {}
        for cycle in reversed(self.history):
            for sample in chain.from_iterable(cycle.samples.values()):
                for finding in sample.findings:
                    if finding.kind == "needs editable":
                        tests[finding.subject] = None
        return list(tests)

    @property
    def evidence(self) -> list[Evidence]:
        """All of this run's evidence, as `CoverageTracker.add` takes it."""
        records = []
        for cycle in self.history:
            records += cycle.evidence
        return records + self.final_evidence

    def __bool__(self) -> bool:
        # Otherwise `if await run(...)` would take every run for a success.
        return self.converged

    def raise_for_status(self) -> None:
        """Raise `NotConvergedError`, chained to the agent's exception, unless the run converged."""
        if self.converged:
            return
        lines = [f"{len(self.passed)} of {len(self.claims)} claims passed."]
        for claim in self.escalated:
            lines.append(f"  {place_of(claim)}: {claim.name} ({claim.cause})")
        for claim in self.pending:
            lines.append(f"  {place_of(claim)}: {claim.name} (pending)")
        if self.declined:
            lines.append(f"  The agent declined: {self.declined}")
        for failure in self.effect_failures:
            lines.append(f"  {failure['message']}")
        for approval in self.waiting:
            lines.append(f"  A call of {approval.tool} waits for approval.")
        if self.review and self.needs_review:
            paths = ", ".join(edit.path for edit in self.review.edits[:20])
            lines.append(f"  A person must approve the edits to {paths}. See result.review.")
        elif self.needs_editable:
            names = self.needs_editable[:20]
            lines.append(f"  If these tests are meant to change, allow it with editable={names}.")
        if self.error is None:
            raise NotConvergedError("\n".join(lines))
        lines.append(f"The run ended on {self.error.type}.")
        raise NotConvergedError("\n".join(lines)) from self.error.exception


class RunStatus(StrEnum):
    """How a run ended, in a word."""

    CONVERGED = "converged"
    NOT_CONVERGED = "not converged"
    PENDING = "pending"
    NOT_STARTED = "not started"


def status_of(result: InvariantResult | None) -> RunStatus:
    """The one source of a run's outcome, for exit statuses, reports, logs, traces and metrics."""
    if result is None:
        return RunStatus.NOT_STARTED
    # A stored file may have been edited, so `converged` alone does not earn a pass.
    if result.escalated or result.effect_failures or result.error or not result.finished:
        return RunStatus.NOT_CONVERGED
    if result.pending or result.needs_review or result.waiting:
        return RunStatus.PENDING
    if result.converged:
        return RunStatus.CONVERGED
    return RunStatus.NOT_CONVERGED


def standing_of(result: InvariantResult) -> str:
    """Its status, or `unfinished`, since a run that is under way has not failed."""
    return status_of(result).value if result.finished else "unfinished"


def began(result: InvariantResult) -> datetime:
    """When the run began, in UTC. A result of format 1 has only its day."""
    moment = result.started_at or datetime.combine(result.run_date, time())
    if moment.tzinfo is None:
        return moment.replace(tzinfo=UTC)
    return moment.astimezone(UTC)


ADMITTED = "(rules admitted in a run)"


def claim_labels(result: InvariantResult) -> list[tuple[str, ClaimOutcome]]:
    """Each claim, with the name under which it is counted over many runs.

    Rules that a model wrote share one: they may quote what it saw, and there is no end of them.
    """
    # They come after the contract's own claims, and before the checks.
    own = sum(1 for claim in result.claims if claim.line) - len(result.new_handlers)
    labels = []
    for index, claim in enumerate(result.claims):
        if claim.line and index >= own:
            labels.append((ADMITTED, claim))
        else:
            labels.append((claim.name, claim))
    return labels
