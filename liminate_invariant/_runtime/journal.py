"""A batch's output file: one process appends to it, and the next goes on from it."""

import codecs
import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from .._formats.batch import BatchEntry, is_torn, parse_entry
from .._models.errors import InputError


class Journal:
    """Of several lines with one id the last counts, so a kill at any moment leaves a good file."""

    def __init__(self, path: Path, file: BinaryIO, setup: str) -> None:
        self._name, self._path, self._file, self._setup = path, path.resolve(), file, setup
        self._unclaimed: dict[str, int] = {}
        """Where each earlier result starts, until its job comes up."""
        self._replaced: set[int] = set()
        self._errors: set[int] = set()

    @property
    def unclaimed(self) -> int:
        return len(self._unclaimed)

    def earlier(self, job_id: str | int) -> BatchEntry | None:
        if (start := self._unclaimed.get(str(job_id))) is None:
            return None
        with _naming(self._name):
            self._file.seek(start)
            return parse_entry(_bare(self._file.readline()))

    def keep(self, job_id: str | int) -> None:
        del self._unclaimed[str(job_id)]

    def add(self, entry: BatchEntry) -> None:
        """Once this returns, the entry is on the disk."""
        with _naming(self._name):
            self._append(entry.encode())
        if entry.id is not None and str(entry.id) in self._unclaimed:
            self._replaced.add(self._unclaimed.pop(str(entry.id)))

    def _append(self, data: bytes) -> None:
        # Past the buffer, which would try a failed write again when it is closed.
        while data:
            data = data[os.write(self._file.fileno(), data) :]
        os.fsync(self._file.fileno())
        self._file.seek(0, os.SEEK_END)

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        start = self._file.seek(0)
        for line in self._file:
            yield start, line
            start += len(line)

    def _scan(self) -> None:
        """Index the file. Nothing in it changes until all of it is known to be this batch's."""
        line = b"\n"
        for number, (start, line) in enumerate(self._lines(), start=1):
            if not line.endswith(b"\n") and is_torn(line.decode(errors="replace")):
                self._file.truncate(start)
                self._file.seek(0, os.SEEK_END)
                return
            if _bare(line):
                self._index(start, self._checked(number, line))
        if not line.endswith(b"\n"):
            self._append(b"\n")

    def _checked(self, number: int, line: bytes) -> BatchEntry:
        try:
            entry = parse_entry(_bare(line))
        except InputError as error:
            raise InputError(
                f"{self._name}, line {number}, is not a batch's output in UTF-8: {error}.\n"
                "hint: give another --out, or delete a damaged line to run its job again."
            ) from None
        if entry.result is not None and entry.setup_digest != self._setup:
            raise InputError(
                f"{self._name}, line {number}, was made under another contract, other probes or "
                "other sampling options.\n"
                "hint: give another --out. `replay` shows what a new contract makes of this one."
            )
        return entry

    def _index(self, start: int, entry: BatchEntry) -> None:
        if entry.id is not None and str(entry.id) in self._unclaimed:
            self._replaced.add(self._unclaimed.pop(str(entry.id)))
        if entry.result is None:
            self._errors.add(start)  # Its job is read again, and may have been mended.
        else:
            self._unclaimed[str(entry.id)] = start

    def _tidy(self) -> None:
        """Leave one line per job. Replaced results were paid for, and move to a file beside it."""
        if self._replaced:
            with self._path.with_name(f"{self._path.name}.old").open("ab") as old:
                old.writelines(line for start, line in self._lines() if start in self._replaced)
                _flush(old)
        if gone := self._replaced | self._errors:
            # Under the lock a fixed name is safe, and kills leave no heap of drafts.
            draft = self._path.with_name(f".{self._path.name}.tmp")
            try:
                with draft.open("wb") as new:
                    shutil.copymode(self._path, draft)
                    new.writelines(line for start, line in self._lines() if start not in gone)
                    _flush(new)
                draft.replace(self._path)
            except OSError:
                draft.unlink(missing_ok=True)
                raise


@contextlib.contextmanager
def open_journal(path: Path, setup: str) -> Iterator[Journal]:
    """`setup` is the digest that every result in the file must have."""
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: a batch needs a regular file to go on from.")
    with contextlib.ExitStack() as stack:
        with _naming(path):
            file = stack.enter_context(open(path, "a+b"))
            _lock(file, path)
            journal = Journal(path, file, setup)
            journal._scan()
        yield journal
        with _naming(path):
            journal._tidy()


def _lock(file: BinaryIO, path: Path) -> None:
    """The system lifts this lock when the process ends, however it does."""
    if sys.platform == "win32":
        raise InputError("batch needs POSIX file locks, which Windows does not have.")
    import fcntl

    with contextlib.suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # A batch that has just ended may have put a new file in this one's place.
        if os.path.samestat(os.fstat(file.fileno()), path.stat()):
            return
    raise InputError(f"another batch is writing {path}. Wait for it, or give another --out.")


def _bare(line: bytes) -> bytes:
    return line.removeprefix(codecs.BOM_UTF8).strip()


def _flush(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {error.filename or path}: {error.strerror}.") from None
