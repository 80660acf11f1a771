"""The stall rule: recognises an agent that keeps failing in the same way."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from .._models.policy import PolicyOptions
from .._models.values import whole_numbers
from .._models.verdicts import Cause
from .._support.patterns import lazy_pattern

_canonical = json.JSONEncoder(sort_keys=True).encode

_TIME_UNITS = "[nµum]?s|secs?|(?:milli)?seconds?|m|mins?|minutes?|h"
# What differs between two runs of a command although the agent has changed nothing.
_NOISE = lazy_pattern(
    "|".join(
        [
            r"\b\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d(?::\d\d)?(?:[.,]\d++)?(?:Z|[+-]\d\d:?\d\d)?",
            r"(?<![\d:])\d\d?:\d\d(?::\d\d(?:[.,]\d++)?|\.\d++)",  # 12:30:01, 00:01.5
            rf"(?<![\w.])(?:\d++(?:[.,]\d++)? ?(?:{_TIME_UNITS})(?![a-z]) ?)++",
            r"""\b(?:duration|elapsed|time|took|timestamp)(?:_ms)?["':= ]++\d++(?:[.,]\d++)?""",
            r"\b0x[0-9a-f]{6,}+\b|(?<=[\w;]@)[0-9a-f]{6,8}\b",  # Python's and Java's objects.
            r"(?:\b\d{1,3}(?:\.\d{1,3}){3}|\blocalhost|\[::1?\])(?::|', )\d{2,5}\b",
            r"\b(?:pid[:= ]*+|node:)\d++",
            r"""(?:/tmp|/var/folders|\\Temp)[/\\][^\s"':,)\]]*+""",
        ]
    ),
    re.IGNORECASE,
)
# Runners pad a line to the terminal's width, so its length follows that of a time in it.
_PADDING = re.compile(r"([=_ -])\1++")


def fingerprint(values: Any, details: Iterable[str] = ()) -> str:
    """Identifies a failure by its values and by what its probes said of it, less the noise."""
    text = _canonical(whole_numbers(values))
    # Sorted, since tests that run side by side end in any order.
    lines: list[str] = []
    for detail in details:
        lines += _without_noise(detail).splitlines()
    lines.sort()
    return hashlib.blake2b("\n".join([text, *lines]).encode(), digest_size=12).hexdigest()


def _without_noise(detail: str) -> str:
    # Where a long log was cut, and so how its first line begins, depends on the noise too.
    whole_lines = re.sub(r"\[\.\.\. cut \.\.\.\].*+\n?", "", detail)
    return _PADDING.sub(r"\1", _NOISE.sub("", whole_lines))


def repetition(course: Sequence[str | None], policy: PolicyOptions) -> Cause | None:
    """What a claim's failing values, cycle by cycle, say of the last of them."""
    latest = course[-1]
    if course[-policy["stall_after"] :].count(latest) == policy["stall_after"]:
        return Cause.STALLED
    if course.count(latest) >= policy["stall_after"]:
        return Cause.OSCILLATING
    return None
