"""Makes up a text that has the parts and matches the patterns that a model gives it."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ..operands import Pattern
from .patterns import samples_of
from .texts import find_part, find_pattern

_SAMPLES = 12
_MAX_CANDIDATES = 600
_MAX_PLACES = 24


class Demand(NamedTuple):
    sought: str
    pattern: Pattern | None
    """None if `sought` is a part."""
    exactly: bool
    loosely: bool

    def is_met_by(self, text: str) -> bool:
        if self.pattern is None:
            return find_part(text, self.sought) == (self.exactly, self.loosely)
        return find_pattern(text, self.pattern) == (self.exactly, self.loosely)


def best_of(candidates: Iterable[str], faults_of: Callable[[str], int]) -> tuple[str, bool]:
    """The first text with the fewest faults, and whether it has none."""
    best, fewest = "text", math.inf
    for text in islice(candidates, _MAX_CANDIDATES):
        faults = faults_of(text.strip())
        if faults < fewest:
            best, fewest = text.strip(), faults
        if faults == 0:
            break
    return best, fewest == 0


def respellings(text: str, *, same_letters: bool) -> Iterator[str]:
    """Near misses of a text. Those with the same letters differ from it only in their case."""
    places = range(min(len(text), _MAX_PLACES))
    if same_letters:
        yield from (text.lower(), text.upper(), text.title(), text.title().swapcase())
        for at in places:
            yield text[:at] + text[at].swapcase() + text[at + 1 :]
        return
    for spelled in (text, text.upper(), text.replace(" ", "_"), text.replace(" ", "")):
        for end in ("", "_", ".", "-", "__", "--", "___"):
            yield spelled + end
    for at in places:
        yield f"{text[:at]}_{text[at:]}"


def substrings(text: str) -> Iterator[str]:
    """The text's substrings, the longest first."""
    text = text[:_MAX_PLACES]
    for length in range(len(text), 0, -1):
        for start in range(len(text) - length + 1):
            yield text[start : start + length]


def new_texts(demands: Sequence[Demand], number: int) -> Iterator[str]:
    """Texts that may meet the demands. Each number gives others, as far as there are any."""
    filler = f"q{number}z"
    samples = {}
    for demand in demands:
        if demand.pattern is not None and demand.loosely:
            samples[demand] = samples_of(demand.sought, _SAMPLES + number) or [demand.sought]
    for turn in range(_SAMPLES + number):
        frames, pieces = [], []
        for demand in demands:
            if demand in samples:
                sample = samples[demand][turn % len(samples[demand])]
                if demand.exactly:
                    frames.append(sample)
                elif turn % 2:
                    pieces.append(sample.swapcase())
                else:
                    pieces.append(sample)
            elif demand.exactly:
                pieces.append(demand.sought)
            elif demand.loosely:
                pieces.append(_respelled(demand.sought, turn))
        if not frames:
            yield from (" ".join([*pieces, filler]), " ".join([filler, *pieces]), "".join(pieces))
            for character in "#q7":
                yield " ".join([*pieces, character * (number + turn + 1)])
        for frame in frames:
            yield frame
            others = [other for other in frames if other is not frame]
            for inner in dict.fromkeys(map(" ".join, (pieces, pieces + others))):
                yield from _framed(frame, inner)


def _respelled(part: str, turn: int) -> str:
    if turn % 2 and " " in part:
        return part.replace(" ", "_")
    return part.swapcase()


def _framed(frame: str, inner: str) -> Iterator[str]:
    """The sample of a pattern, with a text put in or written over it at each place."""
    if not inner:
        return
    yield from (f"{frame} {inner}", f"{inner} {frame}", frame + inner, inner)
    for at in range(min(len(frame), _MAX_PLACES)):
        yield frame[:at] + inner + frame[at:]
        yield frame[:at] + inner + frame[at + len(inner) :]
