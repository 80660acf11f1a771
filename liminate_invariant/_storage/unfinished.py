"""The runs of a batch's jobs that are under way, in a hidden folder beside its output.

A job that is killed goes on from here as the same run. It keeps its id, and with that its
idempotency keys, and knows whether its agent was at work.
"""

import contextlib
import itertools
import threading
from pathlib import Path

from .._models.errors import InputError
from .._support.files import write_atomically
from .._support.own_files import claim
from .batch_entries import BatchEntry, parse_entry


class UnfinishedJobs:
    """Keeps one file for each job under way. A finished job's file name is used again."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files: dict[str, Path] = {}
        self._lock = threading.Lock()

    def scan(self) -> None:
        for path in self.folder.glob("*.json"):
            self._files[str(_read(path).id)] = path
            claim(path)

    def clear(self) -> None:
        for path in self.folder.glob("*.json"):
            path.unlink()

    def get(self, job_id: str | int) -> BatchEntry | None:
        path = self._files.get(str(job_id))
        return None if path is None else _read(path)

    def put(self, entry: BatchEntry) -> None:
        """Once this returns, the entry is on the disk. Any thread may call it."""
        with self._lock:
            path = self._files.get(str(entry.id))
            if path is None:
                self.folder.mkdir(mode=0o700, exist_ok=True)
                taken = set(self._files.values())
                names = (self.folder / f"{number}.json" for number in itertools.count(1))
                path = next(name for name in names if name not in taken)
                self._files[str(entry.id)] = path
                claim(path)
        write_atomically(path, entry.encode())

    def remove(self, job_id: str | int) -> None:
        with self._lock:
            path = self._files.pop(str(job_id), None)
            if path:
                path.unlink(missing_ok=True)

    def tidy(self) -> None:
        """A kill may have left half of a draft. The folder stays only while it holds a job."""
        with contextlib.suppress(OSError):
            for draft in self.folder.glob(".*.tmp"):
                draft.unlink()
            self.folder.rmdir()


def _read(path: Path) -> BatchEntry:
    try:
        return parse_entry(path.read_bytes())
    except InputError as error:
        raise InputError(
            f"{path} is not a batch's unfinished job: {error}.\n"
            "hint: delete it to start that job again, which may repeat its effects."
        ) from None
