"""Finds the secrets among a run's values by their names, and masks them wherever they turn up."""

import json
import os
import re
from collections.abc import Iterator
from typing import Any

from .credentials import is_distinctive, is_secret_name, secrets_in
from .masking import MARK, Mask, default_mask

_PASSWORD = re.compile(r"pass_?(?:word|wd|phrase)|pwd", re.IGNORECASE)
_FEW = 200
"""With more secrets than this, it is quicker to look up each part of a text than to seek each."""
_START = 20
"""A message may cut a long value short, so a secret is also found by this many characters."""


class ValueMask(Mask):
    """Also masks whatever the default mask does."""

    def __init__(self, contract: str = "") -> None:
        """A text that the `contract` quotes is no secret, since the contract is never masked."""
        super().__init__((), ())
        self._contract = contract
        self._whole: set[str] = set()
        self._by_start: dict[str, set[str]] = {}
        self._start_lengths: set[int] = set()

    @property
    def knows_a_secret(self) -> bool:
        return bool(self._whole)

    def known(self) -> tuple[int, frozenset[str]]:
        """While this stays the same, so does each masked text. The mask never forgets a secret."""
        return len(self._whole), default_mask().known()

    def learn(self, data: Any, *, plain_passwords: bool = True) -> None:
        """Take the secrets in JSON data. With `plain_passwords`, a mere word may be one."""
        found = set(secrets_in(data)) - self._whole
        if not found:
            return
        # `auth` may be "failed" and `token` any word, but a password may be a word too.
        passwords: set[str] = set()
        if plain_passwords:
            passwords.update(secrets_in(_only_passwords(data)))
        for secret in sorted(found):
            is_password = secret in passwords and not is_secret_name(secret)
            if (is_password or is_distinctive(secret)) and f'"{secret}"' not in self._contract:
                self._add(secret)

    def _add(self, secret: str) -> None:
        self._whole.add(secret)
        for spelling in (secret, json.dumps(secret, ensure_ascii=False)[1:-1]):
            start = spelling[:_START]
            self._by_start.setdefault(start, set()).add(spelling)
            self._start_lengths.add(len(start))

    def __call__(self, text: str) -> str:
        if text in self._whole:
            return MARK
        text = default_mask()(text)
        found: set[str] = set()
        for start in self._starts_in(text):
            found |= self._by_start[start]
        # The longest goes first, since a shorter secret may be a part of it.
        for secret in sorted(found, key=lambda secret: (-len(secret), secret)):
            text = _without(secret, text)
        return text

    def _starts_in(self, text: str) -> Iterator[str]:
        if len(self._by_start) <= _FEW:
            yield from (start for start in self._by_start if start in text)
            return
        for length in self._start_lengths:
            for place in range(len(text) - length + 1):
                part = text[place : place + length]
                if part in self._by_start:
                    yield part


def _without(secret: str, text: str) -> str:
    """The text with a mark for the secret, and for each long beginning of it."""
    first, *others = text.replace(secret, MARK).split(secret[:_START])
    parts = [first]
    for part in others:
        more = os.path.commonprefix([part, secret[_START:]])  # noqa: RUF071
        parts.append(part.removeprefix(more))
    return MARK.join(parts)


def _only_passwords(data: Any) -> Any:
    if isinstance(data, list):
        return [_only_passwords(item) for item in data if isinstance(item, dict | list)]
    if not isinstance(data, dict):
        return None
    kept = {}
    for name, value in data.items():
        if _PASSWORD.search(name):
            kept[name] = value
        else:
            kept[name] = _only_passwords(value)
    return kept
