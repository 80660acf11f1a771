"""What the calls of one guard share, and the place in which a call is made."""

import inspect
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from .._models.effects import Breach, Call, CallMode
from .._models.errors import InvariantError
from .._models.events import CallDecided
from .._support.masking import MASK, Mask
from .arguments import Arguments
from .fact_tools import FactTools
from .ledger import Ledger, LedgerStore, Tally, Totals, ledgers_of
from .limits import Cap, Limit
from .rules import ToolRule
from .run_calls import RunCalls
from .sessions import FASTAPI_HINT, PLACES, Place, forked, setting

SESSION_TIMEOUT = 3600
APPROVAL_TIMEOUT = 86_400
_LOCK = threading.Lock()

NEEDS_A_STORE = (
    'This guard has a limit with scope="all", which each process would count for itself. Give the '
    'guard or the run a store, as in Guard(store=Store("calls.db")).'
)


class EndedCall(NamedTuple):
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
    """All that a guard knows, which its calls share. `tools.state_of` gives a guard's."""

    ledger: Ledger
    mode: Literal["enforce", "shadow"] = "enforce"
    on_event: Callable[[CallDecided], object] | None = None
    log_values: bool = False
    approval_timeout: float = APPROVAL_TIMEOUT
    session_timeout: float = SESSION_TIMEOUT
    store: LedgerStore | None = None
    mask: Mask | None = None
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
    watchers: tuple[weakref.ref[Callable[[EndedCall], None]], ...] = ()
    stored_ledgers: weakref.WeakKeyDictionary[LedgerStore, Ledger] = field(
        default_factory=weakref.WeakKeyDictionary
    )
    """If the guard has no store, its ledger in each store that a run has brought."""

    rules: dict[str, ToolRule] = field(default_factory=dict)
    parameters: dict[str, list[str] | None] = field(default_factory=dict)
    """The parameter names of each wrapped or attached tool. None for one with `**kwargs`."""
    named: dict[str, frozenset[str] | None] = field(default_factory=dict)
    """The normalized parameter names of each tool with `**kwargs`. None for any other tool."""
    signatures: dict[str, inspect.Signature] = field(default_factory=dict)
    fact_tools: FactTools = field(default_factory=FactTools)
    shared_limits: dict[str, Limit] = field(default_factory=dict)
    """By name, the first limit that had it. All others of that name agree with it."""
    changes: int = 0
    """Counts the declarations, so that `check_declared` reads the rules again only after one."""
    checked_changes: int = 0

    @property
    def wants_a_store(self) -> bool:
        """Whether other processes must see its records, so that it uses a run's store if it can."""
        return self.spans_sessions or self.asks_for_approvals

    def tell(self, ended: EndedCall) -> None:
        for reference in self.watchers:
            watcher = reference()
            if watcher:
                watcher(ended)

    def ledgers(self) -> list[Ledger]:
        with _LOCK:
            return [self.ledger, *self.stored_ledgers.values()]

    def watch(self, watcher: Callable[[EndedCall], None]) -> None:
        """Call `watcher` as each call ends, live or in an audit. It is held only weakly."""
        with _LOCK:
            alive = [reference for reference in self.watchers if reference()]
            self.watchers = (*alive, weakref.ref(watcher))

    def place(self) -> Place | None:
        return (PLACES.get() or {}).get(self)

    def ledger_in(self, store: LedgerStore | None, *, own_session: bool = False) -> Ledger:
        """The ledger to use for a run with this store. Pass None where there is no such store.

        A guard without a store uses the run's if the session was made for the run, or if some limit
        has `scope="all"` or some rule has `approve_if`.
        """
        if self.store is None and store is not None and (own_session or self.wants_a_store):
            with _LOCK:
                if store not in self.stored_ledgers:
                    self.stored_ledgers[store] = ledgers_of(store).ledger(self.session_timeout)
                return self.stored_ledgers[store]
        around = self.place()
        if around and self.wants_a_store:
            return around.ledger
        return self.ledger

    @contextmanager
    def enter(
        self,
        session: str,
        ledger: Ledger | None = None,
        run: RunCalls | None = None,
        *,
        in_run: bool = False,
        own: bool = False,
    ) -> Iterator[None]:
        ledger = ledger or self.ledger_in(None)
        around = self.place() or Place(session, ledger)
        runs = around.runs
        turns = around.agent_turns
        if run:
            runs += (run,)
            turns += (run.turn,)
        place = Place(session, ledger, runs, around.process, in_run or around.in_run, turns)
        places: Any = {**(PLACES.get() or {}), self: place}
        mask = MASK.get()
        if self.mask:
            mask = self.mask.beside(mask)
        with setting(PLACES, places), setting(MASK, mask), ledger.keeping(session, own=own):
            yield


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
    place = guard.place()
    return place.session if place else None
