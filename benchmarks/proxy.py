"""What does a call through the MCP proxy cost, next to a direct call of a server that does nothing?

Exits 1 if it costs over 2.5 times as much, or if the proxy's memory grows by over 2 MB between its
2,000th call and its 20,000th. The proxy has a rule, a limit and its default store, which is put in
the temporary folder. Each call waits for that folder's disk.
"""

import os
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import anyio
import psutil
from mcp import Client, StdioServerParameters

ROUNDS, IN_A_ROUND = 300, 5
CALLS, SETTLED = 20_000, 2_000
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


async def ratio(folder: str, mode: str) -> float:
    """The two take turns, so that a busy machine slows both."""
    async with AsyncExitStack() as stack:
        direct = await stack.enter_async_context(client_of(folder, mode, proxied=False))
        proxied = await stack.enter_async_context(client_of(folder, mode, proxied=True))
        rounds = []
        for _ in range(ROUNDS):
            rounds.append([await seconds_per_call(one, IN_A_ROUND) for one in (direct, proxied)])
        alone, through = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{direct.protocol_version}: direct {alone * 1e3:.2f} ms, "
            f"through the proxy {through * 1e3:.2f} ms, {through / alone:.2f} times"
        )
    return through / alone


async def growth(folder: str) -> float:
    async with client_of(folder, "auto", proxied=True) as client:
        [proxy] = psutil.Process().children()
        await seconds_per_call(client, SETTLED)
        before = proxy.memory_info().rss / 1e6
        await seconds_per_call(client, CALLS - SETTLED)
        after = proxy.memory_info().rss / 1e6
    print(f"Memory: {before:.1f} MB after {SETTLED:,} calls, {after:.1f} MB after {CALLS:,}")
    return after - before


async def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "policy.toml").write_text(POLICY)
        ratios = [await ratio(folder, mode) for mode in ("auto", "legacy")]
        grown = await growth(folder)
    return int(max(ratios) > 2.5 or grown > 2)


if __name__ == "__main__":
    sys.exit(anyio.run(main))
