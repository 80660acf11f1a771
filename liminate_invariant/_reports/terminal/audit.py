"""An audit's sum by rule."""

from rich.console import Console

from ..._support.text import inert_line
from ..audit import AuditSum, audit_sections
from .console import say

_STYLES = {"good": "green", "bad": "red", "open": "yellow"}
_EXAMPLES = 3


def show_audit(console: Console, total: AuditSum) -> None:
    for section in audit_sections(total, _EXAMPLES):
        say(console, section.title, "bold")
        for note in section.notes:
            words = ": ".join(filter(None, [note.label, note.subject, note.text]))
            say(console, inert_line(" ".join(words.split())), indent=2)
            if note.detail:
                say(console, note.detail, "dim", indent=4)
        console.print()
    verdict = total.verdict
    say(console, f"{verdict.title}. {verdict.summary}", _STYLES[verdict.tone])
