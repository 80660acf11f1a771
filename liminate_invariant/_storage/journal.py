"""A batch's output file: one process appends to it, and the next goes on from it."""

import codecs
import contextlib
import itertools
import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import anyio

from .._models.errors import InputError
from .._models.result import InvariantResult
from .._support.calls import call
from .._support.files import (
    beside,
    claim_output,
    for_owner,
    lock_for,
    replaceable,
    write_atomically,
)
from .batch_entries import BatchEntry, is_torn, parse_entry
from .run_store import RunStore
from .unfinished import UnfinishedJobs

Differences = Callable[[InvariantResult], list[str]]
"""Says how the contract, probes and options of a result differ from the batch's."""


class JournalError(InputError):
    """The output cannot be written, so the batch must stop."""


class Journal:
    """The output file, with one JSON line for each result.

    Lines are only appended, and a job's last line counts, so a kill at any moment leaves a good
    file. A line is known by the byte offset at which it starts.
    """

    def __init__(self, path: Path, file: BinaryIO, differences: Differences) -> None:
        self._name = path
        self.path = path.resolve()
        self._file = file
        self._differences = differences
        self._unclaimed: dict[str, int] = {}
        """By job id, the line of each earlier result that is not yet kept or replaced."""
        self._replaced: set[int] = set()
        self._errors: set[int] = set()
        self.unfinished = UnfinishedJobs(beside(self.path, "unfinished"))

    @property
    def unclaimed(self) -> int:
        """How many earlier results no job of this batch has kept or replaced."""
        return len(self._unclaimed)

    def has(self, job_id: str | int) -> bool:
        """Whether an earlier batch left a result for this job."""
        return str(job_id) in self._unclaimed

    def earlier(self, job_id: str | int) -> BatchEntry | None:
        start = self._unclaimed.get(str(job_id))
        if start is None:
            return None
        with _as_journal_error(self._name):
            self._file.seek(start)
            return parse_entry(_stripped(self._file.readline()))

    def keep(self, job_id: str | int) -> None:
        """Let the job's earlier line stand, so that it no longer counts as unclaimed."""
        self._unclaimed.pop(str(job_id), None)

    def add(self, entry: BatchEntry) -> None:
        """Once this returns, the entry is on the disk."""
        with _as_journal_error(self._name):
            self._append(entry.encode())
        self._replace_earlier(entry)

    def _replace_earlier(self, entry: BatchEntry) -> None:
        if entry.id is not None and str(entry.id) in self._unclaimed:
            self._replaced.add(self._unclaimed.pop(str(entry.id)))

    def _append(self, data: bytes) -> None:
        # This bypasses the buffer, which would try a failed write again when it is closed.
        end = self._file.seek(0, os.SEEK_END)
        try:
            while data:
                written = os.write(self._file.fileno(), data)
                data = data[written:]
            os.fsync(self._file.fileno())
        except OSError:
            # A shorter line may still fit, and must not follow half of this one.
            self._file.truncate(end)
            raise
        self._file.seek(0, os.SEEK_END)

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        start = 0
        with self.path.open("rb") as file:
            for line in file:
                yield start, line
                start += len(line)

    def scan(self) -> None:
        """Index the file. Nothing in it changes until all of it is known to be this batch's."""
        line = b"\n"  # An empty file lacks no final line break.
        torn_at = None
        for number, (start, line) in enumerate(self._lines(), start=1):
            if not line.endswith(b"\n") and is_torn(line.decode(errors="replace")):
                torn_at = start
            elif _stripped(line):
                self._index(start, self._checked(number, line))
        self._check_judges()
        if torn_at is not None:
            self._file.truncate(torn_at)
            self._file.seek(0, os.SEEK_END)
        elif not line.endswith(b"\n"):
            self._append(b"\n")

    def _checked(self, number: int, line: bytes) -> BatchEntry:
        try:
            return parse_entry(_stripped(line))
        except InputError as error:
            raise InputError(
                f"{self._name}, line {number}, is not a batch's output in UTF-8: {error}.\n"
                "hint: give another --out, or delete a damaged line to run its job again."
            ) from None

    def _check_judges(self) -> None:
        """Only each job's last line counts, since it may have been judged again since."""
        last = set(self._unclaimed.values())
        for number, (start, line) in enumerate(self._lines(), start=1):
            if start not in last:
                continue
            result = parse_entry(_stripped(line)).result
            assert result is not None  # Only lines with a result are indexed.
            found = self._differences(result)
            if found:
                listed = "".join(f"\n- {difference}" for difference in found)
                raise InputError(
                    f"{self._name}, line {number}, was made under another contract, other probes "
                    f"or other options.{listed}\n"
                    "hint: give another --out, or judge every job again with --accept-changes."
                )

    def _index(self, start: int, entry: BatchEntry) -> None:
        self._replace_earlier(entry)
        if entry.result is None:
            self._errors.add(start)  # Its job is read again, and may have been mended.
        else:
            self._unclaimed[str(entry.id)] = start

    def tidy(self) -> None:
        """Leave one line per job. Replaced results were paid for, and move to a file beside it."""
        self._file.close()  # Windows cannot replace an open file.
        if self._replaced:
            old = self.path.with_name(f"{self.path.name}.old")
            moved = (line for start, line in self._lines() if start in self._replaced)
            with _as_journal_error(old):
                write_atomically(old, itertools.chain(_lines_if_any(old), moved))
        gone = self._replaced | self._errors
        if gone:
            kept: Iterable[bytes] = (line for start, line in self._lines() if start not in gone)
            if not replaceable(self.path):
                kept = list(kept)  # The file is written in place, so it must be read first.
            write_atomically(self.path, kept)


class JournalRunStore(RunStore):
    """Saves one job's run: in `UnfinishedJobs` while it is under way, and then in the journal."""

    delivers_answer = True

    def __init__(self, journal: Journal, job_id: str | int, line: int, job_digest: str) -> None:
        self.path = journal.path
        self._journal = journal
        self._job_id = job_id
        self._line = line
        self._job_digest = job_digest

    def load(self) -> InvariantResult | None:
        """The job's run as it was last saved. None if there is none, or the job has changed."""
        unfinished = self._journal.unfinished
        with _as_journal_error(unfinished.folder):
            under_way = self._result_in(unfinished.get(self._job_id))
            ended = self._result_in(self._journal.earlier(self._job_id))
            if under_way is None:
                return ended
            # A kill may have come between the job's line and the removal of its file.
            if (
                ended
                and ended.run_id == under_way.run_id
                and (ended.duration or 0) >= (under_way.duration or 0)
            ):
                unfinished.remove(self._job_id)
                return ended
            return under_way

    def _result_in(self, entry: BatchEntry | None) -> InvariantResult | None:
        if entry is None or entry.job_digest != self._job_digest:
            return None
        return entry.result

    @contextlib.asynccontextmanager
    async def holding(self, first: InvariantResult, *, resuming: bool) -> AsyncIterator[None]:
        """Nothing is worth saving until the agent is to be asked."""
        yield

    async def save(self, result: InvariantResult) -> None:
        unfinished = self._journal.unfinished
        if result.finished:
            self._journal.add(self.entry(result))
            with _as_journal_error(unfinished.folder):
                unfinished.remove(self._job_id)
            return
        # A write that was abandoned could land after a later one.
        with _as_journal_error(unfinished.folder), anyio.CancelScope(shield=True):
            await call(unfinished.put, self.entry(result))

    def entry(self, result: InvariantResult) -> BatchEntry:
        return BatchEntry(
            batch_format=1,
            id=self._job_id,
            line=self._line,
            job_digest=self._job_digest,
            result=result,
        )


@contextlib.contextmanager
def open_journal(path: Path, differences: Differences) -> Iterator[Journal]:
    """Lock and index the file. One with results of another contract or other probes is refused."""
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: a batch needs a regular file to go on from.")
    claim_output(path, in_place=True)
    with contextlib.ExitStack() as stack:
        with _as_journal_error(path):
            try:
                stack.enter_context(lock_for(path).acquire(blocking=False))
            except TimeoutError:
                raise InputError(
                    f"another batch is writing {path}. Wait for it, or give another --out."
                ) from None
            is_new = not path.exists()
            file = stack.enter_context(open(path, "a+b", opener=for_owner))
            journal = Journal(path, file, differences)
            journal.scan()
            if is_new:  # Whoever deletes the output wants to begin again.
                journal.unfinished.clear()
            journal.unfinished.scan()
            stack.callback(journal.unfinished.tidy)
        yield journal
        with _as_journal_error(path):
            journal.tidy()


def _lines_if_any(path: Path) -> Iterator[bytes]:
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        yield from file


def _stripped(line: bytes) -> bytes:
    return line.removeprefix(codecs.BOM_UTF8).strip()


@contextlib.contextmanager
def _as_journal_error(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise JournalError(f"cannot write {path}: {error.strerror}.") from None
