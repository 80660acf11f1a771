"""Cuts a failure's text down to the assertion and the frames of the user's own code."""

import re
from itertools import groupby

from .._support.text import excerpt, uncoloured

MAX_TRACE = 900
_INNERMOST = 2

# A frame of a JavaScript or JVM stack. Vitest starts one with an arrow.
_FRAME = re.compile(r"\s++(?:at|❯) .*(?:\)|:\d+)(?: \{)?\s*$")
_NOT_OWN = re.compile(
    r"node_modules[/\\]|[( ](?:node:|internal/)|\((?:<anonymous>|native|index \d+)\)"
    r"|\bat (?:[\w.@-]*+/){0,2}(?:javax?|jdk|sun|kotlinx?|scala|junit|(?:worker\.)?org\.(?:junit"
    r"|hamcrest|assertj|testng|opentest4j|mockito|gradle|apache\.maven|springframework))\."
)


def shortened(trace: str, test_class: str) -> str:
    """`test_class` marks the test's own frame, where frames name their class."""
    kept: list[str] = []
    for are_frames, lines in _runs(uncoloured(trace)):
        kept += _own(lines, test_class) if are_frames else lines
    return excerpt("\n".join(kept).strip("\n").rstrip(), MAX_TRACE)


def summary(text: str) -> str:
    """What a shortened text says before its first frame, on one line."""
    lines = next((lines for are_frames, lines in _runs(text) if not are_frames), [])
    return excerpt(" ".join(" ".join(lines).split()), 300)


def outermost_frame(trace: str) -> str:
    """In a shortened trace, that is the test's own."""
    return next((lines[-1].strip() for are_frames, lines in _runs(trace) if are_frames), "")


def _runs(text: str) -> list[tuple[bool, list[str]]]:
    return [(key, list(lines)) for key, lines in groupby(text.splitlines(), _is_frame)]


def _is_frame(line: str) -> bool:
    return len(line) < 1_000 and bool(_FRAME.match(line))


def _own(frames: list[str], test_class: str) -> list[str]:
    mark = f"{test_class}."
    tests = [index for index, frame in enumerate(frames) if test_class and mark in frame]
    frames = frames[: tests[-1] + 1] if tests else frames
    own = [
        line
        for index, line in enumerate(frames)
        if index in tests[-1:] or not _NOT_OWN.search(line)
    ]
    return own[:_INNERMOST] + own[_INNERMOST:][-1:]
