"""`runs`, and what `replay` and `report` make of many runs."""

import asyncio
import json
import shutil
from pathlib import Path
from textwrap import dedent

import pytest

import liminate_invariant as invariant
from liminate_invariant.testing import ScriptedAgent
from tests.history import CAP, CONTRACT, RULE, TESTS, as_lines, copies, shop_run

OLD = Path(__file__).parents[1] / "data/format-1/result.json"


def four_runs(**options):
    return [
        shop_run(80, run_id="a", tags={"prompt": "v6"}, **options),
        shop_run(120, 80, run_id="b", tags={"prompt": "v6"}, **options),
        shop_run(150, run_id="c", tags={"prompt": "v7"}, **options),
        shop_run(80, flaky="test_stock", run_id="d", **options),
    ]


@pytest.fixture(scope="module")
def results():
    return four_runs()


def ids(done):
    assert done.status == 0, done.err
    return "".join(json.loads(line)["run_id"] for line in done.out.splitlines())


def test_a_store_and_a_file_tell_the_same(cli, location, store):
    file = cli.file("r.jsonl", as_lines(four_runs(store=store)))
    found = cli("runs", "stats", location, "--json").json
    assert found == cli("runs", "stats", file, "--json").json
    assert found == cli("runs", "stats", file, file, location, "--json").json
    assert (found["runs"], found["converged"], found["not_converged"]) == (4, 2, 2)
    keys = "claim", "verified", "corrected", "escalated", "causes", "cycles", "tokens"
    assert [[claim[key] for key in keys] for claim in found["claims"][:2]] == [
        [CAP, 2, 1, 1, {"out_of_cycles": 1}, 1.5, 1500],
        [TESTS, 3, 0, 1, {"flaky": 1}, 1.25, 1250],
    ]
    # The latency varies in every run, and never changes a verdict.
    assert [(p["probe"], p["flaky"]) for p in found["probes"]] == [("tests", 1), ("latency", 0)]
    assert found["tests"] == [{"test": "test_stock", "probe": "tests", "runs": 4, "flaky": 1}]
    assert found["rules"] == [{"rule": RULE, "tool": "pay", "blocked": 2, "shadow": 0, "runs": 1}]
    cli.contract(CONTRACT.replace("100", "50"))
    for source in (location, file):
        for flags, wanted in {
            (): "dcba",
            ("--tag", "prompt=v6"): "ba",
            ("--status", "not-converged", "--limit", "1"): "d",
            ("--since", "1h"): "dcba",
            ("--since", "2999-01-01"): "",
        }.items():
            assert ids(cli("runs", "list", source, "--json", *flags)) == wanted
        assert cli("runs", "show", source, "c", "--json").json["values"]["refund"] == 150
        assert "Tags: prompt=v7" in cli("runs", "show", source, "c").out
        cli("runs", "show", source, "z").refused("no run 'z'")
        replayed = cli("replay", source, "c.limn", "--json")
        assert (replayed.status, replayed.json["now_fail"]) == (1, ["b", "a"])


def test_pruning_the_store_of_the_settings(cli):
    cli.file("invariant.toml", 'store = "runs.db"')
    cli("runs", "list").refused("no store")
    shop_run(80, run_id="a", store=invariant.Store(cli.folder / "runs.db"))
    assert "Run: a\n" in cli("runs", "show", "a").out
    cli("runs", "stats", "--html", "runs.db").refused("this command reads it")
    cli("report", "runs.db", "--html", "-").refused("runs stats")
    assert cli("runs", "prune", "--older-than", "1d").out == "Pruned 0 runs.\n"
    assert cli("runs", "prune", "--older-than", "0s").out == "Pruned 1 run.\n"
    cli("runs", "show", "a").refused("pruned")
    assert "No runs" in cli("runs", "stats").out


def test_batch_output_and_old_results(cli):
    cli.file(
        "jobs.jsonl",
        dedent("""\
            {"id": 1, "goal": "a"}
            {"id": 2, "goal": "b"}
            nonsense
            """),
    )
    agent = "--agent-cmd", cli.saying('{"refund": 80}')
    cli("batch", "jobs.jsonl", cli.contract(CAP), "--out", "out.jsonl", "--tag", "p=1", *agent)
    shutil.copy(OLD, cli.folder)
    done = cli("runs", "stats", "out.jsonl", "result.json", "--by", "p", "--json")
    assert (done.json["runs"], done.json["by"]["left_out"]) == (3, 1)
    assert "1 job that did not start" in done.err
    assert json.loads(OLD.read_text())["run_date"] in cli("runs", "list", "result.json").out
    cli("report", "out.jsonl", "--html", "-").refused("runs stats out.jsonl --html")


@pytest.mark.parametrize(
    "save",
    [
        lambda runs: as_lines(runs).decode().replace("\n", "\r\n\r\n").encode("utf-16"),
        lambda runs: "\n".join(run.model_dump_json(indent=2) for run in runs).encode(),
        lambda runs: as_lines(runs) + as_lines(runs)[:200],
    ],
    ids=["from PowerShell", "indented", "cut short"],
)
def test_files_however_they_were_saved(cli, results, save):
    assert ids(cli("runs", "list", "-", "--json", input=save(results))) == "dcba"


def test_of_two_copies_the_later_counts(cli):
    first = invariant.run_sync(CAP, ScriptedAgent({"refund": 120}), max_cycles=1)
    later = asyncio.run(invariant.resume(first, ScriptedAgent({"refund": 80}), more_cycles=1))
    for runs in ([first, later], [later, first]):
        found = cli("runs", "stats", "-", "--json", input=as_lines(runs)).json
        assert (found["runs"], found["converged"]) == (1, 1)


def test_blocks_in_shadow_mode_and_by_a_tracker(cli):
    guard = invariant.Guard(mode="shadow")
    tracker = invariant.CoverageTracker.from_contract("require amount is below 9", effect="pay")
    watched = guard.tool(RULE, name="watched")(lambda amount: None)
    pay = tracker.effect("pay")(lambda amount: None)

    def agent(task):
        watched(500)
        with pytest.raises(invariant.EffectBlocked):
            pay(500)
        return {"amount": 1}

    contract = "require amount is below 9"
    result = invariant.run_sync(contract, agent, guard=guard, coverage=tracker, max_cycles=2)
    rules = cli("runs", "stats", "-", "--json", input=as_lines([result])).json["rules"]
    counts = [(rule["rule"], rule["blocked"], rule["shadow"]) for rule in rules]
    assert counts == [("amount < 9", 2, 0), (RULE, 0, 2)]


@pytest.mark.parametrize(
    ("passes", "said"),
    [
        (38, "v7 converges more often than v6. That is more than noise."),
        (24, "Converged: the difference of v7 from v6 may be noise."),
    ],
)
def test_a_comparison_in_words(cli, results, passes, said):
    good, bad, old, new = results[0], results[2], {"prompt": "v6"}, {"prompt": "v7"}
    runs = copies([(good, 20, old), (bad, 20, old), (good, passes, new), (bad, 40 - passes, new)])
    done = cli("runs", "stats", "-", "--by", "prompt", input=as_lines(runs))
    assert said in done.words
    assert "35.2% to 64.8%" in done.words


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("runs stats", "give a store"),
        ("runs stats none.db", "cannot read none.db"),
        ("runs stats r.jsonl --by promt", "prompt"),
        ("runs stats r.jsonl --since yesterday", "--since needs"),
        ("runs list r.jsonl --status good", "--status must be"),
        ("runs stats r.jsonl --html r.jsonl", "this command reads it"),
        ("runs stats mixed.jsonl", "line 5, is not a run's result"),
        ("runs stats newer.jsonl", "a newer release"),
        ("runs stats edited.jsonl", "converged"),
        ("runs stats postgresql:/me:hunter2@host/db", "mistyped URL"),
        ("runs prune r.jsonl --older-than 1d", "cannot be pruned"),
        ("runs prune r.jsonl --older-than 30", "an age such as"),
        ("report r.jsonl --html -", "runs stats r.jsonl --html"),
    ],
)
def test_bad_input(cli, results, command, why):
    lines = as_lines(results)
    cli.file("r.jsonl", lines)
    cli.file("mixed.jsonl", lines + b'{"id": 1}\n')
    cli.file("newer.jsonl", lines.replace(b'"format_version":3', b'"format_version":99'))
    cli.file("edited.jsonl", lines.replace(b'"converged":false', b'"converged":"yes"'))
    cli(*command.split()).refused(why)


def test_text_stays_text_on_a_terminal(cli, results):
    odd = "\x1b[2J[red]\n::error::x"
    lines = as_lines(copies([(results[2], 1, {"p": odd}), (results[0], 1, {"p": ""})]))
    for command in (["list", "-"], ["show", "-", "r0"], ["stats", "-", "--by", "p"]):
        out = cli("runs", *command, input=lines).out
        assert "[red]" in out
        assert "\x1b" not in out
        assert "::error::" not in out
