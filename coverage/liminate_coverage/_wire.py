"""The wire form: reads it into checked models, and describes it as JSON Schemas.

Pydantic's complaints come out as coded errors.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from operator import itemgetter
from types import GenericAlias
from typing import Annotated, Any, NamedTuple, TypeVar, get_args

from pydantic import FailFast, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import ErrorDetails, core_schema

from ._errors import CoverageError, ErrorCode, Location, choices, path_of, printable, show
from ._report import CoverageReport
from ._request import (
    MAX_EDGES,
    MAX_EVIDENCE,
    MAX_INVARIANTS,
    MAX_NODES,
    MAX_VALUES,
    CoverageRequest,
    Edge,
    Evidence,
    Graph,
    Invariant,
    Mode,
    Model,
    Node,
    required_keys,
    wire_keys,
)

M = TypeVar("M", bound=Model)
T = TypeVar("T")

# Edges and records are kept as plain values: thousands of models would cost more than the report.
EdgeRow = tuple[str, str, Mode]
"""An edge's source, target and mode."""
Finding = tuple[str, Any, Mode, str, str, str]
"""All of a record but its witness: the values of `FINDING_KEYS`."""

FINDING_KEYS = ("invariant_id", "condition", "mode", "surface", "invariant_signature", "result")
"""In the order by which a report sorts records."""
finding_of = itemgetter(*FINDING_KEYS)


class GraphParts(NamedTuple):
    nodes: tuple[Node, ...]
    edges: list[EdgeRow]
    entrypoints: tuple[str, ...] | None

    def to_graph(self) -> Graph:
        edges = []
        for source, target, mode in self.edges:
            edges.append({"from": source, "to": target, "mode": mode})
        return Graph.model_validate({**self._asdict(), "edges": edges})


class Records(NamedTuple):
    listed: list[dict[str, Any]]
    witnesses: dict[Finding, list[str]]
    """The same records, grouped. The findings are in the order of their first records."""


_OPERATORS: dict[str, type[Invariant]] = {
    model.model_fields["operator"].default: model for model in get_args(Invariant)
}
_CODES: dict[str | int, ErrorCode] = {
    "graph": "INVALID_GRAPH",
    "invariants": "INVALID_INVARIANT",
    "evidence": "INVALID_EVIDENCE",
}
_ADVICE = {
    "string_type": "Use a string, not {got}.",
    "string_too_short": "Use 1 to 200 characters, not an empty string.",
    "string_too_long": "Use at most 200 characters.",
    "string_unicode": "{got} holds a lone surrogate. Remove it or pair it.",
    "string_pattern_mismatch": "Use the invariant's signature, 64 lowercase hex digits, not {got}.",
    "bool_type": "Use true or false, not {got}.",
}


def read_request(
    value: object, record: type[Evidence]
) -> tuple[GraphParts, tuple[Invariant, ...], Records]:
    """Check every part by itself. How the parts refer to each other is not looked at."""
    data = _object(CoverageRequest, value, ())
    graph = _read_graph(data["graph"])
    listed = _list(data["invariants"], ("invariants",), 1, MAX_INVARIANTS)
    invariants = tuple(read_invariant(item, ("invariants", i)) for i, item in enumerate(listed))
    return graph, invariants, _read_records(data["evidence"], record)


def read_invariant(value: object, at: Location) -> Invariant:
    data = _plain(value, at)
    if "operator" not in data:
        raise _refuse((*at, "operator"), f'Add the key "operator": {choices(_OPERATORS)}.')
    operator = data["operator"]
    if not isinstance(operator, str) or operator not in _OPERATORS:
        message = _one_of(list(_OPERATORS), operator)
        raise CoverageError("UNSUPPORTED_INVARIANT", message, path_of((*at, "operator")))
    if operator == "MEMBERSHIP" and "values" in data:
        _list(data["values"], (*at, "values"), 0, MAX_VALUES)
    return _read(_OPERATORS[operator], data, at)


def _read_graph(value: object) -> GraphParts:
    data = _object(Graph, value, ("graph",))
    nodes = _read_all(Node, data["nodes"], ("graph", "nodes"), 1, MAX_NODES)
    for i, node in enumerate(nodes):
        if node.type == "agent" and "repeatable" in node.model_fields_set:
            message = f"Only an effect can be repeatable. Remove the key from {show(node.id)}."
            raise _refuse(("graph", "nodes", i, "repeatable"), message)
    edges = _read_many(Edge, data["edges"], ("graph", "edges"), MAX_EDGES, _edge_rows)
    if "entrypoints" in data:
        _list(data["entrypoints"], ("graph", "entrypoints"), 1, MAX_NODES)
    graph = _read(Graph, {**data, "nodes": nodes, "edges": ()}, ("graph",))
    if graph.entrypoints is None:
        return GraphParts(nodes, edges, None)
    return GraphParts(nodes, edges, tuple(graph.entrypoints))


def _edge_rows(edges: list[dict[str, Any]]) -> list[EdgeRow]:
    rows = list(map(itemgetter("from", "to", "mode"), edges))
    return _rows(Edge, ("source", "target", "mode")).validate_python(rows)


def _read_records(value: object, model: type[Evidence]) -> Records:
    def group(records: list[dict[str, Any]]) -> Records:
        # Many records differ only in their witness, so each finding is checked once.
        groups: dict[Finding, list[str]] = defaultdict(list)
        for record in records:
            groups[finding_of(record)].append(record["witness_id"])
        findings = _rows(model, FINDING_KEYS).validate_python(list(groups))
        witnesses = _witness_lists().validate_python(list(groups.values()))
        return Records(records, dict(zip(findings, witnesses, strict=True)))

    return _read_many(model, value, ("evidence",), MAX_EVIDENCE, group)


@cache
def _rows(model: type[Model], fields: tuple[str, ...]) -> TypeAdapter[list[Any]]:
    """Checks tuples of these fields' values, by the model's own rules."""
    kinds = tuple(model.model_fields[name].rebuild_annotation() for name in fields)
    row: Any = GenericAlias(tuple, kinds)
    return TypeAdapter(Annotated[list[row], FailFast()])


@cache
def _witness_lists() -> TypeAdapter[list[list[str]]]:
    witness: Any = Evidence.model_fields["witness_id"].rebuild_annotation()
    return TypeAdapter(Annotated[list[Annotated[list[witness], FailFast()]], FailFast()])


def _read_many(
    model: type[Model],
    value: object,
    at: Location,
    most: int,
    check_all: Callable[[list[dict[str, Any]]], T],
) -> T:
    """Read a long list whose items must have every key of the model.

    `check_all` looks up each key in each item, and validates the values.
    """
    items = _list(value, at, 0, most)
    plain = list(items)
    kinds = set(map(type, plain))
    if kinds != {dict}:
        plain = [_plain_if_model(item, at) for item in items]
        kinds = set(map(type, plain))
    if kinds <= {dict} and set(map(len, plain)) <= {len(_keys(model))}:
        with suppress(KeyError, TypeError, ValidationError):
            return check_all(plain)
    # The items are read one at a time, to say what is wrong, or to take other kinds of mapping.
    return check_all([_plain(item, at) for item in _read_all(model, items, at, 0, most)])


def _plain_if_model(value: object, at: Location) -> Any:
    if type(value) in (Edge, Evidence):
        return _plain(value, at)
    return value


def _read_all(model: type[M], value: object, at: Location, least: int, most: int) -> tuple[M, ...]:
    items = _list(value, at, least, most)
    return tuple(_read(model, item, (*at, i)) for i, item in enumerate(items))


def _read(model: type[M], value: object, at: Location) -> M:
    data = _object(model, value, at)
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise _translate(model, error.errors()[0], at) from None


@cache
def _keys(model: type[Model]) -> frozenset[str]:
    return frozenset(wire_keys(model))


def _object(model: type[Model], value: object, at: Location) -> dict[str, Any]:
    """The value as a dict with the model's wire keys, and no others."""
    data = value if type(value) is dict else _plain(value, at)
    known = _keys(model)
    if data.keys() == known:
        return data
    for key in data:
        if not isinstance(key, str):
            raise _refuse(at, f"Use strings as keys, not {show(key)}.", top=not at)
        if key not in known:
            message = f"Unknown key. {_one_of(wire_keys(model), key)}"
            raise _refuse((*at, key), message, top=not at)
    for key in required_keys(model):
        if key not in data:
            raise _refuse((*at, key), f"Add the missing key {show(key)}.", top=not at)
    return data


def _plain(value: object, at: Location) -> dict[str, Any]:
    """One level of the wire form. Models are checked again, since `model_copy` checks nothing."""
    if type(value) is Evidence:
        return vars(value)
    if isinstance(value, Mapping):
        return dict(value)
    if not isinstance(value, Model):
        raise _refuse(at, f"Use an object, not {show(value)}.", top=not at)
    data = dict(vars(value))
    if isinstance(value, Edge):
        wire_names = {"source": "from", "target": "to"}
        return {wire_names.get(key, key): part for key, part in data.items()}
    if isinstance(value, Node) and data.get("repeatable") is False:
        del data["repeatable"]
    if isinstance(value, Graph) and data.get("entrypoints") is None:
        data.pop("entrypoints", None)
    return data


def _list(value: object, at: Location, least: int, most: int) -> list[Any] | tuple[Any, ...]:
    if not isinstance(value, list | tuple):
        raise _refuse(at, f"Use a list, not {show(value)}.")
    if not least <= len(value) <= most:
        raise _refuse(at, f"Give {least} to {most:,} items, not {len(value):,}.")
    return value


def _refuse(at: Location, message: str, *, top: bool = False) -> CoverageError:
    if top:
        return CoverageError("INVALID_INPUT", message, path_of(at))
    return CoverageError(_CODES[at[0]], message, path_of(at))


def _translate(model: type[Model], error: ErrorDetails, at: Location) -> CoverageError:
    key = str(error["loc"][0])
    got = error["input"]
    at = (*at, *error["loc"])
    if key in ("mode", "comparison") or error["type"] == "literal_error":
        message = _one_of(list(get_args(model.model_fields[key].annotation)), got)
    elif error["type"] == "value_error":
        message = str(error["ctx"]["error"])
    elif error["type"] in _ADVICE:
        message = _ADVICE[error["type"]].format(got=show(got))
    else:
        message = f"{printable(error['msg'])}."
    if key == "mode":
        return CoverageError("UNSUPPORTED_EXECUTION_MODE", message, path_of(at))
    if key == "condition" and isinstance(got, str):
        return CoverageError("EVIDENCE_WITHOUT_OBLIGATION", message, path_of(at))
    if key == "comparison":
        return CoverageError("UNSUPPORTED_INVARIANT", message, path_of(at))
    return _refuse(at, message)


def _one_of(allowed: list[str], got: object) -> str:
    message = f"Use {choices(allowed)}, not {show(got)}."
    if not isinstance(got, str) or len(allowed) == 1:
        return message
    folded = {name.lower(): name for name in allowed}
    close = get_close_matches(got[:40].lower(), folded, n=1, cutoff=0.8)
    if close:
        message += f" Did you mean {show(folded[close[0]])}?"
    return message


class _WireSchema(GenerateJsonSchema):
    """Adds the rules in which the wire is stricter than Python's constructors."""

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        result = super().model_schema(schema)
        result["required"] = required_keys(schema["cls"])
        properties = result["properties"]
        for key in result["required"]:
            properties[key].pop("default", None)
        if schema["cls"] is Graph:
            properties["entrypoints"] = properties["entrypoints"]["anyOf"][0]
            properties["entrypoints"]["uniqueItems"] = True
        if schema["cls"] is Node:
            effect = {"properties": {"type": {"const": "effect"}}}
            result["dependentSchemas"] = {"repeatable": effect}
        return result


def request_schema() -> dict[str, Any]:
    """Describe a request. Cycles and references between its parts are beyond a schema.

    Returns:
        The JSON Schema of a request's wire form.
    """
    return CoverageRequest.model_json_schema(schema_generator=_WireSchema)


def report_schema() -> dict[str, Any]:
    """Describe a report.

    Returns:
        The JSON Schema of a report's wire form.
    """
    return CoverageReport.model_json_schema(schema_generator=_WireSchema)
