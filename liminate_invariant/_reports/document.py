"""What a report says, in no format. A field marked "ours" never holds other people's text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from .._support.text import inert_line

if TYPE_CHECKING:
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
    """Ours. Only a section that holds nothing but a diff goes without one."""
    notes: Sequence[Note]
    tone: Tone = "none"
    left_out: int = 0
    """How many more notes there would be."""
    is_whole: bool = False
    """Whether the reader must see all of it, however long it is."""


@dataclass(frozen=True)
class TableCell:
    text: str
    tone: Tone = "none"
    aside: str = ""
    """A few words that belong beside the text, such as a share."""
    below: str = ""
    """A second line, such as an interval."""


@dataclass(frozen=True)
class Table:
    title: str
    """Ours. It may be empty."""
    headings: Sequence[str]
    """Ours."""
    rows: Sequence[Sequence[TableCell]]
    legend: str = ""
    """Ours."""
    findings: Sequence[TableCell] = ()
    """Sentences that say what the figures mean."""
    subject: str = ""
    """A name that follows the title."""
    left_out: int = 0
    """How many more rows there would be."""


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
    place: str
    """Ours. Where the claim is from, such as "line 3" or "output"."""
    name: str
    owners: Sequence[str]
    basis: str
    """Ours."""
    cells: Sequence[Cell]
    outcome: Cell
    passes: str
    """Ours. How many samples passed, as in "2/3". It may be empty."""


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
    effect: str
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
    lead: str | None = None
    """What precedes the summary when the verdict is one line, if not the title and a colon."""

    @property
    def line(self) -> str:
        """Empty if there is nothing to sum up."""
        if not self.summary:
            return ""
        lead = f"{self.title}:" if self.lead is None else self.lead
        return f"{lead} {self.summary}".lstrip()


@dataclass(frozen=True)
class CoveragePart:
    verdict: Headline
    modes: Sequence[str]
    matrices: Sequence[Matrix]
    sections: Sequence[Section]
    drawing: "Drawing | None"
    excerpt: "Drawing | None"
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
    kind: str
    """Ours. The command whose subject this is, such as "verify"."""
    verdict: Headline
    facts: Sequence[Note] = ()
    cases: Sequence[JUnitCase] = ()
    run: RunPart | None = None
    coverage: CoveragePart | None = None
    seconds: float | None = None
    tables: Sequence[Table] = ()
    sections: Sequence[Section] = ()
    closing: str = ""
    """The last line, which says what to do next. It is not escaped, so it must be our own text."""


_MOST_LINES = 20


def first_line(note: Note) -> str:
    parts = (note.label, inert_line(note.subject), note.text)
    return ": ".join(part for part in parts if part)


def as_lines(section: Section, most: int | None = None) -> list[str]:
    """Plain text for each of its first notes, and a count of the rest."""
    shown = section.notes if section.is_whole else section.notes[:most]
    texts = [_note_text(note, is_whole=section.is_whole) for note in shown]
    more = len(section.notes) - len(shown) + section.left_out
    if more:
        texts.append(f"... and {more:,} more.")
    return texts


def _note_text(note: Note, *, is_whole: bool) -> str:
    detail = note.detail.split("\n") if note.detail else []
    if note.is_diff and len(detail) > _MOST_LINES and not is_whole:
        detail[_MOST_LINES:] = [f"... and {len(detail) - _MOST_LINES:,} more lines."]
    lines = [*map(inert_line, note.points), *detail]
    head = first_line(note)
    if head:
        return "\n  ".join([head, *lines])
    return "\n".join(lines)


def non_empty(*sections: Section) -> list[Section]:
    return [section for section in sections if section.notes]
