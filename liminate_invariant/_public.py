"""The package's public names, which `__init__` loads when the first is asked for."""

from . import events, probes
from ._contract import Contract
from ._coverage.tracker import CoverageTracker
from ._drivers.batches import Job, JobResult, run_many
from ._drivers.entry import resume, run, run_sync, stream
from ._drivers.replaying import replay
from ._models.errors import (
    CheckpointError,
    ContractError,
    EffectBlocked,
    InvariantError,
    MissingExtraError,
    NotConvergedError,
    OptionError,
)
from ._models.exchange import AgentResponse, AgentTask, Failure, Usage
from ._models.kinds import Kind
from ._models.probe import PENDING, Probe, Reading
from ._models.proposals import Decision, GateCode
from ._models.replays import Replay
from ._models.reports import CycleReport
from ._models.result import ClaimOutcome, InvariantResult
from ._models.verdicts import Cause, ClaimState, ClaimStatus, EscalationReason
from ._narratia.gate import gate
from ._narratia.protocol import Narratia
from ._narratia.reference import NarratiaReference
from ._parts.prompt import render_prompt
from ._parts.reply import parse_reply
from ._parts.simple import simple
from ._parts.team import Member, Team

__all__ = [
    "PENDING",
    "AgentResponse",
    "AgentTask",
    "Cause",
    "CheckpointError",
    "ClaimOutcome",
    "ClaimState",
    "ClaimStatus",
    "Contract",
    "ContractError",
    "CoverageTracker",
    "CycleReport",
    "Decision",
    "EffectBlocked",
    "EscalationReason",
    "Failure",
    "GateCode",
    "InvariantError",
    "InvariantResult",
    "Job",
    "JobResult",
    "Kind",
    "Member",
    "MissingExtraError",
    "Narratia",
    "NarratiaReference",
    "NotConvergedError",
    "OptionError",
    "Probe",
    "Reading",
    "Replay",
    "Team",
    "Usage",
    "events",
    "gate",
    "parse_reply",
    "probes",
    "render_prompt",
    "replay",
    "resume",
    "run",
    "run_many",
    "run_sync",
    "simple",
    "stream",
]
