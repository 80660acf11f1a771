"""What does a call through the MCP proxy cost, next to a direct call of a server that does nothing?

Exits 1 if it costs over 2.5 times as much. The proxy has a rule, a limit and its default store,
which is put in the temporary folder. Each call waits for that folder's disk once, so a bare write
is timed too.
"""

import os
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack, closing
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters

ROUNDS, IN_A_ROUND = 200, 5
SERVER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("idle")

@server.tool()
async def pay(amount: int) -> str:
    return "paid"

server.run()
"""
POLICY = """
[tools.pay]
rules = "require amount is not above 100"
limits = [{ total = "amount", at_most = 1000000000, scope = "session" }]
"""


def client_of(folder: str, mode: str, *, proxied: bool) -> Client:
    words = [sys.executable, "-c", SERVER]
    if proxied:
        proxy = ["-m", "liminate_invariant", "proxy", "policy.toml", "--session", "s"]
        proxy += ["--store", "calls.db"]
        words = [sys.executable, *proxy, "--", *words]
    env = os.environ | {"XDG_DATA_HOME": folder, "HOME": folder}
    server = StdioServerParameters(command=words[0], args=words[1:], env=env, cwd=folder)
    return Client(server, mode=mode)


async def seconds_per_call(client: Client, calls: int) -> float:
    began = time.perf_counter()
    for _ in range(calls):
        result = await client.call_tool("pay", {"amount": 1})
        assert not result.is_error, result
    return (time.perf_counter() - began) / calls


def seconds_per_write(database: sqlite3.Connection, writes: int) -> float:
    began = time.perf_counter()
    for _ in range(writes):
        database.execute("INSERT INTO bare VALUES (1)")
    return (time.perf_counter() - began) / writes


async def ratio(folder: str, mode: str) -> float:
    """The two take turns, so that a busy machine slows both."""
    async with AsyncExitStack() as stack:
        direct = await stack.enter_async_context(client_of(folder, mode, proxied=False))
        proxied = await stack.enter_async_context(client_of(folder, mode, proxied=True))
        database = sqlite3.connect(Path(folder, f"{mode}.db"), isolation_level=None)
        stack.enter_context(closing(database))
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE bare (number)"
        )
        rounds = []
        for _ in range(ROUNDS):
            times = [await seconds_per_call(one, IN_A_ROUND) for one in (direct, proxied)]
            rounds.append([*times, seconds_per_write(database, IN_A_ROUND)])
        alone, through, write = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{direct.protocol_version}: direct {alone * 1e3:.2f} ms, "
            f"through the proxy {through * 1e3:.2f} ms, {through / alone:.2f} times; "
            f"a bare write {write * 1e3:.2f} ms"
        )
    return through / alone


async def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "policy.toml").write_text(POLICY)
        misses = [await ratio(folder, mode) > 2.5 for mode in ("auto", "legacy")]
    return int(any(misses))


if __name__ == "__main__":
    sys.exit(anyio.run(main))
