"""A database that cannot be used gets a clear error, loses nothing, and shows no password."""

import gc
import os
import socket
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import anyio
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import liminate_invariant as invariant
from liminate_invariant._storage import schema
from liminate_invariant._storage.store import backend_of
from tools.postgres import PASSWORD

CAP = "forbid amount is above 100"


def save(store, run_id=None, **answer):
    return invariant.verify_sync(CAP, {"amount": 1, **answer}, store=store, run_id=run_id)


def fault(code, work, *arguments, **options):
    with pytest.raises(invariant.StoreError) as raised:
        work(*arguments, **options)
    assert raised.value.code == code, raised.value
    assert PASSWORD not in "".join(traceback.format_exception(raised.value)) + repr(raised.value)
    return raised.value


def only(kind):
    return pytest.mark.parametrize("location", [kind], indirect=True)


def test_many_make_the_tables_at_once_and_they_are_as_the_schema_says(open_store, store):
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(save, [open_store() for _ in range(6)]))

    def differences(connection):
        found = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        return compare_metadata(found, schema.metadata)

    assert backend_of(store).database().write(differences) == []


def test_a_foreign_database_is_left_as_it_is(store, sql, location):
    sql("CREATE TABLE customers (name TEXT)")
    before = os.path.exists(location) and Path(location).read_bytes()
    assert "customers" in str(fault("foreign", save, store))
    assert before == (os.path.exists(location) and Path(location).read_bytes())


def test_a_file_that_is_no_database(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("Buy milk.\n" * 100)
    fault("foreign", save, invariant.Store(notes))
    assert notes.read_text() == "Buy milk.\n" * 100
    fault("unreachable", save, invariant.Store(tmp_path / "no" / "runs.db"))


def test_a_newer_schema_or_result_is_refused(store, open_store, sql):
    save(store, "r")
    sql("""UPDATE invariant_runs SET result = replace(result, '"tags"', '"badges"')""")
    assert "badges" in str(fault("damaged", list, store.runs()))
    sql("UPDATE invariant_version SET version_num = '99'")
    assert "99" in str(fault("newer", save, open_store()))
    assert sql("SELECT count(*) FROM invariant_runs") == [(1,)]


def test_a_reader_need_not_create(open_store, location):
    fault("missing", list, open_store(create=False).runs())
    assert not os.path.exists(location)


@pytest.mark.anyio
async def test_a_locked_database_holds_up_no_other_task(open_store, sql, location):
    store, ticks = open_store(timeout=0.3), []

    async def lock(task):
        sql("BEGIN")
        sql("LOCK invariant_runs" if "://" in location else "DELETE FROM invariant_tags")
        group.start_soon(tick)
        return {"amount": 1}

    async def tick():
        while True:
            ticks.append(await anyio.sleep(0.001))

    async with anyio.create_task_group() as group:
        with pytest.raises(invariant.StoreError, match="is locked") as raised:
            await invariant.run(CAP, lock, store=store, run_id="r")
        group.cancel_scope.cancel()
    sql("ROLLBACK")
    assert len(ticks) > 10
    assert raised.value.result.converged
    assert not (await store.result("r")).finished


def test_a_read_only_database_can_still_be_read(store, open_store, location):
    kept = save(store)
    store.close()
    if "://" in location:
        reader = invariant.Store(f"{location}%20-cdefault_transaction_read_only%3Don")
    else:
        with open(location, "r+b") as file:  # Unlike a permission, this byte binds root too.
            file.seek(18)
            file.write(b"\3")
        reader = open_store()
    with closing(reader):
        fault("read-only", save, reader)
        assert list(reader.runs()) == [kept]


def test_a_full_database_keeps_what_it_had(store, sql, location):
    kept = save(store)
    if "://" in location:
        sql(
            "CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS "
            "'BEGIN RAISE disk_full; END'; CREATE TRIGGER fill BEFORE UPDATE ON invariant_runs "
            "FOR EACH ROW WHEN (length(NEW.result) > 200000) EXECUTE FUNCTION fill()"
        )
    else:
        backend_of(store).database().write(
            lambda c: c.exec_driver_sql("PRAGMA max_page_count = 60").all()
        )
    error = fault("full", save, store, note="x" * 300_000)
    assert error.result.converged
    assert list(store.runs(status="converged")) == [kept]


@pytest.mark.slow
@only("postgres")
def test_a_run_outlives_a_restart_of_the_server(store, postgres):
    with ThreadPoolExecutor(1) as pool:

        def agent(task):
            postgres.stop()
            pool.submit(postgres.start)
            return {"amount": 1}

        result = invariant.run_sync(CAP, agent, store=store)
    assert list(store.runs()) == [result]


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://me:{password}@127.0.0.1:{closed}/db",
        "postgres://me:a@{password}@127.0.0.1:{closed}/db",
        "postgresql+psycopg://me@127.0.0.1:{closed}/db?password={password}",
        "postgresql://me:{password}@127.0.0.1:{port}/postgres",
        "postgresql://me:{password}@127.0.0.1:{port}/db?nonsense=%zz",
        "postgresql://me:{password}/x@127.0.0.1:{closed}/db",
        "postgresql://me:{password}#x@127.0.0.1:{closed}/db",
        "postgresql://me:[{password}@127.0.0.1:{closed}/db",
        "postgresql:/me:{password}@127.0.0.1:{closed}/db",
        "postgresql//me:{password}@127.0.0.1:{closed}/db",
        "mysql://me:{password}@127.0.0.1:{closed}/db",
        "host=127.0.0.1 password={password}",
    ],
)
def test_a_password_appears_nowhere(form, postgres, caplog):
    caplog.set_level("DEBUG")
    with socket.socket() as unheard, pytest.raises(invariant.InvariantError) as raised:
        unheard.bind(("127.0.0.1", 0))
        url = form.format(password=PASSWORD, closed=unheard.getsockname()[1], port=postgres.port)
        store = invariant.Store(url)
        assert PASSWORD not in repr(store) + repr(vars(store))
        save(store)
    assert PASSWORD not in "".join(traceback.format_exception(raised.value)) + caplog.text


@pytest.mark.parametrize("location", ["", ":memory:", "sqlite://", None, "a\0b"], ids=ascii)
def test_what_is_no_location(location):
    with pytest.raises(invariant.OptionError, match="file's path"):
        invariant.Store(location)


def test_any_file_name_will_do(tmp_path):
    path = tmp_path / "a?b#c%20 é@.db"
    save(invariant.Store(f"sqlite:///{tmp_path}/plain.db"))
    save(invariant.Store(path))
    assert path.exists()
    assert (tmp_path / "plain.db").exists()


@pytest.mark.process
def test_nothing_heavy_is_imported_until_a_store_is_used(tmp_path):
    script = (
        "import sys, liminate_invariant as invariant; invariant.Store('runs.db');"
        f"invariant.verify_sync({CAP!r}, dict(amount=1));"
        "assert not {'sqlalchemy', 'alembic', 'psycopg'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert list(tmp_path.iterdir()) == []


def test_a_connection_that_is_in_use_at_closing_is_closed_later(locate):
    store = invariant.Store(locate("postgres"))

    def work(connection, store=store):
        store.close()  # As while a session is being renewed in the background.
        return connection.connection.driver_connection

    connection = backend_of(store).database().write(work)
    del store, work
    gc.collect()
    assert connection.closed


GROWING_RUN = """
import resource, sys
import liminate_invariant as invariant

def agent(task):
    return {"amount": 500 if task.cycle == 1 else 1, "note": "x" * 500_000}

store = invariant.Store(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))
try:
    invariant.run_sync(sys.argv[2], agent, store=store, run_id="r")
except invariant.StoreError as error:
    print(error.code, error.result.total_cycles, error)
"""


@pytest.mark.process
@pytest.mark.skipif(os.name == "nt", reason="Windows has no limit on a process's files.")
@only("sqlite")
def test_a_limit_on_file_size_ends_the_run_at_once(store, location):
    kept = save(store)
    store.close()
    command = [sys.executable, "-c", GROWING_RUN, location, CAP]
    # The lease lasts 30 seconds, so a run that waits for it is too late.
    done = subprocess.run(command, capture_output=True, text=True, timeout=15, check=True)
    assert done.stdout.startswith("full 1 ")
    assert "size limit" in done.stdout
    assert list(store.runs(status="converged")) == [kept]


@pytest.mark.anyio
async def test_a_save_that_keeps_failing_ends_although_the_lease_is_renewed(
    open_store, sql, location
):
    store = open_store(lease=1)
    await invariant.verify(CAP, {"amount": 1}, store=store)
    trigger = "CREATE TRIGGER refuse BEFORE UPDATE OF result ON invariant_runs"
    if "://" in location:
        body = "$$BEGIN RAISE 'no'; END$$"
        sql(f"CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS {body}")
        sql(f"{trigger} FOR EACH ROW EXECUTE FUNCTION refuse()")
    else:
        sql(f"{trigger} BEGIN SELECT RAISE(ABORT, 'no'); END")
    with anyio.fail_after(10), pytest.raises(invariant.StoreError, match=r"\(no\)") as raised:
        await invariant.run(CAP, lambda task: {"amount": 1}, store=store)
    assert raised.value.result is not None


def test_a_sqlite_that_is_too_old_is_named_by_its_version(tmp_path, monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr("sqlite3.sqlite_version", "3.34.1")
    error = fault("unreachable", save, invariant.Store(tmp_path / "runs.db"))
    assert "needs SQLite 3.35 or later, and this Python has SQLite 3.34.1" in str(error)
    assert list(tmp_path.iterdir()) == []
