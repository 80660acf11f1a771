"""How a table of a TOML file is checked, and how its faults are worded."""

from collections.abc import Collection, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from .._support.text import one_line
from .errors import did_you_mean


class UnknownKey(ValueError):
    def __init__(self, key: str, known: Collection[str]) -> None:
        self.key = key
        near = did_you_mean(key.lower(), known) or f" The keys here are: {', '.join(known)}."
        super().__init__(f"there is no key {key!r}.{near}")


def known_keys(given: Any, known: Collection[str]) -> dict[str, Any]:
    """The table with its keys as Python spells them. TOML's users often write `max-cycles`."""
    if not isinstance(given, Mapping):
        raise ValueError(f"it must be a table, not {shown(given)}.")
    table: dict[str, Any] = {}
    for key, value in given.items():
        name = key.replace("-", "_")
        if name not in known:
            raise UnknownKey(key, known)
        if name in table:
            raise ValueError(f"the key {name!r} is given twice.")
        table[name] = value
    return table


def shown(value: Any) -> str:
    if isinstance(value, Mapping):
        return "a table"
    return one_line(repr(value), 80)


class StrictTable(BaseModel):
    """A table that refuses a key that it does not know, and converts no value."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _spelled(cls, given: Any) -> Any:
        if isinstance(given, cls):
            return given
        return known_keys(given, cls.model_fields)


def table_fault(error: ValidationError) -> str:
    """The first fault as a sentence, after the path of its key."""
    fault = error.errors()[0]
    steps = [str(step) for step in fault["loc"] if isinstance(step, str)]
    cause = fault.get("ctx", {}).get("error")
    if fault["type"] == "missing":
        why = f"it needs the key {steps.pop()!r}."
    elif cause is None:
        wanted = fault["msg"].replace("Input", "it").replace("dictionary", "table")
        why = f"{wanted.replace('a valid string', 'text')}, not {shown(fault['input'])}."
    else:
        why = str(cause)
    if not steps:
        return why
    return f"{'.'.join(steps)}: {why}"


def unknown_key(error: ValidationError) -> str | None:
    """The key, if the first fault is that a table does not know it."""
    cause = error.errors()[0].get("ctx", {}).get("error")
    return cause.key if isinstance(cause, UnknownKey) else None
