"""Keeps secrets out of text."""

import json
import re
from collections.abc import Iterable
from contextvars import ContextVar

MARK = "***"
_LEAST_LINE = 8


class Mask:
    """Replaces whatever matches a pattern, or spells a secret."""

    def __init__(self, patterns: Iterable[str | re.Pattern[str]], secrets: Iterable[str]) -> None:
        spellings = {spelling for secret in secrets for spelling in _spellings(secret)}
        self._patterns = [
            re.compile(pattern, re.M) if isinstance(pattern, str) else pattern
            for pattern in (*patterns, *map(re.escape, spellings))
        ]

    def __call__(self, text: str) -> str:
        # All are found first: replacing one would hide the rest of another that overlaps it.
        spans = sorted(m.span() for p in self._patterns for m in p.finditer(text) if m[0])
        kept: list[str] = []
        done = 0
        for start, end in spans:
            if start >= done:
                kept += text[done:start], MARK
            done = max(done, end)
        return "".join([*kept, text[done:]])


def _spellings(secret: str) -> set[str]:
    """As it is, as JSON and Python quote it, and line by line, since logs indent a key's lines."""
    quoted = json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret)
    lines = (line.strip() for line in secret.splitlines())
    return {secret, *(q[1:-1] for q in quoted), *(n for n in lines if len(n) >= _LEAST_LINE)}


MASK: ContextVar[Mask | None] = ContextVar("invariant_mask", default=None)
"""That of the run under way."""


def masked(text: str) -> str:
    """Call this before cutting a text: half a secret matches no pattern."""
    mask = MASK.get()
    return text if mask is None else mask(text)
