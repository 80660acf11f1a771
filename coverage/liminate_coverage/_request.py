"""The request: a graph, invariants on its effects, and evidence."""

from typing import Annotated, Any, Literal, get_args

from pydantic import ConfigDict, Field, SerializerFunctionWrapHandler, StrictBool, model_serializer

from ._values import Count, Items, Model, Name, Number, Scalar, Signature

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
