"""Writes a `Document` as an HTML page, as JUnit XML, or as Markdown for a pull request."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .._support.text import clip, inert, inert_line
from .document import (
    AnswerChanges,
    Cell,
    CoveragePart,
    Document,
    Note,
    RunPart,
    Section,
    Table,
    TableCell,
    ValueChange,
)


def to_html(report: Document) -> str:
    """One page that needs no network and no script."""
    return render("page.html", report=report)


def render(template: str, **values: object) -> str:
    import jinja2  # Only this format needs it.
    from markupsafe import Markup

    def shown(value: object) -> object:
        if isinstance(value, str) and not isinstance(value, Markup):
            return inert(value)
        return value

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return pages.get_template(template).render(values)


def to_junit(report: Document) -> str:
    outcomes = Counter(case.outcome for case in report.cases)
    totals = {
        "name": f"liminate-invariant {report.kind}",
        "tests": str(outcomes.total()),
        "failures": str(outcomes["failure"]),
        "errors": str(outcomes["error"]),
        "time": _seconds(report.seconds),
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, skipped=str(outcomes["skipped"]))
    # Claims are judged together. Many CI systems add up the cases' times, so each gets a share.
    share = _seconds((report.seconds or 0) / max(len(report.cases), 1))
    for case in report.cases:
        names = {"classname": inert_line(case.group), "name": inert_line(case.name)}
        element = SubElement(suite, "testcase", names, time=share)
        if case.outcome != "pass":
            message = inert(case.message)
            first_line = clip(message.partition("\n")[0])
            why = SubElement(element, case.outcome, type=inert_line(case.kind), message=first_line)
            why.text = message
        if case.output:
            SubElement(element, "system-out").text = inert(case.output)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _seconds(seconds: float | None) -> str:
    # Some CI systems refuse a report without times, and 0 is how JUnit says that there is none.
    return f"{seconds:.3f}" if seconds else "0"


_MAX_BYTES = 60_000  # GitHub takes 65,536 characters in a comment.
_CUT = "\n\n**Cut short to fit a comment. The HTML page has everything.**"
_MOST_ITEMS = 20
_MOST_MARKS = 30
_MARKS = {True: "●", False: "✕"}
_LONGEST = 1_000
# GitHub's parser gives up on code that is set off by very many backticks.
_LONG_RUN = re.compile("`{20,}")


def to_markdown(report: Document) -> str:
    """Other people's text stands only in code, since no escape stops a mention or a bare link."""
    kept = []
    size = 0
    for block in _blocks(report):
        size += len(block.encode()) + 1
        if size > _MAX_BYTES:
            kept.append(_CUT)
            break
        kept.append(block)
    if report.closing:
        kept.append(f"\n{report.closing}")
    return "\n".join(kept) + "\n"


def _blocks(report: Document) -> Iterator[str]:
    """Pieces after any of which the text may end."""
    yield f"## {report.verdict.title}\n\n{report.verdict.summary}\n"
    yield from map(_note, report.facts)
    for table in report.tables:
        yield from _table(table)
    yield from _sections(report.sections)
    if report.run:
        yield from _run(report.run)
    coverage = report.coverage
    if coverage:
        if report.run:
            yield f"\n## Coverage: {coverage.verdict.title.lower()}\n\n{coverage.verdict.summary}"
        yield from _coverage(coverage)


def _table(table: Table) -> Iterator[str]:
    if table.title:
        yield f"\n### {table.title} {_code(table.subject)}".rstrip()
    yield _head(table.headings)
    for row in table.rows:
        yield _row(map(_table_cell, row))
    yield ""
    findings = [f"- {_table_cell(finding)}" for finding in table.findings]
    yield from _some(findings, left_out=table.left_out)
    if table.legend:
        yield f"\n{table.legend}"


def _table_cell(cell: TableCell) -> str:
    return " ".join(_code(text) for text in (cell.text, cell.aside, cell.below) if text)


def _run(run: RunPart) -> Iterator[str]:
    yield _head(["Line", "Claim", "Outcome", "Basis", *(f"Cycle {cycle}" for cycle in run.cycles)])
    for claim in run.claims:
        name = _code(claim.name) + _listed(" owned by", claim.owners)
        cells = map(_cell, claim.cells)
        yield _row([str(claim.line or ""), name, _cell(claim.outcome), claim.basis, *cells])
    if run.cycles:
        yield "\n● is a sample that passed, and ✕ one that failed."
    yield from _sections([*run.problems, *run.findings])
    if run.answers:
        yield "\n### What changed between answers\n"
    for number, answer in enumerate(run.answers):
        yield from _answer(answer, first=not number)
    yield from _sections(run.background)


def _answer(answer: AnswerChanges, *, first: bool) -> Iterator[str]:
    line = f"- **Cycle {answer.cycle}**{_listed(', asked', answer.asked)}"
    if not answer.changes:
        line += ": no values" if first else ": no change"
    yield line
    yield from _some([f"  - {_change(change)}" for change in answer.changes], "  ")


def _change(change: ValueChange) -> str:
    text = f"{_code(change.name)}: "
    if change.before is not None:
        text += f"{_code(change.before)} → "
    if change.after is None:
        return text + "left out"
    return text + _code(change.after)


def _coverage(coverage: CoveragePart) -> Iterator[str]:
    yield from _sections(coverage.sections)
    for matrix in coverage.matrices:
        yield f"\n### {_code(matrix.name)}: {matrix.state.word}\n\n{_code(matrix.rule)}"
        if matrix.rows:
            yield _head(["Condition", *coverage.modes])
        for condition, cells in matrix.rows:
            yield _row([condition, *map(_cell, cells)])
    yield "\nA gap was never checked. A dash cannot happen in this graph."


def _sections(sections: Iterable[Section]) -> Iterator[str]:
    for section in sections:
        yield f"\n### {section.title}\n"
        if section.is_whole:
            for note in section.notes:
                yield _note(note, _MAX_BYTES)
        else:
            yield from _some([_note(note) for note in section.notes], left_out=section.left_out)


def _some(items: Sequence[str], indent: str = "", left_out: int = 0) -> Iterator[str]:
    yield from items[:_MOST_ITEMS]
    more = len(items[_MOST_ITEMS:]) + left_out
    if left_out:
        yield f"{indent}- and {more:,} more"
    elif more:
        yield f"{indent}- and {more:,} more, on the HTML page"


def _note(note: Note, longest: int = 4 * _LONGEST) -> str:
    parts = []
    if note.label:
        parts.append(f"**{note.label}**")
    parts += [_code(text) for text in (note.subject, note.text) if text]
    line = "- " + " ".join(parts)
    for point in note.points:
        line += f"\n  - {_code(point)}"
    if not note.detail:
        return line
    detail = clip(_tamed(inert(note.detail)), longest)
    fence = _ticks(detail, 3)
    opening = f"{fence}diff" if note.is_diff else fence
    if parts or note.points:
        line += "\n  "
    return "\n  ".join([line + opening, *detail.split("\n"), fence])


def _cell(cell: Cell) -> str:
    marks = "".join(_MARKS[passed] for passed in cell.marks)
    if len(marks) > _MOST_MARKS:
        marks = f"{sum(cell.marks)} ● {cell.marks.count(False)} ✕"
    word = cell.word if cell.tone in ("good", "none") else f"**{cell.word}**"
    return f"{marks} {word}".strip()


def _head(headings: Sequence[str]) -> str:
    return f"\n{_row(headings)}\n{_row(['---'] * len(headings))}"


def _row(cells: Iterable[str]) -> str:
    # A table is split at its pipes before any code is read.
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _listed(lead: str, names: Sequence[str]) -> str:
    if not names:
        return ""
    return f"{lead} {', '.join(map(_code, names))}"


def _code(text: str) -> str:
    if not text:
        return ""
    line = clip(_tamed(inert_line(text)), _LONGEST)
    ticks = _ticks(line, 1)
    if line[0] in "` " or line[-1] in "` ":  # Markdown takes one space off each end.
        line = f" {line} "
    return f"{ticks}{line}{ticks}"


def _tamed(text: str) -> str:
    return _LONG_RUN.sub(lambda run: "\\x60" * len(run[0]), text)


def _ticks(text: str, least: int) -> str:
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(least, longest_run + 1)
