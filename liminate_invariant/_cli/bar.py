"""Shows a batch's progress: a bar on a terminal, and elsewhere a line for each job."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from .entries import Entry
from .files import STDIN
from .lines import read_lines
from .terminal import brief, say
from .totals import OUTCOMES, Totals, status_of_entry


@contextlib.contextmanager
def show_bar(console: Console, jobs: Path, totals: Totals) -> Iterator[Callable[[Entry], None]]:
    """A function to call with each entry that was added to `totals`."""
    if not console.is_interactive:
        yield lambda entry: say(console, _line(entry))
        return
    # A pipe cannot be counted without using it up.
    total = sum(1 for _ in read_lines(jobs)) if jobs != STDIN and jobs.is_file() else None
    outcomes = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), outcomes)
    with Progress(*columns, console=console) as bar:
        task = bar.add_task("", total=total)
        yield lambda _: bar.update(task, advance=1, description=totals.outcomes())
    console.print()


def _line(entry: Entry) -> str:
    name = f"line {entry.line}" if entry.id is None else f"job {brief(entry.id)}"
    return f"{name}: {OUTCOMES[status_of_entry(entry)]}"
