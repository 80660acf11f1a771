"""Joins one run to a store: holds its lease, saves it, and stops it if the lease runs out."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

import anyio

from .._formats.checkpoint import restore
from .._models.errors import StoreError
from .._models.result import InvariantResult
from .._storage.store import BaseStore
from .._support.calls import call, task_group

if TYPE_CHECKING:
    from .._storage.runs import Lease

_GRACE = 2.0
"""Seconds that a run which is cancelled, or has failed, gets for its last save."""


@asynccontextmanager
async def leased(
    store: BaseStore, first: InvariantResult, *, resuming: bool
) -> AsyncIterator["Lease"]:
    """However the block ends, the lease's `result` is saved if it can be, and the lease let go."""
    lease: Lease = await call(store._lease_on, first)
    taken = False
    try:
        await call(lease.take, resuming=resuming)
        taken = True
        async with task_group() as group:
            group.start_soon(_watch, lease, group.cancel_scope)
            with lease.fence.applied():
                yield lease
        await call(lease.save, release=True)
        if not lease.result.finished:
            raise lease.lost()
    except BaseException as error:
        if isinstance(error, StoreError) and taken:
            error.result = lease.result
        with anyio.move_on_after(_GRACE, shield=True), suppress(StoreError):
            await call(lease.save, release=True)
        raise


async def _watch(lease: "Lease", run: anyio.CancelScope) -> None:
    while (left := lease.ends - time.monotonic()) > 0:
        await anyio.sleep(min(left, 1))
    run.cancel()


def latest_copy(store: BaseStore, checkpoint: object) -> object:
    """The store's copy of a checkpoint's run, unless the checkpoint is the later of the two."""
    if isinstance(checkpoint, InvariantResult):
        return checkpoint
    from .._storage.runs import progress

    _, state = restore(checkpoint)
    stored = store._fetch(state.run_id)
    if stored is None or stored.started_at != state.started_at:
        return checkpoint
    return stored if progress(stored) >= (len(state.history), state.duration or 0) else checkpoint
