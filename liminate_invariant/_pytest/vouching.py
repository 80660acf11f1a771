"""Reads the markers by which a test vouches for obligations."""

import inspect
from collections.abc import Iterable

import pytest

from .._coverage.evidence import ObligationKey, Obligations
from .._models.errors import did_you_mean

MARKER = "invariant_covers"

_FIELDS = ("invariant", "mode", "condition")
_SIGNATURE = inspect.Signature(
    [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in _FIELDS]
)


class BadMarker(Exception):
    """Its text says what is wrong with the marker."""


def vouched_for(item: pytest.Item, obligations: Obligations) -> list[ObligationKey]:
    return [_required(_key(marker), obligations) for marker in item.iter_markers(MARKER)]


def _key(marker: pytest.Mark) -> ObligationKey:
    try:
        given = _SIGNATURE.bind(*marker.args, **marker.kwargs).args
    except TypeError as error:
        raise BadMarker(f"it takes {_SIGNATURE}: {error}.") from None
    if not all(isinstance(part, str) for part in given):
        raise BadMarker(f"it takes three strings, not {given!r}. Use one marker per obligation.")
    return given[0], given[1], given[2]


def _required(key: ObligationKey, obligations: Obligations) -> ObligationKey:
    name, mode, condition = key
    candidates = [*obligations.required, *obligations.unreachable]
    _one_of("invariant", name, obligations.signatures)
    _one_of("mode", mode, (known[1] for known in candidates))
    _one_of("condition", condition, (known[2] for known in candidates if known[0] == name))
    if key not in obligations.required:
        reason = obligations.unreachable[key]
        raise BadMarker(f"the graph rules out {mode}/{condition} for {name!r} ({reason}).")
    return key


def _one_of(what: str, word: str, choices: Iterable[str]) -> None:
    if word not in (known := sorted(set(choices))):
        hint = did_you_mean(word, known) or f" Use one of {', '.join(map(repr, known))}."
        raise BadMarker(f"there is no {what} {word!r}.{hint}")
