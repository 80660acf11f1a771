"""Finds the values that an agent's own output type made of something of another kind.

pydantic reads `true` as 1, and 1 as `true`. The loop refuses both, but sees only what was made.
"""

import contextlib
import json
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json


class Conversion(NamedTuple):
    path: tuple[str, ...]
    written: Any
    wanted: str

    def __str__(self) -> str:
        name = ".".join(self.path) or "The answer"
        return f"{name} is {json.dumps(self.written, default=float)}, but it must be {self.wanted}."


def kind_lacked(value: object, written: object) -> str | None:
    """The value's kind, if what the model wrote was not of that kind."""
    if isinstance(written, dict | list):
        return None
    if isinstance(value, bool):
        is_spelled = isinstance(written, str) and written.lower() in ("true", "false")
        if not (written is None or isinstance(written, bool) or is_spelled):
            return "true or false"
    elif isinstance(value, int | float | Decimal):
        is_grouped = isinstance(written, str) and "_" in written
        if isinstance(written, bool) or is_grouped:
            return "a number"
    elif isinstance(value, timedelta):
        if isinstance(written, bool):
            return "a duration"
    elif isinstance(value, date | time) and isinstance(written, int | Decimal):
        return "a date or a time, as text"
    elif isinstance(value, date) and not isinstance(value, datetime):
        if isinstance(written, str) and ":" in written:
            return "a date with no time"
    return None


def unasked_for(found: list[Conversion], typed: object, written: object) -> list[Conversion]:
    """The conversions that pydantic made by itself, and not through a validator of the type."""
    if not found or isinstance(typed, list | tuple | dict | int | float):
        return found  # The type is not known.
    # Its validators may raise anything, and nothing then shows that they made the conversion.
    with contextlib.suppress(Exception):
        try:
            TypeAdapter(type(typed)).validate_json(to_json(written), strict=True)
        except ValidationError as error:
            refused = [str(fault["input"]) for fault in error.errors()]
            return [one for one in found if str(one.written) in refused]
        return []
    return found
