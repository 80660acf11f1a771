"""The events that `stream` yields, for `match` and `isinstance`."""

from ._models.events import (
    AgentAnswered,
    CallDecided,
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
    "CallDecided",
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
