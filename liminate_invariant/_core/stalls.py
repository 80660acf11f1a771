"""The stall rule: recognises an agent that keeps giving the same failing values."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from .._contract import ClaimVerdict
from .._models.policy import PolicyOptions
from .._models.verdicts import Cause

_canonical = json.JSONEncoder(sort_keys=True).encode


def fingerprint(verdict: ClaimVerdict) -> str:
    """Identifies the failing values. A probe's detail is left out: it often holds a timing."""
    text = _canonical(_whole(verdict.values))
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def _whole(value: Any) -> Any:
    """The value with 120.0 written as 120, since they are one answer."""
    if isinstance(value, dict):
        return {key: _whole(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def repetition(course: Sequence[str | None], policy: PolicyOptions) -> Cause | None:
    """What a claim's failing values, cycle by cycle, say of the last of them."""
    latest = course[-1]
    if course[-policy["stall_after"] :].count(latest) == policy["stall_after"]:
        return Cause.STALLED
    if course.count(latest) >= policy["stall_after"]:
        return Cause.OSCILLATING
    return None
