"""Digests of the arguments that decide what a ready probe's pass means.

A run stores them, so they hold nothing of a credential, and stay the same when one is rotated.
"""

import inspect
import os
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

from .._models.probe import Probe
from .._support.credentials import is_secret_name, is_secret_parameter
from .._support.digests import short_digest

_USER_AND_PASSWORD = re.compile(r"(?<=://)[^/?#\s]*@")
_QUERY_PARAMETER = re.compile(r"(?<=[?&])([\w.-]+)=[^&#\s]*")


def settings_of(maker: Callable[..., Probe], **arguments: Any) -> dict[str, str]:
    """The `Probe.settings` of a probe that `maker` makes from these checked arguments."""
    parameters = inspect.signature(maker).parameters
    settings = {"kind": maker.__name__}
    for name, value in arguments.items():
        meaning = _meaning(name, value)
        default = parameters[name].default
        if default is inspect.Parameter.empty or meaning != _meaning(name, default):
            settings[name] = short_digest(meaning)
    return settings


def _meaning(name: str, value: Any) -> Any:
    """JSON data that is the same for every way to spell the argument."""
    if value is None or value in ([], {}):
        return None
    if name == "status":
        if isinstance(value, int):
            return [value]
        return sorted(set(value))
    if name == "argv":
        program, *rest = value
        if program == sys.executable:
            program = "python"
        return [_without_credentials(word) for word in (program, *rest)]
    if name == "url":
        return _without_credentials(str(value))
    if name == "env":
        return _entries(value)
    if name == "headers":
        return {header.lower(): text for header, text in _entries(value).items()}
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return value


def _entries(given: Mapping[str, str]) -> dict[str, str | None]:
    entries: dict[str, str | None] = {}
    for name, text in given.items():
        entries[name] = None if is_secret_name(name) else _without_credentials(text)
    return entries


def _without_credentials(text: str) -> str:
    """The text without the user, the password and the keys of any URL in it."""

    def parameter(match: re.Match[str]) -> str:
        return match[1] if is_secret_parameter(match[1]) else match[0]

    if "://" not in text:
        return text
    return _QUERY_PARAMETER.sub(parameter, _USER_AND_PASSWORD.sub("", text))
