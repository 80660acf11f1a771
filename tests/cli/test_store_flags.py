"""`--store`, `--tag` and `--run-id`, and their keys in the settings."""

import dataclasses
import json
from textwrap import dedent

import pytest

import liminate_invariant as invariant

AGENTS = """
import os, signal, time

def high(task): return {"amount": 120}
def low(task): return {"amount": 80}
def stopped(task):
    if task.cycle == 1:
        return high(task)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(1)
"""
SECRET = "sk-4f9a8b7c6d"


@pytest.fixture(autouse=True)
def _files(cli):
    cli.contract("require amount is below 100")
    cli.file("stored_agents.py", AGENTS)


def test_a_run_is_stored_and_resumed_by_its_id(cli, location, store):
    where = "c.limn", "--store", location, "--run-id", "order-7"
    first = cli(
        "run", *where, "--agent", "stored_agents:high", "--max-cycles", "1", "--tag", "prompt=v7"
    )
    assert first.status == 1
    again = cli("run", *where, "--agent", "stored_agents:low", "--no-progress")
    again.refused("`resume --run-id 'order-7'`", "`runs show STORE 'order-7'`")
    if "://" not in location:
        cli("resume", *where, "--agent", "stored_agents:low", "--save", location).refused(
            "reads it"
        )
    assert cli("resume", *where, "--agent", "stored_agents:low", "--more-cycles", "1").status == 0
    (kept,) = store.runs()
    assert kept.run_id == "order-7"
    assert kept.converged is True
    assert kept.tags == {"prompt": "v7"}


def test_the_settings_give_the_store_and_tags(cli):
    (cli.folder / "sub").mkdir()
    settings = dedent("""\
        contract = "../c.limn"
        store = "runs.db"
        tags = {prompt = "v6", team = "a"}
        """)
    cli.file("sub/s.toml", settings + 'agent.supplies = ["amount"]')
    done = cli(
        "run", "--config", "sub/s.toml", "--agent", "stored_agents:low", "--tag", "prompt=v7"
    )
    assert done.status == 0
    (kept,) = invariant.Store(cli.folder / "sub/runs.db", create=False).runs()
    assert kept.tags == {"prompt": "v7", "team": "a"}


@pytest.mark.process
def test_a_stopped_batch_goes_on_with_its_stored_runs(cli):
    cli.file("jobs.jsonl", '{"id": 1, "goal": "a"}\n{"id": 2, "goal": "b"}\n')
    batch = "batch", "jobs.jsonl", "c.limn", "--out", "out.jsonl", "--concurrency", "1"
    batch += "--store", "runs.db", "--run-id", "night"
    assert cli(*batch, "--agent", "stored_agents:stopped").status == 143
    assert cli(*batch, "--agent", "stored_agents:low").status == 0
    kept = {r.run_id: r.total_cycles for r in invariant.Store(cli.folder / "runs.db").runs()}
    assert kept == {"night/1": 2, "night/2": 1}


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        (["--tag", "prompt"], "NAME=VALUE"),
        (["--tag", "a=1", "--tag", "a=2"], "given twice"),
        (["--run-id", " "], "printable"),
        (["--store", "stored_agents.py"], "not a SQLite database"),
        (["--store", "postgresql:/me:hunter2@host/db"], "mistyped URL"),
        (["postgresql://me:hunter2@host/db"], "me:***@host"),
        (["--config", "postgresql://me@host/db?password=hunter2"], "password=***"),
        (["--config", "url.toml"], "store: "),
        (["--config", "tag.toml"], "The tag n must be text"),
    ],
)
def test_bad_input_is_refused_without_the_password(cli, flags, why):
    cli.file("url.toml", 'store = "mysql://me:hunter2@host/db"')
    cli.file("tag.toml", "tags.n = 7")
    done = cli("run", "c.limn", "--agent", "stored_agents:low", "--no-progress", *flags)
    done.refused(why)
    assert "hunter2" not in done.err


@pytest.mark.anyio
async def test_no_secret_reaches_a_store(cli, store):
    settings = 'contract = "c.limn"\nagent.supplies = ["amount"]\nmask.patterns = ["sk-[0-9a-f]+"]'
    config = invariant.load_config(cli.folder / cli.file("s.toml", settings))
    guard = invariant.Guard(store=store)

    @guard.tool("require amount is below 100")
    def pay(amount, name):
        return {"key": name}

    @guard.tool("require earlier is below 5", facts=lambda calls: {"earlier": len(calls)})
    def look(): ...

    def agent(task):
        with pytest.raises(invariant.EffectBlocked):
            pay(SECRET, SECRET)
        pay(1, SECRET)
        look()
        return {"amount": 1}

    result = await config.run(agent, guard=guard, store=store, tags={"name": SECRET}, max_cycles=1)
    assert [call.outcome for call in result.calls] == ["blocked", "succeeded", "succeeded"]
    (kept,), (call, _) = store.runs(), store.calls()
    texts = [result.model_dump_json(), kept.model_dump_json()]
    for text in (*texts, json.dumps(dataclasses.asdict(call), default=str)):
        assert "***" in text
        assert SECRET not in text


@pytest.mark.anyio
async def test_a_total_that_masking_lost_does_not_start_again_at_a_resume(cli):
    settings = 'contract = "c.limn"\nagent.supplies = ["amount"]\nmask.patterns = ["sk-[0-9a-f]+"]'
    config = invariant.load_config(cli.folder / cli.file("s.toml", settings))

    def service():
        guard = invariant.Guard()
        limit = invariant.Limit(total="amount", at_most=100, per="key", scope="session")
        pay = guard.tool(name="pay", limits=[limit])(lambda amount, key: None)
        return guard, lambda task: pay(90, SECRET) or {"amount": 120}

    guard, agent = service()
    first = await config.run(agent, guard=guard, max_cycles=1)
    guard, agent = service()
    with pytest.raises(invariant.CheckpointError, match="masked argument"):
        await invariant.resume(first.checkpoint, agent, guard=guard, more_cycles=1)
