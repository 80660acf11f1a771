"""The public `Guard`: the sessions, ledgers and approvals in which its tools are called."""

import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Annotated, Any, Literal

from .._models.approvals import Approval
from .._models.effects import Call
from .._models.errors import CheckpointError
from .._models.events import CallDecided
from .._models.masks import MaskItems, make_mask
from .._models.validation import (
    Duration,
    Flag,
    ReadAs,
    Text,
    Wanted,
    checked,
    in_seconds,
    validated,
    where,
)
from .._models.values import is_masked
from .._support.masking import MASK, Mask
from .deciding import decide, undecided
from .declaring import SyncFunction
from .ledger import Ledger, LedgerStore
from .memory import MemoryLedger
from .rules import earnings
from .sessions import PLACES, Place, RunCalls, refuse_passing_context, setting
from .state import Ended, GuardState
from .tools import GuardedTools

_LOCK = threading.Lock()

_Mode = Annotated[Literal["enforce", "shadow"], Wanted('"enforce" or "shadow"')]
_Store = Annotated[LedgerStore, Wanted('a Store, such as Store("runs.db")', secret=True)]
_Listener = Annotated[Callable[[CallDecided], object], ReadAs(SyncFunction)]
_SessionName = Annotated[Text, where(len), Wanted("some text")]


class Guard(GuardedTools):
    """Checks each call of a tool before it runs. Any number of runs and threads may share it.

    Args:
        mode: `"enforce"` blocks a call that breaks a rule. `"shadow"` reports it and lets it run.
        store: A `Store`, whose processes then share limits and sessions. Without one, they are
            kept in this guard's memory, or in the store of a run that needs one.
        session_timeout: How long an idle session's calls are remembered, as a `timedelta` or in
            seconds. A named session's limits keep their totals after that.
        on_event: A sync function that gets each decision, as an `events.CallDecided`.
        log_values: Whether log lines hold the reasons, which quote arguments and facts.
        mask: Secrets to keep out of the store, as for `run`. It also covers calls outside any run.
        approval_timeout: How long after its request an approval can be given and used, as a
            `timedelta` or in seconds.

    Raises:
        OptionError: An argument makes no sense.
    """

    @validated
    def __init__(
        self,
        *,
        mode: _Mode = "enforce",
        store: _Store | None = None,
        session_timeout: Duration = 3600,
        on_event: _Listener | None = None,
        log_values: Flag = False,
        mask: MaskItems | None = None,
        approval_timeout: Duration = 86_400,
    ) -> None:
        idle = in_seconds(session_timeout)
        ledger = MemoryLedger(idle) if store is None else store._ledger(idle)
        self._set_up(GuardState(ledger, mode, on_event, log_values, in_seconds(approval_timeout)))
        self._store = store
        self._mask: Mask | None = make_mask(mask) if mask else None
        self._idle = idle
        self._stored: weakref.WeakKeyDictionary[LedgerStore, Ledger] = weakref.WeakKeyDictionary()
        """If the guard has no store, its ledger in each store that a run has brought."""

    @staticmethod
    def from_file(
        path: str | os.PathLike[str],
        *,
        call_tool: Callable[[str, dict[str, Any]], Any] | None = None,
        **options: Any,
    ) -> "Guard":
        """A guard with the rules of a policy file.

        Args:
            path: The TOML file.
            call_tool: A function, sync or async, that gives the result of a fact's tool for its
                name and arguments. Default: call the function that the guard has wrapped under
                that name.
            **options: As for `Guard`. They take the place of the file's.

        Raises:
            ContractError: The file or a rule in it cannot be read.
            OptionError: A key is unknown, or its value makes no sense.
        """
        from .policy import guard_of, read_policy  # Which imports this module.

        return guard_of(read_policy(path), call_tool, **options)

    @property
    def mode(self) -> Literal["enforce", "shadow"]:
        """Whether a call that breaks a rule is blocked, or only reported."""
        return self._state.mode

    @staticmethod
    def of(function: object) -> "tuple[Guard, str] | None":
        """For an adapter: the guard whose `tool` has wrapped a function, and the tool's name.

        Args:
            function: Any function or method.
        """
        return getattr(function, "_guarded_as", None)

    def session(self, name: str) -> AbstractContextManager[None]:
        """Make the guarded calls in a `with` block, and runs that name no other, part of a session.

        Args:
            name: The session, such as a conversation's id. It goes on where it left off.

        Raises:
            OptionError: The name is not text, or `after` names a tool that the guard does not have.
        """
        self._check()
        refuse_passing_context()
        return self._enter(check_session(name))

    def has_session(self, name: str) -> bool:
        """Whether a session was ever entered, by this guard or on its store. It may wait for I/O.

        Args:
            name: The session. Asking does not make it known.

        Returns:
            True also if it made no call. A session that has expired may count either way.

        Raises:
            OptionError: The name is not text.
            StoreError: The store cannot be read.
        """
        return self._ledger_in(None).knows(check_session(name))

    async def approve(self, id: str, *, by: str, note: str | None = None) -> Approval:
        """Let the session's next call with these very arguments run, once. It runs nothing itself.

        Args:
            id: The id of an `Approval`, or of an `ApprovalNeeded`.
            by: Who approves.
            note: Anything that the agent is to be told.

        Raises:
            ApprovalError: The approval is unknown, has expired, or has been used or denied.
        """
        return await decide(self._ledgers(), id, "approved", by, note)

    async def deny(self, id: str, *, by: str, note: str | None = None) -> Approval:
        """Block the session's calls with these very arguments, until the request expires.

        Args:
            id: As for `approve`. An approval that has not been used can still be denied.
            by: Who denies.
            note: The reason, which the agent is told.

        Raises:
            ApprovalError: The approval is unknown, has expired or has been used.
        """
        return await decide(self._ledgers(), id, "denied", by, note)

    async def waiting(self, session: str | None = None) -> list[Approval]:
        """The calls that wait for a person's decision, oldest first.

        Args:
            session: Only those of this session.
        """
        return await undecided(self._ledgers(), None if session is None else check_session(session))

    def _ledgers(self) -> list[Ledger]:
        with _LOCK:
            return [self._state.ledger, *self._stored.values()]

    def _watch(self, watcher: Callable[[Ended], None]) -> None:
        """Call `watcher` as each call ends, live or in an audit. It is held only weakly."""
        with _LOCK:
            alive = [reference for reference in self._state.watchers if reference()]
            self._state.watchers = (*alive, weakref.ref(watcher))

    def _place(self) -> Place | None:
        return (PLACES.get() or {}).get(self._state)

    def _ledger_in(self, store: LedgerStore | None, *, own_session: bool = False) -> Ledger:
        """The ledger to use for a run with this store. Pass None where there is no such store.

        A guard without a store uses the run's if the session was made for the run, or if some limit
        has `scope="all"` or some rule has `approve_if`.
        """
        state = self._state
        if self._store is None and store is not None and (own_session or state.wants_a_store):
            with _LOCK:
                if store not in self._stored:
                    self._stored[store] = store._ledger(self._idle)
                return self._stored[store]
        around = self._place()
        return around.ledger if around and state.wants_a_store else state.ledger

    @contextmanager
    def _enter(
        self,
        session: str,
        ledger: Ledger | None = None,
        run: RunCalls | None = None,
        *,
        in_run: bool = False,
        own: bool = False,
    ) -> Iterator[None]:
        ledger = ledger or self._ledger_in(None)
        around = self._place() or Place(session, ledger)
        runs = around.runs + ((run,) if run else ())
        turns = around.agent_turns + ((run.turn,) if run else ())
        place = Place(session, ledger, runs, around.process, in_run or around.in_run, turns)
        places: Any = {**(PLACES.get() or {}), self._state: place}
        mask = self._mask.beside(MASK.get()) if self._mask else MASK.get()
        with setting(PLACES, places), setting(MASK, mask), ledger.keeping(session, own=own):
            yield

    def _restore(
        self, ledger: Ledger, session: str, run_id: str, calls: Iterable[Call]
    ) -> list[Call]:
        """Put a stored run's calls on the ledger, if it lacks them. Gives the ledger's calls."""
        calls = [call for call in calls if call.outcome != "blocked"]
        ledger.reopen(session, calls)
        known = {call.id for call in ledger.calls(session)}
        for call in {c.id: c for c in (*calls, *ledger.calls(session, run_id))}.values():
            rule = self._rules.get(call.tool)
            if rule and call.id not in known:
                awaited = self._state.awaited.get(call.tool, ())
                earns = earnings(call.tool, awaited, call.arguments, session)
                weighed = rule.weigh(call, call.arguments, {}, session)
                if len(weighed.caps) < len(rule.limits) and is_masked(call.arguments):
                    raise CheckpointError(
                        f"A call of {call.tool} was stored with a masked argument, so its limits "
                        "cannot count it again. Give the guard a store, which keeps the totals."
                    )
                ledger.restore(weighed.entry(call, session, earns), call)
        return ledger.calls(session, run_id)


AGuard = Annotated[Guard, Wanted("a Guard", secret=True)]


def check_session(name: object) -> str:
    session: str = checked(_SessionName, name, "A session's name")
    return session
