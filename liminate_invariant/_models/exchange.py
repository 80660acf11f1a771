"""What passes between the loop and an agent."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal, NotRequired

from pydantic import (
    BaseModel,
    Field,
    PrivateAttr,
    SkipValidation,
    ValidationInfo,
    field_validator,
    model_validator,
)
from typing_extensions import TypedDict

from .._support.masking import masked
from .._support.text import excerpt
from .approvals import Approval, Pause
from .base import NOTHING, Live, Record
from .effects import Call
from .kinds import Kind
from .values import (
    MAX_ANSWER_CHARACTERS,
    MAX_ANSWER_ITEMS,
    brief,
    copy_claims,
    letters_of,
    normalize_key,
    writable,
)

_MAX_MEMORY_DEPTH = 100
_MAX_LAST_WORDS = 2_000
_MAX_REASON = 4_000

DECLINED = "declined"
REPLY = "reply"
"""The name by which a chat's contract and checks read the agent's text."""

Message = dict[str, Any]
"""A message in the form of OpenAI's chat completions."""


class Failure(TypedDict):
    """One thing that the agent is told went wrong."""

    claim: str
    """The claim's source text; empty where the failure is about no single claim."""
    line: int | None
    kind: Literal["claim", "flaky", "reply", "misreport", "effect", "proposal"]
    """A claim failed, a claim was flaky, the reply could not be read, a probe contradicts the
    agent, something else such as a blocked call stood in the way, or the gate rejected a rule."""
    status: str
    """The engine's status, or ours, such as `MISSING_VALUE`."""
    message: str
    """What is wanted and what was given, in plain words."""
    inputs: NotRequired[list[str]]
    """The names that the claim reads."""
    values: dict[str, Any]
    detail: str | None
    member: NotRequired[str]
    """The member of a team whom it concerns, where `inputs` does not show that."""
    broken: NotRequired[list[str]]
    """The invariants that blocked a call of a `tracker.effect`."""
    verb: NotRequired[str]
    condition: NotRequired[str]
    actual: NotRequired[str]
    tool: NotRequired[str]
    """For a proposer: the tool of a blocked call. `claim` is then the rule that blocked it."""
    runs: NotRequired[int]
    """For the proposer of `learn`: in how many runs the same claim, check or rule failed."""
    proposal: NotRequired[str]
    """A rejected proposal. Only a proposer is told of these."""


def claimless_failure(
    kind: Literal["reply", "misreport", "effect", "proposal"],
    status: str,
    message: str,
    member: str | None = None,
) -> Failure:
    """A failure that is about no single claim."""
    failure: Failure = {
        "claim": "",
        "line": None,
        "kind": kind,
        "status": status,
        "message": message,
        "values": {},
        "detail": None,
    }
    if member is not None:
        failure["member"] = member
    return failure


STORED = "stored"
"""The validation context of data that we wrote, in which no key may be passed over."""

_USAGE_KEYS = {
    "input_tokens": "input_tokens",
    "prompt_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "completion_tokens": "output_tokens",
    "total_tokens": "total_tokens",
}
_CACHE_KEYS = ("cache_creation_input_tokens", "cache_read_input_tokens")
_COST_KEYS = ("cost", "estimated_cost")


def _usage_fields(given: object) -> dict[str, Any]:
    """The counts that a client's or a framework's usage object has."""
    keys = (*_USAGE_KEYS, *_CACHE_KEYS, *_COST_KEYS)
    return {key: getattr(given, key) for key in keys if hasattr(given, key)}


def _uncounted_cache(given: Mapping[str, Any]) -> int:
    """Anthropic counts cached tokens beside `input_tokens`, and not among them."""
    cached = sum(int(given.get(key) or 0) for key in _CACHE_KEYS)
    # A gateway that repeats Anthropic's keys usually has them in `prompt_tokens` already.
    if int(given.get("prompt_tokens") or 0) >= cached:
        return 0
    return cached


def _cost(given: Mapping[str, Any]) -> Any:
    for key in _COST_KEYS:
        cost = given.get(key)
        if isinstance(cost, Mapping):  # Some providers give a table of costs.
            cost = cost.get("total_cost")
        if cost is not None:
            return cost
    return None


class Usage(Record):
    """What was spent. A total of tokens converts to this, as does a provider's usage.

    `input_tokens` includes cached tokens. `cost` is in US dollars, and 0 where none is reported.
    """

    input_tokens: int = Field(default=0, ge=0)
    output_tokens: int = Field(default=0, ge=0)
    total_tokens: int = Field(default=0, ge=0)
    cost: float = Field(default=0, ge=0, allow_inf_nan=False, exclude_if=lambda cost: not cost)

    @model_validator(mode="before")
    @classmethod
    def _from_provider(cls, given: Any, info: ValidationInfo) -> Any:
        if info.context == STORED:
            return given
        if isinstance(given, int):
            return {"total_tokens": given}
        if not isinstance(given, Mapping):
            fields = _usage_fields(given)
            if not fields:
                return given
            given = fields
        counts = {}
        for key, ours in _USAGE_KEYS.items():
            if key in given:
                counts[ours] = given[key] or 0
        cost = _cost(given)
        if cost is not None:
            counts["cost"] = cost
        if given and not counts:
            # Reading this as zero would let a run pass its token budget unnoticed.
            raise ValueError(f"usage needs one of these keys: {', '.join(_USAGE_KEYS)}")
        try:
            parts = int(counts.get("input_tokens", 0)) + int(counts.get("output_tokens", 0))
            cached = _uncounted_cache(given)
            if cached:
                counts["input_tokens"] = int(counts.get("input_tokens", 0)) + cached
                counts["total_tokens"] = max(int(counts.get("total_tokens", 0)), parts + cached)
        except TypeError:
            raise ValueError("usage counts tokens in whole numbers") from None
        return {**counts, "total_tokens": counts.get("total_tokens") or parts}

    @field_validator("cost")
    @classmethod
    def _round(cls, cost: float) -> float:
        return round(cost, 12)  # Without rounding, 0.7 and 0.1 would not reach a budget of 0.8.

    def __add__(self, other: "Usage") -> "Usage":
        if not (other.total_tokens or other.cost):
            return self
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            total_tokens=self.total_tokens + other.total_tokens,
            cost=self.cost + other.cost,
        )


NO_USAGE = Usage.model_construct()


class AgentTask(Record):
    """Everything an agent needs for one cycle, so that it need keep no state."""

    contract: str
    failures: list[Failure] = Field(default_factory=list)
    cycle: int = 1
    goal: str | None = None
    hint: str | None = None
    """What a person added when they resumed the run."""
    previous: dict[str, Any] | None = None
    """The last answer; None in the first cycle."""
    wanted: dict[str, Kind] = Field(default_factory=dict)
    """Each name that the agent must supply, with its kind."""
    measured: list[str] = Field(default_factory=list)
    """The names that probes supply, whatever the agent says of them."""
    run_id: str = ""
    member: str | None = None
    """In a team, the name of the member who is asked."""
    memory: Any = None
    """What the agent last gave as `AgentResponse.memory` in this run."""
    given: list[str] = Field(default_factory=list)
    """The names whose values the caller gave. The agent cannot supply them."""
    checks: list[str] = Field(default_factory=list)
    """The names of the checks that the answer must pass, beside the contract."""
    output_schema: dict[str, Any] | None = None
    """In a run with `output`, the answer's JSON Schema. It is always that of an object: any other
    type is the value of its one key, `output`."""
    calls: list[Call] = Field(default_factory=list)
    """The calls of guarded tools that the agent has made so far in this run."""
    guarded_tools: list[str] = Field(default_factory=list)
    """The tools that have a rule, and so must reach the agent only through the run's guard.
    It is empty in shadow mode."""
    words: SkipValidation[dict[str, Sequence[str]]] = Field(default_factory=dict)
    """For each wanted text, the texts that the contract compares it with."""
    searched: list[str] = Field(default_factory=list)
    """The wanted texts that a rule tests with `contains` or `matches`."""
    session: str | None = None
    """The guard's session, which in a chat names the conversation."""
    history: list[Message] | None = None
    """In a chat, the earlier turns. `goal` then has the person's new words, if there are any."""
    approvals: list[Approval] = Field(default_factory=list)
    """The session's calls that wait for a person, or on which one has decided."""
    resuming: Approval | None = None
    """The decision on the agent's own pause, from which it is now to go on. `memory` is what it
    gave with that pause."""

    @property
    def is_chat(self) -> bool:
        """Whether this is a turn of a chat, to which the agent replies with text."""
        return self.history is not None

    @property
    def may_decline(self) -> bool:
        """Whether the key `declined` means giving up. It does unless it is one of the inputs."""
        return DECLINED not in map(normalize_key, (*self.wanted, *self.measured))

    @property
    def idempotency_key(self) -> str:
        """The same whenever this very call is made again, as after a worker's crash."""
        if self.member:
            return f"{self.run_id}/{self.cycle}/{self.member}"
        return f"{self.run_id}/{self.cycle}"


class MemberReport(Record):
    """One member's part in a team's answer."""

    owns: list[str]
    asked: bool
    """False where its earlier answer stands."""
    bare: bool = False
    """Whether it returned plain values and no `AgentResponse`, as code that calls no model does."""
    answer: dict[str, Any] = Field(default_factory=dict)
    """As it gave it in this cycle, with any values that were not its to give."""
    problem: str | None = None
    usage: Usage = Field(default_factory=lambda: NO_USAGE)


class AgentResponse(Record):
    """An agent's answer. Its values are copied as JSON data when it is made.

    Args:
        claims: The values, by the names of the contract's inputs: a mapping or a pydantic model.
        usage: Tokens spent: a `Usage`, a provider's usage mapping or object, or a total.
        problem: Why the reply could not be read. The agent is told, and none of `claims` counts.
        memory: JSON data, such as a conversation, that comes back in this run's next task.
        declined: Why the agent gives up. The run ends unconverged, and none of `claims` counts.
        members: Each member's part. A `Team` sets it.
        last_words: What the agent said as it ended its turn. It is shown, and never judged.
        paused: What its framework has stopped to ask a person. The run then waits, and `memory`
            must hold what the agent needs in order to go on.
    """

    claims: dict[str, Any] = Field(default_factory=dict)
    usage: Usage = Field(default_factory=lambda: NO_USAGE)
    problem: str | None = None
    memory: Any = None
    members: dict[str, MemberReport] = Field(default_factory=dict)
    last_words: str | None = None
    declined: str | None = None
    paused: Pause | None = None
    _original: Live = PrivateAttr(NOTHING)
    """The answer before it was copied as JSON, for a typed output."""

    def __init__(
        self,
        claims: Mapping[str, Any] | BaseModel | None = None,
        usage: Usage | Mapping[str, Any] | int | None = None,
        problem: str | None = None,
        *,
        memory: Any = None,
        members: Mapping[str, MemberReport] | None = None,
        declined: str | None = None,
        last_words: str | None = None,
        paused: Pause | None = None,
    ) -> None:
        original = Live(claims)
        if claims is None:
            claims = {}
        if usage is None:
            usage = NO_USAGE
        if isinstance(problem, str):
            problem = writable(problem)
        if memory is not None:
            memory = _as_json(memory)
        if isinstance(last_words, str):
            last_words = bounded_words(last_words)
        if isinstance(declined, str):
            declined = bounded_reason(declined)
        fields: dict[str, Any] = {
            "claims": claims,
            "usage": usage,
            "problem": problem,
            "memory": memory,
            "members": members or {},
            "paused": paused,
            "last_words": last_words,
            "declined": declined,
        }
        super().__init__(**fields)
        self._original = original

    @field_validator("claims", mode="before")
    @classmethod
    def _copy(cls, claims: Any) -> Any:
        if isinstance(claims, BaseModel):
            claims = dict(claims)
        if isinstance(claims, Mapping):
            return copy_claims(claims)
        return claims


def original_claims(response: AgentResponse) -> Any:
    """The object that it was given as `claims`, if it was made in this process."""
    return response._original.held  # noqa: SLF001


# What a model puts in a field that it was asked to fill, although it has nothing to say there.
_NO_REASON = ("", "false", "no", "none", "null", "n/a")


def reason_to_decline(claims: Mapping[str, Any], task: AgentTask) -> str | None:
    """Why the agent gives up, if its answer has the form `{"declined": "why"}`."""
    if DECLINED not in " ".join(claims).lower():
        return None
    for key, why in claims.items():
        if len(key) < 20 and normalize_key(key) == DECLINED and task.may_decline:
            if isinstance(why, str) and why.strip().lower() not in _NO_REASON:
                return why
            if why is True:
                return "It gave no reason."
    return None


def reported_error(claims: Mapping[str, Any], task: AgentTask) -> str | None:
    """The problem with an answer such as `{"amount": 0, "error": "Order not found"}`.

    A key that the task asks for is a value like any other.
    """
    if not task.wanted:
        return None
    for key, value in claims.items():
        if key in task.wanted or not _tells_of_an_error(letters_of(key), value):
            continue
        if normalize_key(key) not in map(normalize_key, (*task.wanted, *task.measured)):
            return f'The answer reports an error: "{key}" is {brief(value)}.'
    return None


def _tells_of_an_error(key: str, value: Any) -> bool:
    if key in ("ok", "success"):
        return value is False
    if key in ("status", "statuscode"):
        return value == "error" or (type(value) is int and 400 <= value < 600)
    if key not in ("error", "errors", "errormessage", "exception"):
        return False
    if isinstance(value, str):
        return value.strip().lower() not in _NO_REASON
    # A number may be a margin of error, or a count.
    return bool(value) and isinstance(value, bool | list | dict)


def bounded_reason(why: str) -> str:
    return writable(masked(why).strip()[:_MAX_REASON]) or "It gave no reason."


def bounded_words(words: str | None) -> str | None:
    return writable(excerpt((words or "").strip(), _MAX_LAST_WORDS)) or None


def _check_size(memory: Any) -> None:
    """Measures level by level, since a list that is held in many places is written out in each."""
    level = [memory]
    items = 0
    characters = 0
    for _ in range(_MAX_MEMORY_DEPTH):
        characters += sum(len(part) for part in level if isinstance(part, str))
        nests = [part for part in level if isinstance(part, dict | list | tuple)]
        items += sum(map(len, nests))
        if items > MAX_ANSWER_ITEMS or characters > 4 * MAX_ANSWER_CHARACTERS:
            raise ValueError("it is too large to keep")
        level = []
        for nest in nests:
            level.extend(nest)
            if isinstance(nest, dict):
                level.extend(nest.values())
        if not level:
            return
    raise ValueError(f"it is nested more than {_MAX_MEMORY_DEPTH} deep")


def _as_json(memory: Any) -> Any:
    try:
        _check_size(memory)
        text = json.dumps(memory, ensure_ascii=False, allow_nan=False)
        return json.loads(text.encode(errors="replace"))  # A checkpoint cannot hold a surrogate.
    except (TypeError, ValueError, RecursionError) as error:
        raise TypeError(f"memory must be JSON data: {error}") from None


Answer = AgentResponse | Mapping[str, Any] | None
Agent = Callable[[AgentTask], Answer | Awaitable[Answer]]
