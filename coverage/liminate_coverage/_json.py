"""Bytes to JSON values, strictly: the reader that every front end shares."""

import json
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from ._errors import CoverageError, Location, path_of, show

_TOO_DEEP = "The JSON is nested too deeply: the limit is {} levels."
_SURROGATE = re.compile("[\ud800-\udfff]")


class _BadValue(NamedTuple):
    """Stands in for a bad value: the parser's hooks do not know where they are."""

    message: str


def read_json(data: bytes, *, max_bytes: int | None = None, max_depth: int = 32) -> Any:
    """Parse JSON, and refuse anything that two parsers might read differently.

    Args:
        data: The document in UTF-8, UTF-16 or UTF-32, with or without a byte order mark.
        max_bytes: The greatest length of `data`, or `None` for no limit.
        max_depth: How many levels deep objects and lists may be nested.

    Returns:
        The parsed value, as plain dicts, lists and scalars.

    Raises:
        CoverageError: With the code `INVALID_INPUT`, if the data is not JSON, is past a limit, or
            holds a repeated key, a lone surrogate or a number outside a float's range.
    """
    if max_bytes is not None and len(data) > max_bytes:
        raise _refuse(f"The input is over the limit of {max_bytes:,} bytes. Send less or raise it.")
    text = _decode(data)
    if not text.strip():
        raise _refuse("The input is empty. It must be a JSON document.")
    try:
        value = parse_json(
            text,
            on_repeat=_repeated,
            parse_int=_integer,
            parse_float=_float,
            parse_constant=lambda name: _BadValue(f"{name} is not JSON. Use a finite number."),
        )
    except json.JSONDecodeError as error:
        raise _refuse(_syntax_problem(error)) from None
    except RecursionError:
        raise _refuse(_TOO_DEEP.format(max_depth)) from None
    _check_values(value, (), max_depth)
    return value


def parse_json(text: str, *, on_repeat: Callable[[str, Any, Any], Any], **options: Any) -> Any:
    """Parse JSON as `json.loads` does, but never let the last of two equal keys win unseen.

    Args:
        text: The document.
        on_repeat: Gets a repeated key, its earlier value and its later one. It raises, or returns
            the value to keep.
        **options: Passed to `json.loads`, such as `parse_float`.

    Returns:
        The parsed value.
    """

    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) == len(pairs):
            return found
        found = {}
        for key, value in pairs:
            if key in found:
                value = on_repeat(key, found[key], value)
            found[key] = value
        return found

    return json.loads(text, object_pairs_hook=build_object, **options)


def _refuse(message: str, location: Location = ()) -> CoverageError:
    return CoverageError("INVALID_INPUT", message, path_of(location))


def _decode(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        name = error.encoding.upper()
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        where = f"at byte {error.start}, on line {line}"
        raise _refuse(f"The input is not {name} {where}. Save it as UTF-8.") from None


def _syntax_problem(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos :]
    if rest.startswith(("//", "/*", "#")):
        hint = "JSON has no comments."
    elif rest.startswith("```"):
        hint = "Remove the Markdown fence around it."
    elif rest.startswith(tuple("'‘’“”")):
        hint = 'JSON puts text in straight double quotes (").'
    elif "trailing comma" in error.msg or (
        rest.startswith(("}", "]")) and error.doc[: error.pos].rstrip().endswith(",")
    ):
        hint = "JSON allows no comma after the last item."
    elif error.msg == "Extra data":
        hint = "It must hold one value and nothing after it."
    elif rest:
        hint = f"Found {show(rest[:20])}."
    else:
        hint = "It ends too early."
    where = f"column {error.colno}"
    # A document of one line may be a line of a larger file, where "line 1" would mislead.
    if "\n" in error.doc:
        where = f"line {error.lineno} {where}"
    return f"The input is not JSON at {where} ({error.msg.removesuffix(' at')}). {hint}"


def _repeated(key: str, earlier: object, later: object) -> _BadValue:
    return _BadValue(f"The key {show(key)} is repeated. Keep one.")


def _float(text: str) -> float | _BadValue:
    value = float(text)
    if math.isinf(value):
        return _BadValue("The number is too large. Keep it within 1.8e308 of zero.")
    if value == 0 and text.lower().partition("e")[0].strip("-0."):
        return _BadValue("The number is so small that it would be read as 0. Round it.")
    return value


def _integer(text: str) -> int | _BadValue:
    checked = _float(text)
    if isinstance(checked, _BadValue):
        return checked
    return int(text)


def _check_values(value: object, location: Location, max_depth: int) -> None:
    """Raise for the first fault, lone surrogate or container that is too deep."""
    if isinstance(value, _BadValue):
        raise _refuse(value.message, location)
    if isinstance(value, str) and _SURROGATE.search(value):
        raise _refuse(f"{show(value)} holds a lone surrogate. Remove it or pair it.", location)
    if not isinstance(value, dict | list):
        return
    if len(location) >= max_depth:
        raise _refuse(_TOO_DEEP.format(max_depth), location)
    if isinstance(value, dict) and not "".join(value).isascii():
        for key in value:
            _check_values(key, (*location, key), max_depth)
    entries = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in entries:
        # Nearly every value is ASCII text; not calling for those saves most of the walk.
        if not (type(item) is str and item.isascii()):
            _check_values(item, (*location, key), max_depth)
