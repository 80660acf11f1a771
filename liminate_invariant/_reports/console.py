"""Printing that keeps other people's text as text."""

import json
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.text import Text

from .._support.text import inert, no_ci_commands, no_ci_commands_in_json

_NARROW = 60
_LEAST_WIDTH = 20
_GUTTER = "  "


class Styled(NamedTuple):
    text: str
    style: str = ""


def console_for(stream: TextIO) -> Console:
    return Console(file=stream, markup=False, emoji=False, highlight=False)


def printable(text: str, console: Console) -> str:
    """The text with everything that a terminal or CI would act on, or cannot show, spelled out."""
    encoding = console.encoding
    return no_ci_commands(inert(text).encode(encoding, "backslashreplace").decode(encoding))


def say(console: Console, text: str, style: str = "", *, indent: int = 0, label: str = "") -> None:
    """Print text. Indent what others wrote, so that it cannot pass for a line of ours.

    `label` stands in the indent of the first line. Only a terminal gets long lines wrapped.
    """
    shown = printable(text, console).removesuffix("\n")
    if console.is_terminal:
        lines = _wrapped(console, shown, max(console.width - indent, _LEAST_WIDTH))
    else:
        lines = shown.split("\n")
    margin = printable(label, console).ljust(indent)
    segments = []
    for line in lines:
        segments += [_segment(console, margin + line.rstrip(), style), Segment.line()]
        margin = " " * indent
    console.print(Segments(segments), crop=False)


def warn(message: str) -> None:
    say(console_for(sys.stderr), f"warning: {message}", "yellow")


def show_table(console: Console, headings: Sequence[str], rows: Sequence[Sequence[Styled]]) -> None:
    """Print rows as a table or, where that would not fit, one below the other.

    Rich's own table lays out every cell several times, which takes seconds for thousands of claims.
    """
    if console.width < _NARROW:
        _show_stacked(console, headings, rows)
        return
    # Spelled out before the layout, so that columns are measured on what is really printed.
    shown = [[Styled(heading, "bold") for heading in headings]]
    for row in rows:
        shown.append([Styled(printable(cell.text, console), cell.style) for cell in row])
    gutters = len(_GUTTER) * (len(headings) - 1)
    widths = _column_widths(shown, console.width - gutters)
    dash = "-" if console.options.ascii_only else "─"
    segments = _row_segments(console, shown[0], widths)
    segments += [Segment(dash * (sum(widths) + gutters)), Segment.line()]
    for row in shown[1:]:
        segments += _row_segments(console, row, widths)
    console.print(Segments(segments), crop=False)


def _show_stacked(
    console: Console, headings: Sequence[str], rows: Sequence[Sequence[Styled]]
) -> None:
    for row in rows:
        indent = 0
        for heading, cell in zip(headings, row, strict=True):
            if cell.text:
                say(console, f"{heading}: {cell.text}", cell.style, indent=indent)
            indent = 2


def _column_widths(rows: Sequence[Sequence[Styled]], room: int) -> list[int]:
    """Each column is as wide as its text. The widest give way until all fit."""
    widths = []
    for column in zip(*rows, strict=True):
        lines = "\n".join(cell.text for cell in column).split("\n")
        widths.append(min(max(map(cell_len, lines)), room))
    while sum(widths) > room:
        widths[widths.index(max(widths))] -= 1
    return widths


def _row_segments(console: Console, row: Sequence[Styled], widths: list[int]) -> list[Segment]:
    cells = [_wrapped(console, cell.text, width) for cell, width in zip(row, widths, strict=True)]
    segments = []
    for number in range(max(map(len, cells))):
        padding = ""
        for cell, lines, width in zip(row, cells, widths, strict=True):
            line = lines[number] if number < len(lines) else ""
            if line:
                segments += [Segment(padding), _segment(console, line, cell.style)]
                padding = ""
            padding += " " * (width - cell_len(line)) + _GUTTER
        segments.append(Segment.line())
    return segments


def _wrapped(console: Console, text: str, width: int) -> list[str]:
    lines = []
    for line in text.split("\n"):
        if cell_len(line) <= width:
            lines.append(line)
        else:
            parts = Text(line, overflow="fold").wrap(console, width)
            lines += [part.plain.rstrip() for part in parts]
    return lines


def _segment(console: Console, text: str, style: str) -> Segment:
    if not style:
        return Segment(text)
    return Segment(text, console.get_style(style))


def as_json(data: Any) -> str:
    # ASCII only: valid in any encoding, and without anything for a terminal to act on.
    text = json.dumps(data, indent=2, ensure_ascii=True, allow_nan=False)
    return no_ci_commands_in_json(text) + "\n"
