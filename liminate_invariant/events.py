"""The events that `stream` and `Chat.stream` yield, for `match` and `isinstance`.

An event's log line has the event's `type` as its name, and holds its `run_id` and `cycle`. Each
class lists the line's other fields. Without `log_values=True`, a rule that a model wrote during the
run is logged as `(admitted in this run)`, since it may quote values. `approval.decided` is only
logged, and holds `approval`, `tool`, `session`, `status` and `by`.

With OpenTelemetry, a run's spans and their events have these attributes:

- `invariant.run` has `invariant.run_id`, `invariant.contract_digest`, `invariant.cycles` and
  `invariant.outcome`. If calls wait for approval, `invariant.waiting` lists their tools.
- `invariant.cycle` has its number as `invariant.cycle`.
- `invoke_agent NAME` has `gen_ai.operation.name`, `gen_ai.agent.name`,
  `gen_ai.aggregated_usage.input_tokens` and `gen_ai.aggregated_usage.output_tokens`. There is no
  `gen_ai.provider.name`, since only your framework knows it.
- `invariant.probe NAME` has `invariant.probe`.
- `invariant.propose` has the count `invariant.proposals`, and `invariant.gate` has
  `invariant.code`.
- The event `gen_ai.evaluation.result` has the claim's text as `gen_ai.evaluation.name`, and its
  state as `gen_ai.evaluation.score.label`.
- The event `invariant.call.decided` has `gen_ai.tool.name`, `invariant.call_id`,
  `invariant.session`, `invariant.mode`, `invariant.allowed` and `invariant.replayed`. Where they
  apply, it has `invariant.waits` and the broken `invariant.rules`.
- A span whose work raised or timed out has the status `ERROR` and an `error.type`. One that was
  cancelled has `invariant.cancelled`.

`log_values=True` adds `invariant.values`, `invariant.answer`, `invariant.value`,
`invariant.proposal`, `invariant.reason`, `invariant.reasons` and `gen_ai.evaluation.explanation`.
"""

from ._models.events import (
    AgentAnswered,
    CallDecided,
    CallEnded,
    ChatEvent,
    ClaimJudged,
    CycleFinished,
    CycleStarted,
    Event,
    EvidenceRecorded,
    ProbeSampled,
    ProposalAdmitted,
    ProposalRejected,
    Replied,
    RunFinished,
    RunStarted,
)

__all__ = [
    "AgentAnswered",
    "CallDecided",
    "CallEnded",
    "ChatEvent",
    "ClaimJudged",
    "CycleFinished",
    "CycleStarted",
    "Event",
    "EvidenceRecorded",
    "ProbeSampled",
    "ProposalAdmitted",
    "ProposalRejected",
    "Replied",
    "RunFinished",
    "RunStarted",
]
