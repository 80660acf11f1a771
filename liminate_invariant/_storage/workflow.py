"""A run that a Temporal workflow drives, as it is kept in a `Store`.

Any worker may make the next save, and an attempt that was given up may still arrive late. So the
row's lease names the workflow and its latest step, and nothing from an earlier step is let through.
"""

import json
from typing import Any, NamedTuple

import sqlalchemy as sa

from .._models.result import InvariantResult
from .._models.store_errors import StoreError
from .cycles import write_cycles
from .run_store import RunStore
from .runs import UNTIL_RELEASED, Fence, columns_of, fetch, take_row, write_evidence, write_tags
from .schema import runs
from .store import BaseStore, backend_of

FIRST_STEP = 1
"""The step that takes the lease on the run's row. Every later step must hold it already."""


class Workflow(NamedTuple):
    namespace: str
    id: str
    first_execution: str
    """It tells apart two workflows that had the same id."""


class Writer(NamedTuple):
    """One attempt of one activity."""

    workflow: Workflow
    step: int
    """The workflow numbers its saves and its agent calls in one series."""
    attempt: int

    @property
    def token(self) -> str:
        return json.dumps(self)


def _writer_of(token: str | None) -> Writer | None:
    """None for the lease of a worker that drives its run by itself."""
    if token is None or not token.startswith("["):
        return None
    workflow, step, attempt = json.loads(token)
    return Writer(Workflow(*workflow), step, attempt)


class WorkflowRunStore(RunStore):
    def __init__(
        self, store: BaseStore, run_id: str, writer: Writer, *, resuming: bool = False
    ) -> None:
        self._database = backend_of(store).database()
        self._run_id = run_id
        self._writer = writer
        self._resuming = resuming
        self._this = runs.c.id == run_id

    def load(self) -> InvariantResult | None:
        return fetch(self._database, self._run_id)

    async def save(self, result: InvariantResult) -> None:
        await self._write(result, UNTIL_RELEASED)

    async def release(self, result: InvariantResult | None) -> None:
        """The last save, after which anyone may resume the run. None keeps the stored result."""
        await self._write(result, 0)

    async def fence(self) -> Fence:
        """From now on, the run's earlier attempts can make no guarded call."""
        await self._write(None, UNTIL_RELEASED)
        return Fence(self._database.identity, self._run_id, self._writer.token)

    async def holder(self) -> Writer | None:
        """The last to write, if a workflow holds the run."""
        query = sa.select(runs.c.lease).where(self._this, runs.c.lease_until == UNTIL_RELEASED)
        rows = await self._database.workers.run(self._database.read, query)
        return _writer_of(rows[0].lease) if rows else None

    async def evict(self, holder: Writer) -> None:
        """Take the run from a workflow that ended without letting go of it."""
        update = runs.update().where(self._this, runs.c.lease == holder.token)
        update = update.values(lease=None, lease_until=0)
        await self._database.workers.run(
            self._database.write, lambda connection: connection.execute(update)
        )

    async def _write(self, result: InvariantResult | None, until: float) -> None:
        await self._database.workers.run(
            self._database.write, lambda connection: self._update(connection, result, until)
        )

    def _update(
        self, connection: sa.Connection, result: InvariantResult | None, until: float
    ) -> None:
        database = self._database
        writer = self._writer
        changes: dict[str, Any] = {"lease": writer.token, "lease_until": until}
        query = sa.select(runs.c.lease).where(self._this).with_for_update()
        last = _writer_of(connection.scalar(query))
        if last is not None and last.workflow == writer.workflow:
            if last > writer:
                return
        elif writer.step == FIRST_STEP and result is not None:
            take_row(database, connection, result, changes, resuming=self._resuming)
        else:
            raise StoreError(f"This workflow does not hold the run {self._run_id!r}.", "leased")

        if result is not None:
            changes |= columns_of(database, result)
        update = runs.update().where(self._this).values(changes).returning(runs.c.number)
        number = connection.execute(update).scalar_one()
        if result is not None:
            # The row has the whole history now, and an earlier worker may have left cycles.
            write_cycles(connection, number, [])
            write_tags(connection, number, result.tags)
            write_evidence(database, connection, result.evidence)
