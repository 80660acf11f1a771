"""Writes a query that runs on a real SQLite database. One that the rules refuse is never run."""

import sqlite3
from collections.abc import Callable

import liminate_invariant as invariant

CONTRACT = 'require sql matches "(?is)select [^;]*;?"'


def write_query(model: Callable[[str], str], question: str, db: sqlite3.Connection) -> str | None:
    def finds_rows(answer: dict[str, str]) -> bool | str:
        return bool(db.execute(answer["sql"]).fetchone()) or "The query returns no rows."

    checks = {
        "the query finds rows": invariant.Check(finds_rows, fails_on=sqlite3.OperationalError)
    }
    result = invariant.run_sync(CONTRACT, invariant.simple(model, "sql"), question, checks=checks)
    return str(result.values["sql"]) if result else None


if __name__ == "__main__":
    shop = sqlite3.connect(":memory:", check_same_thread=False)  # A sync check runs in a thread.
    shop.executescript("create table orders (total); insert into orders values (20), (22)")
    replies = iter(
        ["drop table orders", "select sum(price) from orders", "select sum(total) from orders"]
    )
    sql = write_query(lambda _: next(replies), "What did we sell? Table: orders(total).", shop)
    print(sql, "->", sql and shop.execute(sql).fetchone()[0])
