"""Starts proxies and servers as real processes, and talks to them with the real client."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack, asynccontextmanager, closing
from pathlib import Path

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

import liminate_invariant as invariant
from tests.forks.python import PACKAGE, forked_python

DESK = str(Path(__file__).with_name("desk.py"))
PROXY = ["-m", "liminate_invariant", "proxy"]
LOADED = (
    PACKAGE,
    "liminate_invariant._cli.commands.proxy",
    "liminate_invariant._proxy.http",
    "liminate_invariant._proxy.serving",
    "uvicorn",
)
PATIENCE = 120
POLICY = """
allow = ["test_*"]

[tools.credit]
rules = 'require state of case is "open"'
facts.case = { tool = "get_ticket", arguments = ["ticket"] }

[tools.pay]
limits = [{ total = "amount", at_most = 100, scope = "session" }]
failed_if = { pattern = "^Declined" }

[tools.wire]
approve_if = "amount is above 500"

[tools.log_in]
failed_if = "known of result is false"

[tools.close_account]
after = ["log_in"]

[tools.export]
rules = "require rows is not above 100"

[tools.ship]
rules = "require weight of parcel is not above 20"
"""


def python(forked=True):
    """A process that a test sends a signal to, and then waits for, must not be forked."""
    if forked:
        return forked_python(*LOADED)
    return [sys.executable]


class Rig(ExitStack):
    """A folder with a policy, a store and the server's record. Leaving it ends its processes."""

    def __init__(self, folder, policy=POLICY):
        super().__init__()
        self.folder = folder
        self.home = {"XDG_DATA_HOME": str(folder / "data"), "HOME": str(folder)}
        self.env = os.environ | self.home
        self.store = folder / "calls.db"
        self._started = 0
        (folder / "policy.toml").write_text(policy)
        (folder / "record.jsonl").touch()

    def desk(self, *flags, forked=True):
        return [*python(forked), DESK, str(self.folder / "record.jsonl"), *flags]

    def proxy(self, *flags, forked=True):
        return [*python(forked), *PROXY, "policy.toml", "--store", str(self.store), *flags]

    def listening(self, command):
        """Start a process that serves HTTP, and give it with its URL."""
        log = self._new_log()
        with log.open("w") as file:
            process = subprocess.Popen(
                command, cwd=self.folder, env=self.env, stdin=subprocess.DEVNULL, stderr=file
            )
        self.callback(process.wait)
        self.callback(process.kill)
        deadline = time.monotonic() + PATIENCE
        while True:
            found = re.search(r"Listening on (\S+)\n", log.read_text())
            if found:
                return process, found[1]
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.02)

    @asynccontextmanager
    async def over_stdio(self, command, **options):
        server = StdioServerParameters(
            command=command[0], args=command[1:], env=self.env, cwd=self.folder
        )
        with self._new_log().open("w") as log:
            async with Client(stdio_client(server, log), cache=None, **options) as client:
                yield client

    def _new_log(self):
        self._started += 1
        return self.folder / f"{self._started}.log"

    def logs(self):
        return "".join(path.read_text() for path in sorted(self.folder.glob("*.log")))

    def record(self):
        return list(map(json.loads, (self.folder / "record.jsonl").read_text().splitlines()))

    def got(self, tool):
        """The arguments of each call of this tool that reached the server."""
        return [line["arguments"] for line in self.record() if line.get("tool") == tool]

    def stored(self):
        with closing(invariant.Store(self.store)) as store:
            return list(store.calls())


@asynccontextmanager
async def over_http(url, headers=None, **options):
    async with (
        httpx2.AsyncClient(headers=headers, timeout=PATIENCE, verify=False) as http,
        Client(streamable_http_client(url, http_client=http), cache=None, **options) as client,
    ):
        yield client


async def call(client, tool, /, **arguments):
    """The result's text, after "error: " if it is an error."""
    result = await client.call_tool(tool, arguments)
    return ("error: " if result.is_error else "") + result.content[0].text


async def until(holds):
    with anyio.fail_after(PATIENCE):
        while not holds():
            await anyio.sleep(0.02)


def blocked(tool):
    return f"error: The call of {tool} was blocked and did not run: "
