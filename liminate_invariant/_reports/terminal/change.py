"""The result of `verify` on a terminal."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console

from ..._models.events import Event, ProbeSampled
from ..._models.result import InvariantResult, JudgedChange
from ..run import describe_run
from .activity import show_activity
from .console import say, show_table
from .document import COLOURS, show_ending, show_sections


def show_change(console: Console, result: InvariantResult) -> None:
    report = describe_run(result)
    show_sections(console, report.sections)
    if run := report.run:
        rows = [
            (str(row.line or ""), row.name, (row.outcome.word, COLOURS[row.outcome.tone]))
            for row in run.claims
        ]
        show_table(console, ("Line", "Claim", "Verdict"), rows)
        show_sections(console, [*run.background, *run.problems, *run.findings])
    show_ending(console, report)


@contextlib.contextmanager
def show_measuring(console: Console, change: JudgedChange) -> Iterator[Callable[[Event], None]]:
    """A function to give each event to."""

    def show(event: Event) -> None:
        if isinstance(event, ProbeSampled) and event.call == 1:
            say(console, f"measured {event.probe}", indent=2)

    say(console, f"Judging the change since {change.chosen} ({change.base[:12]})", "bold")
    with show_activity(console, "measuring"):
        yield show
