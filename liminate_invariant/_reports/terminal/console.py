"""Printing that keeps other people's text as text."""

import json
import sys
from collections.abc import Sequence
from typing import Any, TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..._support.text import inert, no_ci_commands, no_ci_commands_in_json

_NARROW = 60
_LEAST_WIDTH = 20

TableCell = str | tuple[str, str]
"""Text, or text and its style."""


def console_for(stream: TextIO) -> Console:
    return Console(file=stream, markup=False, emoji=False, highlight=False)


def plain(text: str, console: Console, style: str = "") -> Text:
    """The text with everything that a terminal or CI would act on, or cannot show, spelled out."""
    # Before layout, so that columns are measured on what is really printed.
    shown = inert(text).encode(console.encoding, "backslashreplace").decode(console.encoding)
    return Text(no_ci_commands(shown), style=style, overflow="fold")


def say(console: Console, text: str, style: str = "", *, indent: int = 0, label: str = "") -> None:
    """Print text. Indent what others wrote, so that it cannot pass for a line of ours.

    `label` stands in the indent of the first line. Only a terminal gets long lines wrapped.
    """
    body = plain(text, console, style)
    width = max(console.width - indent, _LEAST_WIDTH)
    for line in body.wrap(console, width) if console.is_terminal else body.split():
        line.rstrip()
        console.print(plain(label.ljust(indent), console, style) + line, soft_wrap=True)
        label = ""


def warn(message: str) -> None:
    say(console_for(sys.stderr), f"warning: {message}", "yellow")


def show_section(console: Console, heading: str, items: list[str]) -> None:
    if items:
        console.print()
        say(console, heading, "bold")
    for item in items:
        say(console, item, indent=2)


def show_table(
    console: Console, headings: Sequence[str], rows: Sequence[Sequence[TableCell]]
) -> None:
    """Print rows as a table or, where that would not fit, one below the other."""
    if console.width < _NARROW:
        for row in rows:
            for position, (heading, cell) in enumerate(zip(headings, row, strict=True)):
                text, style = _styled(cell)
                if text:
                    say(console, f"{heading}: {text}", style, indent=2 if position else 0)
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(plain(text, console, style) for text, style in map(_styled, row)))
    console.print(table)


def _styled(cell: TableCell) -> tuple[str, str]:
    return (cell, "") if isinstance(cell, str) else cell


def as_json(data: Any) -> str:
    # ASCII only: valid in any encoding, and without anything for a terminal to act on.
    text = json.dumps(data, indent=2, ensure_ascii=True, allow_nan=False)
    return no_ci_commands_in_json(text) + "\n"
