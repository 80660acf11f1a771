"""The page of `runs stats`: its tables, a trend over time, and the latest failing runs."""

import base64
import hashlib
import itertools
from collections import Counter
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any, NamedTuple

from ..._models.reports import Sample
from ..._models.result import InvariantResult, began, standing_of
from ..._models.values import brief
from ..._support.text import count, one_line
from ..document import Document, Note, Section, non_empty
from ..facts import tags_of, when_of
from ..run import describe_run
from ..writers import render
from .listing import why_not
from .stats import describe_stats, percent
from .totals import STANDINGS

_MOST_FAILING = 25
_MOST_ROWS = 500
_MOST_BARS = 40
_MOST_SAMPLES = 60
_HOUR, _DAY = 60, 24 * 60
_STEPS = [(1, "minute"), (5, "5 minutes"), (15, "15 minutes"), (_HOUR, "hour")]
_STEPS += [(6 * _HOUR, "6 hours"), (_DAY, "day"), (7 * _DAY, "week"), (30 * _DAY, "30 days")]


class _Failing(NamedTuple):
    run_id: str
    when: str
    tags: list[str]
    why: str
    report: Document
    samples: list[Section]


class _Bar(NamedTuple):
    when: str
    counts: list[int]
    """In the order of `STANDINGS`."""
    text: str


class Page:
    """Is given the runs newest first, as `Totals` is."""

    def __init__(self) -> None:
        self._minutes: Counter[tuple[int, str]] = Counter()
        self._failing: list[_Failing] = []

    def add(self, result: InvariantResult) -> None:
        standing = standing_of(result)
        self._minutes[int(began(result).timestamp() // 60), standing] += 1
        if standing == "not converged" and len(self._failing) < _MOST_FAILING:
            entry = _Failing(
                run_id=result.run_id,
                when=when_of(result),
                tags=tags_of(result),
                why=why_not(result),
                report=describe_run(result),
                samples=_samples(result),
            )
            self._failing.append(entry)

    def html(self, data: dict[str, Any], selection: str) -> str:
        """`selection` says which runs were asked for, if not all."""
        templates = files(__package__.rpartition(".")[0]) / "templates"
        script = (templates / "runs.js").read_text("utf-8")
        step, bars = self._trend()
        return render(
            "runs.html",
            report=describe_stats(data, _MOST_ROWS),
            selection=selection,
            step=step,
            bars=bars,
            standings=STANDINGS,
            failing=self._failing,
            failed=data["not_converged"],
            script=script,
            digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )

    def _trend(self) -> tuple[str, list[_Bar]]:
        if not self._minutes:
            return "", []
        first, last = min(self._minutes)[0], max(self._minutes)[0]
        size, step = _step_between(first, last)
        totals: Counter[tuple[int, str]] = Counter()
        for (minute, standing), number in self._minutes.items():
            totals[minute // size, standing] += number
        bars = []
        for slot in range(first // size, last // size + 1):
            minute = slot * size
            if size > _DAY:  # Such a slot begins on no natural date, so it says when the runs do.
                minute = max(minute, first)
            start = datetime.fromtimestamp(minute * 60, UTC)
            when = f"{start:%Y-%m-%d}" if size >= _DAY else f"{start:%Y-%m-%d %H:%M}"
            counts = [totals[slot, standing] for standing in STANDINGS]
            text = count(sum(counts), "run")
            if any(counts):
                text += f", {percent(totals[slot, 'converged'] / sum(counts))} converged"
            bars.append(_Bar(when, counts, text))
        return step, bars


def _step_between(first: int, last: int) -> tuple[int, str]:
    """The minutes and the name of the shortest step that gives few enough bars."""

    def fits(size: int) -> bool:
        return last // size - first // size < _MOST_BARS

    for size, name in _STEPS:
        if fits(size):
            return size, name
    days = 365
    while not fits(days * _DAY):
        days += 365
    return days * _DAY, f"{days:,} days"


def _samples(result: InvariantResult) -> list[Section]:
    notes = []
    for report in result.history:
        for name, samples in report.samples.items():
            if samples:
                notes.append(Note(f"Cycle {report.cycle}", name, _values(samples)))
    left_out = len(notes[:-_MOST_SAMPLES])
    return non_empty(Section("Samples", notes[-_MOST_SAMPLES:], left_out=left_out))


def _values(samples: list[Sample]) -> str:
    parts = []
    for text, same in itertools.groupby(map(_sample_text, samples)):
        times = len(list(same))
        if times == 1:
            parts.append(text)
        else:
            parts.append(f"{text} ({times} times)")
    return one_line(", ".join(parts), 1_000)


def _sample_text(sample: Sample) -> str:
    if sample.error:
        return one_line(str(sample.error))
    if sample.pending:
        return "pending"
    return brief(sample.value)
