"""In the workflow: has the workers save the run in their store."""

from temporalio import workflow

from .._models.result import InvariantResult
from ._payloads import pack, pause_if_large
from ._scheduling import Handle, Scheduler
from ._wire import SAVE, SaveCall, SentResult, WorkflowState


class Saver:
    def __init__(
        self,
        scheduler: Scheduler,
        run_id: str,
        course: WorkflowState,
        max_bytes: int,
        *,
        resuming: bool,
    ) -> None:
        self._scheduler = scheduler
        self._run_id = run_id
        self._course = course
        self._max_bytes = max_bytes
        self._resuming = resuming
        self._latest: Handle | None = None

    async def save(self, result: InvariantResult | None, *, last: bool) -> None:
        """The `last` save lets go of the run. With no result, it does only that."""
        if self._latest is not None:
            # A cancelled run may have left one under way, perhaps the one that takes the row.
            await workflow.wait([self._latest])
        self._course.steps += 1
        sent = None if result is None else SentResult.of(result)
        call = SaveCall(
            run_id=self._run_id,
            run=sent,
            first_execution=workflow.info().first_execution_run_id,
            step=self._course.steps,
            resuming=self._resuming,
            last=last,
        )
        await pause_if_large(call, self._max_bytes)
        raw = pack(call, "The run's result", self._max_bytes)
        # Saving twice does no harm, so it goes on until a worker and the store are both there.
        self._latest = self._scheduler.start(SAVE, "save", raw, attempts=0)
        # Awaiting the handle itself would pass the run's cancellation on to the save.
        await workflow.wait([self._latest])
        self._latest.result()
