"""Limits how long a user's function may take."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import anyio

from .calls import call


@dataclass(slots=True)
class _Limit:
    scope: anyio.CancelScope
    seconds: float
    message: str


_LIMIT: ContextVar[_Limit | None] = ContextVar("limit", default=None)


async def within(seconds: float | None, who: str, fn: Callable[..., Any], *args: Any) -> Any:
    if seconds is None:
        return await call(fn, *args)
    with anyio.move_on_after(seconds) as scope:
        limit = _Limit(scope, seconds, f"{who} did not finish within {seconds:g} s.")
        token = _LIMIT.set(limit)
        try:
            result = await call(fn, *args)
        finally:
            _LIMIT.reset(token)
    # Also when the function swallowed the cancellation: what it returned may be half done.
    # One that blocked the event loop gave the scope no chance to fire.
    if scope.cancel_called or anyio.current_time() > scope.deadline:
        raise TimeoutError(limit.message)
    return result


def restart_timeout(step: str) -> None:
    """Give the next step of a probe its whole timeout, for a probe whose steps vary in number."""
    limit = _LIMIT.get()
    if limit:
        limit.scope.deadline = anyio.current_time() + limit.seconds
        limit.message = f"{step} did not finish within {limit.seconds:g} s, the probe's `timeout`."
