"""`Chat.stream` inside an async generator, which is how a web framework streams a response."""

import asyncio
import gc

import anyio
import pytest
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from fastapi.sse import EventSourceResponse

import liminate_invariant as invariant

pytestmark = pytest.mark.anyio


def endless_chat(stopped):
    guard = invariant.Guard()

    @guard.tool()
    async def look(page: int):
        return page

    async def agent(task):
        try:
            for page in range(6):
                await look(page)
            await anyio.sleep_forever()
        finally:
            stopped.set()

    return invariant.Chat(agent, guard=guard)


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("path", ["/plain", "/sse"])
async def test_a_client_that_leaves_between_events_cancels_the_turn_cleanly(path, anyio_backend):
    left, stopped, errors = anyio.Event(), anyio.Event(), []
    asyncio.get_running_loop().set_exception_handler(lambda loop, error: errors.append(error))
    chat, app = endless_chat(stopped), FastAPI()

    @app.get("/sse", response_class=EventSourceResponse)
    async def lines():
        async with chat.stream("Hello") as events:
            async for event in events:
                yield event.type

    @app.get("/plain")
    async def plain():
        return StreamingResponse(lines())

    async def receive():
        await left.wait()
        return {"type": "http.disconnect"}

    async def send(message):
        if message.get("body"):
            left.set()
            await anyio.sleep_forever()

    request = {"type": "http", "method": "GET", "path": path, "query_string": b"", "headers": []}
    gc.disable()  # The turn must end without the collector's help.
    try:
        with anyio.fail_after(30):
            await app(request, receive, send)
            await stopped.wait()
    finally:
        gc.enable()
    assert (await chat.history())[0] == {"role": "user", "content": "Hello"}
    gc.collect()
    await anyio.wait_all_tasks_blocked()
    gc.collect()
    assert errors == []


async def test_another_task_may_close_the_generator():
    stopped = anyio.Event()

    async def lines():
        async with endless_chat(stopped).stream("Hello") as events:
            async for event in events:
                yield event.type

    async def read_one():
        assert await anext(generator) == "call.decided"

    generator = lines()
    async with anyio.create_task_group() as group:
        group.start_soon(read_one)
    assert not stopped.is_set()
    await generator.aclose()
    assert stopped.is_set()


async def test_a_deadline_around_the_block_cancels_the_turn():
    stopped = anyio.Event()
    with anyio.CancelScope() as scope:
        async with endless_chat(stopped).stream("Hello") as events:
            async for _ in events:
                scope.cancel()
    assert scope.cancelled_caught
    assert stopped.is_set()


async def test_the_reader_gets_the_turns_error():
    async with invariant.Chat(lambda task: "Hello.").stream(" ") as events:
        with pytest.raises(invariant.OptionError, match="The message"):
            await anext(events)
