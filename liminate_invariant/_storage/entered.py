"""Tells the database which sessions were entered, so that one with no call is known there too."""

import os
import threading
import weakref

import sqlalchemy as sa
from sqlalchemy import bindparam

from .._models.store_errors import StoreError
from .database import Database
from .meters import digest
from .schema import sessions

_UNWRITTEN: set[tuple[str, str]] = set()
"""Pairs of a database and a session, so that every store of this process knows one at once."""
_LINGER = 0.1
"""Seconds for which the writer outlives its work. A thread that has used Postgres takes a lock of
OpenSSL's as it ends, and a child forked at that moment could never connect. A fork waits for the
work, and so would otherwise fall on just that moment."""


class EnteredSessions:
    """Entering a session may not wait for I/O, so a thread writes its row a moment later."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Condition()
        self._waiting: dict[str, float] = {}
        """The sessions that are yet to be written, each with its idle time."""
        self._writer: threading.Thread | None = None
        ends = database.now + bindparam("idle", type_=sa.Double)
        row = database.insert(sessions).values(
            id=bindparam("session"), life=bindparam("new"), ends=ends
        )
        # A row that is there stays as it is, since a new life would hide that it has expired.
        self._insert = database.compile(row.on_conflict_do_nothing(index_elements=["id"]))
        _ALL.add(self)

    def add(self, session: str, idle: float) -> None:
        with self._lock:
            self._waiting[session] = idle
            _UNWRITTEN.add((self._database.identity, session))
            self._lock.notify_all()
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
            self._lock.wait_for(self._is_at_rest, self._database.timeout)

    def forget_writer(self) -> None:
        """For a forked child, which has its parent's locks and none of its threads."""
        self._lock = threading.Condition()
        self._writer = None

    def _is_at_rest(self) -> bool:
        return not (self._waiting and self._writer and self._writer.is_alive())

    def _write(self) -> None:
        batch: dict[str, float] = {}

        def work(connection: sa.Connection) -> None:
            # Every process locks the rows in the same order, so that none waits in a circle.
            for session, idle in sorted(batch.items()):
                life = os.urandom(8).hex()
                self._insert.run(connection, session=digest(session), new=life, idle=idle)

        while True:
            with self._lock:
                self._lock.wait_for(lambda: self._waiting, _LINGER)
                batch = dict(self._waiting)
                if not batch:
                    self._writer = None
                    return
            try:
                self._database.write(work, durable=False)
            except StoreError:
                # They are tried again when the next session is entered.
                with self._lock:
                    self._writer = None
                    self._lock.notify_all()
                return
            with self._lock:
                for session in batch:
                    del self._waiting[session]
                    _UNWRITTEN.discard((self._database.identity, session))
                self._lock.notify_all()


_ALL: "weakref.WeakSet[EnteredSessions]" = weakref.WeakSet()


def _before_fork() -> None:
    # A child that inherits a write under way could never get the SQLite file's lock.
    for entered in list(_ALL):
        entered.wait()


def _in_child() -> None:
    for entered in list(_ALL):
        entered.forget_writer()


# This runs before the hook of `database` closes the connections, since it is registered later.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
