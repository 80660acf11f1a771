"""A batch's results, summed up by claim and cause."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from ..._cli.exits import BAD_INPUT, NOT_PASSED, PASSED, WAITING, status_of
from ..._config.files import STDIN, read_lines
from ..._formats.batch import Entry
from ..._models.result import InvariantResult
from ..._models.verdicts import ClaimStatus
from ..._support.text import count, one_line
from .console import Cell, brief, say, show_section, show_table
from .run import VERDICTS

OUTCOMES = {
    PASSED: "converged",
    NOT_PASSED: "not converged",
    WAITING: "pending",
    BAD_INPUT: "not started",
}
_SHOWN = 10


def status_of_entry(entry: Entry) -> int:
    return BAD_INPUT if entry.result is None else status_of(entry.result)


class Totals:
    def __init__(self) -> None:
        self.jobs: Counter[int] = Counter()
        """By the exit status that each would have had alone."""
        self.kept = self.replaced = self.unclaimed = 0
        self._tokens = self._effects = 0
        self._statuses: dict[tuple[int, str], Counter[str]] = {}
        self._causes: dict[tuple[int, str], Counter[str]] = {}
        self._unmeasured: set[int] = set()
        self._errors: list[tuple[int, str]] = []

    def add(self, entry: Entry) -> None:
        self.jobs[status_of_entry(entry)] += 1
        if entry.result is not None:
            self._add_result(entry.result)
        why = entry.error if entry.result is None else entry.result.error
        if why:
            self._errors = sorted([*self._errors, (entry.line, one_line(str(why), 300))])[:_SHOWN]

    def _add_result(self, result: InvariantResult) -> None:
        self._tokens += result.usage.total_tokens
        self._effects += bool(result.effect_failures)
        own = len(result.claims) - len(result.new_handlers)
        for index, claim in enumerate(result.claims):
            # Each run may admit rules of its own, and a row for each would have no bound.
            key = (claim.line, claim.name) if index < own else (0, "(rules admitted in a run)")
            self._statuses.setdefault(key, Counter())[claim.status] += 1
            self._causes.setdefault(key, Counter()).update([claim.cause] if claim.cause else [])
            if claim.basis == "agent" and index < own:
                self._unmeasured.add(claim.line)

    @property
    def status(self) -> int:
        return next((s for s in (BAD_INPUT, NOT_PASSED, WAITING) if self.jobs[s]), PASSED)

    def outcomes(self) -> str:
        found = [f"{self.jobs[s]} {word}" for s, word in OUTCOMES.items() if self.jobs[s]]
        return ", ".join(found)

    def as_data(self) -> dict[str, Any]:
        return {
            "jobs": self.jobs.total(),
            **{word.replace(" ", "_"): self.jobs[status] for status, word in OUTCOMES.items()},
            "with_effect_failures": self._effects,
            "finished_before": self.kept,
            "changed": self.replaced,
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
        style = VERDICTS.get(self.status, VERDICTS[NOT_PASSED])[1]
        say(console, f"{count(self.jobs.total(), 'job')}: {self.outcomes()}{tokens}.", style)

    def _notes(self) -> list[str]:
        notes = {
            "jobs kept from converging by a guarded effect": self._effects,
            "jobs that were finished before, and not run again": self.kept,
            "jobs that had changed, whose earlier results are in the .old file": self.replaced,
            "results of other jobs, left in the file and not counted": self.unclaimed,
            "lines that rest on the agent's word alone": ", ".join(
                map(str, sorted(self._unmeasured))
            ),
        }
        return [f"{what}: {value}" for what, value in notes.items() if value]


def _row(claim: dict[str, Any]) -> list[Cell]:
    causes = ", ".join(f"{number} {cause}" for cause, number in claim["causes"].items())
    numbers = [str(claim[status]) for status in ClaimStatus]
    return [str(claim["line"] or ""), claim["claim"], *numbers, (causes, "red")]


@contextlib.contextmanager
def show_bar(console: Console, jobs: Path, totals: Totals) -> Iterator[Callable[[Entry], None]]:
    """A function to call with each entry that was added to `totals`."""
    if not console.is_interactive:
        yield lambda entry: say(console, _progress_line(entry))
        return
    # A pipe cannot be counted without using it up.
    total = sum(1 for _ in read_lines(jobs)) if jobs != STDIN and jobs.is_file() else None
    outcomes = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), outcomes)
    with Progress(*columns, console=console) as bar:
        task = bar.add_task("", total=total)
        yield lambda _: bar.update(task, advance=1, description=totals.outcomes())
    console.print()


def _progress_line(entry: Entry) -> str:
    name = f"line {entry.line}" if entry.id is None else f"job {brief(entry.id)}"
    return f"{name}: {OUTCOMES[status_of_entry(entry)]}"
