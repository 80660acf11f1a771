"""Edits that only a person can accept, and the token with which they do."""

from collections.abc import Iterable

from .._support.digests import LONG_DIGEST_LENGTH, long_digest
from .base import Record

TOKEN_LENGTH = LONG_DIGEST_LENGTH
"""Hexadecimal digits. With half as many, an agent could search for two edits that share a token."""


class Edit(Record):
    """One file's edit, on which a person must decide.

    Attributes:
        path: The file, or the name of a test that has none.
        reasons: Why it needs a person, a sentence each.
        diff: The lines to decide on, as a unified diff.
        digest: Changes whenever the edit does.
        file: The file's absolute path, if there is a file.
    """

    path: str
    reasons: list[str]
    diff: str = ""
    digest: str
    file: str = ""


class Review(Record):
    """The edits that stand between a run and a pass.

    Attributes:
        edits: What there is to decide on.
        token: Given as `approve`, it accepts exactly these edits.
        approved: Whether the run was given this token.
        lapsed: Whether the run was given another token, as happens once the edits change.
    """

    edits: list[Edit]
    token: str
    approved: bool = False
    lapsed: bool = False


def token_of(edits: Iterable[Edit]) -> str:
    return long_digest(sorted({edit.digest for edit in edits}))
