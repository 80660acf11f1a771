"""Counts towards a limit the stored calls that were made under another limit, or under none."""

import json
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import sqlalchemy as sa

from .._guards.ledger import Tally
from .call_records import load_call
from .database import Database
from .meters import Charge, MeterRow, Meters, dump_charges, load_charges
from .migrations.former import UPGRADED, former_rows
from .schema import calls, tallies

_BATCH = 500
_PAUSE = 10
"""Seconds between looks for calls by workers that have other limits, as during a deployment."""
_IN_FLIGHT = 60
"""Seconds for which a call with a lower number may yet be committed."""


class Recounter:
    """Adds missed calls to totals. Each call lists its meters, so none is counted twice."""

    def __init__(self, database: Database, counter: Meters) -> None:
        self._database = database
        self._meters = counter
        self._due: dict[str, float] = {}
        """By tally, when it is next looked at, on `time.monotonic`."""
        self.upgraded = False
        """Whether the store may have totals in `former_rows`."""

    def catch_up(self, wanted: Sequence[Tally]) -> None:
        for tally in wanted:
            if time.monotonic() >= self._due.get(tally.id, 0):
                self._recount(tally)
                self._due[tally.id] = time.monotonic() + _PAUSE

    def _recount(self, tally: Tally) -> None:
        database = self._database
        number = calls.c.number
        # A tally notes a call's id, since SQLite gives the number of a deleted call to a new one.
        checked = sa.select(number).where(
            calls.c.id == tallies.c.last_call, tallies.c.id == tally.id
        )
        upgraded = sa.exists().where(tallies.c.id == UPGRADED)
        start = sa.select(sa.func.coalesce(checked.scalar_subquery(), 0), upgraded, database.now)
        found: Sequence[Any] = database.read(start)[0]
        last, self.upgraded, now = found
        old = sa.select(calls.c.id).where(number > last, calls.c.reserved_at < now - _IN_FLIGHT)
        newest_old = database.read(old.order_by(number.desc()).limit(1))

        beginning = json.dumps({"tool": tally.tool})[:-1]
        others = sa.select(calls).where(
            calls.c.tally.is_distinct_from(tally.id),
            sa.func.substr(calls.c.record, 1, len(beginning)) == beginning,
        )
        while rows := database.read(others.where(number > last).order_by(number).limit(_BATCH)):
            missed = [row.id for row in rows if _missing(tally, row, now)]
            if missed:
                database.write(partial(self._count, tally, missed, now), durable=False)
            last = rows[-1].number

        if newest_old:
            reached = {"last_call": newest_old[0].id}
            note = database.insert(tallies).values(id=tally.id, **reached)
            note = note.on_conflict_do_update(index_elements=["id"], set_=reached)
            database.write(lambda connection: connection.execute(note), durable=False)

    def _count(self, tally: Tally, ids: list[str], now: float, connection: sa.Connection) -> None:
        locking = sa.select(calls).where(calls.c.id.in_(ids)).order_by(calls.c.number)
        changes = []
        rows: set[MeterRow] = set()
        for call in connection.execute(locking.with_for_update()).all():
            had = load_charges(call.charges)
            added = []
            former: set[MeterRow] = set()
            for charge, rows_before in _missing(tally, call, now):
                added.append(charge)
                former.update(rows_before)
            # What stays in a former row is read with the new one, so it must not be in both.
            moved = [charge for charge in had if charge.row in former]
            kept = [charge for charge in had if charge.row not in former]
            changes.append((call, added, moved, kept))
            rows.update(charge.row for charge in added + moved)
        totals = self._meters.lock(connection, rows)
        for call, added, moved, kept in changes:
            at, outcome = call.reserved_at, call.outcome
            self._meters.apply(connection, totals, moved, call.id, at, (outcome, "failed"))
            self._meters.apply(connection, totals, added, call.id, at, ("failed", outcome))
            update = calls.update().where(calls.c.id == call.id)
            connection.execute(update.values(charges=dump_charges(kept + added)))


def _missing(tally: Tally, call: sa.Row[Any], now: float) -> list[tuple[Charge, list[MeterRow]]]:
    """What the call should add to meters and does not, each with that meter's former rows."""
    session, made = load_call(call.record)
    if session is None:
        return []
    charged = {charge.row for charge in load_charges(call.charges)}
    lives = {row.life for row in charged}
    missing = []
    for meter, amount in tally.holds(made, session).items():
        row = MeterRow.of(meter, None)
        has_left = meter.window is not None and call.reserved_at + meter.window <= now
        if row not in charged and not has_left:
            missing.append((Charge(row, amount, earned=False), former_rows(meter, lives)))
    return missing
