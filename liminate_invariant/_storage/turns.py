"""Lets a session's calls of one tool take turns across processes.

A turn is a lock that ends with its process, so a worker that is killed holds nobody up: one byte
of an empty file beside a SQLite database, or an advisory lock on Postgres. Either belongs to the
whole process, which would be granted it twice, so `_CLAIMS` says which call has it.
"""

import contextlib
import os
import sys
import threading
from collections import Counter

import sqlalchemy as sa

from .._models.errors import StoreError
from .database import Database

_NUMBER = sa.bindparam("number", type_=sa.BigInteger)
_TRY = sa.select(sa.func.pg_try_advisory_lock(_NUMBER))
_UNLOCK = sa.select(sa.func.pg_advisory_unlock(_NUMBER))
_HELD = sa.text(
    "SELECT true FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid() "
    "AND ((classid::bigint << 32) | objid::bigint) = :number"
)

_CLAIMS: dict[tuple[int, str, int], "Turn"] = {}
"""By process, since a forked child inherits no lock; and by database and number."""


class Turn:
    """One call's. Any thread may use it, and none of its methods waits for another call."""

    def __init__(self, database: Database, digest: str) -> None:
        self.patience = database.timeout
        self._database, self._number = database, int(digest[:15], 16)
        self._claim = os.getpid(), database.name, self._number
        self._lock = threading.Lock()
        self._taken = self._over = False

    def take(self) -> bool:
        self._database.open()  # One that is refused gets no file beside it.
        with self._lock:
            # A cancelled caller's thread may come after `leave`.
            if self._over or _CLAIMS.setdefault(self._claim, self) is not self:
                return False
            try:
                if self._database.is_sqlite:
                    self._taken = _FILES.lock(self._database.name, self._number)
                else:
                    self._taken = self._ask(_TRY)
            finally:
                if not self._taken:
                    del _CLAIMS[self._claim]
            return self._taken

    def is_held(self) -> bool:
        return self._taken and (self._database.is_sqlite or self._ask(_HELD))

    def leave(self) -> None:
        with self._lock:
            taken, self._taken, self._over = self._taken, False, True
            if not taken:
                return
            if self._database.is_sqlite:
                _FILES.unlock(self._database.name, self._number)
            else:
                with contextlib.suppress(StoreError):  # A connection that is lost holds no lock.
                    self._ask(_UNLOCK)
            del _CLAIMS[self._claim]

    def _ask(self, query: sa.Executable) -> bool:
        return self._database.ask_pinned(query, {"number": self._number})


class Turns:
    """One call's turns for several keys. All calls take them in the same order."""

    def __init__(self, database: Database, digests: list[str]) -> None:
        self.patience = database.timeout
        self._turns = [Turn(database, digest) for digest in digests]
        self._taken = 0

    def take(self) -> bool:
        while self._taken < len(self._turns) and self._turns[self._taken].take():
            self._taken += 1
        return self._taken == len(self._turns)

    def is_held(self) -> bool:
        return all(turn.is_held() for turn in self._turns)

    def leave(self) -> None:
        for turn in self._turns:
            turn.leave()


class _LockFiles:
    """Each is open once, as long as a byte is locked: closing it anywhere would drop them all."""

    # Not `filelock`, which locks whole files, and so would leave one behind for every session.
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
        msvcrt.locking(file, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)
    else:
        import fcntl

        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN, 1, offset)
