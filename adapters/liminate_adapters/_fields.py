"""Reads the fields of an agent's output, whatever its type."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from liminate_invariant import AgentTask


def fields_of(output: object) -> Mapping[str, Any] | None:
    if isinstance(output, Mapping):
        return output
    if isinstance(output, BaseModel):
        return dict(output)
    if dataclasses.is_dataclass(output) and not isinstance(output, type):
        return {field.name: getattr(output, field.name) for field in dataclasses.fields(output)}
    return None


def wants_answer(task: AgentTask) -> bool:
    return bool(task.wanted or task.checks or task.output_schema)


def wanted_in(fields: Mapping[str, Any], task: AgentTask) -> dict[str, Any]:
    """The wanted names that have a value, however their keys are spelt."""
    names = {normalize_key(name): name for name in task.wanted}
    wanted = {}
    for key, value in fields.items():
        name = names.get(normalize_key(key))
        if name is not None and value is not None:
            wanted[name] = value
    return wanted


def normalize_key(name: object) -> str:
    return re.sub("[_ ]", "-", str(name).strip().lower())


def as_json(data: object) -> Any:
    # A tool's result may be any object, and must not cost the run its answer.
    return to_jsonable_python(data, fallback=str, bytes_mode="base64", inf_nan_mode="strings")
