"""Writes the parts of a `Document` on a terminal."""

from collections.abc import Iterable

from rich.console import Console

from ..document import Document, Section, as_lines
from .console import say, show_section

COLOURS = {"good": "green", "bad": "red", "flaky": "yellow", "open": "blue", "none": ""}
_MOST_NOTES = 20


def show_sections(console: Console, sections: Iterable[Section]) -> None:
    for section in sections:
        show_section(console, section.title, as_lines(section, _MOST_NOTES))


def show_ending(console: Console, report: Document) -> None:
    verdict = report.verdict
    console.print()
    say(console, f"{verdict.title}: {verdict.summary}", f"bold {COLOURS[verdict.tone]}")
    if report.closing:
        # It is there to be copied, so it is not wrapped.
        console.print(report.closing, soft_wrap=True)
