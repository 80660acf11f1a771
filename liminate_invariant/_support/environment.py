# ruff: noqa: SLF001
"""Reads the private dict behind `os.environ`, whose public methods decode every variable."""

import os
from typing import Any


def raw_environment() -> dict[Any, Any]:
    """This process's variables, in a form that takes a hundredth of the time to compare."""
    try:
        variables: dict[Any, Any] = os.environ._data  # type: ignore[attr-defined]
    except AttributeError:  # A program may have put a plain mapping in its place.
        return dict(os.environ)
    return variables
