"""What a report says, in no format. A field marked "ours" never holds other people's text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .._support.text import inert_line
from .graph import Drawing

Tone = Literal["good", "bad", "flaky", "open", "none"]


@dataclass(frozen=True)
class Note:
    label: str
    """Ours."""
    subject: str = ""
    text: str = ""
    detail: str = ""
    """Text whose lines matter, such as a rule or a probe's output."""
    is_diff: bool = False
    points: tuple[str, ...] = ()
    """Sentences to list before the detail."""


@dataclass(frozen=True)
class Section:
    title: str
    """Ours."""
    notes: Sequence[Note]
    tone: Tone = "none"
    left_out: int = 0
    """How many more notes there would be."""
    is_whole: bool = False
    """Whether the reader must see all of it, however long it is."""


@dataclass(frozen=True)
class Cell:
    word: str
    """Ours."""
    tone: Tone
    marks: Sequence[bool] = ()
    hint: str = ""


@dataclass(frozen=True)
class ClaimRow:
    line: int
    """0 for a claim that is not in the contract's text."""
    name: str
    owners: Sequence[str]
    basis: str
    """Ours."""
    cells: Sequence[Cell]
    outcome: Cell


@dataclass(frozen=True)
class ValueChange:
    name: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class AnswerChanges:
    cycle: int
    changes: Sequence[ValueChange]
    asked: Sequence[str]


@dataclass(frozen=True)
class RunPart:
    cycles: Sequence[int]
    claims: Sequence[ClaimRow]
    answers: Sequence[AnswerChanges]
    problems: Sequence[Section]
    findings: Sequence[Section]
    background: Sequence[Section]


@dataclass(frozen=True)
class Matrix:
    name: str
    rule: str
    state: Cell
    rows: Sequence[tuple[str, Sequence[Cell]]]
    """Each condition, with a cell for each mode."""


@dataclass(frozen=True)
class Headline:
    """All of it is ours."""

    tone: Tone
    title: str
    summary: str


@dataclass(frozen=True)
class CoveragePart:
    verdict: Headline
    modes: Sequence[str]
    matrices: Sequence[Matrix]
    sections: Sequence[Section]
    drawing: Drawing | None
    excerpt: Drawing | None
    """Of a large graph, only a shortest path to each check that is not covered."""
    limitations: Sequence[str]


@dataclass(frozen=True)
class JUnitCase:
    """One line in a CI system's list of tests."""

    group: str
    name: str
    outcome: Literal["pass", "failure", "error", "skipped"]
    kind: str = ""
    message: str = ""
    output: str = ""
    """What to say of it, whatever its outcome."""


@dataclass(frozen=True)
class Document:
    kind: Literal["run", "verify", "coverage", "audit", "learn"]
    verdict: Headline
    facts: Sequence[Note]
    cases: Sequence[JUnitCase]
    run: RunPart | None = None
    coverage: CoveragePart | None = None
    seconds: float | None = None
    sections: Sequence[Section] = ()
    closing: str = ""
    """The last line, which says what to do next. It is not escaped, so it must be our own text."""


_MOST_LINES = 20


def as_lines(section: Section, most: int) -> list[str]:
    """Plain text for each of its first notes, and a count of the rest."""
    texts = []
    if section.is_whole:
        most = len(section.notes)
    for note in section.notes[:most]:
        lines = note.detail.split("\n") if note.detail else []
        if note.is_diff and len(lines) > _MOST_LINES and not section.is_whole:
            lines[_MOST_LINES:] = [f"... and {len(lines) - _MOST_LINES:,} more lines."]
        lines = [*map(inert_line, note.points), *lines]
        head = ": ".join(filter(None, [note.label, note.subject, note.text]))
        texts.append("\n  ".join([head, *lines]) if head else "\n".join(lines))
    more = len(section.notes[most:]) + section.left_out
    return [*texts, f"... and {more:,} more."] if more else texts


def non_empty(*sections: Section) -> list[Section]:
    return [section for section in sections if section.notes]
