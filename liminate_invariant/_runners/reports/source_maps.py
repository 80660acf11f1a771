"""Finds where a place in a JavaScript or TypeScript file lies in the code that V8 ran."""

import base64
import bisect
import json
import posixpath
import re
import string
from collections.abc import Iterator
from urllib.parse import unquote

Place = tuple[int, int]
"""A line and a column, both from 0. Columns and offsets count UTF-16 units, as V8 does."""
Span = tuple[Place, Place]

_BASE64 = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"
_INLINE_MAP = re.compile(r"//# sourceMappingURL=data:application/json[^,\n]*;base64,([\w+/=]+)")
# Vitest, and Jest before version 30, put a module into a function after its map is made.
_WRAPPER = re.compile(
    r"""['"]use strict['"];async \([^)]*\)=>\{\{|\(\{"Object\.<anonymous>":function\([^)]*\)\{"""
)


def width(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def offsets_in(code: str, path: str, original: str, spans: list[Span]) -> list[int | None] | None:
    """Where each span of the original begins in the code. None if the two cannot be matched.

    A span that left no code, such as a type, has no offset.
    """
    before, found, _ = code.partition(original)
    if not found and _has_types_blanked(code, original):
        before, found = "", original
    if found and (before in ("", "\ufeff") or _WRAPPER.fullmatch(before)):
        starts = _line_starts(original, width(before))
        return [starts[line] + column for (line, column), _ in spans]
    mapped = _mapped(code, path)
    if not mapped:
        return None
    places = sorted(mapped)
    offsets: list[int | None] = []
    for start, end in spans:
        at = bisect.bisect_left(places, start)
        if at < len(places) and places[at] < end:
            offsets.append(mapped[places[at]])
        else:
            offsets.append(None)
    return offsets


def _has_types_blanked(code: str, original: str) -> bool:
    """Node runs TypeScript with spaces in place of its types, so that nothing moves."""
    blanked = code.rpartition("\n\n//# sourceURL=")[0]
    return _line_starts(blanked, 0) == _line_starts(original, 0)


def _line_starts(text: str, first: int) -> list[int]:
    starts = [first]
    for line in text.split("\n"):
        starts.append(starts[-1] + width(line) + 1)
    return starts


def _mapped(code: str, path: str) -> dict[Place, int]:
    """For each place of the original that the code's own map names, its first offset."""
    maps = _INLINE_MAP.findall(code)
    if not maps:
        return {}
    try:
        source_map = json.loads(base64.b64decode(maps[-1]))
        names = [posixpath.basename(unquote(name or "")) for name in source_map["sources"]]
        segments = list(_segments(source_map["mappings"]))
    except (ValueError, KeyError, TypeError):
        return {}
    if names != [posixpath.basename(path)]:
        return {}
    starts = _line_starts(code, 0)
    wrapper = _WRAPPER.match(code)
    if wrapper:
        starts[0] = wrapper.end()
    mapped: dict[Place, int] = {}
    for (line, column), place in segments:
        if line >= len(starts):
            return {}
        mapped.setdefault(place, starts[line] + column)
    return mapped


def _segments(mappings: str) -> Iterator[tuple[Place, Place]]:
    """Each place in the code, with its place in the original."""
    original_line = original_column = 0
    for line, segments in enumerate(mappings.split(";")):
        column = 0
        for segment in filter(None, segments.split(",")):
            steps = _numbers(segment)
            column += steps[0]
            if len(steps) >= 4:
                original_line += steps[2]
                original_column += steps[3]
                yield (line, column), (original_line, original_column)


def _numbers(segment: str) -> list[int]:
    """Decode a source map's segment, which is in Base64 VLQ.

    Each digit has five bits of a number, and a sixth that says whether more digits follow. The
    number's lowest bit is its sign.
    """
    numbers = []
    value = shift = 0
    for letter in segment:
        digit = _BASE64.index(letter)
        value |= (digit & 31) << shift
        shift += 5
        if not digit & 32:
            size = value >> 1
            is_negative = value & 1
            numbers.append(-size if is_negative else size)
            value = shift = 0
    return numbers
