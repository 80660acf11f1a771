"""Cuts a failure's text down to the assertion and the frames of the user's own code."""

import re
from itertools import groupby

from ..._support.text import CUT, excerpt, uncoloured

MAX_TRACE = 900
_INNERMOST = 2

# A frame of a JavaScript or JVM stack. Vitest starts one with an arrow.
_FRAME = re.compile(r"\s++(?:at|❯) .*(?:\)|:\d+)(?: \{)?\s*$")
_NOT_OWN = re.compile(
    r"(?:node_modules|jest-(?:circus|jasmine2|runner))[/\\]"
    r"|[( ](?:node:|internal/)|\((?:<anonymous>|native|index \d+)\)"
    r"|\bat (?:[\w.@-]*+/){0,2}(?:javax?|jdk|sun|kotlinx?|scala|junit|(?:worker\.)?org\.(?:junit"
    r"|hamcrest|assertj|testng|opentest4j|mockito|gradle|apache\.maven|springframework))\."
)
# Jest puts a page of general advice before a syntax error.
_ADVICE = re.compile(r"Jest failed to parse a file\..{0,3000}?\n *Details:\s*", re.DOTALL)
# Jest quotes the lines around the faulty one, which it marks with `>`.
_CODE_AROUND = re.compile(r" ++\d++ \|")
_PYTHON_FRAME = re.compile(r'  File "[^"]+", line \d+|\S+:\d+: in \S+$')
_NOT_OWN_PYTHON = re.compile(r"<frozen |[/\\](?:importlib|unittest|_pytest|pluggy)[/\\]")
_PYTHON_ADVICE = ("Hint: make sure your test modules", "ImportError while importing test module")
_RAISED = re.compile(r"E {3}")
# pytest quotes whole functions. These are the faulty line, the exception and the place.
_PYTEST_POINT = re.compile(r"[>E] {3}|\S+:\d+: ")


def shortened(trace: str, test_class: str) -> str:
    """`test_class` marks the test's own frame, where frames name their class."""
    kept: list[str] = []
    for are_frames, lines in _runs(_ADVICE.sub("", uncoloured(trace), count=1)):
        if are_frames:
            kept += _own(lines, test_class)
        else:
            kept += lines
    if sum(map(len, kept)) > MAX_TRACE // 2:
        kept = [line for line in kept if not _CODE_AROUND.match(line)]
    kept = _without_foreign_python(kept)
    if sum(len(line) + 1 for line in kept) > MAX_TRACE and any(map(_RAISED.match, kept)):
        kept = [line for line in kept if _PYTEST_POINT.match(line)]
    return _whole_lines("\n".join(kept).strip("\n").rstrip())


def last_exception(trace: str) -> str:
    """Return the last exception that a trace of pytest's shows, or "" if it shows none."""
    raised = re.findall(r"^E {3}(\w[\w.]*(?:: .*)?)$", uncoloured(trace), re.MULTILINE)
    return raised[-1] if raised else ""


def _without_foreign_python(lines: list[str]) -> list[str]:
    """A Python frame is its place, and the lines of code that are indented below it."""
    kept = []
    is_foreign = False
    for line in lines:
        if _PYTHON_FRAME.match(line):
            is_foreign = bool(_NOT_OWN_PYTHON.search(line))
        elif not line.startswith("    "):
            is_foreign = False
        if not is_foreign and not line.startswith(_PYTHON_ADVICE):
            kept.append(line)
    return kept


def _whole_lines(text: str) -> str:
    """The start and the end of a long text, cut between lines where that loses little."""
    head, cut, tail = excerpt(text, MAX_TRACE).partition(f" {CUT} ")
    if not cut or "\n" not in head[-200:] or "\n" not in tail[:200]:
        return head + cut + tail
    return "\n".join([head.rpartition("\n")[0], CUT, tail.partition("\n")[2]])


def summary(text: str) -> str:
    """What a shortened text says before its first frame, on one line."""
    for are_frames, lines in _runs(text):
        if not are_frames:
            words = " ".join(lines).split()
            return excerpt(" ".join(words), 300)
    return ""


def outermost_frame(trace: str) -> str:
    """Return the outermost frame of a trace. In a shortened trace, that is the test's own."""
    for are_frames, lines in _runs(trace):
        if are_frames:
            return lines[-1].strip()
    return ""


def _runs(text: str) -> list[tuple[bool, list[str]]]:
    return [(key, list(lines)) for key, lines in groupby(text.splitlines(), _is_frame)]


def _is_frame(line: str) -> bool:
    return len(line) < 1_000 and bool(_FRAME.match(line))


def _own(frames: list[str], test_class: str) -> list[str]:
    """The innermost frames of the user's own code, and its outermost one."""
    test_frame = _frame_of_test(frames, test_class)
    own = []
    for index, frame in enumerate(frames):
        if index == test_frame:
            own.append(frame)
            break
        if not _NOT_OWN.search(frame):
            own.append(frame)
    return own[:_INNERMOST] + own[_INNERMOST:][-1:]


def _frame_of_test(frames: list[str], test_class: str) -> int | None:
    """The index of the outermost frame in that class."""
    if not test_class:
        return None
    for index in reversed(range(len(frames))):
        # What stands in brackets is a file, and what stands before a slash is a Java module.
        caller = frames[index].partition("(")[0]
        if f"at {test_class}." in caller or f"/{test_class}." in caller:
            return index
    return None
