"""Describes, for a review, the edit to a file that judges a run."""

import os
from pathlib import Path

from .._models.review import Edit
from .._support.diffs import as_text, hunks
from .._support.digests import long_digest

_UNKNOWN = "Its earlier text is not at hand, so all of it is shown."
_SECRET = "It may hold secrets, so it is not shown."


def judge_edit(file: str, reason: str, digests: tuple[str, str], earlier: bytes | None) -> Edit:
    """Describe the edit to `file` for a review.

    `digests` are the old and new digests of the part of the file that affects judging, such as our
    table in pyproject.toml. `earlier` is the old content, or None if that is not available.
    """
    # It brings in git, which most runs never need.
    from .._worktree.view import top_of

    # From the top of the work tree, so that every clone gives an edit the same token.
    path = Path(os.path.relpath(file, top_of(Path(file).parent))).as_posix()
    reasons = [reason]
    diff = ""
    if os.path.basename(file).startswith(".env"):
        reasons.append(_SECRET)
    else:
        diff = as_text(hunks(earlier or b"", content_of(file)))
        if earlier is None and digests[0]:
            reasons.append(_UNKNOWN)
    digest = long_digest([path, *digests])
    return Edit(path=path, reasons=reasons, diff=diff, digest=digest, file=file)


def content_of(file: str) -> bytes:
    """Empty if there is no such file, or if it cannot be read."""
    if not os.path.isfile(file):
        return b""
    try:
        return Path(file).read_bytes()
    except OSError:
        return b""
