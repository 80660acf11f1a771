"""The socket of a command that serves HTTP."""

import socket

from .._models.errors import InputError


def listen(host: str, port: int) -> socket.socket:
    """Bound here and not by uvicorn, so that a taken port is bad input like any other."""
    if not host.strip():  # An unset shell variable must not open every interface.
        raise InputError("--host is empty. Give an address, such as 127.0.0.1.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:  # TypeError: a name that cannot be encoded.
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise InputError(f"cannot listen on {host}, port {port}: {cause}.") from None


def address_of(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    if listener.family == socket.AF_INET6:
        address = f"[{address}]"
    return f"http://{address}:{port}"
