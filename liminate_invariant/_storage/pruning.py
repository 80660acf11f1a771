"""Deletes the old calls, sessions, approvals and totals of a store's ledger."""

from functools import partial
from typing import Any

import sqlalchemy as sa

from .database import Database
from .meters import MeterRow, Meters
from .schema import approvals, calls, former_lives, meters, pruned, runs, sessions, timed

_BATCH = 500


def prune_ledger(database: Database, cutoff: float) -> None:
    """Delete what is older than the cutoff, and that no limit, session, run or person needs."""
    _delete(database, sessions.c.id, sessions.c.ends <= cutoff)
    _delete(database, approvals.c.number, approvals.c.ends <= cutoff)

    def alive(life: sa.Column[Any]) -> sa.ColumnElement[bool]:
        return life.in_(sa.select(sessions.c.life))

    resumable = sa.exists().where(runs.c.id == calls.c.run_id, runs.c.status != "pruned")
    old = (calls.c.reserved_at <= cutoff, calls.c.outcome != "unknown")
    _delete(database, calls.c.number, *old, ~alive(calls.c.life), ~resumable)
    windows = sa.select(timed.c.meter).where(timed.c.ends <= database.now).distinct()
    counter = Meters(database)
    for (meter,) in database.read(windows):
        database.write(partial(counter.lock, rows=[MeterRow(meter, None, None)]), durable=False)
    used = sa.exists().where(calls.c.life == meters.c.life)
    lasts = meters.c.life.in_(sa.select(former_lives.c.life))
    ended = sa.and_(meters.c.life.is_not(None), ~alive(meters.c.life), ~used, ~lasts)
    _delete(database, meters.c.id, ended | (meters.c.total == "0"))


def _delete(database: Database, key: sa.Column[Any], *unwanted: sa.ColumnElement[bool]) -> None:
    """Delete rows in batches, so that no call waits for long."""
    first = sa.select(key).where(*unwanted).order_by(key).limit(_BATCH)
    query = first
    while rows := database.read(query):
        keys = [row[0] for row in rows]
        free = sa.select(key).where(key.in_(keys), *unwanted).with_for_update(skip_locked=True)
        delete = key.table.delete().where(key.in_(free.correlate(None)))
        if key.table is calls:
            database.write(partial(_delete_calls, database, delete), durable=False)
        else:
            database.write(partial(sa.Connection.execute, statement=delete), durable=False)
        query = first.where(key > keys[-1])


def _delete_calls(database: Database, delete: sa.Delete, connection: sa.Connection) -> None:
    gone = connection.execute(delete.returning(calls.c.session, calls.c.run_id))
    owners = {(session, run_id or "") for session, run_id in gone if session}
    if owners:
        rows = [{"session": session, "run_id": run_id} for session, run_id in sorted(owners)]
        connection.execute(database.insert(pruned).on_conflict_do_nothing(), rows)
