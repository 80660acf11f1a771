import asyncio
import contextvars
import functools
import inspect
import threading

import anyio
import pytest

from liminate_invariant._support.calls import call

pytestmark = pytest.mark.anyio


async def double(n):
    return 2 * n


class Doubler:
    async def __call__(self, n):
        return 2 * n


@pytest.mark.parametrize(
    "fn", [double, Doubler(), functools.partial(double), lambda n: 2 * n, lambda n: double(n)]
)
async def test_every_sort_of_function_gives_its_value(fn):
    assert await call(fn, 4) == 8


async def test_a_sync_function_runs_in_a_daemon_thread_with_the_callers_context():
    name = contextvars.ContextVar("name")
    name.set("kept")
    assert await call(lambda: (threading.current_thread().daemon, name.get())) == (True, "kept")


async def test_a_sync_function_may_start_its_own_loop():
    assert await call(lambda: anyio.run(double, 1)) == 2
    assert await call(lambda: asyncio.run(double(1))) == 2


async def test_exceptions_come_back():
    with pytest.raises(ZeroDivisionError):
        await call(lambda: 1 / 0)
    with pytest.raises(RuntimeError, match="StopIteration"):
        await call(next, iter([]))


async def test_sync_functions_do_not_queue_for_threads():
    together = threading.Barrier(60, timeout=30)
    places = []

    async def wait():
        places.append(await call(together.wait))

    async with anyio.create_task_group() as group:
        for _ in range(60):
            group.start_soon(wait)
    assert sorted(places) == list(range(60))


async def test_a_coroutine_returned_too_late_is_closed_rather_than_warned_of():
    release, made, threads = threading.Event(), double(1), []

    def slow():
        threads.append(threading.current_thread())
        release.wait(30)
        return made

    async with anyio.create_task_group() as group:
        group.start_soon(call, slow)
        while not threads:
            await anyio.sleep(0.001)
        group.cancel_scope.cancel()
    release.set()
    await anyio.to_thread.run_sync(threads[0].join)
    assert inspect.getcoroutinestate(made) == inspect.CORO_CLOSED
