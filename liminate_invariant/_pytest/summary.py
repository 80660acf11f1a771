"""The plugin's output, as text on which no terminal acts."""

import io
import shutil

from rich.console import Console

from .._cli.matrix import show_coverage
from .._cli.terminal import one_line, plain, show_section
from .._coverage.tracker import CoverageTracker

_LONGEST_LINE = 600


def render(tracker: CoverageTracker) -> str:
    text = io.StringIO()
    console = _console(text)
    show_coverage(console, tracker.report(), tracker.suggestions())
    drift = [
        f"{d.invariant_id} {d.mode}/{d.condition} ({d.reason}) in {d.witness_id}"
        for d in tracker.drift
    ]
    heading = "Seen, although the graph declares it unreachable"
    show_section(console, heading, [one_line(line, _LONGEST_LINE) for line in drift])
    return text.getvalue()


def inert(text: str) -> str:
    return plain(text, _console(io.StringIO())).plain


def _console(file: io.StringIO) -> Console:
    return Console(
        file=file,
        width=shutil.get_terminal_size().columns,
        force_terminal=False,
        force_jupyter=False,
        color_system=None,
        markup=False,
        emoji=False,
        highlight=False,
    )
