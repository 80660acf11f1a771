import contextlib
import json

import pytest

import liminate_invariant as invariant
from liminate_invariant.testing import ScriptedAgent

TEXT = 'require amount is not above 100\nforbid region is "cn"\n'
EU = 'when region is "eu"\n  forbid amount is above 50'
US = 'when region is "us"\n  forbid amount is above 95'


def results(text=TEXT, **options):
    courses = {
        "a": [(150, "eu"), (40, "eu")],
        "b": [(160, "eu"), (80, "eu")],
        "c": [(9, "cn"), (9, "us")],
        "d": [(8, "cn"), (8, "us")],
    }
    for run_id, course in courses.items():
        agent = ScriptedAgent(*({"amount": amount, "region": place} for amount, place in course))
        yield invariant.run_sync(text, agent, run_id=run_id, tags={"id": run_id}, **options)


def as_lines(runs):
    return "".join(run.model_dump_json() + "\n" for run in runs).encode()


@pytest.fixture
def learn(cli):
    cli.file("c.limn", TEXT)
    cli.file("runs.jsonl", as_lines(results()))
    code = (
        f"def complete(prompt):\n print('noise')\n return {US!r} if '150' not in prompt else {EU!r}"
    )
    cli.file("model.py", code.encode())

    def learn(source, *flags, **options):
        return cli("learn", source, "c.limn", "--narratia", "model:complete", *flags, **options)

    return learn


def test_the_terminal_shows_each_rule_with_the_runs_that_it_would_fail(cli, learn):
    done = learn("runs.jsonl")
    assert done.status == 0, done.err
    assert "2 runs: require amount is not above 100" in done.words
    assert 'Would now fail: 1 of the 4 runs that passed b: {"amount": 80, "region": "eu"}' in (
        done.words
    )
    assert "2 rules admitted: 4 runs read, of which 4 passed." in done.words
    assert (cli.folder / "c.limn").read_text() == TEXT


def test_every_kind_of_source_gives_the_same(cli, learn):
    with contextlib.closing(invariant.Store(cli.folder / "runs.db")) as store:
        lines = as_lines(results(store=store))
    expected = learn("runs.jsonl", "--json").json
    assert [rule["would_fail"] for rule in expected["rules"]] == [0, 1]
    assert learn("runs.db", "--json").json == expected
    assert learn("-", "--json", input=lines).json == expected
    assert learn("runs.db", "--json", "--tag", "id=a").json["runs"] == 1


def test_a_batchs_output_and_a_proposer_that_is_a_command(cli, learn):
    cli.file("jobs.jsonl", '{"id": "1", "goal": "x"}\n{"id": "2", "goal": "y"}\n')
    cli.file("payers.py", "def pay(task): return {'amount': 210 - 70 * task.cycle, 'region': 'eu'}")
    made = cli("batch", "jobs.jsonl", "c.limn", "--agent", "payers:pay", "--out", "o.jsonl")
    assert made.status == 0, made.err
    done = cli("learn", "o.jsonl", "c.limn", "--narratia-cmd", cli.saying(EU), "--json")
    assert done.json["rules"][0]["would_fail"] == 2


def test_adopt_adds_the_chosen_rule(cli, learn):
    cli.file("l.json", learn("runs.jsonl", "--json").out)
    dry = cli("adopt", "l.json", "c.limn")
    assert ("would add 2 rules" in dry.out, "Rule 2" in dry.out) == (True, True)
    cli("adopt", "l.json", "c.limn", "--write").refused("--rule N")
    cli("adopt", "l.json", "c.limn", "--write", "--rule", "3").refused("holds 2 rules")
    assert cli("adopt", "l.json", "c.limn", "--write", "--rule", "2").status == 0
    kept = 'inherited when region is "eu" from narratia\n  forbid amount is above 50'
    assert (cli.folder / "c.limn").read_text() == f"{TEXT}\n{kept}\n"


def test_adopt_gates_again_and_refuses_a_damaged_file(cli, learn):
    found = learn("runs.jsonl", "--json").json
    cli.file("l.json", json.dumps(found))
    edited = f"{TEXT}require amount is above 60\n"
    done = cli("adopt", "l.json", cli.file("c.limn", edited), "--write", "--rule", "2")
    assert (done.status, "CONTRADICTION" in done.out) == (1, True)
    assert (cli.folder / "c.limn").read_text() == edited
    cli.file("l.json", json.dumps(found | {"groups": []}))
    cli("adopt", "l.json", "c.limn").refused("not the output of `learn --json`")


def test_hidden_values(cli, learn):
    text = TEXT.replace("100", "ceiling")
    cli.file("c.limn", text)
    cli.file("runs.jsonl", as_lines(results(text, given={"ceiling": invariant.Hidden(98.765)})))
    assert "Not replayed: 4 runs, because of a hidden value" in learn("runs.jsonl").words
    flags = "--given-hidden", f"ceiling={cli.file('ceiling.json', '98.765')}"
    done = learn("runs.jsonl", *flags, "--json")
    assert [rule["unaffected"] for rule in done.json["rules"]] == [4, 3]
    assert "98.765" not in done.out + done.err
    assert cli("adopt", cli.file("l.json", done.out), "c.limn", *flags).status == 0


def test_a_proposer_that_fails_exits_with_1(cli, learn):
    done = cli("learn", "runs.jsonl", "c.limn", "--narratia-cmd", cli.python("raise SystemExit(3)"))
    assert (done.status, "PROPOSER_ERROR" in done.out) == (1, True)


def test_bad_input_exits_with_2(cli, learn):
    cli("learn", "runs.jsonl", "c.limn").refused("needs a proposer")
    learn("absent.jsonl").refused("absent.jsonl")
    learn("c.limn").refused("not a run's result")
    learn("runs.jsonl", "--tag", "id=z").refused("no such run")
    learn("runs.jsonl", "--min-runs", "0").refused("--min-runs")
    learn("runs.jsonl", "--narratia-timeout", "0").refused("--narratia-timeout")
    cli.file("c.limn", "require amount is")
    learn("runs.jsonl").refused("c.limn")
