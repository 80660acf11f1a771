"""What does a guarded call cost with a store, next to a bare insert?

Exits 1 if it costs over 3 times a committed insert by SQLAlchemy on the same database. Both wait
for the temporary folder's disk, so the ratio is higher where that is faster.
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


def contenders(stack: ExitStack, location: str) -> list[Callable[[], object]]:
    guard = invariant.Guard(store=stack.enter_context(closing(invariant.Store(location))))
    rule = guard.tool("require amount is not above 100", limits=[LIMIT], name="refund")
    refund = rule(lambda customer, amount: "paid")
    stack.enter_context(guard.session("bench"))
    refund("ann", 80)
    driver: Any
    if "://" in location:
        driver = psycopg.connect(location, autocommit=True)
        url = location.replace("://", "+psycopg://")
    else:
        driver = sqlite3.connect(location, isolation_level=None)
        driver.execute("PRAGMA synchronous = FULL")
        url = f"sqlite:///{location}"
    stack.enter_context(closing(driver))
    driver.execute("CREATE TABLE bare (note TEXT)")
    engine = sa.create_engine(url)
    insert = sa.table("bare", sa.column("note")).insert()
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


def measure(name: str, location: str) -> bool:
    with ExitStack() as stack:
        timed = contenders(stack, location)
        rounds = [list(map(microseconds, timed)) for _ in range(ROUNDS)]
    bare, raw, ours = map(statistics.median, zip(*rounds, strict=True))
    print(f"{name}: a call takes {ours:.0f} µs and a bare insert {bare:.0f}: {ours / bare:.2f}")
    print(f"{name}: the driver's own insert takes {raw:.0f} µs: {ours / raw:.2f}")
    return ours <= 3 * bare


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        met = [measure("SQLite", f"{folder}/calls.db")]
    with postgres.running() as server:
        met.append(measure("Postgres", server.new_database()))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
