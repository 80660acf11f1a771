"""Phrases that several subjects use."""

from collections.abc import Iterable, Sequence

_MOST_RANGES = 10


def some_of(names: Sequence[str], most: int) -> str:
    """The first names, and a count of the rest."""
    shown = ", ".join(names[:most])
    if len(names) > most:
        shown += f" and {len(names) - most:,} more"
    return shown


def numbered(noun: str, numbers: Iterable[int]) -> str:
    """As in "line 4" or "lines 1, 2, 5 to 9". It stays short, however many numbers there are."""
    ordered = sorted(set(numbers))
    ranges: list[list[int]] = []
    for number in ordered:
        if ranges and ranges[-1][-1] == number - 1:
            ranges[-1].append(number)
        else:
            ranges.append([number])
    plural = "" if len(ordered) == 1 else "s"
    text = f"{noun}{plural} {', '.join(map(_range_text, ranges[:_MOST_RANGES]))}"
    rest = sum(map(len, ranges[_MOST_RANGES:]))
    if rest:
        text += f" and {rest:,} more"
    return text


def _range_text(numbers: list[int]) -> str:
    if len(numbers) > 3:
        return f"{numbers[0]} to {numbers[-1]}"
    return ", ".join(map(str, numbers))
