"""The events that `stream` and `Chat.stream` yield, for `match` and `isinstance`."""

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
