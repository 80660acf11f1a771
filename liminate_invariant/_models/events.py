"""What happens in a run, as typed records. `type` is also the name of the log line."""

from typing import Any, Literal

from liminate_coverage import Evidence

from .base import Record
from .effects import Breach, Call
from .evidence import Drift
from .exchange import Failure, Usage
from .proposals import Decision
from .reports import CycleReport, Sample
from .result import InvariantResult
from .turns import Turn
from .verdicts import ClaimState


class BaseEvent(Record):
    type: str
    run_id: str
    cycle: int


class RunStarted(BaseEvent):
    """The run begins or is resumed. `cycle` is 0 unless it is resumed.

    Its log line holds `contract_digest`, `claims`, `probes` and `resumed`. `log_values=True` adds
    `goal`.
    """

    type: Literal["run.started"] = "run.started"
    contract_digest: str
    claims: int
    probes: list[str]
    goal: str | None
    resumed: bool = False


class CycleStarted(BaseEvent):
    """A cycle begins.

    Its log line holds the count `failures`. `log_values=True` adds `feedback`.
    """

    type: Literal["cycle.started"] = "cycle.started"
    feedback: list[Failure]


class CallDecided(BaseEvent):
    """A guard's decision. Outside a run, `run_id` is empty and `cycle` is 0.

    Its log line holds `call_id`, `tool`, `session`, `mode`, `allowed` and `rules`, and also
    `replayed` and `waits` where they are true. `log_values=True` adds `breaches`.
    """

    type: Literal["call.decided"] = "call.decided"
    call_id: str
    tool: str
    session: str
    mode: Literal["enforce", "shadow"]
    allowed: bool
    """Whether the rules allow the call. In shadow mode it runs either way."""
    rules: list[str]
    """Those that it does not meet or, if it is allowed, all that it met."""
    breaches: list[Breach]
    replayed: bool = False
    """Whether it repeats the call `call_id`, and so gets that result without running."""
    waits: bool = False
    """Whether it meets every rule, and has not run only because a person must approve it."""


class CallEnded(BaseEvent):
    """In a chat: a guarded call has returned, raised or been blocked."""

    type: Literal["call.ended"] = "call.ended"
    call: Call


class Replied(BaseEvent):
    """In a chat: the turn is over, and `text` is what to show the person."""

    type: Literal["chat.replied"] = "chat.replied"
    text: str
    turn: Turn


class AgentAnswered(BaseEvent):
    """The agent has returned.

    Its log line holds `readable` and the fields of `usage`. `log_values=True` adds `answer` and
    `problem`.
    """

    type: Literal["agent.answered"] = "agent.answered"
    answer: dict[str, Any]
    problem: str | None
    declined: str | None = None
    usage: Usage


class ProbeSampled(BaseEvent):
    """A probe has returned or raised.

    Its log line holds `probe`, `call`, `pending` and, after an error, `error_type`.
    `log_values=True` adds `value`, `detail` and `error`.
    """

    type: Literal["probe.sampled"] = "probe.sampled"
    probe: str
    call: int
    """Counts this probe's calls in the cycle, from 1."""
    sample: Sample


class ClaimJudged(BaseEvent):
    """A claim has its state for the cycle.

    Its log line holds `claim`, `line`, `state`, `passes` and `samples`. `log_values=True` adds
    `failure`.
    """

    type: Literal["claim.judged"] = "claim.judged"
    claim: str
    line: int
    state: ClaimState
    passes: int
    samples: int
    failure: Failure | None
    admitted: bool = False
    """Whether the claim is a handler that was admitted in this run."""


class ProposalAdmitted(BaseEvent):
    """A proposed rule has been admitted.

    Its log line holds `code`, `advisory` and `lines`. `log_values=True` adds `proposal`, `handler`
    and `reason`.
    """

    type: Literal["proposal.admitted"] = "proposal.admitted"
    decision: Decision


class ProposalRejected(BaseEvent):
    """A proposed rule has been rejected.

    Its log line holds `code`, `advisory` and `lines`. `log_values=True` adds `proposal`, `handler`
    and `reason`.
    """

    type: Literal["proposal.rejected"] = "proposal.rejected"
    decision: Decision


class EvidenceRecorded(BaseEvent):
    """A cycle has given evidence for coverage.

    Its log line holds the counts `records`, `failed` and `drift`. `log_values=True` adds
    `evidence`.
    """

    type: Literal["evidence.recorded"] = "evidence.recorded"
    evidence: list[Evidence]
    drift: list[Drift]


class CycleFinished(BaseEvent):
    """A cycle has ended.

    Its log line holds `probe_runs`, `budget_remaining`, the names in `misreports` and the count
    `failures`. `log_values=True` adds `ground`.
    """

    type: Literal["cycle.finished"] = "cycle.finished"
    report: CycleReport


class RunFinished(BaseEvent):
    """The run has ended.

    Its log line holds `outcome`, `converged`, `total_cycles`, `causes`, `total_tokens`, and the
    counts `passed`, `escalated` and `pending`. Where they apply, it holds `error_type`, the tools
    that are `waiting` for approval, and `review` as `needed` or `approved`. `log_values=True` adds
    `values` and `error`.
    """

    type: Literal["run.finished"] = "run.finished"
    result: InvariantResult


Event = (
    RunStarted
    | CycleStarted
    | CallDecided
    | AgentAnswered
    | ProbeSampled
    | ClaimJudged
    | ProposalAdmitted
    | ProposalRejected
    | EvidenceRecorded
    | CycleFinished
    | RunFinished
)
ChatEvent = CallDecided | CallEnded | Replied
