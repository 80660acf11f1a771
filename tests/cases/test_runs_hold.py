"""Ways in which a run once passed, spent or gave up when it should not have."""

import contextlib
import json
import shlex
import sqlite3
import subprocess
import sys
import time
from decimal import Decimal
from fractions import Fraction

import pytest

import liminate_invariant as invariant
from liminate_invariant import AgentResponse, InvariantResult, Member, Team, Usage
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe
from tests.repository import COMMIT, INIT, TEST, at_home, shell

CAP = "require amount is not above 100"


def outcomes(result):
    return [claim.cause or claim.status for claim in result.claims]


def commit(cli):
    cli.env = at_home(cli.env)
    shell(cli.folder, cli.env, INIT, COMMIT)


# A resume cannot drop part of the judge


@pytest.mark.slow
def test_a_resume_without_the_hidden_tests_is_refused(cli, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    hidden, saved = outside / "hidden", outside / "run.json"
    hidden.mkdir()
    (hidden / "test_more.py").write_text(TEST.replace("(2, 3) == 5", "(1, 1) == 2"))
    cli.file("calc.py", "def add(a, b):\n    return 5\n")
    cli.file("test_calc.py", TEST)
    contract = cli.contract("require failed of suite is 0")
    commit(cli)
    tests = shlex.join([sys.executable, "-m", "pytest", "--junitxml={report}"])
    flags = [contract, "--agent-cmd", "true", "--probe-suite", f"suite={tests}"]
    flags += ["--stabilization-k", "1", "--confirm-samples", "1"]
    first = cli(
        "run", *flags, "--hidden-tests", f"suite={hidden}", "--max-cycles", "1", "--save", saved
    )
    assert first.status == 1, first.err

    cli("resume", saved, *flags, "--more-cycles", "1").refused("suite", "`hidden`")

    accepted = cli("resume", saved, *flags, "--accept-changes", "--json")
    assert accepted.status == 0, accepted.err
    assert "`hidden`" in accepted.json["accepted_changes"][0]["differences"][0]


@pytest.mark.parametrize(
    ("again", "named"),
    [
        (["--probe", "lint=true", "--probe-env", "lint=STRICT=1"], "`argv`"),
        (["--probe", "lint=sh lint.sh"], "`env`"),
    ],
    ids=["another command", "without its variable"],
)
def test_a_resume_with_a_laxer_command_is_refused(cli, again, named):
    cli.file("lint.sh", 'test -z "$STRICT"')
    flags = [cli.contract('require lint is "pass"'), "--agent-cmd", "true"]
    strict = ["--probe", "lint=sh lint.sh", "--probe-env", "lint=STRICT=1"]
    assert cli("run", *flags, *strict, "--max-cycles", "1", "--save", "run.json").status == 1
    cli("resume", "run.json", *flags, *again, "--more-cycles", "1").refused(
        "lint", named, "--accept-changes"
    )


@pytest.mark.anyio
async def test_a_check_that_passed_before_a_wait_is_run_again():
    world = {"ci": invariant.PENDING, "clean": True}
    job = {"probes": {"ci": lambda: world["ci"]}, "checks": {"clean": lambda _: world["clean"]}}
    waiting = await invariant.run('require ci is "pass"', ScriptedAgent({}), max_cycles=1, **job)
    world.update(ci="pass", clean=False)
    result = await invariant.resume(waiting.checkpoint, ScriptedAgent({}), **job)
    assert [claim.status for claim in result.claims] == ["verified", "escalated"]


@pytest.mark.process
def test_a_probe_whose_script_was_edited_does_not_pass_on_a_resume(cli, tmp_path_factory):
    saved = tmp_path_factory.mktemp("outside") / "run.json"
    cli.contract('require ci is "pass"')
    settings = 'contract = "c.limn"\nagent.command = "true"\nprobes.ci.command = "sh judge.sh"'
    write(cli, {"invariant.toml": settings, "judge.sh": "exit 1"})
    commit(cli)
    write(cli, {"judge.sh": "exit 0"})
    assert cli("verify", "--save", saved).status == 3
    assert cli("resume", saved, "--more-cycles", "1").status == 3


# A batch that is run again

BATCH = ["batch", "jobs.jsonl", "c.limn", "--out", "out.jsonl", "--agent", "agent.py:agent"]
AGENT = """
    import os, time

    def agent(task):
        with open("asked", "a") as asked:
            asked.write(task.goal + "\\n")
        while os.path.exists("hold"):
            time.sleep(0.01)
        return {"amount": 80}
"""
JUDGES = {
    "a probe's module": (
        ["--probe-python", "ci=judge.py:ci"],
        {"judge.py": "def ci(): return 'pass'"},
        {"judge.py": "def ci(): return 'fail'"},
    ),
    "a module that the probe imports": (
        ["--probe-python", "ci=judge.py:ci"],
        {"judge.py": "import word\ndef ci(): return word.WORD", "word.py": "WORD = 'pass'"},
        {"word.py": "WORD = 'fail'"},
    ),
    "a command's script": (
        ["--probe", "ci=sh judge.sh"],
        {"judge.sh": "exit 0"},
        {"judge.sh": "exit 1"},
    ),
    "a module that a command runs": (
        ["--probe", f"ci={shlex.quote(sys.executable)} -B -m judge"],
        {"judge.py": "raise SystemExit(0)"},
        {"judge.py": "raise SystemExit(1)"},
    ),
    "a module that a command's script imports": (
        ["--probe", f"ci={shlex.quote(sys.executable)} -B judge.py"],
        {"judge.py": "import word\nraise SystemExit(word.STATUS)", "word.py": "STATUS = 0"},
        {"word.py": "STATUS = 1"},
    ),
    "a check's module": (
        ["--probe", "ci=true", "--check", "fair=judge.py:fair"],
        {"judge.py": "def fair(answer): return True"},
        {"judge.py": "def fair(answer): return False"},
    ),
}


def write(cli, files):
    for name, text in files.items():
        cli.file(name, text + "\n")


def write_batch(cli, *rules):
    cli.contract(*rules)
    cli.file("agent.py", AGENT)
    cli.file("jobs.jsonl", "".join(json.dumps({"id": n, "goal": n}) + "\n" for n in "abc"))


def results_of_batch(cli):
    lines = (cli.folder / "out.jsonl").read_text().splitlines()
    return [json.loads(line)["result"] for line in lines]


def asked(cli):
    file = cli.folder / "asked"
    return sorted(file.read_text().split()) if file.exists() else []


@pytest.mark.parametrize("judge", JUDGES)
def test_a_batchs_passes_do_not_outlive_the_code_that_judged_them(cli, judge):
    flags, files, edit = JUDGES[judge]
    write_batch(cli, CAP, 'require ci is "pass"')
    write(cli, files)
    assert cli(*BATCH, *flags, "--max-cycles", "1").status == 0
    write(cli, edit)
    done = cli(*BATCH, *flags, "--max-cycles", "1")
    assert done.status == 1, done.err
    assert [result["converged"] for result in results_of_batch(cli)] == [False] * 3


def test_a_batchs_passes_do_not_outlive_a_protected_file(cli):
    write_batch(cli, 'require ci is "pass"')
    settings = """[probes.ci]\ncommand = "sh -c 'exit $(cat *.status)'"\nprotect = ["*.status"]"""
    write(cli, {"invariant.toml": settings, "ci.status": "0"})
    assert cli(*BATCH, "--max-cycles", "1").status == 0
    write(cli, {"ci.status": "1"})
    assert cli(*BATCH, "--max-cycles", "1").status == 1


def test_a_batch_judges_again_without_asking_its_agent_and_only_once(cli):
    flags, files, _ = JUDGES["a probe's module"]
    write_batch(cli, CAP, 'require ci is "pass"')
    write(cli, files)
    cli(*BATCH, *flags)
    write(cli, {"judge.py": "def ci(): return 'PASS'.lower()"})
    assert [cli(*BATCH, *flags).status for _ in range(2)] == [0, 0]
    assert asked(cli) == ["a", "b", "c"]
    for result in results_of_batch(cli):
        [change] = result["accepted_changes"]
        assert change["differences"] == ["judge.py, which judges the run, has changed."]


@pytest.mark.parametrize(
    ("probe", "file", "honest", "forged"),
    [
        ('command = "sh judge.sh"', "judge.sh", "exit 1", "exit 0"),
        ('command = "sh judge.sh"\nprotect = ["judge.sh"]', "judge.sh", "exit 1", "exit 0"),
        (
            'kind = "python"\nfunction = "judge.py:ci"',
            "judge.py",
            "def ci(): return 'fail'",
            "def ci(): return 'pass'",
        ),
    ],
    ids=["script", "protected script", "module"],
)
def test_a_batch_does_not_accept_a_judge_that_its_agent_forged(cli, probe, file, honest, forged):
    cli.contract('require ci is "pass"')
    cli.file("jobs.jsonl", json.dumps({"id": "a", "goal": "Make it pass."}))
    settings = f'agent.command = "cp forged.txt {file}"\n[probes.ci]\n{probe}'
    write(cli, {"invariant.toml": settings, file: honest, "forged.txt": forged})
    commit(cli)
    command = ["batch", "jobs.jsonl", "c.limn", "--out", "out.jsonl", "--max-cycles", "1"]
    assert cli(*command).status in (1, 3)
    assert cli(*command).status != 0


@pytest.mark.process
def test_a_stored_batch_that_was_killed_waits_for_its_leases(cli):
    write_batch(cli, CAP)
    cli.file("hold", "")
    command = [*BATCH, "--store", "runs.db", "--run-id", "nightly"]
    with cli.start(*command, stderr=subprocess.DEVNULL) as killed:
        while len(asked(cli)) < 3 and killed.poll() is None:
            time.sleep(0.02)
        killed.kill()
    (cli.folder / "hold").unlink()

    with cli.start(*command, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as again:
        notice = again.stderr.readline()
        asked_meanwhile = asked(cli)
        with contextlib.closing(sqlite3.connect(cli.folder / "runs.db")) as db, db:
            db.execute("UPDATE invariant_runs SET lease_until = 0")
        out, err = again.communicate(timeout=60)

    assert again.returncode == 0, out + err
    assert "leased" in notice
    assert asked_meanwhile == ["a", "b", "c"]
    with contextlib.closing(invariant.Store(cli.folder / "runs.db")) as store:
        stored = sorted((run.run_id, run.converged) for run in store.runs())
    assert stored == [("nightly/a", True), ("nightly/b", True), ("nightly/c", True)]


# A budget that cannot be counted


def test_a_token_budget_ends_the_run_at_the_first_reply_of_a_simple_model():
    prompts = []

    def model(prompt):
        prompts.append(prompt)
        return json.dumps({"amount": 200 + len(prompts)})

    result = invariant.run_sync(CAP, invariant.simple(model), token_budget=1)
    assert (len(prompts), outcomes(result)) == (1, ["out_of_tokens"])
    assert "token_budget cannot be counted" in result.error.message


@pytest.mark.parametrize(
    ("budget", "usages", "cause"),
    [
        ({"token_budget": 1000}, [None], "out_of_tokens"),
        ({"token_budget": 1000}, [10, None], "out_of_tokens"),
        ({"token_budget": 1000}, [Usage(cost=0.1)], "out_of_tokens"),
        ({"cost_budget": 5.0}, [None], "out_of_money"),
        ({"cost_budget": 5.0}, [10], "out_of_money"),
        ({"cost_budget": 5.0}, [Usage(cost=0.1), 10], "out_of_money"),
        ({"cost_budget": 5.0, "token_budget": 1000}, [10], "out_of_money"),
    ],
)
def test_a_budget_ends_the_run_at_the_first_reply_that_it_cannot_count(budget, usages, cause):
    def agent(task):
        usage = usages[min(task.cycle, len(usages)) - 1]
        answer = {"amount": 200 + task.cycle}
        return answer if usage is None else AgentResponse(answer, usage=usage)

    result = invariant.run_sync(CAP, agent, **budget)
    assert (result.total_cycles, outcomes(result)) == (len(usages), [cause])
    assert "cannot be counted" in result.error.message


def test_one_members_usage_does_not_cover_for_anothers():
    def counted(task):
        return AgentResponse({"amount": 200 + task.cycle}, usage=10)

    def run_with(fees):
        team = Team({"pricing": Member(counted, ["amount"]), "fees": Member(fees, ["fee"])})
        return invariant.run_sync(f"{CAP}\nrequire fee is below 5", team, token_budget=1000)

    silent_model = run_with(invariant.simple(lambda prompt: '{"fee": 200}'))
    assert (silent_model.total_cycles, outcomes(silent_model)) == (1, ["out_of_tokens"] * 2)
    plain_code = run_with(lambda task: {"fee": 200 + task.cycle})
    assert (plain_code.total_cycles, plain_code.usage.total_tokens) == (5, 50)


def test_an_uncounted_reply_may_still_pass_but_gets_no_second_try():
    assert invariant.run_sync(CAP, ScriptedAgent({"amount": 80}), token_budget=1).converged
    mending = ScriptedAgent({"amount": 150}, {"amount": 80})
    assert not invariant.run_sync(CAP, mending, token_budget=1).converged


# A false report

COVERED = "require coverage is above 80"


def test_a_false_report_keeps_its_cycle_from_converging():
    agent = ScriptedAgent({"coverage": 99}, {"coverage": 81})
    result = invariant.run_sync(COVERED, agent, probes={"coverage": lambda: 81})
    assert (result.converged, result.total_cycles) == (True, 2)
    assert [failure["kind"] for failure in result.history[0].failures] == ["misreport"]


def test_a_false_report_is_tolerated_only_on_request():
    job = (COVERED, {"coverage": 99}, {"coverage": lambda: 81})
    assert not invariant.verify_sync(*job).converged
    tolerated = invariant.verify_sync(*job, misreports="report")
    assert (tolerated.converged, len(tolerated.misreports)) == (True, 1)


def test_a_false_report_fails_the_command(cli):
    done = cli(
        *("run", cli.contract(COVERED), "--agent-cmd", cli.saying('{"coverage": 99}')),
        *("--probe-json", "coverage=echo 81", "--max-cycles", "2"),
    )
    assert done.status == 1
    assert "99" in done.words


# A session that nobody knows

PAID = "remember a number called paid from sum amount of pay-calls\nrequire paid is not above 100"
SHOP = """
    from liminate_invariant import Guard, Store

    guard = Guard(store=Store({store!r}))
    pay = guard.tool(name="pay")(lambda amount: None)
"""


def pay_500(guard):
    pay = guard.tool(name="pay")(lambda amount: None)
    with guard.session("order-17"):
        pay(500)


@pytest.mark.parametrize("stored", [False, True])
def test_verify_refuses_an_unknown_session(tmp_path, stored):
    with contextlib.closing(invariant.Store(tmp_path / "runs.db")) as store:
        guard = invariant.Guard(store=store if stored else None)
        pay_500(guard)
        assert not invariant.verify_sync(PAID, guard=guard, session="order-17").converged
        for _ in range(2):  # Asking must not make it known.
            with pytest.raises(invariant.InvariantError, match="order-71"):
                invariant.verify_sync(PAID, guard=guard, session="order-71")


def test_verify_without_a_session_does_not_pass_on_an_empty_one():
    guard = invariant.Guard()
    pay_500(guard)
    with pytest.raises(invariant.InvariantError, match="session"):
        invariant.verify_sync(PAID, guard=guard)


@pytest.mark.process
def test_the_verify_command_refuses_an_unknown_session(cli, tmp_path_factory):
    path = tmp_path_factory.mktemp("outside") / "runs.db"
    with contextlib.closing(invariant.Store(path)) as store:
        pay_500(invariant.Guard(store=store))
    cli.file("shop.py", SHOP.format(store=str(path)))
    command = ["verify", cli.contract(PAID), "--guard", "shop.py:guard", "--session"]
    commit(cli)
    cli.file("notes.md", "Paid.")
    assert cli(*command, "order-17").status == 1
    cli(*command, "order-71").refused("order-71")


# The values that are handed back

ALMOST = "99.999999999999999999"


@pytest.mark.parametrize(
    "answer",
    [{"amount": Decimal(ALMOST)}, {"amount": Fraction(ALMOST)}, f'{{"amount": {ALMOST}}}'],
    ids=["decimal", "fraction", "reply"],
)
def test_the_values_obey_the_contract_to_the_last_digit(answer):
    result = invariant.verify_sync("require amount is below 100", answer)
    stored = InvariantResult.model_validate_json(result.model_dump_json())
    assert result.converged
    assert result.values == stored.values == {"amount": Decimal(ALMOST)}


@pytest.mark.parametrize(
    ("contract", "value"),
    [
        ("require amount of order is below 100", {"amount": Decimal(ALMOST)}),
        ("each order require amount is below 100", [{"amount": Decimal(ALMOST)}]),
    ],
    ids=["record", "list"],
)
def test_a_nested_value_keeps_its_digits_whoever_gives_it(contract, value):
    answered = invariant.verify_sync(contract, {"order": value})
    measured = invariant.verify_sync(contract, probes={"order": lambda: value})
    assert answered.values == measured.values == {"order": value}


# Flaky ground

GREEN = 'require ci is "pass"'


def flaky_at_first():
    return {"ci": ScriptedProbe("pass", "fail", "pass")}


def test_a_pass_after_a_flake_says_that_the_ground_was_flaky():
    result = invariant.run_sync(GREEN, ScriptedAgent({}), probes=flaky_at_first())
    stored = InvariantResult.model_validate_json(result.model_dump_json())
    assert (result.converged, result.total_cycles) == (True, 2)
    for [claim] in result.claims, stored.claims:
        assert (claim.was_flaky, claim.flaky_samples) == (True, 1)
        assert "flaky" in claim.message


def test_a_steady_failure_that_was_mended_is_no_flake():
    probes = {"ci": ScriptedProbe("fail", "fail", "fail", "pass")}
    [claim] = invariant.run_sync(GREEN, ScriptedAgent({}), probes=probes).claims
    assert claim.status == "corrected"
    assert claim.was_flaky is False
    assert claim.flaky_samples == 0


@pytest.mark.anyio
async def test_a_flake_is_remembered_across_a_resume():
    probes = flaky_at_first()
    first = await invariant.run(GREEN, ScriptedAgent({}), probes=probes, max_cycles=1)
    result = await invariant.resume(first.checkpoint, ScriptedAgent({}), probes, more_cycles=1)
    assert result.converged
    assert (result.claims[0].was_flaky, result.claims[0].flaky_samples) == (True, 1)


def test_the_terminal_and_the_report_show_a_flake(cli):
    cli.file("ci.sh", 'echo >> samples; test "$(wc -l < samples)" -ne 2')
    flags = ["--agent-cmd", "true", "--probe", "ci=sh ci.sh", "--save", "run.json"]
    done = cli("run", cli.contract(GREEN), *flags)
    assert done.status == 0
    assert "flaky" in done.words
    assert "flaky" in cli("report", "run.json", "--markdown", "-").words
