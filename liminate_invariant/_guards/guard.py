"""The public `Guard`: the sessions, ledgers and approvals in which its tools are called."""

import gc
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Annotated, Any, Literal

from .._models.approvals import Approval
from .._models.events import CallDecided
from .._models.masks import MaskItems, make_mask
from .._models.validation import (
    Duration,
    Flag,
    Function,
    ReadAs,
    Text,
    Wanted,
    checked,
    in_seconds,
    validated,
    where,
)
from .deciding import decide, undecided
from .declared import check_declared
from .declaring import SyncFunction
from .ledger import LedgerStore
from .memory import MemoryLedger
from .sessions import refuse_passing_context
from .state import APPROVAL_TIMEOUT, SESSION_TIMEOUT, GuardState
from .tools import GuardedTools, state_of

if TYPE_CHECKING:
    from .policy import CallTool, Policy

_LOCK = threading.Lock()
_MADE: "weakref.WeakKeyDictionary[Guard, Policy]" = weakref.WeakKeyDictionary()
"""Each guard's policy, so that a command which names the file finds the agent's own guard."""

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
        session_timeout: Duration = SESSION_TIMEOUT,
        on_event: _Listener | None = None,
        log_values: Flag = False,
        mask: MaskItems | None = None,
        approval_timeout: Duration = APPROVAL_TIMEOUT,
    ) -> None:
        idle = in_seconds(session_timeout)
        ledger = MemoryLedger(idle) if store is None else store._ledger(idle)
        self._state = GuardState(
            ledger,
            mode,
            on_event,
            log_values,
            approval_timeout=in_seconds(approval_timeout),
            session_timeout=idle,
            store=store,
            mask=make_mask(mask) if mask else None,
        )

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
        from .policy import read_policy  # Most guards have no file, and start faster without it.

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
        return getattr(function, "invariant_guarded_as", None)

    def session(self, name: str) -> AbstractContextManager[None]:
        """Make the guarded calls in a `with` block, and runs that name no other, part of a session.

        Args:
            name: The session, such as a conversation's id. It goes on where it left off.

        Raises:
            OptionError: The name is not text, or `after` names a tool that the guard does not have.
        """
        check_declared(self._state)
        refuse_passing_context()
        return self._state.enter(check_session(name))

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
        return self._state.ledger_in(None).knows(check_session(name))

    async def approve(self, id: str, *, by: str, note: str | None = None) -> Approval:
        """Let the session's next call with these very arguments run, once. It runs nothing itself.

        Args:
            id: The id of an `Approval`, or of an `ApprovalNeeded`.
            by: Who approves.
            note: Anything that the agent is to be told.

        Raises:
            ApprovalError: The approval is unknown, has expired, or has been used or denied.
        """
        return await decide(self._state.ledgers(), id, "approved", by, note)

    async def deny(self, id: str, *, by: str, note: str | None = None) -> Approval:
        """Block the session's calls with these very arguments, until the request expires.

        Args:
            id: As for `approve`. An approval that has not been used can still be denied.
            by: Who denies.
            note: The reason, which the agent is told.

        Raises:
            ApprovalError: The approval is unknown, has expired or has been used.
        """
        return await decide(self._state.ledgers(), id, "denied", by, note)

    async def waiting(self, session: str | None = None) -> list[Approval]:
        """The calls that wait for a person's decision, oldest first.

        Args:
            session: Only those of this session.
        """
        return await undecided(
            self._state.ledgers(), None if session is None else check_session(session)
        )


AGuard = Annotated[Guard, Wanted("a Guard", secret=True)]


def guard_of(policy: "Policy", call_tool: "CallTool | None" = None, **options: Any) -> Guard:
    """A new guard with the policy's rules. An option of `Guard` takes the place of the file's."""
    if call_tool is not None:
        checked(Function, call_tool, "call_tool")
    timeouts = policy.table.model_dump(
        include={"session_timeout", "approval_timeout"}, exclude_none=True
    )
    guard = Guard(**(timeouts | options))
    policy.declare(state_of(guard), call_tool)
    with _LOCK:
        _MADE[guard] = policy
    return guard


def guards_made_of(policy: "Policy") -> list[Guard]:
    """The guards in this process that were made of this file, as it now stands."""
    gc.collect()  # A guard that has been dropped is still held by its own wrappers.
    with _LOCK:
        made = list(_MADE.items())
    wanted = (policy.real_path, policy.table)
    return [guard for guard, other in made if (other.real_path, other.table) == wanted]


def check_session(name: object) -> str:
    session: str = checked(_SessionName, name, "A session's name")
    return session
