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
from ..review import open_review
from ..run import describe_run
from ..waiting import name_of
from ..writers import render
from .tables import headline, percent, tables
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
            tags = [one_line(f"{name}={value}", 80) for name, value in result.tags.items()]
            when, report = when_of(result), describe_run(result)
            entry = _Failing(result.run_id, when, tags, why_not(result), report, _samples(result))
            self._failing.append(entry)

    def html(self, data: dict[str, Any], selection: str) -> str:
        """`selection` says which runs were asked for, if not all."""
        script = (
            files(__package__.rpartition(".")[0]).joinpath("templates/runs.js").read_text("utf-8")
        )
        step, bars = self._trend()
        return render(
            "runs.html",
            head=headline(data),
            selection=selection,
            tables=tables(data),
            most_rows=_MOST_ROWS,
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
        years = ((365 * _DAY * n, f"{365 * n:,} days") for n in itertools.count(1))
        size, step = next(
            (size, step)
            for size, step in itertools.chain(_STEPS, years)
            if last // size - first // size < _MOST_BARS
        )
        totals: Counter[tuple[int, str]] = Counter()
        for (minute, standing), number in self._minutes.items():
            totals[minute // size, standing] += number
        bars = []
        for slot in range(first // size, last // size + 1):
            start = datetime.fromtimestamp(max(slot * size, first if size > _DAY else 0) * 60, UTC)
            counts = [totals[slot, standing] for standing in STANDINGS]
            text = count(sum(counts), "run")
            text += f", {percent(counts[0] / sum(counts))} converged" if any(counts) else ""
            bars.append(
                _Bar(f"{start:%Y-%m-%d %H:%M}"[: 10 if size >= _DAY else None], counts, text)
            )
        return step, bars


def when_of(result: InvariantResult) -> str:
    return f"{began(result):%Y-%m-%d %H:%M:%S}" if result.started_at else str(result.run_date)


def why_not(result: InvariantResult) -> str:
    """The first thing that kept a finished run from converging, on one line."""
    reasons = [str(result.error)] if result.error else []
    reasons += [f"{c.name} ({(c.cause or '').replace('_', ' ')})" for c in result.escalated]
    reasons += [failure["message"] for failure in result.effect_failures]
    if result.waiting:
        reasons.append(f"waits for approval: {', '.join(map(name_of, result.waiting))}")
    if review := open_review(result):
        reasons.append(f"needs a person: {', '.join(edit.path for edit in review.edits)}")
    reasons += [claim.name for claim in result.pending]
    return one_line(reasons[0]) if reasons and result.finished else ""


def _samples(result: InvariantResult) -> list[Section]:
    notes = [
        Note(f"Cycle {report.cycle}", name, _values(samples))
        for report in result.history
        for name, samples in report.samples.items()
        if samples
    ]
    left_out = len(notes[:-_MOST_SAMPLES])
    return non_empty(Section("Samples", notes[-_MOST_SAMPLES:], left_out=left_out))


def _values(samples: list[Sample]) -> str:
    texts = (
        one_line(str(s.error)) if s.error else "pending" if s.pending else brief(s.value)
        for s in samples
    )
    runs = [(text, len(list(same))) for text, same in itertools.groupby(texts)]
    return one_line(", ".join(t if n == 1 else f"{t} ({n} times)" for t, n in runs), 1_000)
