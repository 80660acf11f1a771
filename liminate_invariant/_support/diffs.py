"""Shows how two versions of a file differ."""

import itertools
from collections.abc import Collection

from .alignment import Alignment
from .text import clip, count

_CONTEXT = 2
_MAX_LINES = 400
_MAX_ADDED = 40
_MAX_WIDTH = 500
_MAX_BYTES = 1_000_000


def hunks(old: bytes, new: bytes, near: Collection[int] | None = None) -> list[list[str]]:
    """Return the hunks of a unified diff.

    If `near` gives line numbers in the new file, only hunks that contain one of them are returned.
    """
    if b"\0" in old + new or max(len(old), len(new)) > _MAX_BYTES:
        return [["@@ The file is binary or very large, so it is not shown. @@"]]
    before = _lines(old)
    after = _lines(new)
    found = []
    for group in Alignment(before, after).get_grouped_opcodes(_CONTEXT):
        _, old_start, _, start, _ = group[0]
        _, _, old_end, _, end = group[-1]
        if near is not None and not any(start < line <= end for line in near):
            continue
        hunk = [f"@@ -{old_start + 1},{old_end - old_start} +{start + 1},{end - start} @@"]
        for kind, old_from, old_to, new_from, new_to in group:
            if kind == "equal":
                hunk += [f" {line}" for line in before[old_from:old_to]]
            else:
                hunk += [f"-{line}" for line in before[old_from:old_to]]
                hunk += [f"+{line}" for line in after[new_from:new_to]]
        found.append(hunk)
    return found


def as_text(parts: list[list[str]]) -> str:
    """A diff of a size that a person can read. It says what it leaves out."""
    lines = [clip(line, _MAX_WIDTH) for line in itertools.chain.from_iterable(parts)]
    if len(lines) > _MAX_LINES:
        lines = _without_long_additions(lines)
    if len(lines) > _MAX_LINES:
        rest = count(len(lines) - _MAX_LINES, "more line")
        lines[_MAX_LINES:] = [f"@@ There are {rest}. Read them in the file. @@"]
    return "\n".join(lines)


def _without_long_additions(lines: list[str]) -> list[str]:
    """Padding must not push a removed line out of sight."""
    kept = []
    for is_added, group in itertools.groupby(lines, key=lambda line: line.startswith("+")):
        run = list(group)
        if is_added and len(run) > _MAX_ADDED:
            rest = count(len(run) - _MAX_ADDED, "more added line")
            run[_MAX_ADDED:] = [f"@@ There are {rest}. Read them in the file. @@"]
        kept += run
    return kept


def _lines(content: bytes) -> list[str]:
    return [line.decode(errors="replace") for line in content.splitlines()]
