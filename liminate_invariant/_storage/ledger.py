"""The `Ledger` of `_guards`, in a database.

A call costs two transactions. The first locks its session and its meters, decides, and writes the
call; it is on the disk before the tool runs. The second settles the call, and does not wait for the
disk: if a crash loses it, the call is merely unsettled, and so stays counted.
"""

import json
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import fields, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import sqlalchemy as sa
from sqlalchemy import bindparam as given

from .._guards.ledger import Entry, Meter, Totals
from .._models.effects import Call, Outcome, StoredCall
from .._models.errors import StoreError
from .._support.masking import MASK
from .database import Database
from .entered import EnteredSessions
from .meters import Charge, Meters, Row, digest, dump_charges, load_charges
from .runs import check_fence
from .schema import calls, meters, runs, sessions, timed
from .sessions import shared_sessions
from .turns import Turns

_FIELDS = [field.name for field in fields(Call)]
_BATCH = 500

_THIS = calls.c.id == given("call")
_LOCK = sa.select(calls).where(_THIS).with_for_update()
_SETTLE = calls.update().where(_THIS).values(outcome=given("became"), record=given("text"))


class _Refused(Exception):
    """Rolls a transaction back, which is quicker than to commit it."""


class StoredLedger:
    """Meters that name no session are over all processes, or over one run if `run_id` is given."""

    blocking = True

    def __init__(
        self, database: Database, entered: EnteredSessions, idle: float, run_id: str | None = None
    ) -> None:
        self._entered = entered
        self._database = database
        self.workers = database.workers
        self._meters = Meters(database)
        self._sessions = shared_sessions(database, entered, idle)
        self._settle_if_open = database.compile(
            _SETTLE.where(calls.c.outcome == "unknown", database.lax)
        )
        self._run = run_id and f"run:{run_id}"
        values: dict[str, Any] = {c.name: given(c.name) for c in calls.c if c.name != "number"}
        insert = calls.insert().values(values | {"reserved_at": database.now})
        self._insert = database.compile(insert.returning(calls.c.reserved_at))

    def reserve(
        self, entry: Entry, call: Call, reads: Sequence[Meter], decide: Callable[[Totals], bool]
    ) -> bool:
        def work(connection: sa.Connection) -> str:
            check_fence(self._database, connection, call.run_id)
            life = known or self._life(connection, entry)
            rows = {meter: self._row(meter, life) for meter in (*reads, *entry.holds)}
            totals = self._meters.lock(connection, rows.values())
            if not decide({meter: totals[rows[meter]] for meter in reads}):
                raise _Refused
            charges = self._charges(entry, life)
            at = self._add(connection, entry, replace(call, outcome="unknown"), life, charges)
            self._meters.apply(connection, totals, charges, entry.id, at, ("failed", "unknown"))
            return life

        began = time.monotonic()
        known = self._sessions.known(entry.session) if entry.session else None
        try:
            life = self._database.write(work)
        except _Refused:
            return False
        if entry.session and not known:
            self._sessions.remember(entry.session, life, began)
        return True

    def settle(self, entry: Entry, call: Call) -> None:
        ending = {"call": entry.id, "became": call.outcome, "text": _dump(entry.session, call)}
        moves_totals = call.outcome == "failed" or (call.outcome == "succeeded" and entry.earns)
        if not moves_totals and self._database.change(self._settle_if_open, **ending):
            return

        def work(connection: sa.Connection) -> None:
            # A person may have settled it meanwhile, but the caller of the tool knows better.
            if row := connection.execute(_LOCK, ending).first():
                _conclude(connection, self._meters, row, ending)

        self._database.write(work, durable=False)

    def withdraw(self, entry: Entry, call: Call) -> None:
        ending = {"call": entry.id, "became": "failed", "text": ""}

        def work(connection: sa.Connection) -> None:
            if row := connection.execute(_LOCK, ending).first():
                _conclude(connection, self._meters, row, ending)
                connection.execute(calls.delete().where(calls.c.id == entry.id))

        self._database.write(work)

    def free(self, session: str) -> None:
        """A stored run can be resumed, so its session stays until it is pruned."""

    def reopen(self, session: str, calls: Collection[Call]) -> None:
        """The store lists all of a run's calls for as long as it has the run."""

    def restore(self, entry: Entry, call: Call) -> None:
        def work(connection: sa.Connection) -> None:
            life = self._life(connection, entry)
            charges, outcome = self._charges(entry, life), call.outcome
            row = connection.execute(_LOCK, {"call": entry.id}).first()
            if row is None:
                at = self._add(connection, entry, call, life, charges)
            elif row.life == life or _load(row).session != entry.session:
                return
            else:
                # Its session has expired since. The totals that outlive one have it already.
                lasting = [charge for charge in load_charges(row.charges) if not charge.row.life]
                charges = [charge for charge in charges if charge.row.life]
                moved = {"life": life, "charges": dump_charges(lasting + charges)}
                connection.execute(calls.update().where(calls.c.id == entry.id).values(moved))
                at, outcome = row.reserved_at, row.outcome
            totals = self._meters.lock(connection, (charge.row for charge in charges))
            self._meters.apply(connection, totals, charges, entry.id, at, ("failed", outcome))

        self._database.write(work)

    def calls(self, session: str, run_id: str | None = None) -> list[Call]:
        wanted = calls.c.life == self._sessions.life(session)
        if run_id:
            wanted |= calls.c.run_id == run_id
        return self._calls(wanted)

    def mark(self) -> str:
        time.sleep(0.002)  # SQLite's clock counts milliseconds, and earlier calls must be earlier.
        return f"{digest(self._database.full_name())} {self._database.time()}"

    def since(self, mark: str, session: str, part: str | None = None) -> list[Call] | None:
        name, moment = mark.split()
        if name != digest(self._database.full_name()):
            return None
        wanted = calls.c.life == self._sessions.life(session)
        if part:
            ending = json.dumps({"session": session})[1:]
            ended = sa.func.substr(calls.c.record, sa.func.length(calls.c.record) - len(ending) + 1)
            wanted = (ended == ending) | calls.c.id.contains(part, autoescape=True)
        return self._calls(wanted & (calls.c.reserved_at >= float(moment)))

    def _calls(self, wanted: sa.ColumnElement[bool]) -> list[Call]:
        query = sa.select(calls.c.record).where(wanted).order_by(calls.c.number)
        records = (json.loads(row.record) for row in self._database.read(query))
        return [Call(**record) for record in records if record.pop("session") is not None]

    def knows(self, session: str) -> bool:
        return self._entered.knows(session)

    def expired(self, session: str) -> bool:
        return bool(self._database.read(self._sessions.ended(session)))

    def keeping(self, session: str, *, own: bool = False) -> AbstractContextManager[None]:
        return self._sessions.keeping(session)

    def turn(self, keys: Sequence[tuple[str, ...]]) -> Turns:
        return Turns(self._database, [digest(*key) for key in keys])

    def _life(self, connection: sa.Connection, entry: Entry) -> str:
        if entry.session is None:
            return self._run or ""
        return self._sessions.use(connection, entry.session)

    def _row(self, meter: Meter, life: str) -> Row:
        # A window may be longer than a session's idle time, and empties by itself.
        lasts = meter.session is None or meter.window is not None
        return Row.of(meter, self._run if lasts else life)

    def _charges(self, entry: Entry, life: str) -> list[Charge]:
        return [
            Charge(self._row(meter, life), amount, earned)
            for amounts, earned in ((entry.holds, False), (entry.earns, True))
            for meter, amount in amounts.items()
        ]

    def _add(
        self, connection: sa.Connection, entry: Entry, call: Call, life: str, charges: list[Charge]
    ) -> float:
        row = {"id": entry.id, "life": life, "run_id": call.run_id or None, "outcome": call.outcome}
        row |= {"charges": dump_charges(charges), "record": _dump(entry.session, call)}
        [(reserved_at,)] = self._insert.run(connection, **row)
        return float(reserved_at)


def pages(database: Database, outcome: Outcome | None) -> Iterator[list[StoredCall]]:
    """Oldest first."""
    query = sa.select(calls).order_by(calls.c.number).limit(_BATCH)
    if outcome:
        query = query.where(calls.c.outcome == outcome)
    last = 0
    while rows := database.read(query.where(calls.c.number > last)):
        yield [_load(row) for row in rows]
        last = rows[-1].number


def settle_by_hand(database: Database, call_id: str, outcome: Outcome) -> None:
    def work(connection: sa.Connection) -> None:
        row = connection.execute(_LOCK, {"call": call_id}).first()
        if row is None:
            raise StoreError(f"The store {database.name} has no call {call_id!r}.", "missing")
        if row.outcome != "unknown":
            raise StoreError(f"The call {call_id} is settled already: it {row.outcome}.", "exists")
        call = _load(row)
        call.outcome, call.reason = outcome, f"{call.reason} It was settled by hand.".lstrip()
        ending = {"call": call_id, "became": outcome, "text": _dump(call.session, call)}
        _conclude(connection, Meters(database), row, ending)

    database.write(work)


def prune(database: Database, cutoff: float) -> None:
    """Delete what is older than the cutoff, and that no limit, session, run or person needs."""
    _delete(database, sessions.c.id, sessions.c.ends <= cutoff)

    def alive(life: sa.Column[Any]) -> sa.ColumnElement[bool]:
        return life.in_(sa.select(sessions.c.life))

    resumable = sa.exists().where(runs.c.id == calls.c.run_id, runs.c.status != "pruned")
    old = (calls.c.reserved_at <= cutoff, calls.c.outcome != "unknown")
    _delete(database, calls.c.number, *old, ~alive(calls.c.life), ~resumable)
    windows = sa.select(timed.c.meter).where(timed.c.ends <= database.now).distinct()
    counter = Meters(database)
    for (meter,) in database.read(windows):
        database.write(partial(counter.lock, rows=[Row(meter, None, None)]), durable=False)
    used = sa.exists().where(calls.c.life == meters.c.life)
    ended = sa.and_(meters.c.life.is_not(None), ~alive(meters.c.life), ~used)
    _delete(database, meters.c.id, ended | (meters.c.total == "0"))


def _delete(database: Database, key: sa.Column[Any], *unwanted: sa.ColumnElement[bool]) -> None:
    """In batches, so that no call waits for long."""
    first = query = sa.select(key).where(*unwanted).order_by(key).limit(_BATCH)
    while keys := [row[0] for row in database.read(query)]:
        free = sa.select(key).where(key.in_(keys), *unwanted).with_for_update(skip_locked=True)
        delete = key.table.delete().where(key.in_(free.correlate(None)))
        database.write(partial(sa.Connection.execute, statement=delete), durable=False)
        query = first.where(key > keys[-1])


def _conclude(
    connection: sa.Connection, counter: Meters, row: sa.Row[Any], ending: dict[str, Any]
) -> None:
    outcomes = row.outcome, ending["became"]
    charges = [c for c in load_charges(row.charges) if len(set(map(c.counts, outcomes))) > 1]
    totals = counter.lock(connection, (charge.row for charge in charges))
    counter.apply(connection, totals, charges, row.id, row.reserved_at, outcomes)
    connection.execute(_SETTLE, ending)


def _dump(session: str | None, call: Call) -> str:
    if mask := MASK.get():
        call = call._masked(mask)
    return json.dumps({name: getattr(call, name) for name in _FIELDS} | {"session": session})


def _load(row: sa.Row[Any]) -> StoredCall:
    return StoredCall(**json.loads(row.record), at=datetime.fromtimestamp(row.reserved_at, UTC))
