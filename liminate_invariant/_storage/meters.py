"""Exact running totals in the database, and the windows that amounts leave."""

import json
from collections.abc import Iterable
from fractions import Fraction
from hashlib import blake2b
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import bindparam

from .._guards.ledger import Meter
from .._models.effects import Outcome
from .database import Database
from .schema import meters, timed


def digest(*parts: object) -> str:
    """A key of one length, whatever text a user or an agent has put into it."""
    return blake2b(json.dumps(parts).encode(), digest_size=16).hexdigest()


class MeterRow(NamedTuple):
    """Where a meter is kept."""

    id: str
    life: str | None
    """The life of a session, or the run, with which it ends."""
    window: float | None

    @classmethod
    def of(cls, meter: Meter, life: str | None) -> "MeterRow":
        return cls(digest(meter.key, meter.session, meter.window, life), life, meter.window)


class Charge(NamedTuple):
    """What a call adds to one meter."""

    row: MeterRow
    amount: Fraction
    earned: bool
    """Whether it counts only once the call has succeeded, and not from its reservation on."""

    def counts(self, outcome: Outcome) -> bool:
        if self.earned:
            return outcome == "succeeded"
        return outcome != "failed"


def dump_charges(charges: Iterable[Charge]) -> str:
    return json.dumps([[*row, str(amount), earned] for row, amount, earned in charges])


def load_charges(text: str) -> list[Charge]:
    return [
        Charge(MeterRow(*row), Fraction(amount), earned)
        for *row, amount, earned in json.loads(text)
    ]


class Meters:
    def __init__(self, database: Database) -> None:
        new = database.insert(meters).values(
            id=bindparam("meter"), life=bindparam("owner"), total="0"
        )
        lock = new.on_conflict_do_update(index_elements=["id"], set_={"total": meters.c.total})
        due = sa.exists().where(timed.c.meter == bindparam("meter"), timed.c.ends <= database.now)
        mine = timed.delete().where(timed.c.meter == bindparam("meter")).returning(timed.c.amount)
        part = (timed.c.ends == bindparam("ends"), timed.c.call == bindparam("call"))
        this = meters.c.id == bindparam("meter")
        self._lock = database.compile(lock.returning(meters.c.total, due))
        self._set = database.compile(meters.update().where(this).values(total=bindparam("sum")))
        self._expire = database.compile(mine.where(timed.c.ends <= database.now))
        self._withdraw = database.compile(mine.where(*part))
        self._enter = database.compile(timed.insert())

    def existing(self, connection: sa.Connection, rows: Iterable[MeterRow]) -> set[MeterRow]:
        by_id = {row.id: row for row in rows}
        if not by_id:
            return set()
        query = sa.select(meters.c.id).where(meters.c.id.in_(by_id))
        return {by_id[found] for found in connection.scalars(query)}

    def lock(self, connection: sa.Connection, rows: Iterable[MeterRow]) -> dict[MeterRow, Fraction]:
        """Their totals, which no other transaction can change until this one ends."""
        totals = {}
        # Rows are locked in one order, so that two transactions cannot deadlock.
        for row in sorted(set(rows)):
            [(total, due)] = self._lock.run(connection, meter=row.id, owner=row.life)
            totals[row] = Fraction(total)
            if due:
                gone = self._expire.run(connection, meter=row.id)
                totals[row] -= sum(Fraction(amount) for (amount,) in gone)
                self._set.run(connection, meter=row.id, sum=str(totals[row]))
        return totals

    def apply(
        self,
        connection: sa.Connection,
        totals: dict[MeterRow, Fraction],
        charges: Iterable[Charge],
        call_id: str,
        reserved_at: float,
        outcomes: tuple[Outcome, Outcome],
    ) -> None:
        """Change locked totals as a call goes from one outcome to another."""
        for charge in charges:
            row = charge.row
            amount = charge.amount
            counted_before, counts_now = map(charge.counts, outcomes)
            if counted_before == counts_now or not amount:
                continue
            if row.window:
                part = {"meter": row.id, "ends": reserved_at + row.window, "call": call_id}
                if counts_now:
                    self._enter.run(connection, **part, amount=str(amount))
                elif not self._withdraw.run(connection, **part).fetchall():
                    continue  # It has left the window already.
            if counts_now:
                totals[row] += amount
            else:
                totals[row] -= amount
            self._set.run(connection, meter=row.id, sum=str(totals[row]))
