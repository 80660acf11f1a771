"""What passes between client, workflow and activities, and the rules that are rebuilt from it.

Recorded histories hold these records, so their keys and the names below never change.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import date
from functools import cache, lru_cache
from typing import Any, Literal, TypeVar

from pydantic import Field, TypeAdapter, ValidationError
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from liminate_coverage import CoverageRequest

from .._contract import Contract, Rules, StoredSettings, bind, load_packs
from .._core.messages import AgentFailed, Answered, Called, Consult, Effects, Measure
from .._coverage.evidence import Obligations
from .._effects.runs import call_lists
from .._models.base import Record
from .._models.effects import LedgerState
from .._models.errors import InvariantError, OptionError
from .._models.exchange import AgentTask, Usage
from .._models.policy import PolicyOptions
from .._models.verdicts import ClaimState
from ._limits import MAX_BYTES, check_size

T = TypeVar("T")

WORKFLOW = "liminate_invariant.run"
ADMIT = "liminate_invariant.admit"
ASK = "liminate_invariant.ask"
MEASURE = "liminate_invariant.measure"
CONSULT = "liminate_invariant.consult"


@dataclass(frozen=True, slots=True)
class ContractSpec:
    """All that a worker needs to compile a run's rules."""

    contract: str
    recipe: StoredSettings
    probes: dict[str, str]
    """The name that each is registered under, by the caller's name for its input."""


@dataclass(frozen=True, slots=True)
class RunRequest:
    """The arguments of `start`."""

    terms: ContractSpec
    agent: str
    goal: str | None
    narratia: str | None
    coverage: str | None
    policy: PolicyOptions
    log_values: bool
    recheck_every: float
    max_wait: float
    heartbeat_timeout: float
    attempts: int
    tags: dict[str, str] = field(default_factory=dict)
    guard: str | None = None
    session: str | None = None


@dataclass(slots=True)
class WorkflowState:
    """What the workflow knows besides the core's state. Times are on the workflow's clock."""

    declared: CoverageRequest | None = None
    """The tracker's graph and invariants."""
    guarded: list[str] = field(default_factory=list)
    deadline: float | None = None
    waited: float = 0.0
    woken: bool = False
    max_bytes: int = MAX_BYTES
    """The largest payload, given the workers' codec."""


@dataclass(frozen=True, slots=True)
class WorkflowInput:
    """The workflow's argument. The checkpoint is there once it has continued as new."""

    job: RunRequest
    checkpoint: str | None = None
    course: WorkflowState = field(default_factory=WorkflowState)


@dataclass(frozen=True, slots=True)
class PreparedRun:
    state: dict[str, Any]
    """In its stored form, so that a change to the core leaves histories readable."""
    course: WorkflowState


@dataclass(frozen=True, slots=True)
class AgentCall:
    agent: str
    task: AgentTask
    timeout: float | None
    coverage: str | None
    books: LedgerState
    max_bytes: int = MAX_BYTES
    guard: str | None = None
    session: str | None = None


@dataclass(frozen=True, slots=True)
class AgentOutcome:
    """What came of an agent call. One that was cancelled has only its effects."""

    observation: Answered | AgentFailed | None
    effects: Effects | None = None
    guarded: list[str] = field(default_factory=list)
    """Sent each time, since an agent may guard its tools only when it is called."""
    called: Called | None = None


@dataclass(frozen=True, slots=True)
class ProbeCall:
    probe: str
    command: Measure
    max_bytes: int = MAX_BYTES


@dataclass(frozen=True, slots=True)
class ProposerCall:
    narratia: str
    terms: ContractSpec
    today: date
    command: Consult
    max_bytes: int = MAX_BYTES
    tools: list[str] = field(default_factory=list)


class Progress(Record):
    """Where a run stands. It is no verdict: only the result is.

    Attributes:
        phase: What the run is doing.
        cycle: The number of the cycle under way.
        claims: Each claim's state, as of the last complete cycle.
        usage: The tokens spent so far.
        probe_calls: How often probes have been called.
    """

    phase: Literal[
        "new", "baseline", "asking", "probing", "reporting", "consulting", "waiting", "done"
    ] = "new"
    cycle: int = 0
    claims: dict[str, ClaimState] = Field(default_factory=dict)
    usage: Usage = Usage()
    probe_calls: int = 0


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def pack(value: object, what: str, max_bytes: int = MAX_BYTES) -> RawValue:
    # Raw, so that it works with any client's converter. The default one would reorder keys.
    data = _adapter(type(value)).dump_json(value)
    check_size(what, len(data), max_bytes)
    return RawValue(Payload(metadata={"encoding": b"json/plain"}, data=data))


def unpack(kind: type[T], raw: RawValue) -> T:
    """It refuses an unknown key at any depth: that may be a newer release's safeguard."""
    try:
        value: T = _adapter(kind).validate_json(raw.payload.data, extra="forbid")
    except ValidationError as error:
        if not (keys := _unknown_keys(error)):
            raise
        raise InvariantError(
            f"The run holds keys that this release does not know: {', '.join(keys[:10])}. "
            "Give every worker and client the release that started the run, or a later one."
        ) from None
    return value


def _unknown_keys(error: ValidationError) -> list[str]:
    problems = error.errors()
    # The wrong side of a union lacks its own keys, and finds those of the right side unknown.
    misfits = {problem["loc"][:-1] for problem in problems if problem["type"] == "missing"}
    return [
        ".".join(map(str, problem["loc"]))
        for problem in problems
        if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument")
        and problem["loc"][:-1] not in misfits
    ]


def non_retryable(error: Exception) -> ApplicationError:
    """The error as a failure that Temporal does not retry."""
    if isinstance(error, ApplicationError):
        return ApplicationError(error.message, type=error.type, non_retryable=True)
    return ApplicationError(str(error)[:4_000], type=type(error).__name__, non_retryable=True)


# For the whole process, since a workflow cannot reach its worker. A fingerprint is a hash of the
# pack's words, so every process that knows it compiles alike.
_PACKS: dict[str, Any] = {}


def register_packs(domain_packs: Iterable[Any] | None) -> None:
    _PACKS.update({pack.fingerprint: pack for pack in load_packs(domain_packs)})


def contract_of(terms: ContractSpec) -> Contract:
    recipe = terms.recipe
    for missing in (name for name in recipe.packs if name not in _PACKS):
        raise OptionError(
            f"The worker lacks the domain pack {missing.rpartition(' ')[0]!r}, or has another "
            "version of it. Give it to worker() in domain_packs."
        )
    packs = [_PACKS[name] for name in recipe.packs]
    return recipe.compile(terms.contract, packs)


def rules_of(terms: ContractSpec, today: date, tools: list[str]) -> Rules:
    """`tools` are those of the run's guard."""
    contract, probes = contract_of(terms), tuple(terms.probes)
    return bind(contract, probes, today, call_lists(contract, probes, tools) if tools else ())


def obligations_of(declared: CoverageRequest) -> Obligations:
    return _obligations(declared.model_dump_json())


@lru_cache(maxsize=64)
def _obligations(declared: str) -> Obligations:
    request = CoverageRequest.model_validate_json(declared)
    return Obligations(request.graph, list(request.invariants))
