"""A Postgres server of our own on loopback, for tests and benchmarks."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .install import ROOT, Unavailable

PASSWORD = "s3cret-Xq7"
_USER = "nobody" if os.geteuid() == 0 else None
"""Postgres refuses to run as root."""


class Server:
    def __init__(self, programs: Path, folder: Path, *, durable: bool) -> None:
        self._durable = durable
        self._programs = programs
        self._folder = folder
        self._numbers = itertools.count()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        login = ("--username=tester", "--pwfile=password", "--auth=scram-sha-256")
        self._run("initdb", "-D", "data", "--no-sync", "--no-locale", "--encoding=UTF8", *login)

    def url(self, database: str) -> str:
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self) -> str:
        """The URL of an empty schema, which is far quicker to make than a database."""
        import psycopg

        name = f"store_{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self.url('postgres')}?options=-csearch_path%3D{name}"

    def start(self) -> None:
        settings = f"-h 127.0.0.1 -p {self.port} -c unix_socket_directories="
        if not self._durable:
            settings += " -c fsync=off"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", settings)

    def stop(self) -> None:
        """As in a crash: with no checkpoint, and no word to the clients."""
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def _run(self, program: str, *arguments: str) -> None:
        command = [str(self._programs / program), *arguments]
        done = subprocess.run(command, cwd=self._folder, user=_USER, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{program} failed:\n{done.stdout}{done.stderr}")


@contextmanager
def running(*, durable: bool = True) -> Iterator[Server]:
    """A server that is not durable keeps its commits if it crashes, but not if the machine does."""
    with tempfile.TemporaryDirectory(prefix="postgres-") as name:
        folder = Path(name)
        if _USER:
            shutil.chown(folder, _USER)
        server = Server(_programs(folder), folder, durable=durable)
        server.start()
        try:
            yield server
        finally:
            server.stop()


def _programs(folder: Path) -> Path:
    found = shutil.which("postgres")
    if found:
        return Path(found).resolve().parent
    installed = ROOT / "postgres"
    if not (installed / "bin" / "postgres").exists():
        raise Unavailable("No `postgres` program was found. `make postgres` installs it.")
    if _USER:  # That user may not be let into the checkout.
        installed = shutil.copytree(installed, folder / "programs", symlinks=True)
    return installed / "bin"
