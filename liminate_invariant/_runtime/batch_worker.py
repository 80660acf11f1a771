"""Works through the jobs of the `batch` command, going on from the results that it has already."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import anyio

from .._core.fingerprint import refusal
from .._core.state import Snapshot
from .._models.errors import InputError, InvariantError
from .._models.result import InvariantResult
from .._models.store_errors import StoreError
from .._models.values import writable
from .._models.verdicts import Cause
from .._storage.batch_entries import BatchEntry
from .._storage.checkpoints import load
from .._storage.journal import Journal, JournalError, JournalRunStore
from .._storage.sql import SqlRunStore
from .._storage.store import backend_of, workers_of
from .._support.calls import call, task_group
from .jobs import BatchJob, InvalidJob
from .prepare import compare, prepare
from .run import drive
from .spec import Resume, RunSpec

_RETRIED_CAUSES = (Cause.AGENT_ERROR, Cause.PROBE_ERROR, Cause.DEADLINE)
_LEASE_POLL = 0.5


class BatchPlan(Protocol):
    modules: Snapshot
    """The part of each job's snapshot that is the same for all of them."""

    def spec_for(self, job: BatchJob) -> RunSpec:
        """The job as a new run. Raises `InputError` if its folder is missing."""

    def differences(self, result: InvariantResult) -> list[str]:
        """How a result's judge differs from this batch's, apart from what varies by job."""


@dataclass
class BatchWorker:
    """Keeps, resumes or runs each job, and has the journal keep its result."""

    journal: Journal
    plan: BatchPlan
    on_entry: Callable[[BatchEntry], None]
    warn: Callable[[str], None]
    retry: bool = False
    accept_changes: bool = False
    kept: int = 0
    """Jobs that were finished before."""
    replaced: int = 0
    """Jobs that had changed since their earlier result."""
    judged_again: int = 0
    """Jobs that were judged again, because their judge had changed or `accept_changes` is set."""
    _has_waited: bool = False

    async def run_all(self, jobs: Iterator[BatchJob | InvalidJob], concurrency: int) -> None:
        """Bounded as `run_many` is, which starts runs but cannot resume one."""
        places = anyio.Semaphore(concurrency)
        faults: list[InvariantError] = []

        async def work(job: BatchJob | InvalidJob) -> None:
            try:
                self.on_entry(await self._entry_for(job))
            except JournalError as error:  # Stop, since no further result could be saved.
                faults.append(error)
                group.cancel_scope.cancel()
            places.release()

        async with task_group(wait=True) as group:
            try:
                await places.acquire()
                while True:
                    # A pipe that has no line yet must not hold up runs or signals.
                    job = await call(next, jobs, None)
                    if job is None:
                        break
                    group.start_soon(work, job)
                    await places.acquire()
            except InputError as error:  # The runs under way are paid for: let them finish first.
                faults.append(error)
        if faults:
            raise faults[0]

    async def _entry_for(self, job: BatchJob | InvalidJob) -> BatchEntry:
        if isinstance(job, InvalidJob):
            return self._record_error(job)
        line = JournalRunStore(self.journal, job.id, job.line, job.digest)
        earlier = line.load()
        try:
            if earlier is not None and not earlier.finished:
                return line.entry(await self._start(job, line, earlier))
            if earlier is None:
                self.replaced += self.journal.has(job.id)
                return line.entry(await self._start(job, line, None))
            return line.entry(await self._go_on(job, line, earlier))
        except JournalError:
            raise
        except Exception as error:
            why = str(error) if isinstance(error, InvariantError) else repr(error)
            invalid = InvalidJob(job.line, job.id, why)
            if earlier is None:
                return self._record_error(invalid, counted=True)
            self.journal.keep(job.id)  # Its result is still good, and stays for another try.
            return _error_entry(invalid)

    def _record_error(self, job: InvalidJob, *, counted: bool = False) -> BatchEntry:
        if job.id is not None and not counted:
            self.replaced += self.journal.has(job.id)
        entry = _error_entry(job)
        self.journal.add(entry)
        return entry

    async def _start(
        self, job: BatchJob, line: JournalRunStore, left: InvariantResult | None
    ) -> InvariantResult:
        """Run a job that has no final result, from where a stopped batch `left` it, if one did.

        If the store has that run too, its copy counts, since another worker may have gone on.
        """
        spec = replace(self.plan.spec_for(job), stores=[line])
        if left is not None:
            spec.options["run_id"] = left.run_id
        store, run_id = spec.options.get("store"), spec.options.get("run_id")
        if store is None or run_id is None:
            return await self._start_from(spec, left)
        stored = SqlRunStore(store, str(run_id))
        deadline = time.monotonic() + backend_of(store).lease + 2 * _LEASE_POLL
        while True:
            kept: InvariantResult | None = await workers_of(store).run(stored.load)
            if kept and left is None:
                # The result's own goal may be masked.
                if kept.finished or load(kept.resume_state).goal != job.goal:
                    kept = None  # It is another run, so the store will refuse the id.
            try:
                return await self._start_from(spec, kept or left)
            except StoreError as error:
                if error.code != "leased" or error.result is not None:
                    raise
                # A lease that is still held at the deadline is being renewed by a live worker.
                if time.monotonic() > deadline:
                    raise
            self._say_that_it_waits(backend_of(store).lease)
            await anyio.sleep(_LEASE_POLL)

    async def _start_from(self, spec: RunSpec, left: InvariantResult | None) -> InvariantResult:
        if left is None:
            return await drive(prepare(spec))
        return await self._resume(spec, left, self._has_new_judge(spec, left))

    def _say_that_it_waits(self, seconds: float) -> None:
        if not self._has_waited:
            self._has_waited = True
            self.warn(
                "Some runs are leased to a batch that may have been killed. "
                f"Waiting up to {seconds:g} s for the leases to run out."
            )

    async def _go_on(
        self, job: BatchJob, line: JournalRunStore, earlier: InvariantResult
    ) -> InvariantResult:
        unfinished = self._should_resume(earlier)
        try:
            spec = replace(self.plan.spec_for(job), stores=[line])
        except InputError:
            # A finished job's folder may have been cleared away. It is needed only to judge again.
            if unfinished or self.accept_changes or self._modules_changed(earlier):
                raise
            return self._keep(job, earlier)
        spec.options.pop("run_id", None)  # A resumed run keeps its own id.
        new_judge = self._has_new_judge(spec, earlier)
        if not (new_judge or unfinished):
            return self._keep(job, earlier)
        result = await self._resume(spec, earlier, new_judge)
        self.judged_again += new_judge
        return result

    def _keep(self, job: BatchJob, earlier: InvariantResult) -> InvariantResult:
        self.journal.keep(job.id)
        self.kept += 1
        return earlier

    def _modules_changed(self, result: InvariantResult) -> bool:
        recorded = load(result.resume_state).files.snapshot or {}
        return any(recorded.get(key, files) != files for key, files in self.plan.modules.items())

    def _spec_to_resume(self, spec: RunSpec, result: InvariantResult) -> RunSpec:
        """The spec to resume with.

        An unfinished run keeps its own snapshot, since its agent may have edited the files
        unnoticed.
        """
        if result.finished or self.accept_changes:
            return spec
        return replace(spec, snapshot=None)

    def _has_new_judge(self, spec: RunSpec, result: InvariantResult) -> bool:
        if self.accept_changes:
            return True
        found = self.plan.differences(result)
        if found:
            raise refusal(found)
        comparison = compare(self._spec_to_resume(spec, result), Resume(result))
        # An earlier pass with a misreport is judged again if misreports now fail.
        strict = comparison.described.state.policy["misreports"] == "fail"
        tolerated = result.converged and bool(result.history[-1].misreports)
        return bool(comparison.differences) or (strict and tolerated)

    async def _resume(
        self, spec: RunSpec, result: InvariantResult, new_judge: bool
    ) -> InvariantResult:
        resume = Resume(result, accept_changes=new_judge)
        return await drive(prepare(replace(self._spec_to_resume(spec, result), resume=resume)))

    def _should_resume(self, result: InvariantResult) -> bool:
        # Even with a blocked effect: the agent may mend that once the probes have answered.
        if (result.pending or result.waiting) and not result.escalated:
            return True
        errored = any(claim.cause in _RETRIED_CAUSES for claim in result.escalated)
        return self.retry and (errored or result.error is not None) and not result.converged


def _error_entry(job: InvalidJob) -> BatchEntry:
    return BatchEntry(batch_format=1, id=job.id, line=job.line, error=writable(job.problem))
