"""The `Ledger` of `_guards`, in a database.

A call costs two transactions. The first locks its session and its meters, decides, and writes the
call; it is on the disk before the tool runs. The second settles the call, and does not wait for the
disk: if a crash loses it, the call is merely unsettled, and so stays counted.
"""

import json
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from typing import Any

import sqlalchemy as sa
from sqlalchemy import bindparam

from .._guards.approvals import Approvals
from .._guards.facts import CallList, CallLog
from .._guards.ledger import ZERO, LedgerEntry, Meter, Tally, Totals
from .._models.effects import Call, Outcome, StoredCall, call_as_stored
from .._models.store_errors import StoreError
from .._models.values import is_masked
from .approvals import StoredRequests
from .call_records import dump_call, fields_of, load_call
from .database import Database
from .entered import EnteredSessions
from .history import CALL_CACHES
from .meters import Charge, MeterRow, Meters, digest, dump_charges, load_charges
from .migrations.former import former_rows
from .recount import Recounter
from .runs import check_fence
from .schema import calls, former_lives, pruned
from .sessions import note_edit, shared_sessions
from .turns import StoredTurn

_BATCH = 500

_THIS = calls.c.id == bindparam("call")
_FORMER_LIVES = sa.select(former_lives.c.life).where(former_lives.c.session == bindparam("session"))
_LOCK = sa.select(calls).where(_THIS).with_for_update()
_SETTLE = calls.update().where(_THIS).values(outcome=bindparam("became"), record=bindparam("text"))
_END = _SETTLE.values(ended=sa.true(), hidden=bindparam("hides"))


def _insertion(database: Database) -> sa.ClauseElement:
    """Adds a call. Lock its meters first.

    On Postgres it waits for the session's other new calls, so that they are committed in the order
    of their numbers. A process that reads only the later ones would otherwise miss one.
    """
    values: dict[str, Any] = {column.name: bindparam(column.name) for column in calls.c}
    del values["number"]
    values["reserved_at"] = database.now
    row = sa.select(*values.values())
    if not database.is_sqlite:
        lock = sa.func.pg_advisory_xact_lock(sa.text("0"), sa.func.hashtext(values["life"]))
        row = row.select_from(sa.select(lock).subquery())
    return calls.insert().from_select(list(values), row).returning(calls.c.reserved_at)


class _Refused(Exception):
    """Rolls a transaction back, which is quicker than to commit it."""


class StoredLedger:
    """A ledger that is shared by every process that uses the same database."""

    blocking = True

    def __init__(self, database: Database, entered: EnteredSessions, idle: float) -> None:
        self._entered = entered
        self._database = database
        self._idle = idle
        self.workers = database.workers
        self.approvals = Approvals(StoredRequests(database))
        self._meters = Meters(database)
        self._recounter = Recounter(database, self._meters)
        self._tallies: dict[str, str] = {}
        """By tool, the id of the tally under which its calls are made."""
        self._sessions = shared_sessions(database, entered, idle)
        self._settle_if_open = database.compile(
            _END.where(calls.c.outcome == "unknown", database.no_sync)
        )
        self._insert = database.compile(_insertion(database))

    def recount(self, tallies: Sequence[Tally]) -> None:
        self._recounter.catch_up(tallies)
        self._tallies = {tally.tool: tally.id for tally in tallies}

    def reserve(
        self,
        entry: LedgerEntry,
        call: Call,
        reads: Sequence[Meter],
        decide: Callable[[Totals], bool],
    ) -> bool:
        def work(connection: sa.Connection) -> str:
            check_fence(self._database, connection, call.run_id)
            life = known or self._life(connection, entry)
            rows_of = self._rows_to_read(connection, entry, reads, life)
            charges = self._charges(entry, life)
            rows = [charge.row for charge in charges if not charge.earned]
            totals = self._meters.lock(connection, chain(rows, *rows_of.values()))
            readings = {}
            for meter, parts in rows_of.items():
                readings[meter] = sum((totals[row] for row in parts), ZERO)
            if not decide(readings):
                raise _Refused
            at = self._add(connection, entry, replace(call, outcome="unknown"), life, charges)
            self._meters.apply(connection, totals, charges, entry.id, at, ("failed", "unknown"))
            return life

        began = time.monotonic()
        known = None
        if entry.session:
            known = self._sessions.known(entry.session)
        try:
            life = self._database.write(work)
        except _Refused:
            return False
        if entry.session and not known:
            self._sessions.remember(entry.session, life, began)
        return True

    def settle(self, entry: LedgerEntry, call: Call) -> None:
        text, hides = self._record(entry, call)
        ending = {"call": entry.id, "became": call.outcome, "text": text, "hides": hides}
        moves_totals = call.outcome == "failed" or (call.outcome == "succeeded" and entry.earns)
        if not moves_totals and self._database.change(self._settle_if_open, **ending):
            return

        def work(connection: sa.Connection) -> None:
            # A person may have settled it meanwhile, but the caller of the tool knows better.
            row = connection.execute(_LOCK, ending).first()
            if row:
                _move_totals(connection, self._meters, row, call.outcome)
                connection.execute(_END, ending)

        self._database.write(work, durable=False)

    def withdraw(self, entry: LedgerEntry, call: Call) -> None:
        def work(connection: sa.Connection) -> None:
            row = connection.execute(_LOCK, {"call": entry.id}).first()
            if row:
                _move_totals(connection, self._meters, row, "failed")
                connection.execute(calls.delete().where(calls.c.id == entry.id))

        self._database.write(work)

    def free(self, session: str) -> None:
        """Drop only this process's cache. The store keeps the session, for a later resume."""
        CALL_CACHES.free(self._database, session)

    def reopen(self, session: str, calls: Collection[Call]) -> None:
        """No checkpoint is refused, since the stored totals also count any calls made after it."""

    def restore(self, entry: LedgerEntry, call: Call) -> None:
        def work(connection: sa.Connection) -> None:
            life = self._life(connection, entry)
            charges = self._charges(entry, life)
            outcome = call.outcome
            row = connection.execute(_LOCK, {"call": entry.id}).first()
            if row is None:
                if _was_pruned(connection, entry, call):
                    # The totals that outlive a session's calls have it already.
                    for index, charge in enumerate(charges):
                        if not charge.row.life:
                            charges[index] = charge._replace(amount=ZERO)
                totals = self._meters.lock(connection, (charge.row for charge in charges))
                at = self._add(connection, entry, call, life, charges)
            elif row.life == life or _load(row).session != entry.session:
                return
            else:
                # Its session has been idle since, which dropped only the meters that lapse.
                lasting = []
                for charge in load_charges(row.charges):
                    if not (charge.row.life and charge.earned):
                        lasting.append(charge)
                charges = [charge for charge in charges if charge.row.life]
                moved = {"life": life, "charges": dump_charges(lasting + charges)}
                connection.execute(calls.update().where(calls.c.id == entry.id).values(moved))
                note_edit(connection, row.session)
                at = row.reserved_at
                outcome = row.outcome
                totals = self._meters.lock(connection, (charge.row for charge in charges))
            self._meters.apply(connection, totals, charges, entry.id, at, ("failed", outcome))

        self._database.write(work)

    def history(self, session: str) -> CallList:
        state = self._sessions.state(session)
        if state is None:
            return CallLog().view()
        with CALL_CACHES.keeping(self._database, session, self._idle) as cache:
            return cache.read(self._database, *state)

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
        records = (load_call(row.record) for row in self._database.read(query))
        return [call for session, call in records if session is not None]

    def knows(self, session: str) -> bool:
        return self._entered.knows(session) or self.expired(session)

    def expired(self, session: str) -> bool:
        return self._sessions.has_lost_calls(session)

    @contextmanager
    def keeping(self, session: str, *, own: bool = False) -> Iterator[None]:
        # A run's own session keeps its totals too, since a checkpoint may be resumed at any time.
        with (
            self._sessions.keeping(session),
            CALL_CACHES.keeping(self._database, session, self._idle),
        ):
            yield

    def turn(self, keys: Sequence[tuple[str, ...]]) -> StoredTurn:
        return StoredTurn(self._database, [digest(*key) for key in keys])

    def _life(self, connection: sa.Connection, entry: LedgerEntry) -> str:
        if entry.session is None:
            return ""
        return self._sessions.use(connection, entry.session)

    def _row(self, meter: Meter, life: str) -> MeterRow:
        return MeterRow.of(meter, life if meter.lapses else None)

    def _rows_to_read(
        self, connection: sa.Connection, entry: LedgerEntry, reads: Sequence[Meter], life: str
    ) -> dict[Meter, list[MeterRow]]:
        """For each meter, the rows whose totals add up to its own."""
        rows_of = {meter: [self._row(meter, life)] for meter in reads}
        if self._recounter.upgraded and reads:
            lives = connection.scalars(_FORMER_LIVES, {"session": digest(entry.session)}).all()
            former: dict[MeterRow, Meter] = {}
            for meter in reads:
                former |= dict.fromkeys(former_rows(meter, lives), meter)
            for row in self._meters.existing(connection, former):
                rows_of[former[row]].append(row)
        return rows_of

    def _charges(self, entry: LedgerEntry, life: str) -> list[Charge]:
        charges = []
        for meter, amount in entry.holds.items():
            charges.append(Charge(self._row(meter, life), amount, earned=False))
        for meter, amount in entry.earns.items():
            charges.append(Charge(self._row(meter, life), amount, earned=True))
        return charges

    def _add(
        self,
        connection: sa.Connection,
        entry: LedgerEntry,
        call: Call,
        life: str,
        charges: list[Charge],
    ) -> float:
        record, hidden = self._record(entry, call)
        session = None if entry.session is None else digest(entry.session)
        [(reserved_at,)] = self._insert.run(
            connection,
            id=entry.id,
            life=life,
            run_id=call.run_id or None,
            outcome=call.outcome,
            charges=dump_charges(charges),
            record=record,
            session=session,
            tally=self._tallies.get(call.tool),
            ended=call.outcome != "unknown",
            hidden=hidden,
        )
        return float(reserved_at)

    def _record(self, entry: LedgerEntry, call: Call) -> tuple[str, bool]:
        """The call as it is stored, and whether a run's own `mask=` hides a part of it."""
        stored = call_as_stored(call)
        hidden = is_masked([stored.arguments, stored.result])
        if entry.session is not None:
            with CALL_CACHES.keeping(self._database, entry.session, self._idle) as cache:
                # A call from a checkpoint has lost its real values already.
                if stored == call or is_masked([call.arguments, call.result]):
                    cache.real.pop(entry.id, None)
                else:
                    cache.real[entry.id] = call
        return dump_call(entry.session, stored), hidden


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
    this = {"call": call_id}

    def work(connection: sa.Connection) -> None:
        note_edit(connection, connection.scalar(sa.select(calls.c.session).where(_THIS), this))
        row = connection.execute(_LOCK, this).first()
        if row is None:
            raise StoreError(f"The store {database.name} has no call {call_id!r}.", "missing")
        if row.outcome != "unknown":
            raise StoreError(f"The call {call_id} is settled already: it {row.outcome}.", "exists")
        call = _load(row)
        call.outcome = outcome
        call.reason = f"{call.reason} It was settled by hand.".lstrip()
        _move_totals(connection, Meters(database), row, outcome)
        connection.execute(
            _SETTLE, this | {"became": outcome, "text": dump_call(call.session, call)}
        )

    database.write(work)


def _was_pruned(connection: sa.Connection, entry: LedgerEntry, call: Call) -> bool:
    same = pruned.c.session == digest(entry.session), pruned.c.run_id == call.run_id
    return bool(connection.scalar(sa.select(sa.exists().where(*same))))


def _move_totals(
    connection: sa.Connection, counter: Meters, row: sa.Row[Any], outcome: Outcome
) -> None:
    outcomes = row.outcome, outcome
    charges = []
    for charge in load_charges(row.charges):
        if charge.counts(row.outcome) != charge.counts(outcome):
            charges.append(charge)
    totals = counter.lock(connection, (charge.row for charge in charges))
    counter.apply(connection, totals, charges, row.id, row.reserved_at, outcomes)


def _load(row: sa.Row[Any]) -> StoredCall:
    session, call = load_call(row.record)
    at = datetime.fromtimestamp(row.reserved_at, UTC)
    return StoredCall(**fields_of(call), session=session, at=at)
