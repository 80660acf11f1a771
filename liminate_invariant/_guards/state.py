"""What the calls of one guard share, and the place in which a call is made."""

import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .._models.effects import Breach, Call, CallMode
from .._models.errors import InvariantError
from .._models.events import CallDecided
from .arguments import Arguments
from .ledger import Ledger, Tally, Totals
from .limits import Cap
from .rules import ToolRule
from .sessions import FASTAPI_HINT, PLACES, Place, RunCalls, forked

NEEDS_A_STORE = (
    'This guard has a limit with scope="all", which each process would count for itself. Give the '
    'guard or the run a store, as in Guard(store=Store("calls.db")).'
)


class Ended(NamedTuple):
    """A call that was blocked or settled, with all that it was decided on."""

    call: Call
    rule: ToolRule
    facts: Arguments
    caps: list[Cap]
    totals: Totals
    """The totals of the caps' meters before the call, where those are known."""
    breaches: list[Breach]
    mode: CallMode = "DIRECT"
    recorded: bool = False
    """Whether it comes from an audit."""
    run: RunCalls | None = None
    """The innermost run whose agent made it."""


@dataclass(eq=False, slots=True)
class GuardState:
    """What a guard's calls share."""

    ledger: Ledger
    mode: Literal["enforce", "shadow"]
    on_event: Callable[[CallDecided], object] | None
    log_values: bool
    approval_timeout: float
    awaited: dict[str, frozenset[str | None]] = field(default_factory=dict)
    """By tool, the arguments by which an `after` refers to its calls."""
    runs: set[RunCalls] = field(default_factory=set)
    """Those whose agents are at work."""
    fact_names: dict[str, frozenset[str]] = field(default_factory=dict)
    """By tool, the names, normalized, that its facts function has given so far."""
    spans_sessions: bool = False
    """Whether some limit is over all sessions, and so every limit must be counted in a store."""
    asks_for_approvals: bool = False
    """Whether some rule has `approve_if`."""
    entered_by: str = "guard= and any `with guard.session(...):` block"
    """Names the ways to open a session, in the error for a call that is made outside one."""
    tallies: tuple[Tally, ...] = ()
    """One tally for each tool that has limits."""
    watchers: tuple[weakref.ref[Callable[[Ended], None]], ...] = ()

    @property
    def wants_a_store(self) -> bool:
        """Whether other processes must see its records, so that it uses a run's store if it can."""
        return self.spans_sessions or self.asks_for_approvals

    def tell(self, ended: Ended) -> None:
        for reference in self.watchers:
            if watcher := reference():
                watcher(ended)


def place_of(guard: GuardState, tool: str) -> Place:
    place = (PLACES.get() or {}).get(guard)
    if place is not None:
        if place.process != os.getpid() and (place.runs or guard.mode == "enforce"):
            raise forked(tool)
        return place
    if guard.mode == "enforce":
        raise InvariantError(
            f"{tool} is guarded, and was called outside any run with {guard.entered_by}, so it did "
            f"not run. A thread of your own needs contextvars.copy_context(). {FASTAPI_HINT}"
        )
    for run in guard.runs.copy():
        run.doubt(tool)
    return Place(os.urandom(8).hex(), guard.ledger)


def session_of(guard: GuardState) -> str | None:
    """The session that the calling code is in, if any."""
    place = (PLACES.get() or {}).get(guard)
    return place.session if place else None
