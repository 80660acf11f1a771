"""Digests of JSON data, which are the same in every process."""

import hashlib
import json

LONG_DIGEST_LENGTH = 32


def short_digest(data: object) -> str:
    """12 hex digits of the SHA-256 of the data as canonical JSON."""
    text = json.dumps(data, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def long_digest(data: object) -> str:
    """A digest that is too long for anyone to find other data for. The order of keys counts."""
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:LONG_DIGEST_LENGTH]
