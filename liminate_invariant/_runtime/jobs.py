"""The jobs of the `batch` command: how a line of JSON becomes one, and the worker that runs them.

A line that is not a job becomes an `InvalidJob`, and stops no other.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import anyio

from liminate_coverage import CoverageError, read_json

from .._formats.batch import BatchEntry
from .._models.errors import InputError, InvariantError, did_you_mean
from .._models.result import InvariantResult
from .._models.values import brief, writable
from .._models.verdicts import Cause
from .._support.calls import call, task_group
from .._support.files import TextLine
from .._support.strict_json import kind_of
from .driver import Driver
from .journal import Journal
from .setup import Setup

_KEYS = ("id", "goal", "data", "cwd")
_FORM = 'Each line is one whole object, like {"id": 1, "goal": "..."}.'


class BatchJob(NamedTuple):
    line: int
    id: str | int
    goal: str | None
    cwd: Path
    """Relative to `--cwd`."""
    digest: str
    """Differs if the job would be run differently."""


class InvalidJob(NamedTuple):
    line: int
    id: str | int | None
    problem: str


def digest_of(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:32]


def read_jobs(
    lines: Iterable[TextLine], goal: str | None, cwd: Path | None
) -> Iterator[BatchJob | InvalidJob]:
    """`goal` and `cwd` are the command's own, which come before each job's."""
    seen: dict[str, int] = {}
    for line in lines:
        known: str | int | None = None
        job: BatchJob | InvalidJob
        try:
            fields = _object(line)
            given = _id(fields)
            # A spreadsheet turns 7 into "7", and it is still the same job.
            if (first := seen.setdefault(str(given), line.number)) != line.number:
                raise InputError(f"The id {brief(given)} is taken by line {first}.")
            known = given
            job = _job(line.number, given, fields, goal, cwd or Path())
        except InputError as error:
            job = InvalidJob(line.number, known, str(error))
        yield job


def _object(line: TextLine) -> dict[str, Any]:
    if line.fault:
        raise InputError(line.fault)
    if "\0" in line.text:
        raise InputError("The line holds a NUL character. Save the whole file as UTF-8.")
    try:
        fields = read_json(line.text.encode())
    except CoverageError as error:
        message = error.message.replace("The input", "The line").replace("line 1 column", "column")
        whole = line.text.startswith("{") and line.text.endswith("}")
        raise InputError(message if whole else f"{message} {_FORM}") from None
    if not isinstance(fields, dict):
        raise InputError(f"The line holds {kind_of(fields)}. {_FORM}")
    return fields


def _id(fields: dict[str, Any]) -> str | int:
    given = fields.get("id")
    if isinstance(given, float) and given.is_integer() and abs(given) < 2**53:
        return int(given)
    if type(given) is int:
        return given
    if isinstance(given, str) and given.strip():
        return given.strip()
    if given is None:
        raise InputError('The job has no "id", by which to know that it is finished.')
    raise InputError(f'"id" must be some text or a whole number, not {brief(given)}.')


def _job(
    line: int, name: str | int, fields: dict[str, Any], common: str | None, base: Path
) -> BatchJob:
    for key in fields:
        if key not in _KEYS:  # Ignored, a misspelt "goal" would send the agent off without one.
            hint = did_you_mean(key.lower(), _KEYS) + ' Put your own values under "data".'
            raise InputError(f"A job has no key {brief(key)}.{hint}")
    own, cwd, data = _text(fields, "goal"), Path(_text(fields, "cwd") or ""), fields.get("data")
    shown = None if data is None else json.dumps(data, ensure_ascii=False)
    goal = "\n\n".join(filter(None, (common, own, shown))) or None
    if goal is None and cwd == Path():
        raise InputError('The job has no "goal", "data" or "cwd", and there is no --goal.')
    return BatchJob(line, name, goal, cwd, digest_of([common, own, data, str(base / cwd)]))


def _text(fields: dict[str, Any], key: str) -> str | None:
    value = fields.get(key)
    if value is not None and not isinstance(value, str):
        raise InputError(f'"{key}" must be text, not {kind_of(value)}.')
    return value if value and value.strip() else None


_RETRIED_CAUSES = (Cause.AGENT_ERROR, Cause.PROBE_ERROR, Cause.DEADLINE)


@dataclass
class BatchWorker:
    """Keeps, resumes or runs each job, and writes its result to the journal."""

    journal: Journal
    setup_digest: str
    prepare: Callable[[BatchJob, InvariantResult | None], Setup]
    """Makes a job's run, which goes on from the result if there is one."""
    retry: bool
    on_entry: Callable[[BatchEntry], None]
    has_hidden: bool = False
    """Whether the runs have hidden values, which `setup_digest` may not cover."""
    kept: int = 0
    """Jobs that were finished before."""
    replaced: int = 0
    """Jobs that had changed since their earlier result."""

    async def run_all(self, jobs: Iterator[BatchJob | InvalidJob], concurrency: int) -> None:
        """Bounded as `run_many` is, which starts runs but cannot resume one."""
        places = anyio.Semaphore(concurrency)
        faults: list[InputError] = []

        async def one(job: BatchJob | InvalidJob) -> None:
            try:
                self.on_entry(await self._entry_for(job))
            except InputError as error:  # The output cannot be written, so more work would be lost.
                faults.append(error)
                group.cancel_scope.cancel()
            places.release()

        async with task_group(wait=True) as group:
            try:
                await places.acquire()
                # In a thread: a pipe that has no line yet must not hold up runs or signals.
                while (job := await call(next, jobs, None)) is not None:
                    group.start_soon(one, job)
                    await places.acquire()
            except InputError as error:  # The runs under way are paid for: let them finish first.
                faults.append(error)
        if faults:
            raise faults[0]

    async def _entry_for(self, job: BatchJob | InvalidJob) -> BatchEntry:
        earlier = None if job.id is None else self.journal.earlier(job.id)
        if isinstance(job, BatchJob) and earlier is not None and self._stands(job, earlier):
            assert earlier.result is not None
            if not self._should_resume(earlier.result):
                self.journal.keep(job.id)
                self.kept += 1
                return earlier.model_copy(update={"line": job.line})
            entry = await self._run(job, earlier.result)
            if entry.result is None:  # The checkpoint is still good, and stays for another try.
                self.journal.keep(job.id)
                return entry
        else:
            entry = await self._run(job, None) if isinstance(job, BatchJob) else _error_entry(job)
            self.replaced += earlier is not None
        self.journal.add(entry)
        return entry

    def _stands(self, job: BatchJob, earlier: BatchEntry) -> bool:
        if earlier.job_digest != job.digest:
            return False
        try:
            if self.has_hidden:  # Restoring a run judges its passes with today's values.
                self.prepare(job, earlier.result)
        except InvariantError:
            return False
        return True

    def _should_resume(self, result: InvariantResult) -> bool:
        errored = result.error is not None or any(
            c.cause in _RETRIED_CAUSES for c in result.escalated
        )
        # Even with a blocked effect: the agent may mend that once the probes have answered.
        waiting = bool(result.pending) and not result.escalated
        return waiting or (self.retry and errored and not result.converged)

    async def _run(self, job: BatchJob, earlier: InvariantResult | None) -> BatchEntry:
        try:
            result = await Driver(self.prepare(job, earlier)).run()
        except Exception as error:
            why = str(error) if isinstance(error, InvariantError) else repr(error)
            return _error_entry(InvalidJob(job.line, job.id, why))
        return BatchEntry(
            batch_format=1,
            id=job.id,
            line=job.line,
            job_digest=job.digest,
            setup_digest=self.setup_digest,
            result=result,
        )


def _error_entry(job: InvalidJob) -> BatchEntry:
    return BatchEntry(batch_format=1, id=job.id, line=job.line, error=writable(job.problem))
