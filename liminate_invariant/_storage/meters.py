"""Exact running totals in the database, and the windows that amounts leave."""

import json
from collections.abc import Iterable
from fractions import Fraction
from hashlib import blake2b
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import bindparam as given

from .._guards.ledger import Meter
from .._models.effects import Outcome
from .database import Database
from .schema import meters, timed


def digest(*parts: object) -> str:
    """A key of one length, whatever text a user or an agent has put into it."""
    return blake2b(json.dumps(parts).encode(), digest_size=16).hexdigest()


class Row(NamedTuple):
    """Where a meter is kept."""

    id: str
    life: str | None
    """The life of a session, or the run, with which it ends."""
    window: float | None

    @classmethod
    def of(cls, meter: Meter, life: str | None) -> "Row":
        return cls(digest(meter.key, meter.session, meter.window, life), life, meter.window)


class Charge(NamedTuple):
    """What a call adds to one meter."""

    row: Row
    amount: Fraction
    earned: bool
    """Whether it counts only once the call has succeeded, and not from its reservation on."""

    def counts(self, outcome: Outcome) -> bool:
        return outcome == "succeeded" if self.earned else outcome != "failed"


def dump_charges(charges: Iterable[Charge]) -> str:
    return json.dumps([[*row, str(amount), earned] for row, amount, earned in charges])


def load_charges(text: str) -> list[Charge]:
    return [
        Charge(Row(*row), Fraction(amount), earned) for *row, amount, earned in json.loads(text)
    ]


class Meters:
    def __init__(self, database: Database) -> None:
        new = database.insert(meters).values(id=given("meter"), life=given("owner"), total="0")
        lock = new.on_conflict_do_update(index_elements=["id"], set_={"total": meters.c.total})
        due = sa.exists().where(timed.c.meter == given("meter"), timed.c.ends <= database.now)
        mine = timed.delete().where(timed.c.meter == given("meter")).returning(timed.c.amount)
        part = (timed.c.ends == given("ends"), timed.c.call == given("call"))
        this = meters.c.id == given("meter")
        self._lock = database.compile(lock.returning(meters.c.total, due))
        self._set = database.compile(meters.update().where(this).values(total=given("sum")))
        self._expire = database.compile(mine.where(timed.c.ends <= database.now))
        self._withdraw = database.compile(mine.where(*part))
        self._enter = database.compile(timed.insert())

    def existing(self, connection: sa.Connection, rows: Iterable[Row]) -> set[Row]:
        by_id = {row.id: row for row in rows}
        if not by_id:
            return set()
        query = sa.select(meters.c.id).where(meters.c.id.in_(by_id))
        return {by_id[found] for found in connection.scalars(query)}

    def lock(self, connection: sa.Connection, rows: Iterable[Row]) -> dict[Row, Fraction]:
        """Their totals, which no other transaction can change until this one ends."""
        totals = {}
        # In one order, so that two transactions cannot each hold a row that the other waits for.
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
        totals: dict[Row, Fraction],
        charges: Iterable[Charge],
        call_id: str,
        reserved_at: float,
        outcomes: tuple[Outcome, Outcome],
    ) -> None:
        """Change locked totals as a call goes from one outcome to another."""
        for charge in charges:
            row, amount = charge.row, charge.amount
            was, now = map(charge.counts, outcomes)
            if was == now or not amount:
                continue
            if row.window:
                part = {"meter": row.id, "ends": reserved_at + row.window, "call": call_id}
                if now:
                    self._enter.run(connection, **part, amount=str(amount))
                elif not self._withdraw.run(connection, **part).fetchall():
                    continue  # It has left the window already.
            totals[row] += amount if now else -amount
            self._set.run(connection, meter=row.id, sum=str(totals[row]))
