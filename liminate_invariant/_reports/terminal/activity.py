"""Shows what is going on while a run is slow, and how long the run has taken."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from ..._support.progress import LISTENER
from ..._support.text import one_line
from .console import plain, say


@contextlib.contextmanager
def show_activity(console: Console, first: str) -> Iterator[Callable[[str], None]]:
    """Shows what probes announce. It gives a function that sets the text of a terminal's spinner.

    Start the run inside it, since a task keeps the listener that was set when it began.
    """
    started = time.monotonic()
    text = TextColumn("{task.description}", markup=False)
    spinner = Progress(
        SpinnerColumn("line"), TimeElapsedColumn(), text, console=console, transient=True
    )
    task = spinner.add_task(first, total=None)

    def spin(activity: str) -> None:
        spinner.update(task, description=plain(one_line(activity), console).plain)

    def write(activity: str) -> None:
        say(console, f"[{time.monotonic() - started:.0f} s] {one_line(activity)}", indent=2)

    token = LISTENER.set(spin if console.is_interactive else write)
    try:
        with spinner if console.is_interactive else contextlib.nullcontext():
            yield spin
    finally:
        LISTENER.reset(token)
    console.print()
