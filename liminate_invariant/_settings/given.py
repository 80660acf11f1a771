"""Reads the files of given values."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._models.checks import Hidden
from .._models.errors import InputError
from .._support.strict_json import BadJSON, loads
from .contract import Reader, text_from

_TEXT = (".txt", ".md")


def read_given(
    shown: Mapping[str, Path], hidden: Mapping[str, Path], read: Reader | None
) -> dict[str, Any]:
    values = {name: _value(name, path, read, secret=False) for name, path in shown.items()}
    for name, path in hidden.items():
        values[name] = Hidden(_value(name, path, None, secret=True))
    return values


def _value(name: str, path: Path, read: Reader | None, *, secret: bool) -> Any:
    text = text_from(path, read)
    if path.suffix.lower() in _TEXT:
        return text.replace("\r\n", "\n").strip()
    try:
        return loads(text)
    except BadJSON as error:
        why = "" if secret else f": {error}"  # The reason quotes the file.
        raise InputError(
            f"{path}, the given value {name!r}, is not JSON{why}.\n"
            f"hint: a file whose name ends in {' or '.join(_TEXT)} is read as text."
        ) from None
