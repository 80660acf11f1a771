"""Opens a database, runs transactions on it, and says in plain words why one failed."""

import hashlib
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
import tenacity
from sqlalchemy.dialects import postgresql, sqlite

from .._models.store_errors import StoreError, StoreFault
from .._support.own_files import claim_unread
from .._support.text import one_line
from .._support.workers import THREADS, Workers
from .address import Address
from .connecting import engine_for
from .schema import REVISION, VERSION_TABLE
from .statements import Statement
from .wait_queue import WaitQueue

T = TypeVar("T")

_CONNECTIONS = THREADS - 2
"""Fewer than the threads, so that if all connections hang, two threads can time out queued jobs."""
_OLDEST_SQLITE = (3, 35)
"""The first to know `RETURNING`."""
_SCHEMA = sa.text(
    "SELECT coalesce((SELECT nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = "
    f"relnamespace WHERE pg_class.oid = to_regclass('{VERSION_TABLE}')), current_schema())"
)
_USUAL_SCHEMA = "public"
_SQLITE_CLOCK = "(julianday('now') - 2440587.5) * 86400"
# Not `clock_timestamp()`, with which Postgres can use no index.
_POSTGRES_CLOCK = "date_part('epoch', statement_timestamp())"
_MIGRATION_LOCK = 0x696E76617269616E
"""The key of an advisory lock on Postgres."""
_ALEMBIC = threading.Lock()
"""Alembic keeps the migration under way in module globals."""

_IO_ERRORS = ("SQLITE_IOERR", "58030")
"""A limit on a file's size, or a quota, is reported as one of these."""
_FAULTS: dict[str, StoreFault] = {
    **dict.fromkeys(("SQLITE_BUSY", "SQLITE_LOCKED", "55P03", "57014", "40P01"), "locked"),
    **dict.fromkeys(("SQLITE_FULL", "53100", *_IO_ERRORS), "full"),
    **dict.fromkeys(("SQLITE_READONLY", "SQLITE_PERM", "25006", "42501"), "read-only"),
    **dict.fromkeys(("SQLITE_CORRUPT", "SQLITE_ERROR", "XX001", "XX002", "42P01"), "damaged"),
    "SQLITE_NOTADB": "foreign",
}
"""By SQLite's name for an error, or Postgres's SQLSTATE."""
_SENTENCES: dict[StoreFault, str] = {
    "locked": "is locked by another connection. Try again, or give the Store a longer timeout",
    "full": "is full. Free some space, and try again",
    "read-only": "is read-only, or may not be written by this user",
    "damaged": "is damaged",
    "foreign": "is not a SQLite database, and was left as it is",
    "unreachable": "cannot be reached",
}
_IO_FAULT = "cannot be read or written. Its disk may be full, or its file at a size limit"


class Database:
    """Any thread may use it. It connects, and makes or upgrades the tables, on first use."""

    def __init__(self, address: Address, timeout: float, workers: Workers, *, create: bool) -> None:
        self.name = address.name
        self.timeout = timeout
        self.workers = workers
        """The threads in which async code calls this class. Sync code uses its own thread."""
        self.identity = address.url or address.name
        self.is_sqlite = address.url is None
        self._create = create
        self._ready = False
        self._schema = _USUAL_SCHEMA
        self._make_queues()
        self.insert: Callable[[sa.Table], Any]
        """The dialect's own `insert`, which has `on_conflict_do_update`."""
        if self.is_sqlite:
            for ending in ("", "-wal", "-shm"):
                claim_unread(Path(address.name + ending))
            self.insert = sqlite.insert
            clock = _SQLITE_CLOCK
            no_sync = "true"
        else:
            self.insert = postgresql.insert
            clock = _POSTGRES_CLOCK
            no_sync = "set_config('synchronous_commit', 'off', true) = 'off'"
        self.now = sa.cast(sa.literal_column(clock), sa.Double)
        """The database's own clock."""
        self.no_sync = sa.text(no_sync)
        """A condition that is always true. With it, Postgres does not wait for the disk."""
        self._engine = engine_for(address, timeout, create=create, connections=_CONNECTIONS)
        self._pinned = engine_for(address, timeout, create=create, connections=1)
        for engine in (self._engine, self._pinned):
            weakref.finalize(self, engine.dispose)
        _DATABASES.add(self)

    def open(self) -> None:
        if not self._ready:
            with self._queued(self._opening), self._explained():
                if not self._ready:
                    self._open()

    def full_name(self) -> str:
        """The store's name, with its Postgres schema unless that is `public`. It waits for I/O."""
        self.open()
        if self._schema == _USUAL_SCHEMA:
            return self.name
        return f"{self.name} {self._schema}"

    def lock_key(self, number: int) -> int:
        """The advisory lock key for `number` in this schema. The database must be open.

        Postgres shares one set of keys among all schemas, so each schema must use different ones.
        """
        if self._schema == _USUAL_SCHEMA:
            return number
        return number ^ int(hashlib.sha256(self._schema.encode()).hexdigest()[:15], 16)

    def close(self) -> None:
        for engine in (self._engine, self._pinned):
            # A connection that a thread is using just now goes back to the old pool.
            weakref.finalize(self, engine.pool.dispose)
            engine.dispose()

    def read(self, query: sa.Executable) -> list[sa.Row[Any]]:
        return self._attempt(lambda connection: list(connection.execute(query)))

    def time(self) -> float:
        return float(self.read(sa.select(self.now))[0][0])

    def write(
        self, work: Callable[[sa.Connection], T], *, durable: bool = True, ahead: bool = False
    ) -> T:
        """Run `work` in one transaction. It is run again if its connection had gone stale.

        One that is not durable is much quicker, and a crash of the server or machine may undo it.
        One that is `ahead` passes this process's others that are waiting.
        """
        return self._write(partial(self._transact, work=work, durable=durable), ahead=ahead)

    def compile(self, statement: sa.ClauseElement) -> Statement:
        return Statement.of(statement, self._engine.dialect)

    def change(self, statement: Statement, **values: Any) -> int:
        """Run one statement that is safe to repeat, and give the number of its rows.

        It need not be durable. On Postgres, `no_sync` among its conditions makes it quicker.
        """

        def work(connection: sa.Connection) -> int:
            if self.is_sqlite:
                _sync_sqlite(connection, durable=False)
            return int(statement.run(connection, **values).rowcount)

        return self._write(work)

    def pin(self) -> sa.Connection:
        """A connection for advisory locks. `close` leaves it open, so the caller must close it."""
        self.open()
        with self._explained():
            return self._pinned.connect()

    def reset_after_fork(self) -> None:
        """A child must neither use nor close its parent's connections."""
        self._engine.dispose(close=False)
        self._pinned.dispose(close=False)
        self._make_queues()

    def _make_queues(self) -> None:
        self._opening = WaitQueue(1, self.timeout)
        self._writing = WaitQueue(1, self.timeout)
        self._connecting = WaitQueue(_CONNECTIONS, self.timeout)

    def _write(self, work: Callable[[sa.Connection], T], *, ahead: bool = False) -> T:
        if not self.is_sqlite:
            return self._attempt(work, ahead=ahead)
        self.open()
        # Left to SQLite, this process's writers would each sleep and try again, and some starve.
        with self._queued(self._writing, ahead=ahead):
            return self._attempt(work, ahead=True)

    def _attempt(self, work: Callable[[sa.Connection], T], *, ahead: bool = False) -> T:
        def once() -> T:
            with self._engine.connect() as connection:
                return work(connection)

        self.open()
        with self._queued(self._connecting, ahead=ahead), self._explained():
            # The first try is made without tenacity, which would slow every guarded call.
            try:
                return once()
            except sa.exc.DBAPIError as error:
                if not _is_stale(error):
                    raise
            # After a restart, all of the pool's connections are stale.
            retrying = tenacity.Retrying(
                retry=tenacity.retry_if_exception(_is_stale),
                stop=tenacity.stop_after_attempt(_CONNECTIONS),
                reraise=True,
            )
            return retrying(once)

    def _transact(
        self, connection: sa.Connection, work: Callable[[sa.Connection], T], *, durable: bool = True
    ) -> T:
        if self.is_sqlite:
            _sync_sqlite(connection, durable=durable)
            # SQLite has no row locks, so a writer takes the file before it reads.
            begin = "BEGIN IMMEDIATE"
        elif durable:
            begin = "BEGIN"
        else:
            begin = "BEGIN; SET LOCAL synchronous_commit = off"
        try:
            Statement(begin).run(connection)
            done = work(connection)
            Statement("COMMIT").run(connection)
        except BaseException:
            _roll_back(connection)
            raise
        return done

    @contextmanager
    def _queued(self, queue: WaitQueue, *, ahead: bool = False) -> Iterator[None]:
        if not queue.enter(ahead=ahead):
            raise self._fault(queue.fault or "locked")
        fault = None
        try:
            yield
        except StoreError as error:
            if error.code in ("locked", "unreachable"):
                fault = error.code
            raise
        finally:
            queue.leave(fault)

    def _open(self) -> None:
        if self.is_sqlite and sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            oldest = ".".join(map(str, _OLDEST_SQLITE))
            raise StoreError(
                f"The store {self.name} needs SQLite {oldest} or later, "
                f"and this Python has SQLite {sqlite3.sqlite_version}. Use a Python with a newer "
                "SQLite, or a store on Postgres.",
                "unreachable",
            )
        if self.is_sqlite and not self._create and not os.path.exists(self.name):
            raise StoreError(f"There is no store at {self.name}.", "missing")
        with self._engine.connect() as connection:
            # One snapshot is read, since another process may be making the tables just now.
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ")
            try:
                revision = self._revision(connection)
                if not self.is_sqlite:
                    self._schema = connection.scalar(_SCHEMA) or _USUAL_SCHEMA
            finally:
                _roll_back(connection)
            if revision is None and not self._create:
                raise StoreError(f"There is no store in {self.name}.", "missing")
            if revision != REVISION:
                if self.is_sqlite:
                    self._use_wal(connection)
                self._transact(connection, self._migrate)
        self._ready = True

    def _revision(self, connection: sa.Connection) -> str | None:
        """None for an empty database. One that this release must not touch is refused."""
        tables = sa.inspect(connection).get_table_names()
        if not tables:
            return None
        if VERSION_TABLE not in tables:
            own = "file" if self.is_sqlite else "database, or a schema,"
            raise StoreError(
                f"{self.name} is not a store: it has another program's tables, such as "
                f"{one_line(tables[0])}, and was left as it is. Give the store a {own} of its own.",
                "foreign",
            )
        found = str(connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}")))
        if found not in map(str, range(1, int(REVISION) + 1)):
            raise StoreError(
                f"The store {self.name} has the schema version {one_line(found)}, and this release "
                f"knows up to {REVISION}. Open it with the newer release that wrote it.",
                "newer",
            )
        return found

    def _use_wal(self, connection: sa.Connection) -> None:
        """So that readers hold up no writer. SQLite does not wait for the lock that this takes."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_busy),
            stop=tenacity.stop_after_delay(self.timeout),
            wait=tenacity.wait_fixed(0.01),
            reraise=True,
        )
        retrying(connection.exec_driver_sql, "PRAGMA journal_mode = WAL").close()

    def _migrate(self, connection: sa.Connection) -> None:
        if not self.is_sqlite:
            key = self.lock_key(_MIGRATION_LOCK)
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))
        if self._revision(connection) == REVISION:
            return
        from alembic import command, config

        settings = config.Config(attributes={"connection": connection})
        folder = str(Path(__file__).with_name("migrations"))
        settings.set_main_option("script_location", folder.replace("%", "%%"))
        with _ALEMBIC:
            command.upgrade(settings, REVISION)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
            return
        except sa.exc.TimeoutError:
            fault = self._fault("locked")
        except sa.exc.DBAPIError as error:
            code = _code(error.orig)
            sentence = _IO_FAULT if code in _IO_ERRORS else None
            fault = self._fault(_FAULTS.get(code, "unreachable"), error.orig, sentence)
        # Outside the handler, since the driver's error holds the connection and its password.
        raise fault

    def _fault(
        self, kind: StoreFault, cause: object = None, sentence: str | None = None
    ) -> StoreError:
        detail = ""
        if cause:
            first_line = str(cause).partition("\n")[0]
            detail = f" ({one_line(first_line, 300)})"
        return StoreError(f"The store {self.name} {sentence or _SENTENCES[kind]}{detail}.", kind)


def _code(error: BaseException | None) -> str:
    name = getattr(error, "sqlite_errorname", None) or getattr(error, "sqlstate", None) or ""
    return "_".join(name.split("_")[:2])


def _is_busy(error: BaseException) -> bool:
    return isinstance(error, sa.exc.DBAPIError) and _code(error.orig) == "SQLITE_BUSY"


def _is_stale(error: BaseException) -> bool:
    if not isinstance(error, sa.exc.DBAPIError):
        return False
    # A commit that was cut off may have happened, so it must not be repeated.
    return error.connection_invalidated and error.statement != "COMMIT"


def _sync_sqlite(connection: sa.Connection, *, durable: bool) -> None:
    level = "FULL" if durable else "NORMAL"
    Statement(f"PRAGMA synchronous = {level}").run(connection)


def _roll_back(connection: sa.Connection) -> None:
    if not connection.invalidated:
        try:
            connection.connection.rollback()
        except connection.dialect.loaded_dbapi.Error:
            connection.invalidate()


_DATABASES: "weakref.WeakSet[Database]" = weakref.WeakSet()


def _before_fork() -> None:
    # A child that inherits an open SQLite file believes that it holds the parent's locks.
    for database in list(_DATABASES):
        if database.is_sqlite:
            database.close()


def _in_child() -> None:
    for database in list(_DATABASES):
        database.reset_after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
