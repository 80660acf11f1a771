"""Keeps secrets out of text: those that the caller names, and those that are known by default."""

import functools
import json
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any
from urllib.parse import unquote

from .credentials import is_distinctive, is_secret_name, secrets_in, spans_in_urls
from .digests import short_digest
from .environment import raw_environment

MARK = "***"
_LEAST_LINE = 8
_MOST_LEARNED = 500
"""How many spellings of secrets a `DefaultMask` keeps. It searches every text for each of them."""


class Mask:
    """Replaces whatever matches a pattern, or spells a secret."""

    def __init__(self, patterns: Iterable[str | re.Pattern[str]], secrets: Iterable[str]) -> None:
        spellings: set[str] = set()
        for secret in secrets:
            spellings |= _spellings(secret)
        self.patterns: list[re.Pattern[str]] = []
        for pattern in (*patterns, *map(re.escape, spellings)):
            if isinstance(pattern, str):
                pattern = re.compile(pattern, re.MULTILINE)
            self.patterns.append(pattern)

    def __call__(self, text: str) -> str:
        spans = []
        for pattern in self.patterns:
            for match in pattern.finditer(text):
                if match[0]:
                    spans.append(match.span())
        return _starred(text, spans)

    def each(self, texts: Iterable[str]) -> list[str]:
        """For texts that every save of a run holds again, such as a claim's `corrections`."""
        return list(map(self, texts))

    def digest(self) -> str:
        return short_digest(sorted({(one.pattern, one.flags) for one in self.patterns}))

    def beside(self, other: "Mask | None") -> "Mask":
        """A mask that hides whatever this one or `other` hides."""
        if other is None:
            return self
        return Mask(dict.fromkeys([*self.patterns, *other.patterns]), ())


class RememberingMask(Mask):
    """Searches a text that `each` is given only once. Make a new one if `mask` learns a secret."""

    def __init__(self, mask: Callable[[str], str]) -> None:
        super().__init__((), ())
        self._mask = mask
        self._remembered = functools.cache(mask)

    def __call__(self, text: str) -> str:
        return self._mask(text)

    def each(self, texts: Iterable[str]) -> list[str]:
        return list(map(self._remembered, texts))


class DefaultMask:
    """Replaces the environment's secrets, passwords in URLs, and the secrets of calls it is shown.

    Any thread may use it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._unread: deque[Any] = deque()
        self._learned: tuple[str, ...] = ()
        self._has_seen_one = False
        self._plain: tuple[str, ...] = ()
        """The secrets that are ordinary words or numerals."""

    def show(self, data: Any) -> None:
        """Take a call's arguments or result. They are read only once a text is to be masked."""
        self._unread.append(data)

    def has_seen_a_secret(self) -> bool:
        """Whether it was shown a value with a secret name."""
        if self._unread:
            self._read()
        return self._has_seen_one

    def known(self) -> frozenset[str]:
        """The secrets that it looks for. While they stay the same, so does each masked text."""
        if self._unread:
            self._read()
        return frozenset(_ENVIRONMENT.spellings() + self._learned + self._plain)

    def __call__(self, text: str) -> str:
        if self._unread:
            self._read()
        spans: list[tuple[int, int]] = []
        if "://" in text:
            spans += spans_in_urls(text)
        for secret in _ENVIRONMENT.spellings() + self._learned:
            if secret in text:
                spans += [match.span() for match in re.finditer(re.escape(secret), text)]
        if not spans:
            return text
        return _starred(text, spans)

    def in_conversation(self, text: str) -> str:
        """Also masks a secret that is an ordinary word, where it is a whole value of a call."""
        text = self(text)
        for secret in self._plain:
            if text == secret:
                text = MARK
            else:
                text = text.replace(f'"{secret}"', f'"{MARK}"')
        return text

    def _read(self) -> None:
        with self._lock:
            while self._unread:
                for secret in secrets_in(self._unread[0]):
                    self._has_seen_one = True
                    if not is_distinctive(secret) and secret not in self._plain:
                        self._plain = (secret, *self._plain)[:_MOST_LEARNED]
                    known = dict.fromkeys([*_distinctive_spellings(secret), *self._learned])
                    self._learned = tuple(known)[:_MOST_LEARNED]
                # Only now, so that another thread does not go on without these secrets.
                self._unread.popleft()


class _Environment:
    """The secrets among this process's variables. They are looked for again only after a change."""

    def __init__(self) -> None:
        self._last: tuple[object, tuple[str, ...]] = None, ()

    def spellings(self) -> tuple[str, ...]:
        now = raw_environment()
        seen, spellings = self._last
        if now != seen:
            seen = now.copy()
            found: set[str] = set()
            for name, value in os.environ.copy().items():
                secrets = [value[start:end] for start, end in spans_in_urls(value)]
                secrets += map(unquote, list(secrets))
                if is_secret_name(name):
                    secrets.append(value.strip())
                found.update(*map(_distinctive_spellings, secrets))
            spellings = tuple(found)
            self._last = seen, spellings
        return spellings


def _starred(text: str, spans: Iterable[tuple[int, int]]) -> str:
    # All are found first: replacing one would hide the rest of another that overlaps it.
    kept: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            kept += text[done:start], MARK
        done = max(done, end)
    return "".join([*kept, text[done:]])


def _spellings(secret: str) -> set[str]:
    """As it is, as JSON and Python quote it, and line by line, since logs indent a key's lines."""
    spellings = {secret}
    for quoted in (json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret)):
        spellings.add(quoted[1:-1])
    for line in map(str.strip, secret.splitlines()):
        if len(line) >= _LEAST_LINE:
            spellings.add(line)
    return spellings


def _distinctive_spellings(secret: str) -> list[str]:
    bare = re.sub(r"^(?i:bearer|basic|token) +", "", secret)
    return list(filter(is_distinctive, _spellings(bare)))


_ENVIRONMENT = _Environment()
_WITHOUT_CALLS = DefaultMask()

MASK: ContextVar[Mask | None] = ContextVar("invariant_mask", default=None)
"""What the caller has asked to be masked, in the run or the session under way."""
DEFAULT_MASK: ContextVar[DefaultMask | None] = ContextVar("invariant_default_mask", default=None)
"""The default mask of the run under way, if that run has a guard or a tracker."""


def are_texts(value: object) -> bool:
    return isinstance(value, list) and set(map(type, value)) <= {str}


def default_mask() -> DefaultMask:
    """The current default mask. Do not call its `show`: unguarded runs all share one mask."""
    return DEFAULT_MASK.get() or _WITHOUT_CALLS


def masked(text: str) -> str:
    """Call this before cutting a text: half a secret matches no pattern."""
    mask = MASK.get()
    if mask is not None:
        text = mask(text)
    return default_mask()(text)


def masked_start(text: str, limit: int) -> str:
    """The first `limit` characters of a text, masked before the cut so that no secret is split.

    A text that needs no cut may come back unmasked, since default masking is applied to results
    later.
    """
    if len(text) <= limit and MASK.get() is None:
        return text
    return masked(text)[:limit]
