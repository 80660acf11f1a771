import json

import pytest

CAP = "require amount is not above 100"
CI = 'require ci is "pass"'
PROBE = ("--probe", "ci=sh -c 'exit $(cat status)'", "--pending-status", "ci=8")
AGENT = """
def agent(task):
    with open("calls", "a") as calls:
        calls.write(f"{task.cycle} ")
    return {"amount": int(task.hint or task.goal) + task.cycle, "limit": 100}
"""
GUARDED = """
import liminate_invariant as invariant
tracker = invariant.CoverageTracker.from_contract("require amount is not above 100", "payment")
@tracker.effect("payment")
def pay(amount): pass
def agent(task):
    try:
        pay(int(task.hint or 500))
    except invariant.EffectBlocked:
        pass
    return {"amount": 1}
"""


@pytest.fixture
def agent(cli):
    return ("--agent", cli.file("a.py", AGENT) + ":agent")


def calls(cli):
    return (cli.folder / "calls").read_text().split()


def test_pending_exits_with_3_and_resumes_without_the_agent(cli, agent):
    cli.file("status", "8")
    args = (cli.contract(CAP, CI), *agent, *PROBE, "--save", "r.json")
    done = cli("run", *args, "--goal", "5", "--progress", "--stabilization-k", "4")
    assert done.status == 3, done.err
    assert f"pending   {CI}" in done.err
    assert f"2 {CI} pending" in done.words
    assert done.words.endswith("Pending: 1 of 2 claims passed, 1 pending (1 cycle).")
    assert cli("resume", "r.json", *args).status == 3
    cli.file("status", "0")
    done = cli("resume", "r.json", *args, "--json", "--progress")
    assert (done.status, calls(cli)) == (0, ["1"])
    assert f"pass      {CI} (4/4)" in done.err
    assert json.loads((cli.folder / "r.json").read_bytes()) == done.json


def test_pending_beside_an_escalation_exits_with_1(cli, agent):
    cli.file("status", "8")
    done = cli("run", cli.contract(CAP, CI), *agent, *PROBE, "--goal", "500", "--json")
    assert (done.status, [status for status, _ in done.outcomes]) == (1, ["escalated", "pending"])


@pytest.mark.parametrize(
    ("given", "said"), [("ci=0", "from 1 to 255"), ("ci=x", "whole number"), ("cj=8", "no --probe")]
)
def test_a_bad_pending_status(cli, agent, given, said):
    args = ("--probe", "ci=true", "--pending-status", given)
    cli("run", cli.contract(CI), *agent, *args).refused(said)


def test_more_cycles_and_a_hint_with_the_stored_tuning_and_inputs(cli, agent):
    args = (cli.contract("require amount is not above limit"), *agent, "--save", "r.json")
    tuning = ("--max-cycles", "1", "--input", "limit=number", "--strict")
    assert cli("run", *args, "--goal", "500", *tuning).status == 1
    assert (cli("resume", "r.json", *args).status, calls(cli)) == (1, ["1"])
    assert cli("resume", "r.json", *args, "--more-cycles", "2").status == 1
    done = cli("resume", "r.json", *args, "--hint", "50", "--json")
    assert done.status == 0
    assert done.json["values"]["amount"] == 54
    assert calls(cli) == list("1234")


def test_what_resume_refuses(cli, agent):
    cli.file("status", "8")
    cli("run", cli.contract(CAP, CI), *agent, *PROBE, "--goal", "5", "--save", "r.json")
    stored = (cli.folder / "r.json").read_bytes()
    args = ("resume", "r.json", "c.limn", *agent, "--save", "r.json")
    cli(*args).refused("probes that are not given: ci")
    cli(*args, *PROBE, "--goal", "6").refused("--hint")
    cli(*args, *PROBE, "--more-cycles", "1", "--max-cycles", "9").refused("only one of")
    cli.contract(CAP.replace("100", "200"), CI)
    cli(*args, *PROBE).refused("contract has changed", "`replay`")
    assert ((cli.folder / "r.json").read_bytes(), calls(cli)) == (stored, ["1"])


def test_a_blocked_effect_shows_although_every_claim_passed(cli):
    cli.file("g.py", GUARDED)
    args = (cli.contract(CAP), "--agent", "g:agent", "--tracker", "g:tracker")
    done = cli("run", *args, "--max-cycles", "1", "--progress", "--save", "r.json")
    assert done.status == 1, done.err
    assert "effect    The call of payment was blocked" in done.err
    assert "fell short The call of payment was blocked" in done.words
    assert done.words.endswith("Not converged: 1 of 1 claim passed, 1 effect failure (1 cycle).")
    assert cli("resume", "r.json", *args, "--hint", "5").status == 0
    cli.file("jobs", '{"id": 1, "goal": "Pay."}')
    assert cli("batch", "jobs", *args, "--out", "o", "--json").json["with_effect_failures"] == 1


def test_a_blocked_effect_outweighs_a_pending_claim_everywhere(cli):
    cli.file("g.py", GUARDED)
    cli.file("status", "8")
    args = (cli.contract(CAP, CI), "--agent", "g:agent", "--tracker", "g:tracker", *PROBE)
    done = cli("run", *args)
    assert done.status == 1, done.err
    assert "Not converged: 1 of 2 claims passed, 1 pending, 1 effect failure" in done.words
    cli.file("jobs", '{"id": 1, "goal": "Pay."}')
    done = cli("batch", "jobs", *args, "--out", "o", "--json")
    assert (done.status, done.json["not_converged"], done.json["pending"]) == (1, 1, 0)


def test_a_run_that_made_guarded_calls_resumes_only_with_its_tracker(cli):
    cli.file("g.py", GUARDED.replace("int(task.hint or 500)", "5").replace(": 1}", ": task.cycle}"))
    args = (cli.contract("require amount is 2"), "--agent", "g:agent")
    tracker = ("--tracker", "g:tracker")
    assert cli("run", *args, *tracker, "--max-cycles", "1", "--save", "r.json").status == 1
    cli("resume", "r.json", *args, "--more-cycles", "1").refused("Give its coverage tracker again")
    assert cli("resume", "r.json", *args, *tracker, "--more-cycles", "1").status == 0
