"""Works through a batch's jobs: each is kept as it was, resumed or run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import anyio

from .._models.errors import InvariantError
from .._models.result import InvariantResult
from .._models.values import writable
from .._models.verdicts import Cause
from .._runtime.driver import Driver
from .._runtime.setup import Setup
from .._support.calls import call, task_group
from .entries import Entry
from .exits import WAITING, InputError, status_of
from .jobs import BadJob, Job
from .journal import Journal
from .totals import Totals

_MISHAPS = (Cause.AGENT_ERROR, Cause.PROBE_ERROR, Cause.DEADLINE)


@dataclass(frozen=True)
class Work:
    journal: Journal
    totals: Totals
    setup_digest: str
    prepare: Callable[[Job, InvariantResult | None], Setup]
    """Makes a job's run, which goes on from the result if there is one."""
    retry: bool
    show: Callable[[Entry], None] | None

    async def through(self, jobs: Iterator[Job | BadJob], concurrency: int) -> None:
        """Bounded as `run_many` is, which starts runs but cannot resume one."""
        places, broken = anyio.Semaphore(concurrency), None

        async def one(job: Job | BadJob) -> None:
            entry = await self._settle(job)
            self.totals.add(entry)
            if self.show is not None:
                self.show(entry)
            places.release()

        async with task_group(wait=True) as group:
            try:
                await places.acquire()
                # In a thread: a pipe that has no line yet must not hold up runs or signals.
                while (job := await call(next, jobs, None)) is not None:
                    group.start_soon(one, job)
                    await places.acquire()
            except InputError as error:  # The runs under way are paid for: let them finish first.
                broken = error
        if broken is not None:
            raise broken

    async def _settle(self, job: Job | BadJob) -> Entry:
        earlier = None if job.id is None else self.journal.earlier(job.id)
        if isinstance(job, Job) and earlier is not None and earlier.job_digest == job.digest:
            assert earlier.result is not None
            if not self._goes_on(earlier.result):
                self.journal.keep(job.id)
                self.totals.kept += 1
                return earlier.model_copy(update={"line": job.line})
            entry = await self._run(job, earlier.result)
            if entry.result is None:  # The checkpoint is still good, and stays for another try.
                self.journal.keep(job.id)
                return entry
        else:
            entry = await self._run(job, None) if isinstance(job, Job) else _refusal(job)
            self.totals.replaced += earlier is not None
        self.journal.add(entry)
        return entry

    def _goes_on(self, result: InvariantResult) -> bool:
        mishap = result.error is not None or any(c.cause in _MISHAPS for c in result.escalated)
        return status_of(result) == WAITING or (self.retry and mishap and not result.converged)

    async def _run(self, job: Job, earlier: InvariantResult | None) -> Entry:
        try:
            result = await Driver(self.prepare(job, earlier)).run()
        except Exception as error:
            why = str(error) if isinstance(error, InvariantError) else repr(error)
            return _refusal(BadJob(job.line, job.id, why))
        return Entry(
            batch_format=1,
            id=job.id,
            line=job.line,
            job_digest=job.digest,
            setup_digest=self.setup_digest,
            result=result,
        )


def _refusal(job: BadJob) -> Entry:
    return Entry(batch_format=1, id=job.id, line=job.line, error=writable(job.problem))
