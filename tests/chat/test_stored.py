"""Chats and approvals in a store: after a kill, an upgrade or a pruning, and without secrets."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command, config

import liminate_invariant as invariant
from tests.chat.refunds import ONE_REFUND, Desk
from tests.forks.python import with_package

pytestmark = pytest.mark.anyio

ROOT = Path(__file__).parents[2]
PASSWORD = "correct-horse-battery"
TOKEN = "a1B2" * 9
CARD = "card-4111111111111111"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.slow
async def test_the_turn_after_a_kill_waits_for_the_lease_and_has_the_call(location, store, sql):
    dying = [*with_package(), "-m", "tests.chat.dying_chat", location]
    assert subprocess.run(dying, cwd=ROOT, timeout=90).returncode == -9
    [(lease_until,)] = sql("SELECT lease_until FROM invariant_runs")
    tasks = []

    def agent(task):
        tasks.append(task)
        return "I see an earlier attempt."

    turn = await invariant.Chat(agent, guard=Desk().guard, session="c42", store=store).say("Well?")
    assert turn.result.started_at.timestamp() >= lease_until
    words, request, answer = tasks[0].history
    assert (words["content"], answer["role"]) == ("Refund A1.", "tool")
    [made] = request["tool_calls"]
    assert json.loads(made["function"]["arguments"])["amount"] == 20


def upgrade_to_2(location):
    url = f"sqlite:///{location}"
    if "://" in location:
        url = sa.make_url(location).set(drivername="postgresql+psycopg")
    engine = sa.create_engine(url)
    with engine.begin() as connection:
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "liminate_invariant._storage:migrations")
        command.upgrade(settings, "2")
    engine.dispose()


@pytest.mark.parametrize("schema", ["1", "2"])
async def test_an_older_store_is_upgraded_and_keeps_approvals(location, store, schema, request):
    data = ROOT / "tests" / "data" / "store-1"
    if "://" not in location:
        shutil.copy(data / "sqlite.db", location)
    sql = request.getfixturevalue("sql")
    if "://" in location:
        sql((data / "postgres.sql").read_text("utf-8"))
    if schema == "2":
        upgrade_to_2(location)
    assert sql("SELECT * FROM invariant_version") == [(schema,)]
    desk = Desk(store)
    first = await invariant.run(ONE_REFUND, desk.agent, guard=desk.guard, store=store, run_id="new")
    await desk.guard.approve(first.waiting[0].id, by="ann")
    assert await store.resume("new", desk.agent, guard=desk.guard)
    assert {run.run_id for run in store.runs()} == {"new", "effects", "waiting"}
    assert sql("SELECT * FROM invariant_version") == [("4",)]


async def test_prune_removes_only_the_approvals_that_have_expired(store, sql):
    desk = Desk(store)
    old, new = [await invariant.run(ONE_REFUND, desk.agent, guard=desk.guard) for _ in range(2)]
    sql(f"UPDATE invariant_approvals SET ends = ends - 90000 WHERE id = '{old.waiting[0].id}'")
    await store.prune(0)
    assert sql("SELECT id FROM invariant_approvals") == [(new.waiting[0].id,)]


async def test_a_decision_on_either_of_two_racing_requests_counts(store, sql):
    desk = Desk(store)

    def ask():
        with desk.guard.session("c42"), pytest.raises(invariant.ApprovalNeeded) as needed:
            desk.refund("A1", 80)
        return needed.value.id

    # As in a race, the second call does not see the first one's request.
    ask()
    sql("UPDATE invariant_approvals SET ends = ends - 90000")
    second = ask()
    sql(f"UPDATE invariant_approvals SET ends = ends + 90000 WHERE id != '{second}'")
    await desk.guard.approve(second, by="ann")
    with desk.guard.session("c42"):
        desk.refund("A1", 80)
    assert desk.paid == [80]


def all_that_is_kept(result, sql):
    tables = "approvals", "calls", "runs", "sessions"
    rows = [sql(f"SELECT * FROM invariant_{table}") for table in tables]
    checkpoints = [result.checkpoint, result.history[-1].checkpoint]
    return "\n".join([repr(rows), result.model_dump_json(), *checkpoints])


MASKS = [
    pytest.param(PASSWORD, "A1", {}, id="by default"),
    pytest.param(CARD, CARD, {"mask": [r"card-\d+"]}, id="under mask"),
]


@pytest.mark.parametrize(("secret", "order", "mask"), MASKS)
async def test_a_waiting_calls_secret_is_kept_nowhere(store, sql, secret, order, mask):
    desk = Desk()

    def agent(task):
        desk.refund(order, 80, PASSWORD)

    options = {"guard": desk.guard, "store": store, **mask}
    first = await invariant.run(ONE_REFUND, agent, **options)
    assert "***" in first.waiting[0].arguments.values()
    assert secret not in all_that_is_kept(first, sql)
    await desk.guard.approve(first.waiting[0].id, by="ann")
    done = await invariant.resume(first.checkpoint, agent, **options)
    assert (done.converged, desk.paid) == (True, [80])
    assert secret not in all_that_is_kept(done, sql)


@pytest.mark.parametrize("way", ["run", "guarded run", "chat"])
@pytest.mark.parametrize(("secret", "order", "mask"), MASKS)
async def test_a_paused_agents_secrets_are_kept_nowhere(
    store, sql, monkeypatch, secret, order, mask, way
):
    monkeypatch.setenv("MAIL_TOKEN", TOKEN)

    def agent(task):
        if task.resuming:
            return {"reply": task.memory["step"]}
        arguments = {"order": order, "password": PASSWORD}
        memory = {"step": "two", "about to send": [order, PASSWORD], "read": f"Use {TOKEN}."}
        return invariant.AgentResponse(
            paused=invariant.Pause(tool="send", arguments=arguments), memory=memory
        )

    guard = None if way == "run" else invariant.Guard(store=store)
    options = {"guard": guard, "store": store, **mask}
    if way == "chat":
        chat = invariant.Chat(agent, **options)
        first = (await chat.say("Send it.")).result
    else:
        first = await invariant.run('require reply is "two"', agent, **options)
    kept = all_that_is_kept(first, sql)
    assert [one for one in (secret, PASSWORD, TOKEN) if one in kept] == []
    if guard:
        await guard.approve(first.waiting[0].id, by="ann")
    else:
        options["approve"] = first.waiting[0].id
    if way == "chat":
        assert (await chat.say()).reply == "two"
    else:
        assert await invariant.resume(first.checkpoint, agent, **options)
