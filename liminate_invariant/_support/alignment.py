"""Matches the lines of two versions of a file.

The time that difflib takes grows with the length of a file times the number of its edits. So a long
file is cut into pieces, at lines that each version has just once.
"""

import bisect
import itertools
from collections import Counter
from collections.abc import Hashable, Sequence
from difflib import Match, SequenceMatcher
from typing import TypeVar

_PIECE = 100
"""The fewest lines in a piece."""

Line = TypeVar("Line", bound=Hashable)
_Place = tuple[int, int]
"""A line's index in the old version, and in the new."""


class Alignment(SequenceMatcher[Line]):
    def __init__(self, old: Sequence[Line], new: Sequence[Line]) -> None:
        super().__init__(None, old, new)
        self._old: Sequence[Line] = old
        self._new: Sequence[Line] = new

    def get_matching_blocks(self) -> list[Match]:
        old = self._old
        new = self._new
        cuts = [(0, 0)]
        for place in _in_order(_unique_lines(old, new)):
            if place[1] - cuts[-1][1] >= _PIECE:
                cuts.append(place)
        cuts.append((len(old), len(new)))

        blocks: list[Match] = []
        for (old_start, new_start), (old_end, new_end) in itertools.pairwise(cuts):
            piece = SequenceMatcher(None, old[old_start:old_end], new[new_start:new_end])
            for block in piece.get_matching_blocks()[:-1]:
                _append(blocks, Match(old_start + block.a, new_start + block.b, block.size))
        return [*blocks, Match(len(old), len(new), 0)]


def _append(blocks: list[Match], block: Match) -> None:
    """Blocks that touch must be joined, or difflib would show the lines around the cut."""
    if blocks:
        last = blocks[-1]
        if (last.a + last.size, last.b + last.size) == (block.a, block.b):
            blocks[-1] = Match(last.a, last.b, last.size + block.size)
            return
    blocks.append(block)


def _unique_lines(old: Sequence[Line], new: Sequence[Line]) -> list[_Place]:
    """The places of the lines that each version has just once, in the order of the new version."""
    old_counts = Counter(old)
    new_counts = Counter(new)
    old_index = {line: index for index, line in enumerate(old)}
    places = []
    for index, line in enumerate(new):
        if old_counts[line] == new_counts[line] == 1:
            places.append((old_index[line], index))
    return places


def _in_order(places: list[_Place]) -> list[_Place]:
    """The longest series of these places that is in order in the old version too."""
    # For each length, the lowest place at which a rising series of that length ends.
    ends: list[_Place] = []
    previous: dict[_Place, _Place] = {}
    for place in places:
        length = bisect.bisect_left(ends, place)
        if length:
            previous[place] = ends[length - 1]
        ends[length : length + 1] = [place]
    series = ends[-1:]
    while series and series[-1] in previous:
        series.append(previous[series[-1]])
    return series[::-1]
