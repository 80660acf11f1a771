"""A document's tables, in each writer."""

import io

import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from liminate_invariant._reports import terminal
from liminate_invariant._reports.console import console_for
from liminate_invariant._reports.document import Document, Headline, Table, TableCell
from liminate_invariant._reports.writers import to_html, to_markdown


def document_of(*rows, **parts):
    cells = [list(map(TableCell, row)) for row in rows]
    table = Table("Figures", ("Name", "Runs"), cells, **parts)
    return Document("runs", Headline("none", "Runs", ""), tables=[table])


def on_a_terminal(document, width=80):
    out = io.StringIO()
    console = console_for(out)
    console.width = width
    terminal.show(console, document)
    return out.getvalue()


def as_rendered_markdown(document):
    return MarkdownIt().enable("table").render(to_markdown(document))


def test_columns_line_up_whatever_the_width_of_their_characters():
    assert on_a_terminal(document_of(("東京都", "1"), ("a", "22"))).splitlines() == [
        "Figures",
        "Name    Runs",
        "────────────",
        "東京都  1",
        "a       22",
    ]


def test_a_long_cell_is_folded_and_loses_nothing():
    shown = on_a_terminal(document_of(("x" * 200, "7")), width=60)
    assert max(map(cell_len, shown.splitlines())) == 60
    assert (shown.count("x"), shown.count("7")) == (200, 1)


@pytest.mark.parametrize("write", [on_a_terminal, to_html, as_rendered_markdown])
def test_others_text_stays_text(write):
    text = "<img>|\x1b[2J"
    shown = write(document_of((text, text), subject=text, findings=[TableCell(text)]))
    assert "\x1b" not in shown
    assert shown.count("|\\x1b[2J") == 4
    assert write is on_a_terminal or "<img" not in shown
