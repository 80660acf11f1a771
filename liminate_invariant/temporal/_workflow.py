"""The workflow as Temporal sees it: how it begins, its signal and its query."""

import asyncio

from pydantic_core import to_json
from temporalio import workflow
from temporalio.common import RawValue, VersioningBehavior
from temporalio.exceptions import ActivityError, CancelledError

from .._storage.checkpoints import load, restore
from ._driver import WorkflowDriver
from ._failures import as_failure
from ._payloads import pack, unpack
from ._scheduling import Scheduler
from ._wire import ADMIT, WORKFLOW, Admitted, Progress, WorkflowInput, WorkflowState

_LEAST_ADMISSIONS = 5
"""The fewest attempts at admitting a run. That calls no agent, so it may exceed `attempts`."""


# The sandbox would import the engine anew for each run, and refuse the lock that compiling takes.
# What it guards against, the import rules forbid: the core has no I/O, clock or randomness.
@workflow.defn(name=WORKFLOW, sandboxed=False)
class InvariantWorkflow:
    """One run. Use `start` and `worker`; this class is public for Temporal's `Replayer`.

    If the run has hidden values or the worker has a mask, give the `Replayer`
    `interceptors=worker.config()["interceptors"]`.
    """

    def __init__(self) -> None:
        self._driver: WorkflowDriver | None = None
        self._woken = asyncio.Event()

    @workflow.run
    async def run(self, raw: RawValue) -> RawValue:
        """Drive the run to its end. Temporal calls it.

        Args:
            raw: What `start` sent, or what the run left when it continued as new.

        Returns:
            The result, in the form that `Run.result` reads.
        """
        try:
            self._driver = await self._driver_for(unpack(WorkflowInput, raw))
            return await self._driver.run()
        except ActivityError as error:
            if isinstance(error.cause, CancelledError):
                raise
            raise as_failure(error.cause or error) from error
        except Exception as error:
            # Temporal would retry the task for ever on anything but a failure of its own.
            raise as_failure(error) from error

    async def _driver_for(self, begin: WorkflowInput) -> WorkflowDriver:
        request = begin.request
        news = None
        scheduler = Scheduler(request.pace)
        if begin.continued is None:
            attempts = max(request.pace.attempts, _LEAST_ADMISSIONS)
            admitted = unpack(Admitted, await scheduler.start(ADMIT, "admit", attempts=attempts))
            state = load(to_json(admitted.state).decode()).with_history(admitted.history)
            setting = admitted.setting
            news = admitted.news
            course = WorkflowState(guarded=set(), deadline=None, waited=0.0, woken=False, steps=0)
        else:
            _, state = restore(begin.continued.run.whole())
            setting = begin.continued.setting
            course = begin.continued.course
        if course.woken:
            self._woken.set()
        resuming = begin.resume is not None or begin.continued is not None
        driver = WorkflowDriver(
            request, setting, course, state, scheduler, self._woken, resuming=resuming
        )
        driver.hear(news)
        return driver

    @workflow.signal
    def wake(self) -> None:
        """The signal that `Run.wake` sends."""
        self._woken.set()

    @workflow.query
    def state(self) -> RawValue:
        """The query that `Run.state` makes. It gives a `Progress`, as JSON."""
        progress = self._driver.progress() if self._driver else Progress()
        return pack(progress, "The run's state")


# It is a class of its own because the server refuses a pinned workflow on an unversioned worker.
@workflow.defn(name=WORKFLOW, sandboxed=False, versioning_behavior=VersioningBehavior.PINNED)
class PinnedWorkflow(InvariantWorkflow):
    """Stays on the version that began it, since another release's core may take other steps."""

    @workflow.run
    async def run(self, raw: RawValue) -> RawValue:
        return await super().run(raw)
