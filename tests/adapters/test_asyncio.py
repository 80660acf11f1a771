import asyncio
import sys

import anyio
import pytest

from liminate_adapters._asyncio import on_asyncio

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("anyio_backend", ["trio"])]


async def which_loop():
    return asyncio.get_running_loop()


async def test_an_exit_reaches_the_caller_and_the_one_loop_goes_on():
    async def leave():
        sys.exit(3)

    before = await on_asyncio(which_loop)
    with pytest.raises(SystemExit):
        await on_asyncio(leave)
    assert await on_asyncio(which_loop) is before


async def test_cancellation_waits_for_the_clean_up():
    steps = []

    async def work():
        try:
            steps.append("started")
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.02)
            steps.append("cleaned")

    async with anyio.create_task_group() as group:
        group.start_soon(on_asyncio, work)
        while not steps:
            await anyio.sleep(0.001)
        group.cancel_scope.cancel()
    assert steps == ["started", "cleaned"]


async def test_someone_elses_cancellation_is_an_error():
    async def work():
        raise asyncio.CancelledError

    with pytest.raises(RuntimeError, match="was cancelled"):
        await on_asyncio(work)
