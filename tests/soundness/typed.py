"""Output types for generated contracts, and what such a type makes of an answer."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from pydantic import create_model

from tests.soundness import oracle as o

KINDS = {
    Decimal: o.number,
    float: o.number,
    int: o.number,
    str: o.text,
    bool: o.flag,
    date: o.day,
    datetime: o.moment,
}
FREE_FORM = dict[str, Any]
REQUIRED = ...


@dataclass
class Field:
    """`shape` is a Python type, a list of one shape, or a dict of fields."""

    shape: object
    nullable: bool = False
    default: object = REQUIRED


def python_type(shape):
    if isinstance(shape, list):
        return list[python_type(shape[0])]
    if not isinstance(shape, dict):
        return shape
    fields = {}
    for name, field in shape.items():
        annotation = python_type(field.shape)
        if field.nullable:
            annotation = annotation | None
        fields[name.replace("-", "_")] = annotation, field.default
    return create_model("Answer", **fields)


def converted(raw, shape, switches):
    """The value that the rules judge. Raises `Unusable` if the type must refuse it."""
    if isinstance(shape, list):
        return [converted(item, shape[0], switches) for item in o.sequence(raw)]
    if isinstance(shape, dict):
        return record(raw, shape, switches)
    if shape is FREE_FORM:
        if not isinstance(raw, dict):
            raise o.Unusable
        return raw
    if shape is str:
        o.text(raw)
        return raw
    try:
        meant = KINDS[shape](raw)
    except o.Unusable:
        lax = laxly(raw, shape)
        if lax is None or switches.applies("`output` refuses a lax conversion"):
            raise
        return lax
    is_text = isinstance(raw, str)
    if is_text and not switches.applies("`output` reads a number, date or boolean from text"):
        raise o.Unusable
    if shape is int and meant.denominator != 1:
        raise o.Unusable
    return float(meant) if shape is float else meant


def laxly(raw, shape):
    """What a careless type would make of an invalid value, if anything."""
    if KINDS[shape] is o.number and isinstance(raw, bool):
        return int(raw)
    if shape is bool and raw in (0, 1, "yes", "no"):
        return raw in (1, "yes")
    if shape in (date, datetime) and type(raw) is int:
        moment = datetime.fromtimestamp(raw, UTC)
        return moment.date() if shape is date else moment
    return None


def record(raw, fields, switches):
    if not isinstance(raw, dict):
        raise o.Unusable
    made = {}
    for name, field in fields.items():
        key = name.replace("-", "_")
        if key not in raw:
            if field.default is REQUIRED:
                raise o.Unusable
            if field.default is not None:
                made[name] = o.Default(field.default)
        elif raw[key] is None and field.nullable:
            made[name] = None
        else:
            made[name] = converted(raw[key], field.shape, switches)
    return made


def has_unknown_key(raw, shape):
    if isinstance(raw, list) and isinstance(shape, list):
        return any(has_unknown_key(item, shape[0]) for item in raw)
    if not (isinstance(raw, dict) and isinstance(shape, dict)):
        return False
    known = {name.replace("-", "_"): field.shape for name, field in shape.items()}
    for key, value in raw.items():
        if value is not None and (key not in known or has_unknown_key(value, known[key])):
            return True
    return False
