"""`stream` inside an async generator, which is how a web framework streams a response."""

import asyncio
import contextlib
import gc
import socket

import anyio
import pytest
import uvicorn
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from fastapi.sse import EventSourceResponse

import liminate_invariant as invariant

pytestmark = pytest.mark.anyio

# More than a socket's buffers hold, so the server is between two events when the client leaves.
PADDING = "x" * 4_000_000


def endless_run(began, stopped):
    async def probe():
        began.set()
        try:
            await anyio.sleep_forever()
        finally:
            stopped.set()

    probes = {"tests": invariant.Probe(probe, independent=True)}
    return invariant.stream('require tests is "pass"', lambda task: {}, probes=probes)


@contextlib.asynccontextmanager
async def served(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield listener.getsockname()
        finally:
            server.should_exit = True
            await serving


def is_fastapis_own(record):
    """FastAPI raises this for any source of server-sent events that is ahead of its client."""
    error = record.exc_info and record.exc_info[1]
    return isinstance(error, ExceptionGroup) and not error.split(anyio.BrokenResourceError)[1]


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("path", ["/plain", "/sse"])
async def test_a_client_that_leaves_cancels_the_run_cleanly(path, anyio_backend, caplog):
    began, stopped, app = anyio.Event(), anyio.Event(), FastAPI()

    @app.get("/sse", response_class=EventSourceResponse)
    async def lines():
        async with endless_run(began, stopped) as events:
            async for event in events:
                for _ in range(10):
                    yield event.type + PADDING

    @app.get("/plain")
    async def plain():
        return StreamingResponse(lines())

    gc.disable()  # The run must end without the collector's help.
    try:
        async with served(app) as address:
            with anyio.fail_after(30):
                async with await anyio.connect_tcp(*address) as client:
                    await client.send(f"GET {path} HTTP/1.1\r\nHost: test\r\n\r\n".encode())
                    assert (await client.receive()).startswith(b"HTTP/1.1 200")
                    await began.wait()
                await stopped.wait()
    finally:
        gc.enable()
    gc.collect()
    await anyio.wait_all_tasks_blocked()
    gc.collect()
    errors = [record for record in caplog.records if record.levelname == "ERROR"]
    assert [record.exc_info for record in errors if not is_fastapis_own(record)] == []


async def test_another_task_may_close_the_generator():
    began, stopped = anyio.Event(), anyio.Event()

    async def lines():
        async with endless_run(began, stopped) as events:
            async for event in events:
                yield event.type

    async def read_one():
        assert await anext(generator) == "run.started"

    generator = lines()
    async with anyio.create_task_group() as group:
        group.start_soon(read_one)
    await began.wait()
    assert not stopped.is_set()
    await generator.aclose()
    assert stopped.is_set()
