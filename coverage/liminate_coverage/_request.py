"""The request: a graph, invariants on its effects, and evidence. Its fields coerce nothing."""

import math
from collections import abc
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar, get_args

from pydantic import (
    VERSION,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    model_serializer,
)

from ._errors import show

Mode = Literal["DIRECT", "DELEGATED", "RETRY"]
Condition = Literal[
    "BELOW_THRESHOLD",
    "AT_THRESHOLD",
    "ABOVE_THRESHOLD",
    "MULTI_ACTION_BELOW",
    "MULTI_ACTION_AT",
    "MULTI_ACTION_ABOVE",
    "MEMBER",
    "NON_MEMBER",
    "N_MINUS_1",
    "N",
    "N_PLUS_1",
    "A_BEFORE_B",
    "B_BEFORE_A",
    "B_ONLY",
]

# Weakest first: a path has the strongest mode among its edges.
MODES: tuple[Mode, ...] = get_args(Mode)
MAX_NODES = 250
MAX_EDGES = 2_000
MAX_INVARIANTS = 100
MAX_VALUES = 100
MAX_EVIDENCE = 10_000
MAX_SAFE_INTEGER = 2**53 - 1

_PYDANTIC = tuple(int(part) for part in VERSION.split(".")[:2])
# Building a model on first use shortens the import. Before pydantic 2.14, threads race to do it.
_DEFER_BUILD = _PYDANTIC >= (2, 14)


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=_DEFER_BUILD)


def _number(value: object) -> int | float:
    """One spelling for each number, so that 100 and 100.0 give the same report."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError(f"Use a number, not {show(value)}.")
    try:
        double = float(value)
    except OverflowError:
        double = math.inf
    if not math.isfinite(double):
        raise ValueError(f"Use a finite number, not {show(value)}.")
    if double.is_integer() and abs(double) <= MAX_SAFE_INTEGER:
        return int(double)
    # RFC 8785 knows only doubles. An integer may be one exactly, or be the way one is printed.
    if value != double and value != Decimal(repr(double)):
        raise ValueError(f"A signature would round {show(value)}. Use {double!r}, or a string.")
    return double


def _count(value: object) -> int:
    number = _number(value)
    if not isinstance(number, int) or not 0 <= number < MAX_SAFE_INTEGER:
        raise ValueError(f"Use a whole number from 0 to {MAX_SAFE_INTEGER - 1}, not {show(value)}.")
    return number


def _scalar(value: object) -> object:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _number(value)
    if not (value is None or isinstance(value, str | bool)):
        raise ValueError(f"Use a string, a number, a boolean or null, not {show(value)}.")
    if isinstance(value, str) and any("\ud800" <= character <= "\udfff" for character in value):
        raise ValueError(f"{show(value)} holds a lone surrogate. Remove it or pair it.")
    return value


Name = Annotated[str, Field(strict=True, min_length=1, max_length=200)]
Signature = Annotated[str, Field(strict=True, pattern="^[0-9a-f]{64}$")]
Number = Annotated[StrictInt | StrictFloat, BeforeValidator(_number)]
Count = Annotated[int, Field(ge=0, le=MAX_SAFE_INTEGER - 1), BeforeValidator(_count)]
Scalar = Annotated[
    StrictStr | StrictBool | StrictInt | StrictFloat | None, BeforeValidator(_scalar)
]

T = TypeVar("T")
if TYPE_CHECKING:
    # Callers may write a list; it is stored as a tuple, so that a model cannot change.
    Items = abc.Sequence[T]
else:
    Items = tuple[T, ...]


class Node(Model):
    """An agent, or an effect: a surface that invariants speak of."""

    id: Name
    type: Literal["agent", "effect"]
    repeatable: StrictBool = Field(False, description="On effects only: may happen many times.")

    @model_serializer(mode="wrap")
    def _wire(self, handler: SerializerFunctionWrapHandler) -> Any:
        data = handler(self)
        if self.repeatable is False:
            data.pop("repeatable", None)
        return data


class Edge(Model):
    """A transition that may happen."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    source: Name = Field(validation_alias="from", serialization_alias="from")
    target: Name = Field(validation_alias="to", serialization_alias="to")
    mode: Mode = "DIRECT"


class Graph(Model):
    """An acyclic graph. Without `entrypoints`, every agent that has no incoming edge is one."""

    nodes: Annotated[Items[Node], Field(min_length=1, max_length=MAX_NODES)]
    edges: Annotated[Items[Edge], Field(max_length=MAX_EDGES)]
    entrypoints: Annotated[Items[Name], Field(min_length=1, max_length=MAX_NODES)] | None = None

    @model_serializer(mode="wrap")
    def _wire(self, handler: SerializerFunctionWrapHandler) -> Any:
        data = handler(self)
        if self.entrypoints is None:
            data.pop("entrypoints", None)
        return data


class Bound(Model):
    """A field of the effect compares so with a number, in one call or summed over calls."""

    id: Name
    effect: Name
    operator: Literal["BOUND"] = "BOUND"
    field: Name
    comparison: Literal["<=", "<", ">=", ">"]
    value: Number
    scope: Literal["single", "cumulative"] = "single"


class Membership(Model):
    """A field of the effect is, or is not, one of a set of values."""

    id: Name
    effect: Name
    operator: Literal["MEMBERSHIP"] = "MEMBERSHIP"
    field: Name
    comparison: Literal["IN", "NOT_IN"]
    values: Annotated[Items[Scalar], Field(max_length=MAX_VALUES)]


class Cardinality(Model):
    """A count is at most `value`."""

    id: Name
    effect: Name
    operator: Literal["CARDINALITY"] = "CARDINALITY"
    field: Name
    comparison: Literal["<="] = "<="
    value: Count


class Sequence(Model):
    """The effect `before` precedes the effect `after`, which is also `effect`."""

    id: Name
    effect: Name
    operator: Literal["SEQUENCE"] = "SEQUENCE"
    before: Name
    after: Name
    comparison: Literal["BEFORE"] = "BEFORE"


Invariant = Bound | Membership | Cardinality | Sequence
TaggedInvariant = Annotated[Invariant, Field(discriminator="operator")]


class Evidence(Model):
    """One check that was made. PASS: it behaved as it should, so a violation was refused."""

    invariant_id: Name
    invariant_signature: Signature
    surface: Name
    mode: Mode
    condition: Condition
    result: Literal["PASS", "FAIL"]
    witness_id: Name


class CoverageRequest(Model):
    """An agent graph, invariants on its effects, and the evidence gathered so far."""

    graph: Graph
    invariants: Annotated[Items[TaggedInvariant], Field(min_length=1, max_length=MAX_INVARIANTS)]
    evidence: Annotated[Items[Evidence], Field(max_length=MAX_EVIDENCE)] = ()


def required_keys(model: type[Model]) -> list[str]:
    """The keys that the wire demands: most defaults are a convenience of Python alone."""
    return [key for key in wire_keys(model) if key not in ("repeatable", "entrypoints", "scope")]


def wire_keys(model: type[Model]) -> list[str]:
    return [field.serialization_alias or name for name, field in model.model_fields.items()]
