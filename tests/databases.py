"""Fixtures for stores. A test that asks for `location` or `store` runs on both databases."""

import contextlib
import os
import sqlite3

import pytest

import liminate_invariant as invariant


@pytest.fixture(scope="session")
def postgres():
    from tools import install, postgres

    with contextlib.ExitStack() as stack:
        try:
            server = stack.enter_context(postgres.running(durable=False))
        except install.Unavailable as why:
            (pytest.fail if os.environ.get("REQUIRE_POSTGRES") else pytest.skip)(str(why))
        yield server


@pytest.fixture
def locate(request, tmp_path):
    def empty_database(kind):
        if kind == "sqlite":
            return str(tmp_path / "runs.db")
        return request.getfixturevalue("postgres").new_database()

    return empty_database


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, locate):
    return locate(request.param)


@pytest.fixture
def open_store(location):
    """Each store has connections of its own, as another process would."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            contextlib.closing(invariant.Store(location, **options))
        )


@pytest.fixture
def store(open_store):
    return open_store()


@pytest.fixture
def sql(location):
    """Runs a statement as another program would, all on one connection, and gives its rows."""
    if location.startswith("postgres"):
        import psycopg

        connection = psycopg.connect(location, autocommit=True)
    else:
        connection = sqlite3.connect(location, isolation_level=None, check_same_thread=False)

    def execute(statement):
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None

    with contextlib.closing(connection):
        yield execute


@pytest.fixture
def later(sql):
    """Lets time pass on the database's clock alone."""

    def wait(seconds):
        for table in ("sessions", "timed"):
            sql(f"UPDATE invariant_{table} SET ends = ends - {seconds}")
        sql(f"UPDATE invariant_calls SET reserved_at = reserved_at - {seconds}")

    return wait
