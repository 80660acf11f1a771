"""Finds the ledger and the mode that a guarded call belongs to, from its context."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from liminate_coverage import Mode

from .._agents.calling import MEMBER
from .._models.errors import InvariantError
from .._models.exchange import Failure
from .ledger import Ledger

T = TypeVar("T")

LEDGERS: ContextVar[Mapping[object, Ledger] | None] = ContextVar("invariant_ledgers", default=None)
"""By tracker."""
DELEGATED = ContextVar("invariant_delegated", default=False)
RETRYING = ContextVar("invariant_retrying", default=False)


@dataclass(slots=True)
class ScopeResult:
    """What `tracker.scope()` gives."""

    unmet: list[Failure] = field(default_factory=list)
    """Once the block has ended, the cumulative lower bounds that were not reached."""


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def ledger_for(tracker: object, surface: str) -> Ledger:
    ledger = (LEDGERS.get() or {}).get(tracker)
    if ledger is None:
        raise InvariantError(
            f"{surface} is guarded, and was called outside any run with coverage=tracker and any "
            "`with tracker.scope():` block. A thread of your own needs contextvars.copy_context()."
        )
    return ledger


def mode_in(ledger: Ledger) -> Mode:
    if ledger.retrying or RETRYING.get():
        return "RETRY"
    return "DELEGATED" if DELEGATED.get() or MEMBER.get() is not None else "DIRECT"
