"""Stored runs: each is one row, which holds its latest result and is written under a lease."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import sqlalchemy as sa
from pydantic import ValidationError

from liminate_coverage import Evidence

from .._coverage.evidence import contract_of
from .._guards.sessions import setting
from .._models.errors import first_fault
from .._models.exchange import STORED
from .._models.result import InvariantResult, standing_of
from .._models.store_errors import StoreError
from . import schema
from .cycles import EARLIER, joined
from .database import Database
from .meters import digest
from .schema import runs

_PAGE = 50
_BATCH = 500
_RESULTS = sa.select(runs.c.id, runs.c.result, EARLIER)
"""What `_parse` needs. One statement reads it all, so its parts are from the same moment."""
_ADD_TAGS = schema.tags.insert()
_DROP_TAGS = schema.tags.delete().where(schema.tags.c.run == sa.bindparam("number"))
UNTIL_RELEASED = 1e12
"""The `lease_until` of a run that a workflow holds. That outlives its workers, so it has no end."""


def fetch(database: Database, run_id: str) -> InvariantResult | None:
    rows = database.read(_RESULTS.where(runs.c.id == run_id))
    return _parse(rows[0]) if rows else None


def named(database: Database, run_ids: list[str]) -> dict[str, tuple[InvariantResult | None, bool]]:
    """By id, each run's result, or None if it was pruned, and whether a worker holds it."""
    is_held = sa.and_(runs.c.status == "unfinished", runs.c.lease_until > database.now)
    query = _RESULTS.add_columns(is_held.label("is_held"))
    found = {}
    for row in database.read(query.where(runs.c.id.in_(run_ids))):
        result = None if row.result is None else _parse(row)
        found[row.id] = result, bool(row.is_held)
    return found


def pages(
    database: Database, tags: Mapping[str, str], status: str | None, since: float | None
) -> Iterator[list[InvariantResult]]:
    """Newest first. Each page is a query of its own, so a slow reader holds nothing open."""
    place = (runs.c.started_at, runs.c.number)
    query = _RESULTS.add_columns(*place).where(runs.c.result.is_not(None))
    query = query.order_by(*(column.desc() for column in place)).limit(_PAGE)
    for name, value in tags.items():
        tag = schema.tags.c
        query = query.where(
            sa.exists().where(tag.run == runs.c.number, tag.name == name, tag.value == value)
        )
    if status == "interrupted":
        query = query.where(runs.c.status == "unfinished", runs.c.lease_until <= database.now)
    elif status is not None:
        query = query.where(runs.c.status == status)
    if since is not None:
        query = query.where(runs.c.started_at >= since)
    rows = database.read(query)
    while rows:
        yield [_parse(row) for row in rows]
        last = rows[-1].started_at, rows[-1].number
        rows = database.read(query.where(sa.tuple_(*place) < last))


def prune(database: Database, cutoff: float, *, evidence: bool) -> int:
    """Empty the rows of old runs. In batches, so that no writer waits for long."""
    old = (runs.c.status != "pruned", runs.c.saved_at <= cutoff, runs.c.lease_until <= database.now)

    def empty(connection: sa.Connection, numbers: list[int]) -> int:
        emptied = runs.update().where(runs.c.number.in_(numbers), *old).returning(runs.c.number)
        gone = connection.scalars(emptied.values(status="pruned", result=None, lease=None)).all()
        connection.execute(schema.tags.delete().where(schema.tags.c.run.in_(gone)))
        connection.execute(schema.cycles.delete().where(schema.cycles.c.run.in_(gone)))
        return len(gone)

    pruned = 0
    last = 0
    batch = sa.select(runs.c.number).where(*old).order_by(runs.c.number).limit(_BATCH)
    while rows := database.read(batch.where(runs.c.number > last)):
        numbers = [row.number for row in rows]
        pruned += database.write(partial(empty, numbers=numbers))
        last = numbers[-1]
    if evidence:
        stale = schema.evidence.delete().where(schema.evidence.c.saved_at <= cutoff)
        database.write(lambda connection: connection.execute(stale))
    return pruned


def evidence_for(database: Database, signatures: Iterable[str]) -> list[Evidence]:
    """Oldest first."""
    kept = schema.evidence.c
    query = sa.select(kept.record).where(kept.signature.in_(set(signatures)))
    rows = database.read(query.order_by(kept.saved_at))
    return [Evidence.model_validate_json(row.record) for row in rows]


def progress(result: InvariantResult) -> tuple[int, float]:
    """Of two copies of a run, the later has more of it."""
    return result.total_cycles, result.duration or 0


def _parse(row: sa.Row[Any]) -> InvariantResult:
    run_id = row.id
    if row.result is None:
        raise StoreError(f"The run {run_id!r} was pruned, and its id stays taken.", "pruned")
    try:
        rest = InvariantResult.model_validate_json(row.result, context=STORED)
        result = joined(row.earlier, rest)
    except ValidationError as error:
        raise StoreError(
            f"The stored run {run_id!r} is damaged, or is from a newer release: "
            f"{first_fault(error)}.",
            "damaged",
        ) from None
    if not result.finished and len(result.history) != result.total_cycles:
        raise StoreError(
            f"The stored run {run_id!r} is damaged: its history has {len(result.history)} cycles, "
            f"and should have {result.total_cycles}.",
            "damaged",
        )
    return result


class Fence(NamedTuple):
    """Shows that a guarded call comes from the worker that now drives its run."""

    database: str
    run_id: str
    token: str

    def applied(self) -> AbstractContextManager[None]:
        return setting(_FENCE, self)


_FENCE: ContextVar[Fence | None] = ContextVar("invariant_fence", default=None)
_HOLDER = sa.select(runs.c.lease).where(runs.c.id == sa.bindparam("run")).with_for_update(read=True)


def check_fence(database: Database, connection: sa.Connection, run_id: str) -> None:
    """Refuse a call after a takeover, since the new worker would judge the run without it."""
    fence = _FENCE.get()
    if fence is None or (fence.database, fence.run_id) != (database.identity, run_id):
        return
    if connection.scalar(_HOLDER, {"run": run_id}) != fence.token:
        raise StoreError(f"Another worker has taken over the run {run_id!r}.", "leased")


def take_row(
    database: Database,
    connection: sa.Connection,
    result: InvariantResult,
    lease: Mapping[str, Any],
    *,
    resuming: bool,
) -> None:
    """Give a run's row these columns of a lease. The row is made if the store lacks it."""
    run_id = result.run_id
    now = database.now
    started = result.started_at.timestamp() if result.started_at else now
    row = {"started_at": started, **lease, **columns_of(database, result)}
    new = database.insert(runs).values(id=run_id, **row)
    # Unlike `DO NOTHING`, an update that changes nothing locks the row that is there.
    new = new.on_conflict_do_update(index_elements=["id"], set_=row, where=sa.false())
    number = connection.scalar(new.returning(runs.c.number))
    if number:
        write_tags(connection, number, result.tags)
        write_evidence(database, connection, result.evidence)
        return
    this = runs.c.id == run_id
    # The insert has locked the row, so no save can come between it and its cycles.
    query = _RESULTS.add_columns(runs.c.lease_until, now.label("moment")).where(this)
    found = connection.execute(query.with_for_update()).one()
    left = found.lease_until - found.moment
    stored = _parse(found)
    if not resuming or stored.started_at != result.started_at:
        raise StoreError(
            f"The store has a run {run_id!r} already. Go on with it by "
            f"store.resume({run_id!r}, agent), fetch its result by "
            f"store.result({run_id!r}), or give this run another run_id.",
            "exists",
        )
    if found.lease_until == UNTIL_RELEASED:
        raise StoreError(
            f"A Temporal workflow holds the run {run_id!r}. Cancel that workflow first. If it was "
            "terminated, go on with the run by temporal.resume.",
            "leased",
        )
    if left > 0:
        raise StoreError(
            f"Another worker holds the lease on the run {run_id!r}. If that worker has "
            f"died, the lease runs out in {left:.1f} s.",
            "leased",
        )
    if progress(stored) > progress(result):
        raise StoreError(
            f"The run {run_id!r} has gone on since this copy of it was made. "
            f"store.resume({run_id!r}, agent) goes on from the latest.",
            "exists",
        )
    connection.execute(runs.update().where(this).values(dict(lease)))


def columns_of(database: Database, result: InvariantResult) -> dict[str, Any]:
    return {
        "status": standing_of(result),
        "saved_at": database.now,
        "result": result.model_dump_json(),
    }


def write_tags(connection: sa.Connection, number: int, tags: Mapping[str, str]) -> None:
    # A run only gains tags, so one without any has none to replace.
    if tags:
        connection.execute(_DROP_TAGS, {"number": number})
        rows = [{"run": number, "name": name, "value": value} for name, value in tags.items()]
        connection.execute(_ADD_TAGS, rows)


def write_evidence(database: Database, connection: sa.Connection, evidence: list[Evidence]) -> None:
    by_slot = {_slot(record): record for record in evidence}
    # Rows are written in one order, so that two runs cannot deadlock.
    for slot, record in sorted(by_slot.items()):
        latest = {"saved_at": database.now, "record": record.model_dump_json()}
        new = database.insert(schema.evidence).values(
            signature=record.invariant_signature, slot=slot, **latest
        )
        key = schema.evidence.primary_key
        connection.execute(new.on_conflict_do_update(index_elements=key, set_=latest))


def _slot(record: Evidence) -> str:
    return digest(record.model_dump(exclude={"witness_id"}), contract_of(record.witness_id))
