"""`proxy`: a guard in front of an MCP server."""

import os
import re
import sys
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

import typer

from ..._models.errors import InputError, missing_extra
from ..._support.signals import run_until_stopped
from ..exits import PASSED
from ..listening import address_of, listen
from ..options.common import Repeated, check_range, option, panel
from ..options.output import LogFlags

if TYPE_CHECKING:
    from ..._proxy.sessions import Sessions
    from ..._proxy.targets import Target

PolicyArgument = Annotated[Path, typer.Argument(metavar="POLICY", help="The policy file.")]
CommandArgument = Annotated[
    Repeated, typer.Argument(metavar="[-- COMMAND...]", help="The command that starts the server.")
]

_HEADER_NAME = r"[A-Za-z0-9_-]+"
_SERVER = {
    "--url URL": "A server of Streamable HTTP, in place of a command.",
    "--header NAME=VARIABLE": "Send it this header, from the environment. May be repeated.",
}
_SESSIONS = {
    "--session NAME": "All calls are in this session.",
    "--session-header HEADER": "Each call names its session in this HTTP header.",
    "--session-argument NAME": "Each call names its session in this argument.",
}
_CLIENTS = {
    "--http [HOST:]PORT": "Serve Streamable HTTP, and not stdio. Default host: 127.0.0.1.",
    "--allow-host NAME": "A further name by which clients address it. May be repeated.",
}


@dataclass(frozen=True)
class _ServerFlags:
    url: str | None = None
    header: Repeated = None

    def target(self, command: list[str] | None) -> "Target":
        """No error quotes what was typed, since that may be a credential."""
        from ..._proxy.targets import Command, Url

        if bool(command) == (self.url is not None):
            raise InputError("Give either the server's command, after --, or its --url.")
        if command:
            if self.header:
                raise InputError("--header needs --url. A command gets the proxy's environment.")
            return Command(command)
        if not (self.url and _is_http(self.url)):
            raise InputError("--url must be an http:// or https:// address.")
        return Url(self.url, dict(map(_header, self.header or ())))


@dataclass(frozen=True)
class _SessionFlags:
    session: str | None = None
    session_header: str | None = None
    session_argument: str | None = None

    def sessions(self, *, over_http: bool) -> "Sessions":
        from ..._proxy.sessions import Sessions

        flags = self.session, self.session_header, self.session_argument
        given = [text for text in flags if text is not None]
        if len(given) > 1:
            raise InputError("Give only one of --session, --session-header and --session-argument.")
        if given and not given[0].strip():
            raise InputError("A session's name, header or argument must be some text.")
        if self.session_header and not over_http:
            raise InputError("--session-header needs --http, since stdio has no headers.")
        if self.session_header and not re.fullmatch(_HEADER_NAME, self.session_header):
            raise InputError("--session-header must be a header's name, such as X-Conversation.")
        return Sessions(*flags)


@dataclass(frozen=True)
class _ClientFlags:
    http: str | None = None
    allow_host: Repeated = None

    def transport(self, stack: ExitStack) -> Callable[[Any], Awaitable[None]]:
        if self.http is None:
            from ..._proxy.stdio import serve_stdio

            if self.allow_host:
                raise InputError("--allow-host needs --http.")
            return serve_stdio
        from ..._proxy.http import serve_http

        match = re.fullmatch(r"(?:(\S+):)?([0-9]{1,9})", self.http)
        if match is None:
            raise InputError("--http must be a port, such as 8000, or HOST:PORT.")
        host, port = match[1] or "127.0.0.1", int(match[2])
        check_range("The port of --http", port, 0, 65535)
        listener = stack.enter_context(listen(host.strip("[]"), port))
        hosts = list(self.allow_host or ())
        if host not in ("0.0.0.0", "[::]", "::"):
            hosts.append(host)
        ready = partial(_tell, f"Listening on {address_of(listener)}/mcp")
        return partial(serve_http, listener=listener, hosts=hosts, on_ready=ready)


def proxy(
    policy: PolicyArgument,
    server: Annotated[_ServerFlags, panel("The server", _SERVER)],
    naming: Annotated[_SessionFlags, panel("Sessions", _SESSIONS)],
    clients: Annotated[_ClientFlags, panel("Clients", _CLIENTS)],
    logs: LogFlags,
    command: CommandArgument = None,
    store: Annotated[
        str | None,
        option(
            "--store", "STORE", "A SQLite file or Postgres URL. A policy with limits needs one."
        ),
    ] = None,
    shadow: Annotated[bool, option("--shadow", "", "Block nothing, and only record.")] = False,
) -> int:
    """Guard the tools of an MCP server by a policy file. Needs the `mcp` extra.

    The server's command gets this environment. A client's own headers are never passed on. If the
    connection breaks, the next call starts the server or connects to it again.
    """
    if find_spec("mcp_types") is None or find_spec("mcp") is None:  # Release 1 has only `mcp`.
        raise missing_extra("mcp", "proxy")
    from ..._guards.policy import read_policy
    from ..._proxy.serving import default_store, run_proxy
    from ..._runtime.store import Store
    from ..._storage.store import backend_of
    from ..._support.workers import InPlace

    target = server.target(command)
    sessions = naming.sessions(over_http=clients.http is not None)
    rules = read_policy(policy)
    sessions.check_source(rules)
    limited = [name for name, tool in rules.tools.items() if tool.limits]
    if limited and store is None:
        # No default can follow a policy that is moved or copied, and a new store has no totals.
        raise InputError(
            f"The policy has limits for {', '.join(limited)}, so their totals need a store.\n"
            "hint: give --store the full path of a SQLite file. The proxy makes the file."
        )
    logs.configure()
    with ExitStack() as stack:
        transport = clients.transport(stack)
        location = default_store(policy) if store is None else store
        opened = stack.enter_context(closing(Store(location)))
        database = backend_of(opened).database()
        database.time()  # A store that cannot be used is then an error now, and not at each call.
        if database.is_sqlite and clients.http is None:
            # There is one client, and SQLite writes one call at a time. Handing each write to a
            # thread would only add about a third to the time of a call.
            database.workers = InPlace()

        async def serve(front: Any) -> None:
            _tell(f"Calls are kept in {database.name}")
            await transport(front)

        mode = "shadow" if shadow else "enforce"
        options = {"store": opened, "mode": mode, "log_values": logs.log_values}
        run_until_stopped(lambda: run_proxy(rules, target, sessions, serve, **options))
    return PASSED


def _tell(line: str) -> None:
    print(line, file=sys.stderr)


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _header(typed: str) -> tuple[str, str]:
    name, _, variable = typed.partition("=")
    if not re.fullmatch(_HEADER_NAME, name):
        raise InputError("--header must be a header's name, =, and an environment variable's name.")
    value = os.environ.get(variable, "").strip()
    if not value:
        raise InputError(
            f"--header {name}= must be followed by the name of a variable that is set."
        )
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"The value for the header {name} must be ASCII text on one line.")
    return name, value
