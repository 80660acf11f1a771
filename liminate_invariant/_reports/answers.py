"""Describes how the agent's answer changed from each cycle to the next."""

from collections.abc import Iterator, Sequence
from typing import Any

from .._models.reports import CycleReport
from .._models.values import why_unreadable, written
from .._support.text import clip
from .document import AnswerChanges, ValueChange

_LONGEST = 300
_LEAD_IN = 40


def answer_changes(history: Sequence[CycleReport]) -> list[AnswerChanges]:
    if not any(report.answer or report.members for report in history):
        return []
    found = []
    previous: dict[str, Any] = {}
    for report in history:
        asked = [name for name, member in report.members.items() if member.asked]
        found.append(AnswerChanges(report.cycle, list(_changes(previous, report.answer)), asked))
        previous = report.answer
    return found


def _changes(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> Iterator[ValueChange]:
    for key in new | old:
        if _is_record(old.get(key)) and _is_record(new.get(key)):
            yield from _changes(old[key], new[key], f"{prefix}{key}.")
            continue
        # Compared as written, since Python takes true for 1.
        before = written(old[key]) if key in old else None
        after = written(new[key]) if key in new else None
        if before != after:
            start = _start(before or "", after or "")
            yield ValueChange(prefix + key, _shortened(before, start), _shortened(after, start))


def _is_record(value: Any) -> bool:
    return isinstance(value, dict) and not why_unreadable(value)


def _start(before: str, after: str) -> int:
    """Where to begin two long values, so that cutting them short leaves their difference in."""
    shared = 0
    for old, new in zip(before, after, strict=False):
        if old != new:
            break
        shared += 1
    if shared > _LONGEST - _LEAD_IN:
        return shared - _LEAD_IN
    return 0


def _shortened(text: str | None, start: int) -> str | None:
    if text is None:
        return None
    shown = clip(text[start:], _LONGEST)
    return f"…{shown}" if start else shown
