"""A run that is kept in a `Store`, under a lease that lets one worker at a time drive it."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

import anyio

from .._models.result import InvariantResult
from .._models.store_errors import StoreError
from .._support.calls import task_group
from .._support.workers import result_of
from .checkpoints import restore
from .run_store import RunStore
from .store import BaseStore, backend_of, workers_of

if TYPE_CHECKING:
    from .leases import Lease

_GRACE = 2.0
"""Seconds that a run which is cancelled, or has failed, gets for its last save."""
_PAUSE = 0.2


class SqlRunStore(RunStore):
    def __init__(self, store: BaseStore, run_id: str) -> None:
        self._store = store
        self._run_id = run_id
        self._workers = workers_of(store)
        self._lease: Lease | None = None

    def load(self) -> InvariantResult | None:
        return backend_of(self._store).fetch(self._run_id)

    async def save(self, result: InvariantResult) -> None:
        assert self._lease is not None
        self._lease.result = result
        # The last result is written as the lease is let go.
        if not result.finished:
            await self._write(self._lease, release=False)

    @asynccontextmanager
    async def holding(self, first: InvariantResult, *, resuming: bool) -> AsyncIterator[None]:
        """However the block ends, the latest result is saved if it can be, and the lease let go."""
        lease = await self._workers.run(backend_of(self._store).lease_on, first)
        self._lease = lease
        try:
            await self._workers.run(lease.take, resuming)
            async with task_group() as group:
                group.start_soon(_cancel_when_lost, lease, group.cancel_scope)
                with lease.fence.applied():
                    yield
            await self._write(lease, release=True)
            if not lease.result.finished:
                raise lease.lost()
        except BaseException:
            last_save = self._workers.start(lease.abandon)
            with anyio.move_on_after(_GRACE, shield=True), suppress(StoreError):
                await result_of(last_save)
            raise

    async def _write(self, lease: "Lease", *, release: bool) -> None:
        """A server that is restarting is waited for, as long as is now left of the lease."""
        # The end is fixed here, since renewals may go on succeeding while every save fails.
        deadline = lease.ends
        while True:
            try:
                return await self._workers.run(lease.save, release)
            except StoreError as error:
                if error.code != "unreachable" or time.monotonic() >= deadline:
                    raise
            await anyio.sleep(_PAUSE)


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
    if progress(stored) < (len(state.history), state.duration or 0):
        return checkpoint
    return stored
