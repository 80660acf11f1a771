"""A batch on a terminal: its progress, and then its results summed up by claim and cause."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from ..._models.result import ADMITTED, InvariantResult, RunStatus, claim_labels, status_of
from ..._models.values import brief
from ..._models.verdicts import ClaimStatus
from ..._storage.batch_entries import BatchEntry
from ..._support.text import count, one_line
from ..waiting import is_waiting
from .console import TableCell, say, show_section, show_table
from .run import STATUS_STYLES

_SHOWN = 10


class BatchTotals:
    def __init__(self) -> None:
        self.jobs: Counter[RunStatus] = Counter()
        self.kept = self.replaced = self.judged_again = self.unclaimed = 0
        self._tokens = self._guards = self._reviews = self._waiting = 0
        self._statuses: dict[tuple[int, str], Counter[str]] = {}
        self._causes: dict[tuple[int, str], Counter[str]] = {}
        self._unmeasured: set[int] = set()
        self._errors: list[tuple[int, str]] = []

    def add(self, entry: BatchEntry) -> None:
        self.jobs[status_of(entry.result)] += 1
        if entry.result is not None:
            self._add_result(entry.result)
        why = entry.error if entry.result is None else entry.result.error
        if why:
            self._errors = sorted([*self._errors, (entry.line, one_line(str(why), 300))])[:_SHOWN]

    def _add_result(self, result: InvariantResult) -> None:
        self._tokens += result.usage.total_tokens
        self._guards += bool(result.effect_failures)
        self._reviews += result.needs_review
        self._waiting += is_waiting(result)
        for label, claim in claim_labels(result):
            key = (0 if label == ADMITTED else claim.line, label)
            self._statuses.setdefault(key, Counter())[claim.status] += 1
            self._causes.setdefault(key, Counter()).update([claim.cause] if claim.cause else [])
            if claim.basis == "agent" and label != ADMITTED:
                self._unmeasured.add(claim.line)

    @property
    def status(self) -> RunStatus:
        worst_first = (RunStatus.NOT_STARTED, RunStatus.NOT_CONVERGED, RunStatus.PENDING)
        return next((status for status in worst_first if self.jobs[status]), RunStatus.CONVERGED)

    def outcomes(self) -> str:
        return ", ".join(f"{self.jobs[s]} {s}" for s in RunStatus if self.jobs[s])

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
            "claims": [
                {
                    "line": line or None,
                    "claim": name,
                    **{status.value: statuses[status] for status in ClaimStatus},
                    "causes": dict(sorted(self._causes[line, name].items())),
                }
                for (line, name), statuses in sorted(self._statuses.items())
            ],
        }

    def show(self, console: Console) -> None:
        if claims := self.as_data()["claims"]:
            headings = ("Line", "Claim", *(status.title() for status in ClaimStatus), "Causes")
            show_table(console, headings, [_row(claim) for claim in claims])
        errors = [f"line {line}: {why}" for line, why in self._errors]
        first = f"The first {_SHOWN} errors" if len(errors) == _SHOWN else "Errors"
        show_section(console, f"{first}, by the job's line", errors)
        show_section(console, "Notes", self._notes())
        console.print()
        tokens = f" ({count(self._tokens, 'token')})" if self._tokens else ""
        style = STATUS_STYLES[self.status]
        say(console, f"{count(self.jobs.total(), 'job')}: {self.outcomes()}{tokens}.", style)

    def _notes(self) -> list[str]:
        notes = {
            "jobs kept from converging by an effect, an edit or a misreport": self._guards,
            "jobs whose edits need a person (`runs show` has each review)": self._reviews,
            "jobs that wait for approval (decide with `approvals`, and run again)": self._waiting,
            "jobs that were finished before, and not run again": self.kept,
            "jobs that had changed, whose earlier results are in the .old file": self.replaced,
            "jobs that were judged again, since their judge had changed": self.judged_again,
            "results of other jobs, left in the file and not counted": self.unclaimed,
            "lines that rest on the agent's word alone": ", ".join(
                map(str, sorted(self._unmeasured))
            ),
        }
        return [f"{what}: {value}" for what, value in notes.items() if value]


def _row(claim: dict[str, Any]) -> list[TableCell]:
    causes = ", ".join(f"{number} {cause}" for cause, number in claim["causes"].items())
    numbers = [str(claim[status]) for status in ClaimStatus]
    return [str(claim["line"] or ""), claim["claim"], *numbers, (causes, "red")]


@contextlib.contextmanager
def show_bar(
    console: Console, count_jobs: Callable[[], int | None], totals: BatchTotals
) -> Iterator[Callable[[BatchEntry], None]]:
    """A function to call with each entry that was added to `totals`."""
    if not console.is_interactive:
        yield lambda entry: say(console, _progress_line(entry))
        return
    total = count_jobs()
    outcomes = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), outcomes)
    with Progress(*columns, console=console) as bar:
        task = bar.add_task("", total=total)
        yield lambda _: bar.update(task, advance=1, description=totals.outcomes())
    console.print()


def _progress_line(entry: BatchEntry) -> str:
    name = f"line {entry.line}" if entry.id is None else f"job {brief(entry.id)}"
    return f"{name}: {status_of(entry.result)}"
