"""Reads many runs, from stores and from files of results, with few in memory at a time."""

import heapq
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from .._models.checkpoints import FORMAT_VERSION
from .._models.errors import InputError, first_fault
from .._models.exchange import STORED
from .._models.result import InvariantResult, began, standing_of
from .._runtime.store import Store
from .._storage.batch_entries import parse_entry
from .._support.files import TextLine
from .._support.text import count
from .files import STDIN, is_saved, name_of, read_up_to
from .json_stream import open_json_stream

Source = Store | Path
Warn = Callable[[str], None]

_HINT = "hint: give a store, or a file from `run --save` or `batch --out`, or a result per line."


@dataclass(frozen=True)
class Selection:
    tags: Mapping[str, str] = field(default_factory=dict)
    status: Any = None
    since: datetime | None = None

    def has(self, result: InvariantResult) -> bool:
        # Nothing holds a lease on a file, so whatever is unfinished there was interrupted.
        status = "unfinished" if self.status == "interrupted" else self.status
        return (
            self.tags.items() <= result.tags.items()
            and status in (None, standing_of(result))
            and (self.since is None or began(result) >= self.since)
        )


def source_at(location: str) -> Source:
    path = Path(location)
    if path != STDIN and os.path.isfile(path):
        is_store = read_up_to(path, 16) == b"SQLite format 3\0"
    else:
        is_store = "://" in location or ("@" in location and not os.path.exists(path))
    if is_store:
        return Store(location, create=False)
    return path


def read_runs(
    sources: Sequence[Source], selection: Selection, warn: Warn
) -> Iterator[InvariantResult]:
    """Newest first, and each run once."""
    files = [source for source in sources if isinstance(source, Path)]
    streams = [_stored(source, selection) for source in sources if isinstance(source, Store)]
    if files:
        streams.append(filter(selection.has, _filed(files, warn)))
    seen: set[str] = set()
    moment = None
    for result in heapq.merge(*streams, key=began, reverse=True):
        if began(result) != moment:
            seen = set()
            moment = began(result)
        if result.run_id not in seen:
            seen.add(result.run_id)
            yield result


def runs_in(source: Source, selection: Selection, warn: Warn) -> Iterable[InvariantResult]:
    """A source's runs, which can be read more than once unless they come from a pipe."""
    if isinstance(source, Store) or (source != STDIN and os.path.isfile(source)):
        return _Rereadable(source, selection, warn)
    return read_runs([source], selection, warn)


@dataclass
class _Rereadable:
    source: Source
    selection: Selection
    warn: Warn

    def __iter__(self) -> Iterator[InvariantResult]:
        warn = self.warn
        self.warn = lambda message: None  # Each warning is given only once.
        return read_runs([self.source], self.selection, warn)


def _stored(store: Store, wanted: Selection) -> Iterator[InvariantResult]:
    with closing(store):
        yield from store.runs(tags=wanted.tags, status=wanted.status, since=wanted.since)


class _Head(BaseModel):
    """As much of a result, or of a batch's line, as tells which run it is and how far it got."""

    format_version: Any = None
    batch_format: Any = None
    run_id: str = ""
    run_date: date = date.min
    started_at: datetime | None = None
    total_cycles: int = 0
    duration: float | None = None
    result: "_Head | None" = None


class _Copy(NamedTuple):
    """One copy of a run in the spool. Of two copies, the greater is the one that got further."""

    cycles: int
    duration: float
    offset: int
    file: Path
    line: int
    in_batch: bool


def _filed(files: Sequence[Path], warn: Warn) -> Iterator[InvariantResult]:
    """A run that was resumed may be there twice, and the copy that got further counts.

    So all is read before any run is given. It waits on the disk, since a pipe is read only once.
    """
    furthest: dict[tuple[float, str], _Copy] = {}
    with tempfile.SpooledTemporaryFile(1 << 24) as spool:
        for file in files:
            for line, head in _heads(file, warn):
                run = head.result or head
                start = run.started_at or datetime(*run.run_date.timetuple()[:3], tzinfo=UTC)
                key = (start.timestamp(), run.run_id)
                in_batch = head.result is not None
                duration = run.duration or 0
                copy = _Copy(run.total_cycles, duration, spool.tell(), file, line.number, in_batch)
                furthest[key] = max(copy, furthest.get(key, copy))
                spool.write(line.text.replace("\n", " ").encode() + b"\n")
        for key in sorted(furthest, reverse=True):
            copy = furthest.pop(key)
            spool.seek(copy.offset)
            yield _result(spool.readline(), copy.file, copy.line, in_batch=copy.in_batch)


def _heads(file: Path, warn: Warn) -> Iterator[tuple[TextLine, _Head]]:
    documents = _documents(file)
    unstarted = whole = 0
    for line in documents:
        try:
            head = _Head.model_validate_json(line.text)
        except ValidationError as error:
            torn = "EOF while parsing" in str(error) and is_saved(line.text.encode())
            if not (torn and whole) or next(documents, None):
                raise _refusal(file, line.number, line.fault or first_fault(error)) from None
            warn(f"{name_of(file)}, line {line.number}, is cut short, and left out.")
            continue
        whole += 1
        version = (head.result or head).format_version
        if head.batch_format == 1 and head.result is None:
            unstarted += 1
        elif version is None:
            raise _refusal(file, line.number, "it has no format_version")
        elif type(version) is int and version > FORMAT_VERSION:
            raise _refusal(file, line.number, f"a newer release wrote it, in format {version}")
        else:
            yield line, head
    if unstarted:
        warn(f"{name_of(file)}: left out {count(unstarted, 'job')} that did not start.")


def _documents(file: Path) -> Iterator[TextLine]:
    """Each result, whether it is on one line or indented, as `--save` and `--json` write it."""
    with open_json_stream(file) as values:
        while values.peek():
            yield values.take()


def _result(text: bytes, file: Path, number: int, *, in_batch: bool) -> InvariantResult:
    try:
        if in_batch:
            result = parse_entry(text).result
            if result is not None:
                return result
        return InvariantResult.model_validate_json(text, strict=True, context=STORED)
    except ValidationError as error:
        raise _refusal(file, number, first_fault(error)) from None
    except InputError as error:
        raise _refusal(file, number, str(error)) from None


def _refusal(file: Path, number: int, why: str) -> InputError:
    where = f"{name_of(file)}, line {number},"
    return InputError(f"{where} is not a run's result: {why.rstrip('.')}.\n{_HINT}")


def holds_several(file: Path) -> bool:
    """Whether a file is a store, a batch's output, or more than one result."""
    if not os.path.isfile(file):
        return False
    if isinstance(source_at(str(file)), Store):
        return True
    documents = _documents(file)
    first = next(documents, TextLine(0, "")).text
    if '"batch_format"' in first[:100]:
        return True
    return is_saved(first[:100].encode()) and first.endswith("}") and bool(next(documents, None))
