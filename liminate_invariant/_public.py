"""The package's public names, which `__init__` loads when the first is asked for."""

from typing import TYPE_CHECKING

from . import events
from ._agents.prompt import render_messages, render_prompt
from ._agents.replies import parse_reply
from ._agents.simple import simple
from ._agents.team import Member, Team
from ._contract import Contract, Verdict
from ._coverage.tracker import CoverageTracker
from ._guards.guard import Guard
from ._guards.limits import Limit
from ._guards.once import idempotency_key
from ._models.approvals import Approval, Pause
from ._models.checks import Check, Hidden
from ._models.effects import Call, StoredCall
from ._models.errors import (
    ApprovalError,
    ApprovalNeeded,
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
from ._models.probe import PENDING, Finding, Probe, Reading
from ._models.proposals import Decision, GateCode
from ._models.reports import CycleReport
from ._models.result import ClaimOutcome, InvariantResult, JudgedChange
from ._models.review import Edit, Review
from ._models.store_errors import StoreError
from ._models.turns import Turn
from ._models.verdicts import Cause, ClaimState, ClaimStatus, EscalationReason
from ._narratia.gate import gate
from ._narratia.proposer import Narratia, NarratiaReference
from ._runtime.run import resume, run, run_sync, stream, verify, verify_sync
from ._runtime.store import Store

if TYPE_CHECKING:  # `__init__` loads each of these by itself, since few services need them.
    from . import probes
    from ._guards.audit import audit
    from ._models.audits import AuditFinding, AuditReport, ReplyFinding
    from ._models.learnings import Learning
    from ._models.replays import Replay
    from ._runtime.batch import Job, JobResult, run_many
    from ._runtime.chat.chat import Chat
    from ._runtime.learning import learn
    from ._runtime.replay import replay
    from ._settings.config import Config, load_config

__all__ = [
    "PENDING",
    "AgentResponse",
    "AgentTask",
    "Approval",
    "ApprovalError",
    "ApprovalNeeded",
    "AuditFinding",
    "AuditReport",
    "Call",
    "Cause",
    "Chat",
    "Check",
    "CheckpointError",
    "ClaimOutcome",
    "ClaimState",
    "ClaimStatus",
    "Config",
    "Contract",
    "ContractError",
    "CoverageTracker",
    "CycleReport",
    "Decision",
    "Edit",
    "EffectBlocked",
    "EscalationReason",
    "Failure",
    "Finding",
    "GateCode",
    "Guard",
    "Hidden",
    "InvariantError",
    "InvariantResult",
    "Job",
    "JobResult",
    "JudgedChange",
    "Kind",
    "Learning",
    "Limit",
    "Member",
    "MissingExtraError",
    "Narratia",
    "NarratiaReference",
    "NotConvergedError",
    "OptionError",
    "Pause",
    "Probe",
    "Reading",
    "Replay",
    "ReplyFinding",
    "Review",
    "Store",
    "StoreError",
    "StoredCall",
    "Team",
    "Turn",
    "Usage",
    "Verdict",
    "audit",
    "events",
    "gate",
    "idempotency_key",
    "learn",
    "load_config",
    "parse_reply",
    "probes",
    "render_messages",
    "render_prompt",
    "replay",
    "resume",
    "run",
    "run_many",
    "run_sync",
    "simple",
    "stream",
    "verify",
    "verify_sync",
]
