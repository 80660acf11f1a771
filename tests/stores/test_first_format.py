"""`tests/data/store-1/` is a store of schema 1, on each database. It is never rewritten."""

import shutil
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant._guards.ledger import Meter
from liminate_invariant._storage.meters import MeterRow
from tests.stores.shop import HONEST, runs, tracked

DATA = Path(__file__).parent.parent / "data" / "store-1"
CENTURY = 100 * 365 * 86_400


def shop(store):
    """As when the store was written: Ann had logged in, and been paid 60, and perhaps 10 more."""
    guard = invariant.Guard(store=store, session_timeout=CENTURY)
    limits = [
        invariant.Limit(total="amount", at_most=100, per="who", scope="all"),
        invariant.Limit(total="amount", at_most=120, scope="all", window=CENTURY),
        invariant.Limit(at_most=4, scope="session"),
    ]
    log_in = guard.tool(name="log_in")(lambda who: None)
    pay = guard.tool(limits=limits, after={"log_in": "who"}, name="pay")(lambda who, amount: None)
    return guard, log_in, pay


@pytest.fixture
def old(location, store, request):
    if "://" in location:
        request.getfixturevalue("sql")((DATA / "postgres.sql").read_text("utf-8"))
    else:
        shutil.copy(DATA / "sqlite.db", location)
    return store


def test_its_limits_and_sessions_hold(old):
    guard, log_in, pay = shop(old)
    [doubtful] = old.calls(outcome="unknown")
    with guard.session("chat"):
        assert [runs(pay, "bob", 1), runs(pay, "ann", 31)] == [False, False]
        log_in("bob")
        assert not runs(pay, "bob", 51)
        anyio.run(old.settle, doubtful.id, "failed")
        assert [runs(pay, "ann", amount) for amount in (38, 0.5, 0.5, 0.5)] == [True] * 3 + [False]


@pytest.fixture
def totals(location, store, request):
    """`format-2/totals.db`, whose rows are also put into Postgres. These were its refunds:

    - in the session "pruned", whose calls are gone: 60 on #W1, and 60 on a UUID in hex
    - in "idle": 60 on #W2, and 10 on #W1
    - in "live": 30 on #W3, and 30 on W3
    """
    file = DATA.parent / "format-2" / "totals.db"
    if "://" not in location:
        shutil.copy(file, location)
        return store
    sql = request.getfixturevalue("sql")
    sql((DATA / "postgres.sql").read_text("utf-8"))
    sql("TRUNCATE invariant_sessions, invariant_calls, invariant_meters, invariant_timed")
    with closing(sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)) as source:
        for statement in source.iterdump():
            if statement.startswith("INSERT") and "invariant_version" not in statement:
                sql(statement)
    sql("SELECT setval('invariant_calls_number_seq', 10)")
    return store


@pytest.mark.parametrize("pruned_first", [False, True])
def test_its_totals_count_under_any_spelling_and_in_idle_sessions(totals, later, pruned_first):
    if pruned_first:
        list(totals.calls())
        later(2 * CENTURY)
        anyio.run(totals.prune, 0)
        assert not list(totals.calls())
    guard = invariant.Guard(store=totals)
    limits = [
        invariant.Limit(total="amount", at_most=100, per="order", scope="all"),
        invariant.Limit(total="amount", at_most=150, scope="session"),
    ]
    refund = guard.tool(name="refund", limits=limits)(lambda order, amount: None)

    def has_room(session, order, room):
        with guard.session(session):
            return not runs(refund, order, room + 1) and runs(refund, order, room)

    assert has_room("a", "W1", 30)
    assert has_room("b", uuid.UUID("12345678-9abc-4def-8123-456789abcdef"), 40)
    assert has_room("c", "#W2", 40)
    assert has_room("d", "W3", 40)
    assert has_room("idle", "W4", 80)
    assert has_room("live", "W5", 90)
    verdict = invariant.verify_sync(
        "require sum amount of refund-calls is 80", guard=guard, session="idle"
    )
    assert "expired" in verdict.error.message


def test_its_runs_open_and_go_on(old):
    assert [(result.run_id, result.converged) for result in old.runs()] == [
        ("effects", False),
        ("waiting", False),
    ]
    assert [result.run_id for result in old.runs(tags={"prompt": "v1"})] == ["waiting"]
    with pytest.raises(invariant.StoreError, match="pruned"):
        invariant.verify_sync(
            HONEST, store=old, run_id="pruned", guard=shop(old)[0], session="chat"
        )
    probes, guard = {"ci": lambda: "pass"}, shop(old)[0]
    assert anyio.run(lambda: old.resume("waiting", pytest.fail, probes, guard=guard))
    tracker, pay = tracked()
    assert anyio.run(old.coverage, tracker) != tracked()[0].report()

    def agent(task):
        return {"paid": sum(amount for amount in (41, 40) if runs(pay, amount))}

    result = anyio.run(lambda: old.resume("effects", agent, coverage=tracker, more_cycles=1))
    assert result.answer == {"paid": 40}


def test_a_pruned_total_counts_under_a_value_that_has_a_separator(tmp_path):
    file = shutil.copy(DATA.parent / "format-2" / "totals.db", tmp_path)
    row = MeterRow.of(Meter(("refund", "total", "amount", "order", "w-9")), None)
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("INSERT INTO invariant_meters (id, total) VALUES (?, '70')", [row.id])
    guard = invariant.Guard(store=invariant.Store(file))
    limit = invariant.Limit(total="amount", at_most=100, per="order", scope="all")
    refund = guard.tool(name="refund", limits=[limit])(lambda order, amount: None)
    with guard.session("a"):
        assert [runs(refund, "W-9", 31), runs(refund, "W-9", 30)] == [False, True]


def test_a_run_that_only_temporal_kept_can_be_resumed_into_it(tmp_path):
    file = shutil.copy(DATA / "sqlite.db", tmp_path)
    with closing(sqlite3.connect(file)) as database, database:
        database.execute(
            "INSERT INTO invariant_runs (id, status, started_at, saved_at, lease, lease_until) "
            "VALUES ('temporal', 'elsewhere', 1, 1, '00000000010000000001', 0)"
        )
    store = invariant.Store(file)
    with pytest.raises(invariant.StoreError, match="has no run"):
        anyio.run(store.result, "temporal")
    waiting = invariant.verify_sync(
        'require ci is "pass"', probes={"ci": lambda: invariant.PENDING}, run_id="temporal"
    )
    probes = {"ci": lambda: "pass"}
    assert anyio.run(lambda: invariant.resume(waiting.checkpoint, pytest.fail, probes, store=store))
    assert anyio.run(store.result, "temporal").converged
