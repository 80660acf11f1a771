"""`tests/data/format-2/` is what 0.3.0 wrote. It is never rewritten.

Each file must open whole, and resume, in every later release. Only public names are used here, so
that these tests outlast any change to how a run is kept.
"""

import contextlib
import json
import shutil
import sqlite3
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest
from pydantic import BaseModel

import liminate_invariant as invariant
from liminate_invariant import (
    PENDING,
    AgentResponse,
    CheckpointError,
    EffectBlocked,
    InvariantResult,
    Member,
    Probe,
    Team,
)

pytestmark = pytest.mark.anyio

STORED = Path(__file__).parents[1] / "data" / "format-2"
RESULTS = sorted(path.stem for path in STORED.glob("*.json") if path.stem != "tracker")
CENTURY = 100 * 365 * 86_400


def text(file):
    return (STORED / file).read_text("utf-8")


def load(name):
    return InvariantResult.model_validate_json(text(f"{name}.json"))


def assert_holds(now, stored, where="result"):
    """Nothing stored was lost or changed. A later release may add keys."""
    if isinstance(stored, dict):
        for key in stored:
            assert key in now, f"{where}.{key}"
            assert_holds(now[key], stored[key], f"{where}.{key}")
    elif isinstance(stored, list):
        assert len(now) == len(stored), where
        for index, item in enumerate(stored):
            assert_holds(now[index], item, f"{where}[{index}]")
    else:
        assert now == stored, where


def assert_whole(now, stored):
    """For results as JSON data. The version and the state's text are the release's own."""
    assert_holds(
        now, {key: stored[key] for key in stored.keys() - {"format_version", "resume_state"}}
    )


async def resume(checkpoint, agent, probes=None, **options):
    result = await invariant.resume(checkpoint, agent, probes, **options)
    assert result.finished
    return result


def outcomes(result):
    return [claim.cause or claim.status for claim in result.claims]


def passing():
    return "pass"


class Agent:
    """Always gives this answer, for 10 tokens, and keeps its tasks."""

    def __init__(self, **answer):
        self.answer, self.tasks = answer, []

    def __call__(self, task):
        self.tasks.append(task)
        return AgentResponse(self.answer, usage=10)


@pytest.fixture
def idle():
    """An agent that must not be asked."""
    agent = Agent()
    yield agent
    assert agent.tasks == []


@pytest.fixture(params=["result", "result saved again", "checkpoint"])
def checkpoint(request):
    """A run's checkpoint by each way to it, for the runs that were stored in both forms."""
    return {
        "result": lambda name: load(name).checkpoint,
        "result saved again": lambda name: (
            InvariantResult.model_validate_json(load(name).model_dump_json()).checkpoint
        ),
        "checkpoint": lambda name: text(f"{name}.checkpoint"),
    }[request.param]


@pytest.fixture
def anyio_backend():
    return "asyncio"


# Every result


def test_no_result_is_missing():
    assert len(RESULTS) == 27


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_opens_whole(name):
    assert_whole(load(name).model_dump(mode="json"), json.loads(text(f"{name}.json")))


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_is_still_whole_when_saved_again(name):
    again = InvariantResult.model_validate_json(load(name).model_dump_json())
    assert_whole(again.model_dump(mode="json"), json.loads(text(f"{name}.json")))


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_makes_a_report(cli, name):
    done = cli(
        "report", STORED / f"{name}.json", "--html", "r.html", "--junit", "r.xml", "--markdown", "-"
    )
    assert done.status == 0, done.err
    assert name in (cli.folder / "r.html").read_text("utf-8")
    assert (cli.folder / "r.xml").read_text("utf-8").count("<testcase") >= len(load(name).claims)


@pytest.mark.parametrize("name", sorted(set(RESULTS) - {"given", "masked", "narratia"}))
def test_a_result_replays_unchanged(name):
    result = load(name)
    assert list(invariant.replay(result, result.contract).changes) == []


def test_a_result_replays_under_an_edited_contract(cli):
    contract = cli.contract(load("converged").contract.replace("100", "50"))
    done = cli("replay", STORED / "converged.json", contract)
    assert done.status == 1
    assert "amount is 80, but it must be at most 50." in done.words


# Wherever a run stopped


async def test_a_converged_run_stays_as_it_was(checkpoint, idle):
    stored = load("converged")
    result = await resume(checkpoint("converged"), idle, {"ci": lambda: "fail"})
    assert result.converged
    for field in ("run_id", "run_date", "started_at", "tags", "goal", "claims", "history", "usage"):
        assert getattr(result, field) == getattr(stored, field), field


async def test_a_cycles_checkpoint_goes_on_with_the_next_cycle():
    agent = Agent(amount=80)
    result = await resume(text("cycle.checkpoint"), agent, {"ci": passing})
    [task] = agent.tasks
    assert (task.cycle, task.goal, task.memory) == (2, "Refund the order.", ["said 150"])
    assert task.previous == {"amount": 150}
    assert task.failures[0]["message"] == "amount is 150, but it must be at most 100."
    assert result.claims == load("converged").claims
    assert result.history[0] == load("converged").history[0]
    assert (result.usage.total_tokens, result.history[1].budget_remaining) == (20, 48)


async def test_a_stalled_run_stays_stalled(checkpoint, idle):
    result = await resume(checkpoint("stalled"), idle)
    assert (outcomes(result), result.history) == (["stalled"], load("stalled").history)


async def test_a_stalled_run_takes_another_chance(checkpoint):
    agent = Agent(amount=80)
    result = await resume(checkpoint("stalled"), agent, more_cycles=1)
    [task] = agent.tasks
    assert task.cycle == 5
    assert task.memory == ["said 150"]
    assert task.hint == "The order cost 80."
    assert (outcomes(result), result.usage.total_tokens) == (["corrected"], 50)
    assert result.history[:4] == load("stalled").history


async def test_a_pending_run_goes_on_waiting(checkpoint, idle):
    probes = {"lint": passing, "ci": passing, "deploy": lambda: PENDING}
    result = await resume(checkpoint("pending"), idle, probes)
    assert outcomes(result) == ["verified", "verified", "pending"]


async def test_a_pending_run_converges_when_the_wait_is_over(checkpoint, idle):
    probes = {"lint": passing, "ci": passing, "deploy": passing}
    result = await resume(checkpoint("pending"), idle, probes)
    assert result.converged is True
    assert result.total_cycles == 1
    assert result.usage.total_tokens == 10


async def test_a_sample_from_before_the_wait_is_taken_again(checkpoint):
    agent = Agent()
    probes = {"lint": lambda: "fail", "ci": passing, "deploy": passing}
    result = await resume(checkpoint("pending"), agent, probes)
    assert outcomes(result) == ["stalled", "verified", "verified"]
    assert agent.tasks[0].memory == ["pushed"]


async def test_a_failure_from_before_the_wait_still_counts(idle):
    probes = {"lint": passing, "ci": passing, "deploy": passing}
    result = await resume(load("failed-before-wait").checkpoint, idle, probes)
    assert outcomes(result) == ["flaky", "verified", "verified"]


async def test_a_cycle_whose_agent_was_cut_off_is_repeated(checkpoint):
    agent = Agent(amount=80)
    result = await resume(checkpoint("cut-off"), agent)
    [task] = agent.tasks
    assert (task.cycle, task.memory) == (2, ["said 150"])
    assert outcomes(result) == ["corrected"]
    assert result.error is None
    assert result.usage.total_tokens == 20


async def test_a_run_killed_at_the_baseline_measures_it_first(checkpoint):
    probes = {"warnings": Probe(lambda: 3, baseline=True)}
    result = await resume(checkpoint("at-baseline"), Agent(), probes)
    assert (result.converged, result.total_cycles) == (True, 1)
    assert result.values == {"warnings": 3, "warnings-before": 3}


async def test_a_probe_cut_off_by_the_deadline_is_sampled_again(idle):
    result = await resume(load("deadline").checkpoint, idle, {"ci": passing}, timeout=600)
    assert (result.converged, result.values) == (True, {"amount": 80, "ci": "pass"})


async def test_a_declined_run_keeps_the_reason(idle):
    result = await resume(load("declined").checkpoint, idle)
    assert (outcomes(result), result.declined) == (["declined"], "There is no such order.")


async def test_the_agent_hears_that_its_reply_was_unreadable():
    agent = Agent(amount=80)
    result = await resume(load("unreadable").checkpoint, agent, more_cycles=1)
    assert result.converged
    assert agent.tasks[0].failures[0]["kind"] == "reply"


# Whatever a run used


class Refund(BaseModel):
    amount: Decimal
    note: str


async def test_a_typed_output_and_its_checks_are_kept(idle):
    stored = InvariantResult[Refund].model_validate_json(text("typed.json"))
    checks = {"the note is short": lambda refund: len(refund.note) < 10}
    result = await resume(stored.checkpoint, idle, {"ci": passing}, output=Refund, checks=checks)
    assert result.output == stored.output == Refund(amount=Decimal("19.90"), note="Sorry.")
    assert outcomes(result) == ["verified", "verified", "verified", "corrected"]


@pytest.mark.parametrize(
    ("amount", "passes"), [(70, [True, True]), (75, [True, False]), (81, [False, False])]
)
async def test_a_given_value_is_kept_and_a_hidden_one_is_given_again(amount, passes):
    hidden = {"ceiling": invariant.Hidden(73.25)}
    result = await resume(
        load("given").checkpoint, Agent(amount=amount), given=hidden, more_cycles=1
    )
    assert [claim.status == "corrected" for claim in result.claims] == passes
    assert "73.25" not in result.model_dump_json()


async def test_a_hidden_value_cannot_be_left_out(idle):
    with pytest.raises(invariant.InvariantError, match="ceiling"):
        await resume(load("given").checkpoint, idle, more_cycles=1)


def test_given_and_hidden_values_replay():
    result = load("given")
    replay = invariant.replay(result, result.contract, given={"ceiling": invariant.Hidden(73.25)})
    assert list(replay.changes) == []


@pytest.mark.parametrize(("warnings", "converged"), [(1, True), (2, False)])
async def test_a_baseline_is_not_measured_again(warnings, converged):
    probes = {"warnings": Probe(lambda: warnings, baseline=True)}
    result = await resume(load("baseline").checkpoint, Agent(), probes, more_cycles=1)
    assert (result.converged, result.values["warnings-before"]) == (converged, 1)


async def test_a_pass_rate_counts_the_earlier_attempt():
    stored = load("pass-rate")
    probes = {"ci": Probe(passing, pass_rate=0.5, confidence=0.8)}
    result = await resume(stored.checkpoint, Agent(amount=80), probes, more_cycles=1)
    assert result.converged
    assert result.claims[1].samples > stored.claims[1].samples


async def test_a_claim_that_was_flaky_needs_more_samples():
    result = await resume(load("flaky").checkpoint, Agent(), {"ci": passing}, more_cycles=1)
    assert (outcomes(result), result.claims[0].samples) == (["corrected"], 9)


async def test_a_team_keeps_each_members_answer_memory_and_usage(idle):
    pricing = Agent(amount=80)
    team = Team({"pricing": Member(pricing, ["amount"]), "routing": Member(idle, ["region"])})
    result = await resume(load("team").checkpoint, team, more_cycles=1)
    assert (result.converged, result.values) == (True, {"amount": 80, "region": "eu"})
    assert pricing.tasks[0].memory == ["priced"]
    tokens = {name: usage.total_tokens for name, usage in result.usage_by_member.items()}
    assert (tokens, result.usage.cost) == ({"pricing": 30, "routing": 5}, 0.5)


@pytest.mark.parametrize(("amount", "converged"), [(50, True), (51, False)])
async def test_an_admitted_rule_stays_in_force(amount, converged):
    stored = load("narratia")
    result = await resume(stored.checkpoint, Agent(amount=amount, region="eu"), more_cycles=1)
    assert result.converged == converged
    assert result.new_handlers == stored.new_handlers != []
    assert result.admitted_proposals == stored.admitted_proposals != []
    assert result.rejected_proposals == stored.rejected_proposals != []


def test_an_admitted_rule_is_adopted_and_then_replays(cli):
    contract = cli.contract(load("narratia").contract)
    assert cli("adopt", STORED / "narratia.json", contract, "--write").status == 0
    assert "forbid amount is above 50" in (cli.folder / contract).read_text("utf-8")
    replay = invariant.replay(load("narratia"), (cli.folder / contract).read_text("utf-8"))
    assert not replay.converged  # The last answer was 80.


async def test_a_misreport_is_fed_back():
    agent = Agent()
    result = await resume(load("misreport").checkpoint, agent, {"ci": passing}, more_cycles=1)
    assert {failure["kind"] for failure in agent.tasks[0].failures} == {"claim", "misreport"}
    assert result.converged
    assert result.history[0].misreports == load("misreport").misreports != []


async def test_long_numbers_keep_every_digit(idle):
    result = await resume(load("long-numbers").checkpoint, idle, {"ci": passing})
    assert result.converged
    assert Decimal(result.answer["amount"]) == Decimal("1.000000000000000001")
    assert result.values["serial"] == 2**70 + 1


async def test_a_masked_value_cannot_pass_again():
    agent = Agent(token="a new one")
    result = await resume(load("masked").checkpoint, agent, {"build": passing})
    assert [task.cycle for task in agent.tasks] == [2]
    assert outcomes(result) == ["corrected", "verified"]


def test_a_masked_value_cannot_pass_in_a_replay():
    result = load("masked")
    [change] = invariant.replay(result, result.contract).changes
    assert change.claim == 'forbid token is "none"'


def test_a_command_probe_resumes_on_the_command_line(cli):
    done = cli(
        *("resume", STORED / "command.json", cli.contract('require build is "pass"')),
        *("--agent-cmd", "touch program", "--probe", "build=test -e program"),
        *("--more-cycles", "1", "--json"),
    )
    assert (done.status, done.outcomes) == (0, [("corrected", None)])
    assert_holds(done.json["history"][:1], json.loads(text("command.json"))["history"])


async def test_a_verified_change_stays_verified(idle):
    result = await resume(load("verified").checkpoint, idle, {"lint": passing})
    assert (result.converged, result.history) == (True, load("verified").history)


# Runs in a repository, /srv/shop/app. Neither that folder nor its baseline is here.

SETTINGS = """
    contract = "done.limn"
    agent.command = "touch shop.py"
    probes.lint = { kind = "python", function = "checks:lint" }
"""


@pytest.mark.parametrize(("script", "edited"), [("exit 8\n", False), ("exit 0\n", True)])
def test_a_repositorys_run_remembers_the_files_that_judge_it(cli, script, edited):
    subprocess.run(["git", "init", "-q"], cwd=cli.folder, check=True)
    cli.file("lint.sh", script)
    done = cli(
        *("resume", STORED / "repository.json", cli.file("done.limn", load("repository").contract)),
        *("--agent-cmd", "true", "--probe", "lint=sh lint.sh", "--protect", "lint=lint.sh"),
        *("--probe-changes", "diff=*.py", "--max-cycles", "1", "--json"),
    )
    _, diff_claim = done.json["claims"]
    messages = [failure["message"] for failure in done.json["effect_failures"]]
    assert done.status == 1
    assert "done.limn holds the rules" in " ".join(messages)
    assert ("lint.sh is a probe's own file" in " ".join(messages)) == edited
    assert "baseline is no longer in" in diff_claim["message"]


def test_a_run_from_settings_takes_no_new_baseline(cli):
    cli.file("checks.py", 'def lint(): return "pass"')
    cli.file("done.limn", load("watched").contract)
    cli.file("invariant.toml", SETTINGS)
    subprocess.run(["git", "init", "-q"], cwd=cli.folder, check=True)
    done = cli("resume", STORED / "watched.json")
    assert done.status == 2
    assert "baseline is no longer in" in done.err


# Guarded calls


def shop(store=None):
    """The guard of the stored runs: 100 for each customer, and 150 in each session."""
    guard = invariant.Guard(store=store, session_timeout=CENTURY)
    limits = [
        invariant.Limit(total="amount", at_most=100, per="who", scope="all"),
        invariant.Limit(total="amount", at_most=150, scope="session", window=CENTURY),
    ]
    guard.tool(name="log_in")(lambda who: None)
    refund = guard.tool(name="refund", limits=limits, after={"log_in": "who"})
    return guard, refund(lambda who, amount: None)


def allowed(tool, *arguments):
    try:
        tool(*arguments)
    except EffectBlocked:
        return False
    return True


def test_a_tracker_opens_whole():
    tracker = invariant.CoverageTracker.load(STORED / "tracker.json")
    assert_holds(tracker.request().model_dump(mode="json"), json.loads(text("tracker.json")))
    assert tracker.report() == load("effects").coverage


def test_a_tracker_makes_a_report(cli):
    assert cli("coverage", STORED / "tracker.json").status == 0
    assert cli("report", STORED / "tracker.json", "--html", "coverage.html").status == 0


@pytest.mark.parametrize(("name", "options"), [("effects", {"more_cycles": 1}), ("killed", {})])
@pytest.mark.parametrize(("amount", "fits"), [(40, True), (41, False)])
async def test_a_trackers_cap_keeps_its_total(name, options, amount, fits):
    tracker = invariant.CoverageTracker.load(STORED / "tracker.json")
    pay = tracker.effect("payment")(lambda amount: None)

    def agent(task):
        allowed(pay, amount)
        return {"receipt": "sent"}

    result = await resume(load(name).checkpoint, agent, coverage=tracker, **options)
    assert result.converged == fits
    assert all("after 60 so far" in failure["message"] for failure in result.effect_failures)


async def test_a_guard_gets_back_its_calls_totals_and_session(tmp_path):
    stored, (guard, refund) = load("guard"), shop(invariant.Store(tmp_path / "calls.db"))

    def agent(task):
        paid = [amount for amount in (41, 40) if allowed(refund, "ann", amount)]
        return {"refunded": 60 + sum(paid)}

    result = await resume(stored.checkpoint, agent, guard=guard, more_cycles=1)
    assert (result.converged, result.answer) == (True, {"refunded": 100})
    assert result.calls[:3] == stored.calls


@pytest.mark.parametrize("name", ["effects", "guard"])
async def test_a_guard_or_tracker_cannot_be_left_out(name, idle):
    with pytest.raises(CheckpointError):
        await resume(load(name).checkpoint, idle, more_cycles=1)


async def test_calls_that_died_with_their_process_stay_unknown(tmp_path):
    guard, _ = shop(invariant.Store(tmp_path / "calls.db"))
    result = await resume(load("lost-calls").checkpoint, Agent(refunded=0), guard=guard)
    assert outcomes(result) == ["unknown_call"]


# A store


@pytest.fixture
def database(tmp_path):
    return shutil.copy(STORED / "store.db", tmp_path)


@pytest.fixture
def store(database):
    with contextlib.closing(invariant.Store(database)) as store:
        yield store


async def test_a_stores_runs_open_whole(store):
    with contextlib.closing(
        sqlite3.connect(f"{(STORED / 'store.db').as_uri()}?immutable=1", uri=True)
    ) as db:
        rows = db.execute("SELECT id, result FROM invariant_runs").fetchall()
    assert [run_id for run_id, _ in rows] == ["finished", "pending", "interrupted"]
    for run_id, stored in rows:
        assert_whole((await store.result(run_id)).model_dump(mode="json"), json.loads(stored))


def test_a_stores_runs_are_found_by_status_and_tag(store):
    assert [result.run_id for result in store.runs(status="converged")] == ["finished"]
    assert [result.run_id for result in store.runs(status="pending")] == ["pending"]
    assert [result.run_id for result in store.runs(tags={"prompt": "v7"})] == ["finished"]


async def test_a_stores_finished_run_stays_as_it_was(store, idle):
    stored = await store.result("finished")
    result = await store.resume("finished", idle, guard=shop(store)[0])
    assert result.converged is True
    assert result.history == stored.history
    assert result.calls == stored.calls


async def test_a_stores_pending_run_converges(store, idle):
    assert await store.resume("pending", idle, {"ci": passing})
    result = await store.result("pending")
    assert result.converged is True
    assert result.total_cycles == 1
    assert result.usage.total_tokens == 10


async def test_a_stores_interrupted_run_gets_the_calls_of_its_last_cycle(store):
    """Bob was refunded 30 in the first cycle, and 20 in the second, just before the kill."""
    assert [result.run_id for result in store.runs(status="interrupted")] == ["interrupted"]
    agent = Agent(refunded=50)
    result = await store.resume("interrupted", agent, guard=shop(store)[0])
    [task] = agent.tasks
    assert (task.cycle, task.memory) == (2, ["paid 30"])
    assert result.usage.total_tokens == 20
    refunds = [
        call for call in result.calls if (call.tool, call.outcome) == ("refund", "succeeded")
    ]
    assert [call.arguments["amount"] for call in refunds] == [30, 20]
    # A copy is at another address, so it cannot show that there were no further calls.
    assert outcomes(result) == ["unknown_call"]


def test_a_stores_caps_keep_their_totals(store):
    guard, refund = shop(store)
    with guard.session("chat-ann"):
        assert [allowed(refund, "ann", amount) for amount in (41, 40)] == [False, True]
    with guard.session("chat-bob"):
        assert [allowed(refund, "bob", amount) for amount in (51, 50)] == [False, True]


def test_a_store_is_read_on_the_command_line(cli, database):
    listed = cli("runs", "list", database, "--json")
    assert (listed.status, len(listed.out.splitlines())) == (0, 3)
    assert cli("runs", "show", database, "interrupted", "--html", "run.html").status == 0
    assert len(cli("ledger", "list", database, "--all", "--json").out.splitlines()) == 5
    contract = cli.contract("require refunded is equal to sum amount of refund-calls")
    assert cli("replay", database, contract, "--tag", "prompt=v7").status == 0


# A batch

REFUND = 'require amount is not above 100\nrequire ci is "pass"\n'
AGENTS = """
    from pathlib import Path

    def refund(task):
        Path("asked").touch()
        return {"amount": 1}

    def ci(answer):
        return "pass"
"""


def by_id(lines):
    return {entry["id"]: entry for entry in map(json.loads, lines.splitlines())}


def test_a_batch_keeps_its_finished_jobs_and_resumes_the_pending_one(cli):
    cli.file("workers.py", AGENTS)
    shutil.copy(STORED / "jobs.jsonl", cli.folder)
    shutil.copy(STORED / "batch.jsonl", cli.folder)
    done = cli(
        *("batch", "jobs.jsonl", cli.file("refund.limn", REFUND), "--out", "batch.jsonl"),
        *("--agent", "workers:refund", "--probe-python", "ci=workers:ci"),
        *("--max-cycles", "1", "--stabilization-k", "1", "--concurrency", "1"),
    )
    stored, now = by_id(text("batch.jsonl")), by_id((cli.folder / "batch.jsonl").read_text("utf-8"))
    assert not (cli.folder / "asked").exists()
    assert_whole(now["converged"]["result"], stored["converged"]["result"])
    assert_whole(now["failed"]["result"], stored["failed"]["result"])
    assert now["pending"]["result"]["converged"]
    assert now["pending"]["result"]["run_id"] == stored["pending"]["result"]["run_id"]
    assert (done.status, now["no-goal"]["error"]) == (2, stored["no-goal"]["error"])


@pytest.mark.parametrize("job", ["converged", "pending", "failed"])
def test_a_batchs_result_opens_whole(cli, job):
    stored = by_id(text("batch.jsonl"))[job]["result"]
    assert_whole(
        cli("runs", "show", STORED / "batch.jsonl", stored["run_id"], "--json").json, stored
    )


@pytest.mark.parametrize(("limit", "status"), [("100", 0), ("75", 1)])
def test_a_batch_replays(cli, limit, status):
    contract = cli.file("refund.limn", REFUND.replace("100", limit))
    assert cli("replay", STORED / "batch.jsonl", contract).status == status
