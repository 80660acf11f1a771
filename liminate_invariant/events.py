"""The events that `stream` yields, for `match` and `isinstance`."""

from ._models.events import (
    AgentAnswered,
    ClaimJudged,
    CycleFinished,
    CycleStarted,
    Event,
    EvidenceRecorded,
    ProbeSampled,
    ProposalAdmitted,
    ProposalRejected,
    RunFinished,
    RunStarted,
)

__all__ = [
    "AgentAnswered",
    "ClaimJudged",
    "CycleFinished",
    "CycleStarted",
    "Event",
    "EvidenceRecorded",
    "ProbeSampled",
    "ProposalAdmitted",
    "ProposalRejected",
    "RunFinished",
    "RunStarted",
]
