"""The result of `verify` on a terminal."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console

from ..._models.events import Event, ProbeSampled
from ..._models.result import InvariantResult, JudgedChange
from ..document import as_lines
from ..run import describe_run
from .console import say, show_section, show_table

_COLOURS = {"good": "green", "bad": "red", "flaky": "yellow", "open": "blue", "none": ""}
_MOST_NOTES = 20


def show_change(console: Console, result: InvariantResult) -> None:
    report = describe_run(result)
    assert report.run is not None
    rows = [
        (str(row.line or ""), row.name, (row.outcome.word, _COLOURS[row.outcome.tone]))
        for row in report.run.claims
    ]
    show_table(console, ("Line", "Claim", "Verdict"), rows)
    for section in [*report.run.background, *report.run.problems, *report.run.findings]:
        show_section(console, section.title, as_lines(section, _MOST_NOTES))
    console.print()
    verdict = report.verdict
    say(console, f"{verdict.title}: {verdict.summary}", f"bold {_COLOURS[verdict.tone]}")


@contextlib.contextmanager
def show_measuring(console: Console, change: JudgedChange) -> Iterator[Callable[[Event], None]]:
    """A function to give each event to."""

    def show(event: Event) -> None:
        if isinstance(event, ProbeSampled) and event.call == 1:
            say(console, f"measured {event.probe}", indent=2)

    say(console, f"Judging the change since {change.chosen} ({change.base[:12]})", "bold")
    status = console.status("measuring", spinner="line")
    with status if console.is_interactive else contextlib.nullcontext():
        yield show
    console.print()
