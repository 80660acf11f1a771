"""A run that is kept in a `Store`, under a lease that lets one worker at a time drive it."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

import anyio

from .._models.errors import StoreError
from .._models.result import InvariantResult
from .._support.calls import call, task_group
from .checkpoints import restore
from .run_store import RunStore
from .store import BaseStore

if TYPE_CHECKING:
    from .runs import Lease

_GRACE = 2.0
"""Seconds that a run which is cancelled, or has failed, gets for its last save."""


class SqlRunStore(RunStore):
    def __init__(self, store: BaseStore, run_id: str) -> None:
        self._store, self._run_id = store, run_id
        self._lease: Lease | None = None

    def load(self) -> InvariantResult | None:
        return self._store._fetch(self._run_id)

    async def save(self, result: InvariantResult) -> None:
        assert self._lease is not None
        self._lease.result = result
        # The last result is written as the lease is let go.
        if not result.finished:
            await call(self._lease.save)

    @asynccontextmanager
    async def holding(self, first: InvariantResult, *, resuming: bool) -> AsyncIterator[None]:
        """However the block ends, the latest result is saved if it can be, and the lease let go."""
        lease: Lease = await call(self._store._lease_on, first)
        self._lease = lease
        try:
            await call(lease.take, resuming=resuming)
            async with task_group() as group:
                group.start_soon(_cancel_when_lost, lease, group.cancel_scope)
                with lease.fence.applied():
                    yield
            await call(lease.save, release=True)
            if not lease.result.finished:
                raise lease.lost()
        except BaseException:
            with anyio.move_on_after(_GRACE, shield=True), suppress(StoreError):
                await call(lease.save, release=True)
            raise


async def _cancel_when_lost(lease: "Lease", run: anyio.CancelScope) -> None:
    while (left := lease.ends - time.monotonic()) > 0:
        await anyio.sleep(min(left, 1))
    run.cancel()


def latest_copy(store: BaseStore, checkpoint: object) -> object:
    """The store's copy of a checkpoint's run, unless the checkpoint is the later of the two."""
    from .runs import progress

    if isinstance(checkpoint, InvariantResult):
        return checkpoint
    _, state = restore(checkpoint)
    stored = SqlRunStore(store, state.run_id).load()
    if stored is None or stored.started_at != state.started_at:
        return checkpoint
    return stored if progress(stored) >= (len(state.history), state.duration or 0) else checkpoint
