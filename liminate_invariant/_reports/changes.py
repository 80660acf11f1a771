"""What changed from each answer to the next."""

from collections.abc import Iterator, Sequence
from typing import Any

from .._models.reports import CycleReport
from .._models.values import why_unreadable, written
from .._support.text import clip
from .records import Answer, Change

_LONGEST = 300
_LEAD_IN = 40
_ABSENT = object()


def answers(history: Sequence[CycleReport]) -> list[Answer]:
    found = []
    previous: dict[str, Any] = {}
    for report in history:
        asked = [name for name, member in report.members.items() if member.asked]
        found.append(Answer(report.cycle, list(_changes(previous, report.answer)), asked))
        previous = report.answer
    return found


def _changes(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> Iterator[Change]:
    for key in {**new, **old}:
        before, after = old.get(key, _ABSENT), new.get(key, _ABSENT)
        if _is_record(before) and _is_record(after):
            yield from _changes(before, after, f"{prefix}{key}.")
            continue
        # Compared as written, since Python takes true for 1.
        was, now = (None if value is _ABSENT else written(value) for value in (before, after))
        if was != now:
            start = _start(was or "", now or "")
            yield Change(prefix + key, _excerpt(was, start), _excerpt(now, start))


def _is_record(value: Any) -> bool:
    return isinstance(value, dict) and not why_unreadable(value)


def _start(was: str, now: str) -> int:
    """Where to begin two long values, so that cutting them short leaves their difference in."""
    pairs = enumerate(zip(was, now, strict=False))
    shared = next((i for i, (a, b) in pairs if a != b), min(len(was), len(now)))
    return shared - _LEAD_IN if shared > _LONGEST - _LEAD_IN else 0


def _excerpt(text: str | None, start: int) -> str | None:
    return None if text is None else ("…" if start else "") + clip(text[start:], _LONGEST)
