"""On a worker: prepares the run that an activity belongs to, and remembers it.

A worker reads a run's request from the start of its history. Were it part of each activity's
input, a long contract or a large given value would fill that history.
"""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass, replace
from datetime import date

from temporalio import activity
from temporalio.common import RawValue
from temporalio.converter import WorkflowSerializationContext

from .._models.errors import CheckpointError
from .._runtime.describing import PreparedRun
from .._runtime.prepare import prepare
from .._runtime.spec import Resume
from .._storage.workflow import Workflow
from .._support.calls import call
from .._support.masking import MASK, Mask
from ._payloads import unpack
from ._registry import Registry
from ._wire import WorkflowInput

_MAX_REMEMBERED = 256


@dataclass(frozen=True, slots=True)
class ServedRun:
    prepared: PreparedRun
    """Its state is only that of the run's admission. From there on, the workflow has the state."""
    mask: Mask | None
    workflow: Workflow


class ServedRuns:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._runs: OrderedDict[str | None, asyncio.Task[ServedRun]] = OrderedDict()

    async def current(self) -> ServedRun:
        """Activities that begin together share one preparation."""
        execution = activity.info().workflow_run_id
        task = self._runs.pop(execution, None)
        if task is None or (task.done() and (task.cancelled() or task.exception())):
            task = asyncio.create_task(self._serve())
        self._runs[execution] = task
        if len(self._runs) > _MAX_REMEMBERED:
            self._runs.popitem(last=False)
        return await asyncio.shield(task)

    async def _serve(self) -> ServedRun:
        info, client = activity.info(), activity.client()
        assert info.workflow_id is not None
        handle = client.get_workflow_handle(info.workflow_id, run_id=info.workflow_run_id)
        event = await anext(handle.fetch_history_events(page_size=1))
        started = event.workflow_execution_started_event_attributes
        context = WorkflowSerializationContext(client.namespace, info.workflow_id)
        converter = client.data_converter.with_context(context)
        [raw] = await converter.decode(started.input.payloads, [RawValue])
        workflow = Workflow(client.namespace, info.workflow_id, started.first_execution_run_id)
        # In a thread, since compiling would hold up every heartbeat.
        day = event.event_time.ToDatetime().date()
        served: ServedRun = await call(self._prepare, raw, day, workflow)
        return served

    def _prepare(self, raw: RawValue, day: date, workflow: Workflow) -> ServedRun:
        begin = unpack(WorkflowInput, raw)
        mask = self._registry.secrets.mask_for(begin.request)
        MASK.set(mask)
        resume = None
        if begin.continued is not None:
            # The judge was settled at admission. Only the functions are wanted here.
            resume = Resume(begin.continued.run.whole(), accept_changes=True)
        elif begin.resume:
            asked = begin.resume
            resume = Resume(asked.checkpoint, asked.hint, asked.more_cycles, asked.accept_changes)
        spec = replace(self._registry.spec_of(begin.request), resume=resume, run_date=day)
        if begin.resume and begin.resume.approve:
            spec.options["approve"] = begin.resume.approve
        prepared = prepare(spec)
        of_settings = prepared.state.mask.patterns or prepared.state.mask.variables
        if of_settings and mask is None:
            raise CheckpointError("The run's settings masked secrets. Give it a mask here too.")
        return ServedRun(prepared, mask, workflow)
