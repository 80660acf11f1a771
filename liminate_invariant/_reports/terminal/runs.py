"""Many runs on a terminal: a list of them, and their statistics."""

import re
from collections.abc import Sequence
from typing import Any

from rich.console import Console

from ..._models.result import InvariantResult, began, standing_of
from ..._support.text import one_line
from ..runs.page import when_of, why_not
from ..runs.tables import Figure, headline, tables
from .change import show_change
from .console import TableCell, say, show_table
from .run import show_result, show_verdict

_MOST_ROWS = 20
_STYLES = {"good": "green", "bad": "red", "flaky": "magenta", "open": "yellow", "none": ""}
_STANDINGS = {"converged": "green", "not converged": "red"}


def summary_of(result: InvariantResult) -> dict[str, Any]:
    return {
        "run_id": result.run_id,
        "started_at": result.started_at and began(result).isoformat(),
        "run_date": result.run_date.isoformat(),
        "status": standing_of(result),
        "cycles": result.total_cycles,
        "tokens": result.usage.total_tokens,
        "duration": result.duration,
        "tags": result.tags,
        "why": why_not(result) or None,
    }


def list_row(result: InvariantResult) -> list[TableCell]:
    standing = standing_of(result)
    return [
        result.run_id,
        when_of(result),
        (standing, _STANDINGS.get(standing, "yellow")),
        str(result.total_cycles),
        tags_of(result),
        one_line(why_not(result), 60),
    ]


def tags_of(result: InvariantResult) -> str:
    return " ".join(one_line(f"{name}={value}", 60) for name, value in result.tags.items())


def show_list(console: Console, rows: Sequence[Sequence[TableCell]]) -> None:
    if not console.is_terminal:  # An id that is folded cannot be searched for, or copied.
        console.width = 1_000
    show_table(console, ("Run", "Started (UTC)", "Status", "Cycles", "Tags", "Why"), rows)


def show_run(console: Console, result: InvariantResult) -> None:
    took = "" if result.duration is None else f" UTC, {result.duration:,.1f} s"
    say(console, f"Run {one_line(result.run_id)} ({when_of(result)}{took})", "bold")
    for label, text in ("Tags", tags_of(result)), ("Goal", one_line(result.goal or "", 300)):
        if text:
            say(console, f"{label}: {text}")
    if not result.finished:
        say(console, "It is under way, or was interrupted.", "yellow")
    console.print()
    if result.change:
        show_change(console, result)
    else:
        show_result(console, result)
        show_verdict(console, result)


def show_stats(console: Console, data: dict[str, Any]) -> None:
    head = headline(data)
    say(console, head.title, "bold")
    say(console, head.summary)
    for table in tables(data):
        console.print()
        say(console, table.title, "bold")
        rows = [[_cell(figure) for figure in row] for row in table.rows[:_MOST_ROWS]]
        show_table(console, table.headings, rows)
        if rest := len(table.rows[_MOST_ROWS:]):
            say(console, f"... and {rest:,} more, which --json lists.")
        for finding in table.findings:
            aside = f" ({finding.aside})" if finding.aside else ""
            say(console, finding.text + aside, _STYLES[finding.tone], indent=2)
        if table.legend:
            say(console, table.legend, "dim")


def _cell(figure: Figure) -> TableCell:
    aside = figure.aside
    aside = f" ({aside})" if re.fullmatch(r"[\d.]+%", aside) else aside and f"\n{aside}"
    return figure.text + aside, _STYLES[figure.tone]
