"""Many runs, a bounded number at a time."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, NoReturn, Unpack

import anyio
from anyio.streams.memory import MemoryObjectSendStream

from .._contract import ContractSource
from .._models.errors import OptionError
from .._models.exchange import Agent
from .._models.labels import check_tags
from .._models.reports import ErrorInfo
from .._models.result import InvariantResult
from .._models.validation import Count, checked
from .._support.calls import task_group
from .run import run
from .spec import Options, Probes, check_options


class Job:
    """The arguments of one `run`, with an `id` of your choice to know it by.

    Args:
        contract: As for `run`.
        agent: As for `run`.
        goal: As for `run`.
        probes: As for `run`.
        id: Any value. It comes back in the job's `JobResult`.
        **options: Options of `run`, which override those given to `run_many`. Tags are added.
    """

    __slots__ = ("agent", "contract", "goal", "id", "options", "probes")

    def __init__(
        self,
        contract: ContractSource | None,
        agent: Agent,
        goal: str | None = None,
        probes: Probes | None = None,
        *,
        id: Any = None,
        **options: Unpack[Options],
    ) -> None:
        self.contract = contract
        self.agent = agent
        self.goal = goal
        self.probes = probes
        self.id = id
        self.options = options


@dataclass(frozen=True, slots=True)
class JobResult:
    """A job's result or, if it could not start, its error. It is true only if the run converged."""

    index: int
    """The job's place among the jobs, from 0."""
    id: Any
    result: InvariantResult | None
    error: ErrorInfo | None = None

    def __bool__(self) -> bool:
        return bool(self.result)


Jobs = Iterable[Job] | AsyncIterable[Job]


class _Batch:
    """The context manager, with a plain message for those who iterate over it instead."""

    def __init__(self, jobs: Jobs, concurrency: int, options: Options) -> None:
        self._manager = _running(jobs, concurrency, options)

    async def __aenter__(self) -> AsyncIterator[JobResult]:
        return await self._manager.__aenter__()

    async def __aexit__(self, *exception: Any) -> bool | None:
        return await self._manager.__aexit__(*exception)

    def __aiter__(self) -> NoReturn:
        raise TypeError("Write `async with run_many(jobs) as results:`, and iterate over results.")


def run_many(jobs: Jobs, concurrency: int = 10, **options: Unpack[Options]) -> _Batch:
    """Use as `async with run_many(jobs) as results`, and read them as they finish.

    A job is taken only when a place is free, and a place is free only once its result has been
    read. Leaving the block cancels the runs under way.

    If `jobs` raises, the runs under way finish before you see the exception. A sync iterable is
    read on the event loop, so use an async one if reading is slow.

    Args:
        jobs: Any iterable of `Job`, sync or async. It may be endless.
        concurrency: How many jobs run at a time.
        **options: Options of `run`, as defaults for every job. Set `goal`, `probes`, `run_id` and
            `save` on each job instead.
    """
    check_options(options)
    for name in ("run_id", "save", "approve"):
        if options.get(name) is not None:
            raise OptionError(f"{name} belongs to one run. Give it to each Job.")
    packs = options.get("domain_packs")
    if isinstance(packs, Iterator):
        # The first job would use up an iterator.
        options["domain_packs"] = tuple(packs)
    if not isinstance(jobs, Iterable | AsyncIterable):
        raise OptionError(f"jobs must be an iterable of Job, not {type(jobs).__name__}.")
    return _Batch(jobs, checked(Count, concurrency, "concurrency"), options)


@asynccontextmanager
async def _running(
    jobs: Jobs, concurrency: int, options: Options
) -> AsyncIterator[AsyncIterator[JobResult]]:
    send, receive = anyio.create_memory_object_stream[JobResult]()
    with send, receive:
        async with task_group() as group:
            group.start_soon(_feed, jobs, anyio.Semaphore(concurrency), options, send)
            yield receive


async def _feed(
    jobs: Jobs, places: anyio.Semaphore, options: Options, send: MemoryObjectSendStream[JobResult]
) -> None:
    async def work(index: int, job: Job) -> None:
        await send.send(await _result_of(index, job, options))
        places.release()

    broken = None
    async with task_group(wait=True) as group:
        try:
            index = 0
            await places.acquire()
            source = jobs if isinstance(jobs, AsyncIterable) else _AsyncJobs(jobs)
            async for job in source:
                group.start_soon(work, index, job)
                index += 1
                await places.acquire()
        except Exception as error:  # The runs under way are paid for: let them finish first.
            broken = error
    if broken is not None:
        raise broken
    send.close()


async def _result_of(index: int, job: Job, options: Options) -> JobResult:
    try:
        if not isinstance(job, Job):
            raise OptionError(f"A job must be a Job, not {type(job).__name__}.")
        merged: Options = {**options, **job.options}
        merged["tags"] = check_tags(options.get("tags")) | check_tags(job.options.get("tags"))
        result = await run(job.contract, job.agent, job.goal, job.probes, **merged)
        return JobResult(index, job.id, result)
    except Exception as error:
        return JobResult(index, getattr(job, "id", None), None, ErrorInfo.of(error))


class _AsyncJobs:
    """Reads a sync iterable as an async one.

    An async generator would be left unfinished if the batch is cancelled.
    """

    def __init__(self, jobs: Iterable[Job]) -> None:
        self._jobs = iter(jobs)

    def __aiter__(self) -> "_AsyncJobs":
        return self

    async def __anext__(self) -> Job:
        for job in self._jobs:
            return job
        raise StopAsyncIteration
