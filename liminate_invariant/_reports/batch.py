"""Sums up a batch by claim and cause, and describes that as a `Document`."""

from collections import Counter
from typing import Any

from .._models.result import ADMITTED, InvariantResult, RunStatus, claim_labels, status_of
from .._models.verdicts import ClaimStatus
from .._storage.batch_entries import BatchEntry
from .._support.text import count, one_line
from .document import Document, Headline, Note, Section, Table, TableCell, non_empty
from .run import STATUS_TONES
from .waiting import is_waiting
from .wording import numbered

_SHOWN = 10


class BatchTotals:
    def __init__(self) -> None:
        self.jobs: Counter[RunStatus] = Counter()
        self.kept = self.replaced = self.judged_again = self.unclaimed = 0
        self._tokens = self._guards = self._reviews = self._waiting = 0
        self._statuses: dict[tuple[int, str], Counter[str]] = {}
        self._causes: dict[tuple[int, str], Counter[str]] = {}
        self.unmeasured: set[int] = set()
        self.errors: list[tuple[int, str]] = []

    def add(self, entry: BatchEntry) -> None:
        self.jobs[status_of(entry.result)] += 1
        why: object = entry.error
        if entry.result is not None:
            self._add_result(entry.result)
            why = entry.result.error
        if why:
            self.errors = sorted([*self.errors, (entry.line, one_line(str(why), 300))])[:_SHOWN]

    def _add_result(self, result: InvariantResult) -> None:
        self._tokens += result.usage.total_tokens
        self._guards += bool(result.effect_failures)
        self._reviews += result.needs_review
        self._waiting += is_waiting(result)
        for label, claim in claim_labels(result):
            line = 0 if label == ADMITTED else claim.line
            key = (line, label)
            self._statuses.setdefault(key, Counter())[claim.status] += 1
            causes = self._causes.setdefault(key, Counter())
            if claim.cause:
                causes[claim.cause] += 1
            if claim.basis == "agent" and label != ADMITTED:
                self.unmeasured.add(claim.line)

    @property
    def status(self) -> RunStatus:
        for status in (RunStatus.NOT_STARTED, RunStatus.NOT_CONVERGED, RunStatus.PENDING):
            if self.jobs[status]:
                return status
        return RunStatus.CONVERGED

    def outcomes(self) -> str:
        reached = [status for status in RunStatus if self.jobs[status]]
        return ", ".join(f"{self.jobs[status]} {status}" for status in reached)

    def as_data(self) -> dict[str, Any]:
        return {
            "jobs": self.jobs.total(),
            **{status.replace(" ", "_"): self.jobs[status] for status in RunStatus},
            "with_effect_failures": self._guards,
            "needing_review": self._reviews,
            "waiting": self._waiting,
            "finished_before": self.kept,
            "changed": self.replaced,
            "judged_again": self.judged_again,
            "not_among_jobs": self.unclaimed,
            "total_tokens": self._tokens,
            "claims": [self._claim_data(line, name) for line, name in sorted(self._statuses)],
        }

    def _claim_data(self, line: int, name: str) -> dict[str, Any]:
        statuses = self._statuses[line, name]
        return {
            "line": line or None,
            "claim": name,
            **{status.value: statuses[status] for status in ClaimStatus},
            "causes": dict(sorted(self._causes[line, name].items())),
        }


_COUNTS = {
    "with_effect_failures": "jobs kept from converging by an effect, an edit or a misreport",
    "needing_review": "jobs whose edits need a person (`runs show` has each review)",
    "waiting": "jobs that wait for approval (decide with `approvals`, and run again)",
    "finished_before": "jobs that were finished before, and not run again",
    "changed": "jobs that had changed, whose earlier results are in the .old file",
    "judged_again": "jobs that were judged again, since their judge had changed",
    "not_among_jobs": "results of other jobs, left in the file and not counted",
}


def describe_batch(totals: BatchTotals) -> Document:
    data = totals.as_data()
    tables = []
    if data["claims"]:
        headings = ("Line", "Claim", *map(str.title, ClaimStatus), "Causes")
        tables.append(Table("", headings, list(map(_row, data["claims"]))))
    errors = [Note(f"line {line}", text=why) for line, why in totals.errors]
    errors_title = f"The first {_SHOWN} errors" if len(errors) == _SHOWN else "Errors"
    notes = [Note(what, text=str(data[key])) for key, what in _COUNTS.items() if data[key]]
    if totals.unmeasured:
        notes.append(Note("on the agent's word alone", text=numbered("line", totals.unmeasured)))
    sections = non_empty(
        Section(f"{errors_title}, by the job's line", errors, "bad"), Section("Notes", notes)
    )
    summary = totals.outcomes()
    if data["total_tokens"]:
        summary += f" ({count(data['total_tokens'], 'token')})"
    verdict = Headline(STATUS_TONES[totals.status], count(data["jobs"], "job"), f"{summary}.")
    return Document("batch", verdict, tables=tables, sections=sections)


def _row(claim: dict[str, Any]) -> list[TableCell]:
    causes = ", ".join(f"{number} {cause}" for cause, number in claim["causes"].items())
    numbers = [TableCell(str(claim[status])) for status in ClaimStatus]
    line = TableCell(str(claim["line"] or ""))
    return [line, TableCell(claim["claim"]), *numbers, TableCell(causes, "bad")]
