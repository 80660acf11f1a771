"""The stored form of a run's state, which a result and a checkpoint hold.

The schema here is the promise to users; the core's `State` may change beneath it. Field names
follow `State`, and an alias gives the stored key where that differs. To store something new, add a
field with a default to both, and raise `FORMAT_VERSION` if that is not done for this release yet.
An unknown key is refused in reading: it may be a safeguard, which must not be lost. Writing takes
only the aliases from the schema, for speed, and a test holds the two to the same fields.
"""

import json
from collections.abc import Callable, Sequence
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self

import zstandard
from pydantic import (
    AliasGenerator,
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from liminate_coverage import Evidence, Mode

from .._contract import Rules, with_handlers
from .._core.baseline import baseline_owed
from .._core.state import State
from .._models.checkpoints import FORMAT_VERSION, FormatVersion, unseal
from .._models.effects import Call
from .._models.errors import CheckpointError, InvariantError
from .._models.evidence import Drift
from .._models.exchange import STORED, Failure, MemberReport, Usage
from .._models.policy import PolicyOptions
from .._models.proposals import Decision
from .._models.reports import CheckResult, CycleReport, ErrorInfo, Sample
from .._models.result import InvariantResult
from .._models.verdicts import Cause, ClaimState
from .._support.text import clip

_WORTH_PACKING = 8_000
_MISMATCH = "The run's stored state does not match its contract and history."
_Chance = Annotated[float, Field(gt=0, lt=1)]
_Fraction = Annotated[str, Field(pattern=r"^-?[0-9]{1,2000}(/[1-9][0-9]{0,2000})?$")]


class _Schema(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _StoredSettings(_Schema):
    inputs: list[tuple[str, str]]
    strict: bool
    packs: list[str]
    optional: list[str] = Field(default_factory=list)
    implied: list[str] = Field(default_factory=list)


class _StoredProbe(_Schema):
    samples: Annotated[int, Field(ge=1)] | None
    independent: bool
    takes_answer: bool
    outcomes: list[str]
    after: list[str] | None = None
    folder: str | None = None
    stateful: bool = False
    baseline_of: str | None = None
    pass_rate: _Chance | None = None
    confidence: _Chance | None = None


class _StoredProgress(_Schema):
    state: ClaimState | None
    cause: Cause | None
    message: str | None
    since: int
    passes: int
    samples: int
    was_flaky: bool
    failed_on: list[str | None]
    corrections: list[str]


class _StoredFindings(_Schema):
    evidence: list[Evidence]
    drift: list[Drift]
    failures: list[Failure]


class _StoredCycle(_Schema):
    number: int
    answer: dict[str, Any]
    problem: str | None
    usage: Usage
    last_words: str | None = None
    samples: dict[str, list[Sample]]
    members: dict[str, MemberReport]
    findings: _StoredFindings
    in_flight: list[str]
    progress_before: list[_StoredProgress] | None = Field(alias="tracks_before")
    stale: list[str]
    failed_earlier: dict[int, tuple[bool, str, str, dict[str, Any], dict[str, str]]]
    declined: str | None = None
    validated: dict[str, Any] | None = None
    output: Any = None
    checked: dict[str, CheckResult] = Field(default_factory=dict)
    checks_before: dict[str, _StoredProgress] | None = None


class _StoredEffect(_Schema):
    calls: int
    returned: bool
    enforced: bool
    mode: Mode
    sums: dict[str, _Fraction]
    gains: dict[str, _Fraction]
    delivered: dict[str, _Fraction]


class _StoredEarlyCall(_Schema):
    invariant_id: str
    mode: Mode
    refused: bool
    followed: bool


class _StoredLedger(_Schema):
    surfaces: dict[str, _StoredEffect]
    early: list[_StoredEarlyCall]


class _StoredState(_Schema):
    format_version: FormatVersion = 1
    """Format 1 has no such key."""
    run_id: str
    run_date: date
    policy: PolicyOptions
    digest: str
    recipe: _StoredSettings
    started_at: datetime | None = None
    duration: float | None = None
    tags: dict[str, str] = Field(default_factory=dict)
    goal: str | None
    hint: str | None
    probes: dict[str, _StoredProbe]
    phase: Literal["baseline", "asking", "reporting", "consulting"]
    ended: bool
    cycle: _StoredCycle
    progress: list[_StoredProgress] = Field(alias="tracks")
    no_history: tuple[()] = Field(default=(), alias="history")
    """Results and checkpoints hold the history beside the state."""
    values: dict[str, Any]
    usage: Usage
    usage_by_member: dict[str, Usage]
    memory: Any
    ledger: _StoredLedger = Field(alias="books")
    probe_calls: int
    error: ErrorInfo | None
    has_proposer: bool
    decisions: list[Decision]
    baseline: dict[str, list[Sample]] = Field(default_factory=dict)
    probe_states: dict[str, Any] = Field(default_factory=dict)
    watched_tree: dict[str, str] = Field(default_factory=dict)
    judge_files: dict[str, str] = Field(default_factory=dict)
    given: dict[str, Any] = Field(default_factory=dict)
    hidden: list[str] = Field(default_factory=list)
    checks: dict[str, _StoredProgress] = Field(default_factory=dict)
    session: str | None = None
    tools: list[str] = Field(default_factory=list)
    calls: list[Call] = Field(default_factory=list)
    call_prefix: str = ""
    later_calls: Literal["memory", "store"] | None = None
    ledger_mark: str | None = None
    output_claim: str | None = None
    output_schema: dict[str, Any] | None = None
    attempts: Annotated[int, Field(ge=0)] = 0
    output: Any = None

    @model_validator(mode="after")
    def _only_admitted_rules_have_text(self) -> Self:
        if any(decision.admitted != bool(decision.handler) for decision in self.decisions):
            raise ValueError("a decision is at odds with its handler")
        return self


class _StoredNewCycle(_StoredCycle):
    # The earliest histories lack these, which are empty until a run has waited.
    stale: list[str] = Field(default_factory=list)
    failed_earlier: dict[int, Any] = Field(default_factory=dict)


class _StoredNewState(_StoredState):
    """A run that has not begun. Only a Temporal history holds one, and no checkpoint may."""

    phase: Literal["new"]  # type: ignore[assignment]
    cycle: _StoredNewCycle


_KEYS = {
    name: field.alias
    for schema in (_StoredState, _StoredCycle)
    for name, field in schema.model_fields.items()
    if field.alias
}
# A dataclass takes its settings only from what holds it, hence the union.
_STATE: TypeAdapter[Any] = TypeAdapter(
    State | None,
    config=ConfigDict(
        alias_generator=AliasGenerator(serialization_alias=lambda name: _KEYS.get(name, name))
    ),
)
_OPENING = b'{"format_version":%d,"history":[],' % FORMAT_VERSION


def _write(state: State) -> bytes:
    return _OPENING + _STATE.dump_json(state, exclude={"history"}, by_alias=True)[1:]


def freeze(state: State) -> Callable[[], str]:
    """A copy of the state as it is now, which gives its stored text when that is wanted."""
    return _write(state).decode


class Freezer:
    """`freeze` for the cycles of one run, in memory that grows only by what changed.

    Every cycle's report can give its checkpoint, and each holds the agent's whole memory. So a
    large copy is kept as its difference from the next.
    """

    def __init__(self) -> None:
        self._last: _Copy | None = None

    def __call__(self, state: State) -> Callable[[], str]:
        new = _Copy(_write(state))
        if self._last is not None:
            self._last.rest_on(new)
        self._last = new
        return new.text


class _Copy:
    def __init__(self, data: bytes) -> None:
        self._kept: tuple[bytes, _Copy | None] = data, None

    def rest_on(self, later: "_Copy") -> None:
        data, base = self._kept[0], later._kept[0]
        if len(data) > _WORTH_PACKING:
            # A window and a table that cover the whole of the later copy.
            bits = min(max(len(data) + len(base), 1 << 16).bit_length(), 27)
            limits = zstandard.ZstdCompressionParameters(
                window_log=bits,
                hash_log=bits - 2,
                strategy=zstandard.STRATEGY_DFAST,
                chain_log=10,
                search_log=1,
                min_match=7,
            )
            packer = zstandard.ZstdCompressor(dict_data=_as_base(base), compression_params=limits)
            self._kept = bytes(memoryview(packer.compress(data))), later

    def text(self) -> str:
        differences, (data, later) = [], self._kept
        while later is not None:
            differences.append(data)
            data, later = later._kept
        for difference in reversed(differences):
            data = zstandard.ZstdDecompressor(dict_data=_as_base(data)).decompress(difference)
        return data.decode()


def _as_base(data: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(data, zstandard.DICT_TYPE_RAWCONTENT)


def load(text: str, schema: type[_StoredState] = _StoredState) -> State:
    try:
        stored = schema.model_validate_json(text, context=STORED)
    except ValidationError as error:
        raise _refusal("The run's stored state", error) from None
    state: State = _STATE.validate_python(
        stored.model_dump(exclude={"format_version", "no_history"})
    )
    return state


def dump_new(state: State) -> Any:
    """The stored form of a run that has not begun, as JSON data."""
    return json.loads(_write(state))


def load_new(data: Any) -> State:
    return load(json.dumps(data), _StoredNewState)


def restore(checkpoint: object) -> tuple[str, State]:
    """The contract's text and the state, from a checkpoint or from the result that holds it."""
    if isinstance(checkpoint, InvariantResult):  # Sealing it would copy its history many times.
        state = load(checkpoint.resume_state)
        state.history = list(checkpoint.history)
        return checkpoint.contract, state
    contents = unseal(checkpoint)
    state = load(contents.state)
    try:
        state.history = [
            CycleReport.model_validate_json(report, context=STORED) for report in contents.history
        ]
    except ValidationError as error:
        raise _refusal("The checkpoint's history", error) from None
    return contents.contract, state


def _refusal(what: str, error: ValidationError) -> CheckpointError:
    faults = error.errors(include_input=False)
    fault = min(
        faults, key=lambda f: (f["loc"] != ("format_version",), f["type"] != "extra_forbidden")
    )
    key = json.dumps(clip(".".join(map(str, fault["loc"])), 200))
    if fault["type"] == "extra_forbidden":
        return CheckpointError(
            f"{what} has the key {key}, which this release does not know. "
            "Resume it with the release that wrote it, or a later one."
        )
    if fault["loc"] == ("format_version",):
        return CheckpointError(f"{what} has a format_version that this release does not read.")
    return CheckpointError(f"{what} cannot be read{f' at {key}' if fault['loc'] else ''}.")


def check_fits(rules: Rules, state: State) -> None:
    """A checksum shows damage only since it was made, and a stored result is sealed on demand."""
    check_history(state, state.history)
    try:
        names = [claim.name for claim in with_handlers(rules, state.handlers).claims]
    except InvariantError:
        raise CheckpointError("The checkpoint's admitted rules do not fit its contract.") from None
    if not _progress_fits(names, state):
        raise CheckpointError(_MISMATCH)


def check_history(state: State, history: Sequence[CycleReport]) -> None:
    cycle, asking = state.cycle, state.phase == "asking"
    if state.phase == "baseline" and not history and not cycle.number:
        return
    if (
        cycle.number != len(history) + asking
        or [report.cycle for report in history] != list(range(1, len(history) + 1))
        or cycle.samples.keys() != state.probes.keys()
        or any(report.samples.keys() != state.probes.keys() for report in history)
        or not (cycle.progress_before is None if asking else history)
        or any(baseline_owed(state))
    ):
        raise CheckpointError(_MISMATCH)


def _progress_fits(names: list[str], state: State) -> bool:
    cycle = state.cycle
    if len(names) != len(state.progress) or len(names) != len(cycle.progress_before or names):
        return False
    last = state.history[-1].claim_states if state.history else {}
    pairs = [
        (claim.state, last.get(name)) for name, claim in zip(names, state.progress, strict=True)
    ]
    pairs += [(check.state, last.get(name)) for name, check in state.checks.items()]
    if state.cut_off:  # Samples taken since then may have belied a pass.
        return all(now is then or now is ClaimState.FLAKY for now, then in pairs)
    return (
        all(now is then and now is not None for now, then in pairs)
        and cycle.answer == state.history[-1].answer
        and (cycle.progress_before != [] or not names)
    )
