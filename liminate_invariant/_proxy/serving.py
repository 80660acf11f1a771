"""Starts the proxy, and serves until its client leaves or it is stopped."""

import logging
import os
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import anyio
import platformdirs
from mcp.server.lowlevel.server import Server
from mcp.shared.exceptions import MCPError

from .._guards.policy import Policy
from .._models.checks import Hidden
from .._models.errors import InputError, InvariantError
from .._support.digests import short_digest
from .calls import Calls
from .front import Front
from .sessions import Sessions
from .targets import Target, mask_for
from .upstream import Upstream


def default_store(policy: Path) -> Path:
    """A file in the user's data folder. The same policy file gets the same one from any folder."""
    folder = Path(platformdirs.user_data_dir("liminate-invariant")) / "proxy"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make {folder}: {error.strerror}. Give --store.") from None
    # Links are not followed: one that is moved to each new release must not begin new totals.
    whole = Path(os.path.abspath(policy))
    return folder / f"{whole.stem}-{short_digest(str(whole))}.db"


async def run_proxy(
    policy: Policy,
    target: Target,
    sessions: Sessions,
    serve: Callable[[Server[Any]], Awaitable[None]],
    **options: Any,
) -> None:
    """`options` are those of `Guard`."""
    secrets = target.secrets()
    mask = mask_for(target)
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Masking(mask))
    logging.getLogger().addHandler(handler)
    try:
        async with anyio.create_task_group() as tasks:
            upstream = Upstream(target, tasks)
            calls = Calls(upstream, policy, sessions, mask=list(map(Hidden, secrets)), **options)
            sessions.check_argument(policy, await calls.catalogue.start())
            await serve(Front(upstream, await upstream.client(), calls, mask))
            tasks.cancel_scope.cancel()
    except* MCPError as errors:
        said = mask(str(errors.exceptions[0]))
        raise InputError(f"The server {target.name} did not list its tools: {said}") from None
    except* InvariantError as errors:
        raise errors.exceptions[0] from None
    finally:
        logging.getLogger().removeHandler(handler)


class _Masking(logging.Formatter):
    """The libraries' warnings and tracebacks may quote the server's URL."""

    def __init__(self, mask: Callable[[str], str]) -> None:
        super().__init__()
        self._mask = mask

    def format(self, record: logging.LogRecord) -> str:
        return self._mask(super().format(record))
