"""The `report` command."""

import json
import subprocess
import sys

import pytest

from liminate_coverage import resolve

NO_GRAPH, GRAPH = "No graph is drawn", '<figure id="whole">'


@pytest.fixture(autouse=True)
def files(tmp_path, results, requests):
    demo = requests["demo"].model_dump(mode="json")
    report = resolve(demo).model_dump(mode="json")
    graph = demo["graph"]
    bare = {**demo, "evidence": []}
    contents = {
        "result": results["blocked"].model_dump(mode="json"),
        "tracker": requests["blocked request"].model_dump(mode="json"),
        "plain": results["converged"].model_dump(mode="json"),
        "request": demo,
        "later": requests["covered"].model_dump(mode="json"),
        "report": report,
        "raised": {**demo, "invariants": [{**demo["invariants"][0], "value": 200}]},
        "rewired": {**bare, "graph": {**graph, "edges": graph["edges"][:-1]}},
        "broken": {**demo, "graph": {**graph, "nodes": []}},
        "torn": {**report, "obligations": [{}]},
        "yes": {**results["mixed"].model_dump(mode="json"), "converged": "yes"},
        "other": {"name": 1},
    }
    for name, content in contents.items():
        (tmp_path / name).write_text(json.dumps(content))


def test_it_writes_all_three_formats(cli, tmp_path):
    done = cli("report", "result", "--html", "a.html", "--markdown", "a.md", "--junit", "a.xml")
    assert (done.status, done.out, done.err) == (0, "", "")
    assert "<title>Not converged" in (tmp_path / "a.html").read_text("utf-8")
    assert (tmp_path / "a.md").read_text("utf-8").startswith("## Not converged")
    assert 'failures="2"' in (tmp_path / "a.xml").read_text("utf-8")


@pytest.mark.parametrize(
    ("args", "shown"),
    [
        ("request", [GRAPH, "8 of 12"]),
        ("report", [NO_GRAPH, "8 of 12"]),
        ("report --request later", [GRAPH, "8 of 12"]),
        ("result --request tracker", [GRAPH, "Not converged"]),
    ],
)
def test_the_graph_comes_from_a_request(cli, args, shown):
    done = cli("report", *args.split(), "--html", "-")
    assert [part for part in shown if part not in done.out] == [], done.err


@pytest.mark.process
def test_pipes_carry_utf8_whatever_the_locale(cli, tmp_path):
    text = "\ufeff" + (tmp_path / "request").read_text()
    cli.env["PYTHONIOENCODING"] = "ascii"
    assert "planner → worker" in cli("report", "-", "--markdown", "-", input=text.encode()).out


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("result", "give --html, --markdown or --junit"),
        ("result --html out --junit ./out", "Give each its own"),
        ("result --html out --junit result", "this command reads it"),
        ("result --html out --junit no/out", "there is no folder"),
        ("- --request - --html out", "only once"),
        ("other --html out", "other is not a run's result, a coverage report or"),
        ("yes --html out", "yes is not a run's result: converged"),
        ("torn --html out", "torn is not a coverage report: obligations[0]"),
        ("broken --html out", "graph.nodes"),
        ("report --request raised --html out", "their invariants differ"),
        ("report --request rewired --html out", "their obligations differ"),
        ("result --request request --html out", "request does not match result"),
        ("plain --request request --html out", "a run without coverage"),
        ("request --request request --html out", "has its own graph"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(cli, tmp_path, args, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = cli("report", *args.split())
    assert (done.status, done.out) == (2, "")
    assert done.err.startswith("error: ")
    assert message in done.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.process
def test_jinja_is_not_imported_until_a_page_is_written():
    code = "import sys, liminate_invariant._cli, liminate_invariant._reports.writers"
    code += "; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "liminate_invariant._reports.writers" in modules
    assert "jinja2" not in modules
