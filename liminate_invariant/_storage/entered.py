"""Tells the database which sessions were entered, so that one with no call is known there too."""

import os
import threading
import weakref

import sqlalchemy as sa
from sqlalchemy import bindparam as given

from .._models.errors import StoreError
from .database import Database
from .meters import digest
from .schema import sessions

_UNWRITTEN: set[tuple[str, str]] = set()
"""Pairs of a database and a session, so that every store of this process knows one at once."""


class EnteredSessions:
    """Entering a session may not wait for I/O, so a thread writes its row a moment later."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._waiting: dict[str, float] = {}
        """The sessions that are yet to be written, each with its idle time."""
        self._writer: threading.Thread | None = None
        ends = database.now + given("idle", type_=sa.Double)
        row = database.insert(sessions).values(id=given("session"), life=given("new"), ends=ends)
        # A row that is there stays as it is, since a new life would hide that it has expired.
        self._insert = database.compile(row.on_conflict_do_nothing(index_elements=["id"]))
        _ALL.add(self)

    def add(self, session: str, idle: float) -> None:
        with self._lock:
            self._waiting[session] = idle
            _UNWRITTEN.add((self._database.identity, session))
            if not (self._writer and self._writer.is_alive()):
                # It is no daemon, so that a short-lived process does not end before it has written.
                self._writer = threading.Thread(target=self._write, name="invariant", daemon=False)
                self._writer.start()

    def knows(self, session: str) -> bool:
        if (self._database.identity, session) in _UNWRITTEN:
            return True
        query = sa.select(sessions.c.id).where(sessions.c.id == digest(session))
        return bool(self._database.read(query))

    def wait(self) -> None:
        """Return once the sessions that were entered are written, or the timeout has passed."""
        with self._lock:
            writer = self._writer
        if writer:
            writer.join(self._database.timeout)

    def _write(self) -> None:
        batch: dict[str, float] = {}

        def work(connection: sa.Connection) -> None:
            # Every process locks the rows in the same order, so that none waits in a circle.
            for session, idle in sorted(batch.items()):
                life = os.urandom(8).hex()
                self._insert.run(connection, session=digest(session), new=life, idle=idle)

        while True:
            with self._lock:
                batch = dict(self._waiting)
                if not batch:
                    self._writer = None
                    return
            try:
                self._database.write(work, durable=False)
            except StoreError:
                # They are tried again when the next session is entered.
                return
            with self._lock:
                for session in batch:
                    del self._waiting[session]
                    _UNWRITTEN.discard((self._database.identity, session))


_ALL: "weakref.WeakSet[EnteredSessions]" = weakref.WeakSet()


def _before_fork() -> None:
    # A child that inherits a write under way could never get the SQLite file's lock.
    for entered in list(_ALL):
        entered.wait()


# This runs before the hook of `database` closes the connections, since it is registered later.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
