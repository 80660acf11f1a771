"""Makes a pool of connections to a SQLite file or a Postgres server."""

import math
import sqlite3
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from .._support.files import create_for_owner
from .address import Address


def engine_for(address: Address, timeout: float, *, create: bool, connections: int) -> sa.Engine:
    def connect() -> Any:
        if address.url is None:
            return _connect_to_sqlite(Path(address.name), timeout, create=create)
        return _connect_to_postgres(address.url, address.secrets, timeout)

    if address.url is None:
        dialect = "sqlite://"
        paramstyle = "named"
    else:
        dialect = "postgresql+psycopg://"
        paramstyle = "pyformat"
    return sa.create_engine(
        dialect,
        creator=connect,
        paramstyle=paramstyle,
        poolclass=sa.QueuePool,
        pool_size=connections,
        max_overflow=0,
        pool_timeout=timeout,
        pool_use_lifo=True,
        # A transaction is begun by hand, so that a lone statement needs none.
        isolation_level="AUTOCOMMIT",
        pool_reset_on_return=None,
        hide_parameters=True,
    )


def _connect_to_sqlite(file: Path, timeout: float, *, create: bool) -> sqlite3.Connection:
    mode = "rw"
    if create:
        create_for_owner(file)  # SQLite gives its other files the same permissions.
        mode = "rwc"
    uri = f"{file.as_uri()}?mode={mode}"
    return sqlite3.connect(uri, timeout=timeout, check_same_thread=False, uri=True)


def _connect_to_postgres(url: str, secrets: dict[str, str], timeout: float) -> Any:
    import psycopg

    seconds = math.ceil(timeout)
    milliseconds = math.ceil(timeout * 1000)
    # A server that has vanished without a word must not hold a call for ever.
    timeouts = {
        "connect_timeout": seconds,
        "tcp_user_timeout": milliseconds,
        "keepalives_idle": seconds,
        "keepalives_interval": 1,
    }
    given = psycopg.conninfo.conninfo_to_dict(url)
    settings: Any = {**timeouts, **given, **secrets, "client_encoding": "UTF8"}
    connection = psycopg.connect(autocommit=True, **settings)
    try:
        # A worker that has frozen in a transaction must not hold its locks for ever.
        connection.execute(
            f"SET lock_timeout = {milliseconds}; "
            f"SET idle_in_transaction_session_timeout = {max(milliseconds, 10_000)}; "
            "SET default_transaction_isolation = 'read committed'"
        )
    except BaseException:
        connection.close()
        raise
    return connection
