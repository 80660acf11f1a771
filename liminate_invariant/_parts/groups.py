"""A task group for work that should not outlive its block."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup


@asynccontextmanager
async def task_group(*, wait: bool = False) -> AsyncIterator[TaskGroup]:
    """Raises a lone exception bare. Without `wait`, its tasks are cancelled when the block ends."""
    lone = None
    try:
        async with anyio.create_task_group() as group:
            yield group
            if not wait:
                group.cancel_scope.cancel()
    except BaseExceptionGroup as errors:
        if len(errors.exceptions) > 1:
            raise
        lone = errors.exceptions[0]
    # Outside the handler, so that the group does not become the exception's context.
    if lone is not None:
        raise lone
