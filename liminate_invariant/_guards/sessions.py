"""Which session and which run a guarded call belongs to."""

import inspect
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from .._agents.calling import MEMBER
from .._models.effects import CallMode
from .._models.errors import InvariantError
from .ledger import Ledger
from .run_calls import RunCalls

T = TypeVar("T")

PROBE_PREFIX = "probe-"
"""Begins the id of a call that a probe or a check makes, and which is therefore no agent's."""

FASTAPI_HINT = "A FastAPI dependency that opens a session must be an `async def`."

_OTHER_CONTEXT = (
    "This `with` block began and ended in different contexts, so the code between was not in it. "
    + FASTAPI_HINT
)
_PASSING_CONTEXT = (
    "This session would be open only in a worker thread, and not where the tools are called. "
    + FASTAPI_HINT
)


@dataclass(frozen=True, slots=True)
class Place:
    """Where a guard's calls are being made."""

    session: str
    ledger: Ledger
    """The guard's own or, for a guard without a store, perhaps that of the run's store."""
    runs: tuple[RunCalls, ...] = ()
    """The runs whose agents are making them, innermost last."""
    process: int = field(default_factory=os.getpid)
    in_run: bool = False
    """Whether the calls are made inside a run, by its agent or by a probe or a check."""
    agent_turns: tuple[int, ...] = ()
    """For each of `runs`, the number of the agent's turn in which this place was entered."""


PLACES: ContextVar[Mapping[object, Place] | None] = ContextVar("invariant_places", default=None)
"""By guard."""
DELEGATED = ContextVar("invariant_delegated", default=False)
RETRYING = ContextVar("invariant_retrying", default=False)


def call_mode(*, retrying: bool) -> CallMode:
    if retrying or RETRYING.get():
        return "RETRY"
    if DELEGATED.get() or MEMBER.get() is not None:
        return "DELEGATED"
    return "DIRECT"


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        try:
            variable.reset(token)
        except ValueError:
            raise InvariantError(_OTHER_CONTEXT) from None


def refuse_passing_context() -> None:
    """Refuse a `with` block that a worker thread only enters, and whose context then ends.

    FastAPI does so with a sync dependency. The block's end would show it only after the response.
    """
    # The callers are `Guard.session`, the user's generator, and whatever drives that generator.
    frame = inspect.currentframe()
    for _ in range(3):
        if frame:
            frame = frame.f_back
    if frame is None or frame.f_back is None or frame.f_code.co_name != "__enter__":
        return
    if frame.f_back.f_globals.get("__name__", "").startswith("anyio."):
        raise InvariantError(_PASSING_CONTEXT)


def forked(tool: str) -> InvariantError:
    return InvariantError(
        f"{tool} was called in a forked process, which has only a copy of the ledger, so it did "
        "not run. Call it in the process of its run, scope or session."
    )
