"""The proxy, in front of a server that does next to nothing. Its start is not measured."""

import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from random import Random

from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, StdioServerParameters

from .. import idle_server
from ..scene import COMMAND, Way, Work, scene

POLICY = """
allow = ["read_*"]

[tools.read_0]
rules = "require rows is not above 1000000"
limits = [{ total = "rows", at_most = 1e9, scope = "session" }]
"""


@asynccontextmanager
async def client_of(folder: Path, tools: int, way: Way) -> AsyncIterator[Client]:
    (folder / "policy.toml").write_text(POLICY)
    proxy = [*COMMAND, "proxy", "policy.toml", "--session", "desk", "--store", "calls.db"]
    server = ["--", sys.executable, idle_server.__file__, str(tools)]
    if way is Way.PROXY:
        # The proxy's standard error goes to a file, so that it is not printed among the results.
        quiet = ["-c", 'exec "$@" 2>proxy.log', "sh", *proxy, *server]
        async with Client(
            StdioServerParameters(command="sh", args=quiet, cwd=folder), cache=None
        ) as client:
            yield client
        return
    words = [*proxy, "--http", "0", *server]
    with subprocess.Popen(words, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            ready = next(line for line in process.stderr if line.startswith("Listening on"))
            async with Client(ready.split()[-1], cache=None) as client:
                yield client
        finally:
            process.terminate()


@contextmanager
def connected(folder: Path, tools: int, way: Way) -> Iterator[tuple[BlockingPortal, Client]]:
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(client_of(folder, tools, way)) as client,
    ):
        yield portal, client


def reading(folder: Path, way: Way, sizes: list[int]) -> Iterator[Work]:
    """One call for each of these numbers of rows."""
    with connected(folder, 1, way) as (portal, client):

        def read(rows: int) -> None:
            result = portal.call(client.call_tool, "read_0", {"rows": rows})
            assert len(result.structured_content["rows"]) == rows

        def work() -> None:
            for rows in sizes:
                read(rows)

        read(1)
        yield work


@scene("calls through the proxy", Way.PROXY, 50, "calls")
def many_calls(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield from reading(folder, Way.PROXY, [draw.randint(1, 5) for _ in range(size)])


@scene("calls through the proxy", Way.HTTP, 30, "calls")
def many_calls_over_http(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield from reading(folder, Way.HTTP, [draw.randint(1, 5) for _ in range(size)])


@scene("large results through the proxy", Way.PROXY, 1000, "rows")
def large_results(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield from reading(folder, Way.PROXY, [size + draw.randrange(5) for _ in range(3)])


@scene("lists of the proxy's tools", Way.PROXY, 100, "tools")
def many_tools(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    with connected(folder, size, Way.PROXY) as (portal, client):

        def work() -> None:
            for _ in range(10):
                assert len(portal.call(client.list_tools).tools) == size

        yield work
