"""The record of one cycle."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from pydantic import Field, InstanceOf, PrivateAttr
from pydantic.json_schema import SkipJsonSchema

from liminate_coverage import Evidence

from .._support.masking import masked
from .base import NOTHING, Live, Record
from .checkpoints import LazyText, seal
from .errors import CheckpointError
from .evidence import Drift
from .exchange import Failure, MemberReport, Usage
from .probe import Finding
from .review import Edit, Review
from .values import writable
from .verdicts import ClaimState

_MAX_MESSAGE = 4_000


class ErrorInfo(Record):
    """An exception, as data."""

    type: str
    message: str
    member: str | None = None
    """The member of a team who raised it."""
    _original: Live = PrivateAttr(NOTHING)

    @classmethod
    def of(cls, error: BaseException, member: str | None = None) -> Self:
        while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        try:
            message = writable(masked(str(error))[:_MAX_MESSAGE])
        except Exception:
            message = "(its text could not be read)"
        info = cls(type=type(error).__name__, message=message, member=member)
        info._original = Live(error)
        return info

    @property
    def exception(self) -> BaseException | None:
        """The exception itself, in the process that caught it."""
        error: BaseException | None = self._original.held
        return error

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type


class Sample(Record):
    """One call of a probe: its value as given, or why it gave none that could be used."""

    value: Any = None
    detail: str | None = None
    failing: list[str] = Field(default_factory=list)
    flaky: list[str] = Field(default_factory=list)
    findings: list[Finding] = Field(default_factory=list)
    if_steady: Any = None
    veto: str | None = None
    edits: list[Edit] = Field(default_factory=list)
    if_approved: "Sample | None" = None
    error: ErrorInfo | None = None
    pending: bool = False


class Misreport(Record):
    """The agent stated a value for a probe's name, and no sample bore it out.

    A rounded number matches a sample, and so does another word for a pass or a failure, such as
    `passed` for `pass`.
    """

    name: str
    claimed: Any
    measured: Any
    cycle: int
    member: str | None = None


class CheckResult(Record):
    """One call of a Python check, or the validation of the answer as the `output` type."""

    passed: bool
    messages: list[str] = Field(default_factory=list)
    """What the agent is told."""
    error: ErrorInfo | None = None
    """Set if it gave no verdict, through no fault of the agent's."""


class CheckpointParts(NamedTuple):
    """What a cycle's checkpoint is made of."""

    contract: str
    state: LazyText
    earlier: Iterable["CycleReport"]
    report: "CycleReport | None" = None
    """The cycle's original report, if these parts are held by a copy that may be edited."""


class Omissions(Record):
    """What the `output` type did not find in an answer, and the keys that it did not know.

    Each is a path of field names and list indexes, such as `["lines", 0, "qty"]`.
    """

    left_out: list[list[str | int]] = Field(default_factory=list)
    """The fields that a default filled in, and those computed from them."""
    unknown_keys: list[list[str | int]] = Field(default_factory=list)


class CycleReport(Record):
    """One complete cycle. Claims are keyed by their names, and probes by their inputs' names."""

    cycle: int
    answer: dict[str, Any]
    problem: str | None = None
    """Why the agent's reply could not be read."""
    declined: str | None = None
    """Why the agent gave up."""
    validated: dict[str, Any] | None = None
    """The fields of the typed output, which the rules judged in place of `answer`."""
    omissions: Omissions | None = None
    """Set if the answer had a key that the `output` type does not know."""
    ground: dict[str, Any]
    """Each probe's last valid value."""
    samples: dict[str, list[Sample]]
    probe_runs: int
    """Probe calls in this cycle, second tries included."""
    budget_remaining: int | None
    claim_states: dict[str, ClaimState]
    verdicts: dict[str, list[bool]]
    """Whether each claim passed, sample by sample."""
    failures: list[Failure]
    misreports: list[Misreport]
    usage: Usage
    last_words: str | None = None
    """What the agent said as it ended its turn."""
    members: dict[str, MemberReport] = Field(default_factory=dict)
    evidence: list[Evidence] = Field(default_factory=list)
    """What this cycle gave the run's coverage tracker."""
    drift: list[Drift] = Field(default_factory=list)
    review: Review | None = None
    """Set if a person's approval was all that the cycle lacked, or if it had that."""
    snapshot: SkipJsonSchema[InstanceOf[Live]] = Field(
        default_factory=lambda: NOTHING, exclude=True, repr=False
    )
    """Opaque, and never stored. In the process of its run, `checkpoint` is made from it."""

    @property
    def checkpoint(self) -> str:
        """Text from which `resume` goes on after this cycle. Storing it is up to you."""
        if self.snapshot.held is None:
            raise CheckpointError("A report that was stored has no checkpoint, but its result has.")
        contract, state, earlier, report = self.snapshot.held
        return seal(contract, state, [*earlier, report or self])


def handed_out(report: CycleReport) -> CycleReport:
    """A copy for an observer, whose edits change neither the run nor the copy's checkpoint."""
    snapshot = Live(report.snapshot.held._replace(report=report))
    return report.model_copy(update={"snapshot": snapshot}, deep=True)
