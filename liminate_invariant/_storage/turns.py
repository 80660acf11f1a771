"""Lets calls take turns across processes.

A turn is a lock that ends with its process, so a worker that is killed holds nobody up: one byte
of an empty file beside a SQLite database, or an advisory lock on Postgres. Either belongs to the
whole process, which would be granted it twice, so `_CLAIMS` says which call has it.
"""

import os
import sys
import threading
import weakref
from collections import Counter
from typing import Any

import sqlalchemy as sa

from .._models.store_errors import StoreError
from .database import Database
from .statements import Statement

_TRY = "SELECT pg_try_advisory_lock({})"
_UNLOCK = "SELECT pg_advisory_unlock({})"
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 0"

_CLAIMS: dict[tuple[int, str, int], "_KeyLock"] = {}
"""By process, since a forked child inherits no lock; and by database and number."""


class _KeyLock:
    """One call's lock on one key. Any thread may use it, and it never waits for another call."""

    def __init__(self, database: Database, digest: str) -> None:
        self._database = database
        self._number = int(digest[:15], 16)
        self._claim = os.getpid(), database.identity, self._number
        self._lock = threading.Lock()
        self._taken = False
        self._over = False

    @property
    def _key(self) -> int:
        return self._database.lock_key(self._number)

    def take(self) -> bool:
        self._database.open()  # A database that is refused must get no lock file beside it.
        with self._lock:
            # A cancelled caller's thread may come after `leave`.
            if self._over or _CLAIMS.setdefault(self._claim, self) is not self:
                return False
            try:
                if self._database.is_sqlite:
                    self._taken = _FILES.lock(self._database.name, self._number)
                else:
                    self._taken = _locks_in(self._database).lock(self._database, self._key)
            finally:
                if not self._taken:
                    del _CLAIMS[self._claim]
            return self._taken

    def is_held(self) -> bool:
        if self._database.is_sqlite or not self._taken:
            return self._taken
        return _locks_in(self._database).holds(self._key)

    def leave(self) -> None:
        with self._lock:
            self._over = True
            if not self._taken:
                return
            self._taken = False
            if self._database.is_sqlite:
                _FILES.unlock(self._database.name, self._number)
            else:
                _locks_in(self._database).unlock(self._key)
            del _CLAIMS[self._claim]


class StoredTurn:
    """One call's locks on several keys. All calls take them in the same order."""

    def __init__(self, database: Database, digests: list[str]) -> None:
        self.patience = database.timeout
        self._locks = [_KeyLock(database, digest) for digest in digests]
        self._taken = 0

    def take(self) -> bool:
        while self._taken < len(self._locks) and self._locks[self._taken].take():
            self._taken += 1
        return self._taken == len(self._locks)

    def is_held(self) -> bool:
        return all(lock.is_held() for lock in self._locks)

    def leave(self) -> None:
        for lock in self._locks:
            lock.leave()


class _AdvisoryLocks:
    """The advisory locks that one process holds in one Postgres database.

    They share one connection, which stays in a transaction while any lock is held. So a pooler does
    not reassign it, `idle_session_timeout` does not apply, and `Store.close` leaves it open.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._connection: sa.Connection | None = None
        self._held: set[int] = set()

    def lock(self, database: Database, number: int) -> bool:
        with self._lock:
            # The first connection may have gone stale since it was last used.
            for _ in range(2):
                if self._connection is None:
                    self._begin(database)
                rows = self._run(_TRY.format(number))
                if rows:
                    [(taken,)] = rows
                    if taken:
                        self._held.add(number)
                    self._end_if_idle()
                    return bool(taken)
            raise StoreError(f"The store {database.name} cannot be reached.", "unreachable")

    def holds(self, number: int) -> bool:
        with self._lock:
            return number in self._held and bool(self._run("SELECT true"))

    def unlock(self, number: int) -> None:
        with self._lock:
            if number in self._held:
                self._held.remove(number)
                self._run(_UNLOCK.format(number))
                self._end_if_idle()

    def _begin(self, database: Database) -> None:
        self._connection = database.pin()
        # Behind a pooler, a statement that was prepared in one transaction is unknown in the next.
        driver: Any = self._connection.connection.dbapi_connection
        driver.prepare_threshold = None
        self._run(_BEGIN)

    def _end_if_idle(self) -> None:
        if not self._held:
            self._run("COMMIT")
            self._close()

    def _run(self, sql: str) -> list[Any]:
        """Run the SQL and return its rows. A database error gives no rows, and drops every lock."""
        if self._connection is None:
            return []
        try:
            cursor = Statement(sql).run(self._connection)
            return list(cursor.fetchall()) if cursor.description else []
        except BaseException as error:
            self._connection.invalidate()
            self._close()
            if not isinstance(error, sa.exc.DBAPIError):
                raise
            return []

    def _close(self) -> None:
        connection = self._connection
        self._connection = None
        self._held.clear()
        if connection is not None:
            connection.close()


_ADVISORY: "weakref.WeakKeyDictionary[Database, dict[int, _AdvisoryLocks]]" = (
    weakref.WeakKeyDictionary()
)
"""The locks by database and process id. A forked child must not use its parent's connection."""


def _locks_in(database: Database) -> _AdvisoryLocks:
    return _ADVISORY.setdefault(database, {}).setdefault(os.getpid(), _AdvisoryLocks())


class _LockFiles:
    """Each is open once, as long as a byte is locked: closing it anywhere would drop them all."""

    # `filelock` locks whole files, and so would leave one behind for every session.
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: dict[str, int] = {}
        self._bytes = Counter[str]()

    def lock(self, database: str, number: int) -> bool:
        with self._lock:
            try:
                if database not in self._open:
                    flags = os.O_RDWR | os.O_CREAT
                    # Whoever may use the database must be able to take a turn.
                    mode = os.stat(database).st_mode & 0o666
                    self._open[database] = os.open(f"{database}-turns", flags, mode)
            except OSError as error:
                why = f"The file {database}-turns cannot be written: {error.strerror}."
                raise StoreError(why, "read-only") from None
            try:
                _set_byte(self._open[database], number, locked=True)
                self._bytes[database] += 1
            except (BlockingIOError, PermissionError):
                return False
            finally:
                self._close_if_idle(database)
            return True

    def unlock(self, database: str, number: int) -> None:
        with self._lock:
            _set_byte(self._open[database], number, locked=False)
            self._bytes[database] -= 1
            self._close_if_idle(database)

    def _close_if_idle(self, database: str) -> None:
        if not self._bytes[database]:
            del self._bytes[database]
            os.close(self._open.pop(database))


_FILES = _LockFiles()


def _set_byte(file: int, offset: int, *, locked: bool) -> None:
    if sys.platform == "win32":
        import msvcrt

        os.lseek(file, offset, os.SEEK_SET)
        mode = msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK
        msvcrt.locking(file, mode, 1)
    else:
        import fcntl

        mode = (fcntl.LOCK_EX | fcntl.LOCK_NB) if locked else fcntl.LOCK_UN
        fcntl.lockf(file, mode, 1, offset)
