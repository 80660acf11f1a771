"""Writes a `Document` on a terminal. The verdict comes last, where the reader is looking."""

from collections.abc import Sequence

from rich.console import Console

from .._support.text import inert_line, one_line
from .console import Styled, say, show_table
from .document import (
    Cell,
    CoveragePart,
    Document,
    Headline,
    Matrix,
    Note,
    RunPart,
    Section,
    Table,
    TableCell,
    as_lines,
    first_line,
)

COLOURS = {"good": "green", "bad": "red", "flaky": "yellow", "open": "blue", "none": ""}
_MOST_FINDINGS = 10
_LONGEST_FACT = 300


def show(console: Console, report: Document) -> None:
    writer = _TerminalWriter(console)
    writer.facts(report.facts)
    for table in report.tables:
        writer.table(table)
    writer.sections(report.sections)
    if report.run:
        writer.run(report.run)
    if report.coverage:
        writer.coverage(report.coverage)
        if report.kind != "coverage":
            writer.verdict(report.coverage.verdict)
    writer.verdict(report.verdict)
    if report.closing:
        # It is there to be copied, so it is not wrapped.
        console.print(report.closing, soft_wrap=True)


class _TerminalWriter:
    """Prints a document's parts, with a blank line between them."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._has_printed = False

    def facts(self, facts: Sequence[Note]) -> None:
        if facts:
            self._begin()
        for fact in facts:
            say(self._console, one_line(first_line(fact), _LONGEST_FACT))

    def table(self, table: Table) -> None:
        self._begin(inert_line(f"{table.title} {table.subject}".strip()))
        rows = [list(map(_table_cell, row)) for row in table.rows]
        show_table(self._console, table.headings, rows)
        if table.left_out:
            say(self._console, f"... and {table.left_out:,} more.")
        for finding in table.findings:
            say(self._console, *_table_cell(finding), indent=2)
        if table.legend:
            say(self._console, table.legend, "dim")

    def sections(self, sections: Sequence[Section], most: int | None = None) -> None:
        for section in sections:
            self._begin(section.title)
            text = "\n".join(as_lines(section, most))
            if self._console.options.ascii_only:
                text = text.replace(" → ", " -> ")
            if section.title:
                say(self._console, text, indent=2)
            else:
                self._diff(text)

    def run(self, run: RunPart) -> None:
        has_passes = any(claim.passes for claim in run.claims)
        rows = []
        for claim in run.claims:
            outcome = Styled(claim.outcome.word, COLOURS[claim.outcome.tone])
            row = [Styled(str(claim.line or claim.place)), Styled(claim.name), outcome]
            if has_passes:
                row.append(Styled(claim.passes))
            rows.append(row)
        self._begin()
        if has_passes:
            show_table(self._console, ("Line", "Claim", "Status", "Passes"), rows)
        else:
            show_table(self._console, ("Line", "Claim", "Verdict"), rows)
        self.sections(run.problems)
        self.sections(run.findings, _MOST_FINDINGS)
        self.sections(run.background)

    def coverage(self, coverage: CoveragePart) -> None:
        for matrix in coverage.matrices:
            self._matrix(matrix, coverage.modes)
        self._begin()
        say(self._console, "GAP: never checked. -: cannot happen in this graph.", "dim")
        self.sections(coverage.sections)

    def verdict(self, verdict: Headline) -> None:
        if verdict.line:
            self._begin()
            say(self._console, verdict.line, f"bold {COLOURS[verdict.tone]}")

    def _diff(self, text: str) -> None:
        """It is not indented, so that it can be given to `patch`."""
        for line in text.split("\n"):
            style = COLOURS["good"] if line.startswith("+") else ""
            say(self._console, line, style)

    def _matrix(self, matrix: Matrix, modes: Sequence[str]) -> None:
        title = matrix.name
        # The name of a guard's rule already begins with its tool.
        if not title.startswith(f"{matrix.effect}: "):
            title += f" on {matrix.effect}"
        self._begin(inert_line(f"{title}: {matrix.state.word}"))
        rows = [[Styled(condition), *map(_matrix_cell, cells)] for condition, cells in matrix.rows]
        if rows:
            show_table(self._console, ("Condition", *modes), rows)

    def _begin(self, title: str = "") -> None:
        if self._has_printed:
            self._console.print()
        self._has_printed = True
        if title:
            say(self._console, title, "bold")


def _table_cell(cell: TableCell) -> Styled:
    text = cell.text
    if cell.aside:
        text += f" ({cell.aside})"
    if cell.below:
        text += f"\n{cell.below}"
    return Styled(text, COLOURS[cell.tone])


def _matrix_cell(cell: Cell) -> Styled:
    if cell.tone == "none":
        return Styled("-", "dim")
    if cell.tone == "good":
        return Styled(cell.word, COLOURS["good"])
    # In capitals, so that it stands out without colour.
    return Styled(cell.word.upper(), COLOURS[cell.tone])
