"""`serve`: the coverage resolver over HTTP."""

import socket
import sys
from typing import Annotated

from ..._models.errors import InputError
from ..._reports.terminal.console import console_for, say
from ..exits import PASSED
from ..options.common import check_range, option


def serve(
    host: Annotated[str, option("--host", "ADDRESS", "The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, option("--port", "N", "The port; 0 picks a free one.")] = 8000,
    max_bytes: Annotated[int, option("--max-bytes", "N", "The largest request body.")] = 64 * 1024,
) -> int:
    """Answer POST /v1/coverage over HTTP until stopped. Needs the `server` extra."""
    check_range("--port", port, 0, 65535)
    check_range("--max-bytes", max_bytes, 1)
    try:
        import uvicorn

        from liminate_coverage.server import create_app
    except ModuleNotFoundError as error:
        raise InputError(
            f"serve needs the `server` extra: {error}.\n"
            'hint: in the project\'s folder, run: pip install ".[server]"'
        ) from None
    config = uvicorn.Config(create_app(max_bytes), ws="none")
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        address = f"[{address}]" if listener.family == socket.AF_INET6 else address
        say(console_for(sys.stderr), f"Listening on http://{address}:{port}")
        uvicorn.Server(config).run([listener])
    return PASSED


def _listen(host: str, port: int) -> socket.socket:
    """Bound here and not by uvicorn, so that a taken port is bad input like any other."""
    if not host.strip():  # An unset shell variable must not open every interface.
        raise InputError("--host is empty. Give an address, such as 127.0.0.1.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:  # TypeError: a name that cannot be encoded.
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise InputError(f"cannot listen on {host}, port {port}: {cause}.") from None
