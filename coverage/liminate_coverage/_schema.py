"""JSON Schemas of the wire forms, made from the models."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from ._report import CoverageReport
from ._request import CoverageRequest, Graph, Node, required_keys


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
    """The shape of a request. Cycles and references between its parts are beyond a schema."""
    return CoverageRequest.model_json_schema(schema_generator=_WireSchema)


def report_schema() -> dict[str, Any]:
    """The shape of a report."""
    return CoverageReport.model_json_schema(schema_generator=_WireSchema)
