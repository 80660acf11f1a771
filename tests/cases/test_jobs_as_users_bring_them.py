"""A batch reads the same jobs from JSON Lines, a JSON list and CSV, or says why it cannot."""

import json
from textwrap import dedent

import pytest

JOBS = [
    {"id": "1", "goal": 'Refund "Zoë",\nin full.', "data": {"postcode": "01234"}},
    {"id": "2", "goal": "Refund; then close.", "data": {"postcode": "1e5"}},
]
GOALS = {
    "1": dedent("""\
        Refund "Zoë",
        in full.

        {"postcode": "01234"}"""),
    "2": 'Refund; then close.\n\n{"postcode": "1e5"}',
}
CSV = """\
id,goal,postcode
1,"Refund ""Zoë"",
in full.",01234
2,Refund; then close.,1e5
"""
FROM_A_SPREADSHEET = (
    "sep=;\r\n;;;\r\nID; Goal ;postcode;\r\n"
    '1;"Refund ""Zoë"",\r\nin full.";01234;\r\n;;;\r\n2;"Refund; then close.";1e5;\r\n'
)
FILES = {
    "a list on one line": json.dumps(JOBS).encode(),
    "an indented list": json.dumps(JOBS, indent=2).replace("\n", "\r\n").encode("utf-16"),
    "indented objects": "\n".join(json.dumps(job, indent=2) for job in JOBS).encode(),
    "CSV": CSV.encode(),
    "CSV from a spreadsheet": FROM_A_SPREADSHEET.encode("utf-8-sig"),
    "tabs": CSV.replace(",", "\t").replace('""\t', '"",').encode("utf-16"),
}


class Batch:
    def __init__(self, cli):
        self.cli = cli
        agent = cli.file("a.py", "def agent(task):\n    return {'refund': 1}\n") + ":agent"
        self.options = (cli.contract("require refund is 1"), "--agent", agent, "--out", "out")

    def __call__(self, name, content):
        return self.cli("batch", self.cli.file(name, content), *self.options, "--json")

    @property
    def lines(self):
        return [json.loads(line) for line in (self.cli.folder / "out").read_bytes().splitlines()]

    @property
    def goals(self):
        return {line["id"]: line["result"]["goal"] for line in self.lines if line["result"]}

    @property
    def errors(self):
        return {line["line"]: line["error"] for line in self.lines if line["error"]}


@pytest.fixture
def batch(cli):
    return Batch(cli)


@pytest.mark.parametrize("form", FILES)
def test_each_form_gives_the_same_jobs(batch, form):
    assert batch("jobs", FILES[form]).status == 0
    assert batch.goals == GOALS
    as_lines = "\n".join(map(json.dumps, JOBS)).encode()
    assert batch("jobs", as_lines).json["finished_before"] == 2


@pytest.mark.parametrize("form", ["a list on one line", "CSV"])
def test_standard_input(batch, form):
    assert batch.cli("batch", "-", *batch.options, input=FILES[form]).status == 0
    assert batch.goals == GOALS


def test_an_id_is_taken_once_on_one_line_too(batch):
    done = batch("jobs.json", b'[{"id": 1, "goal": "a"}, {"id": 1, "goal": "b"}]')
    assert (done.status, batch.goals) == (2, {1: "a"})
    assert batch.errors == {1: "Job 2 of this line: The id 1 is taken by line 1."}


def test_a_cell_may_hold_a_long_document(batch):
    document = "word " * 40_000 + "end"
    assert batch("jobs.csv", f"id,goal\n1,{document}\n".encode()).status == 0
    assert batch.goals == {"1": document}


def test_a_bad_row_stops_no_other(batch):
    rows = {
        b"1,,Refund, then close": "4 cells, and the header has 3",
        b"2": "1 cell, and the header has 3",
        b"3,note,Refund": "Column 2 holds",
        b"4,,caf\xe9": "not UTF-8",
        b",,Refund": 'no "id"',
        b"Total,,12": "a row of totals",
        b"6,,": 'no "goal"',
    }
    done = batch("jobs.csv", b"\n".join([b"id,,goal", b'0,,"two\nlines"', *rows, b"7,,Refund"]))
    assert (done.status, batch.goals) == (2, {"0": "two\nlines", "7": "Refund"})
    for number, said in enumerate(rows.values(), start=4):
        assert said in batch.errors[number]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("jobs.csv", b"Refunds in May\nid,goal\n1,a\n", "line 1, has no column named id"),
        ("jobs.csv", b"id,goal,Goal\n1,a,b\n", "2 columns are named"),
        ("jobs.csv", b'id,goal\n1,a\n2,"b\n3,c\n', "the row at line 3, is not CSV"),
        ("jobs.csv", b"id,goal\n", "holds no job"),
        ("jobs.xlsx", b"PK\x03\x04\x14\x00\x06\x00", "CSV UTF-8"),
        ("jobs.json", b'[{"id": 1, "goal": "a"},\n', "ends before its list"),
        ("jobs.json", b'[\n {"id": 1, "goal": "a"},\n {id: 2}\n]', "line 3: It is not JSON"),
        ("jobs.json", b'// May\n[\n{"id": 1, "goal": "a"}]', "line 1: It is not JSON"),
        ("jobs.json", b"[]", "holds no job"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(batch, name, content, said):
    batch(name, content).refused(name, said)
