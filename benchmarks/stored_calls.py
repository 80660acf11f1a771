"""What does a guarded call cost with a store, next to a bare insert, and on a long ledger?

Exits 1 if it costs over 3 times a committed insert by SQLAlchemy on the same database, if it costs
over twice as much after 1,000,000 calls as after 1,000, or if with a facts function that takes
`calls` a session's 20,000th call costs over twice its 100th. All wait for the temporary folder's
disk, so the first ratio is higher where that is faster.
"""

import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import psycopg
import sqlalchemy as sa

import liminate_invariant as invariant

sys.path.insert(0, str(Path(__file__).parent.parent))
from tools import postgres

ROUNDS = 301
LIMIT = invariant.Limit(total="amount", at_most=10**9, per="customer", scope="all", window=86_400)
COPIED = "life, reserved_at, outcome, charges, record, session, tally, ended"
# Copies of the first call, all in its session and in its limit's window. Ids are scattered.
FILL = (
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {calls}) "
    f"INSERT INTO invariant_calls (id, {COPIED}) "
    f"SELECT CAST(i * 2654435761 % 4294967296 AS TEXT), {COPIED} "
    "FROM n, (SELECT * FROM invariant_calls LIMIT 1) AS one",
    "INSERT INTO invariant_timed SELECT meter, ends - number / 1000.0, id, amount "
    "FROM invariant_calls, (SELECT * FROM invariant_timed LIMIT 1) AS one",
    "CREATE TABLE bare (note TEXT)",
)


def last_call(calls: list[invariant.Call]) -> dict[str, Any]:
    return {"last": calls[-1].outcome if calls else "succeeded"}


def contenders(
    stack: ExitStack, location: str, calls: int, *, facts: bool = False
) -> list[Callable[[], object]]:
    guard = invariant.Guard(store=stack.enter_context(closing(invariant.Store(location))))
    rule = guard.tool("require amount is not above 100", limits=[LIMIT], name="refund")
    if facts:
        rule = guard.tool(
            'require last is "succeeded"', facts=last_call, limits=[LIMIT], name="refund"
        )
    refund = rule(lambda customer, amount: "paid")
    stack.enter_context(guard.session("bench"))
    refund("ann", 80)
    driver: Any
    if "://" in location:
        driver, flush = psycopg.connect(location, autocommit=True), "CHECKPOINT"
    else:
        driver, flush = sqlite3.connect(location, isolation_level=None), "PRAGMA wal_checkpoint"
        driver.execute("PRAGMA synchronous = FULL")
    stack.enter_context(closing(driver))
    for statement in (*FILL, flush):
        driver.execute(statement.format(calls=calls))
    url = location.replace("://", "+psycopg://") if "://" in location else f"sqlite:///{location}"
    engine, insert = sa.create_engine(url), sa.table("bare", sa.column("note")).insert()
    stack.callback(engine.dispose)

    def bare() -> None:
        with engine.begin() as connection:
            connection.execute(insert, {"note": "paid"})

    return [
        bare,
        lambda: driver.execute("INSERT INTO bare VALUES ('paid')"),
        lambda: refund("ann", 80),
    ]


def microseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    for _ in range(3):
        work()
    return (time.perf_counter() - began) / 3 * 1e6


def measure(name: str, short: str, long: str) -> bool:
    with ExitStack() as stack:
        timed = [*contenders(stack, short, 1_000), contenders(stack, long, 1_000_000)[-1]]
        rounds = [list(map(microseconds, timed)) for _ in range(ROUNDS)]
    bare, raw, early, late = map(statistics.median, zip(*rounds, strict=True))
    print(f"{name}: a call takes {early:.0f} µs and a bare insert {bare:.0f}: {early / bare:.2f}")
    print(f"{name}: the driver's own insert takes {raw:.0f} µs: {early / raw:.2f}")
    print(f"{name}: after 1,000,000 calls it takes {late:.0f} µs: {late / early:.2f}")
    return early <= 3 * bare and late <= 2 * early


def measure_facts(name: str, short: str, long: str) -> bool:
    with ExitStack() as stack:
        early_call = contenders(stack, short, 100, facts=True)[-1]
        late_call = contenders(stack, long, 20_000, facts=True)[-1]
        first = microseconds(late_call) * 3
        # Few rounds, so that the short session stays short.
        rounds = [[microseconds(early_call), microseconds(late_call)] for _ in range(31)]
    early, late = map(statistics.median, zip(*rounds, strict=True))
    print(f"{name}: a process first reads a session of 20,000 calls in {first / 1000:.0f} ms")
    print(
        f"{name}: with facts that take calls, the 20,000th takes {late:.0f} µs: {late / early:.2f}"
    )
    return late <= 2 * early


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        met = [measure("SQLite", f"{folder}/short.db", f"{folder}/long.db")]
        met.append(measure_facts("SQLite", f"{folder}/few.db", f"{folder}/many.db"))
    with postgres.running() as server:
        met.append(measure("Postgres", server.new_database(), server.new_database()))
        met.append(measure_facts("Postgres", server.new_database(), server.new_database()))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
