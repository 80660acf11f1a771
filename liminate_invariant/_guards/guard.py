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
from .ledger import Ledger, LedgerStore, ledgers_of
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

    When a later cycle of a run repeats a call, these rules apply:

    - If the call was made twice before, the first two repeats get those results in order, and a
      third runs. A repeat is not counted again. A call that failed may be made again.
    - A call that differs only in a secret argument is a repeat if a guarded tool returned that
      secret, as a log-in returns a token. Otherwise it is blocked.
    - A call may have been undone by any later call that shares a value with its arguments or its
      result, or if either has no values. After `book` and `cancel`, a cycle that repeats only
      `book` gets the recorded result, but does not converge. One that repeats `cancel` and then
      `book` is blocked from booking.
    - A lookup or a `repeatable` call is not suspected of undoing if the agent also made it
      beforehand, unless its name says so. Give a rule or `failed_if` to any tool that can undo a
      call.

    In a contract's `NAME-calls`, these rules apply:

    - The list covers the run, or for `verify` the session. `verify` fails on a session whose calls
      were ever dropped. Calls that a probe or a check makes are guarded, but are not listed.
    - A call counts as undone by a later one that names the same thing, if the tools' names are
      opposites, as `create_user` and `delete_user` are.
    - A successful call mends a blocked one if it differs only in arguments that the contract or a
      limit's `total` reads, and that `per`, `after` and the facts function do not read.
    - A call that is made in the run's session but outside any run, while the agent is at work, may
      be the agent's. The run records its outcome as `unknown`.

    A session's calls of one tool take turns if it has facts or limits. Calls on one thing, such as
    an order, also take turns across tools and sessions, if each tool's facts function or `per`
    reads the argument that names it. A call stops waiting after 30 seconds, or after the store's
    `timeout` if it waits for another process. It is then blocked if it has facts.

    Args:
        mode: `"enforce"` blocks a call that breaks a rule. `"shadow"` reports it and lets it run.
            In shadow mode, repeats run too, and a call needs no session.
        store: A `Store`, whose processes then share limits and sessions. Without one, they are kept
            in this guard's memory, or in the store of a run that needs one. A run needs one if it
            is in no named session, or if the guard has `approve_if` or a limit over all sessions.
            In memory, the calls of a run without a named session are dropped when it ends. For the
            last 10,000 such runs, the guard then refuses a checkpoint that lacks some of them.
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
        ledger: Ledger
        if store is None:
            ledger = MemoryLedger(idle)
        else:
            ledger = ledgers_of(store).ledger(idle)
        own_mask = make_mask(mask) if mask else None
        self._state = GuardState(
            ledger,
            mode,
            on_event,
            log_values,
            approval_timeout=in_seconds(approval_timeout),
            session_timeout=idle,
            store=store,
            mask=own_mask,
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
                name and arguments. Default: call the function that the guard has wrapped under that
                name. An MCP client's `call_tool` fits as it is. Give one also if the tool is
                defined anew for each request, or needs a framework's context.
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

        A call is refused if it comes from a forked child, or from a thread or a task that outlives
        the agent's turn.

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
        if session is not None:
            session = check_session(session)
        return await undecided(self._state.ledgers(), session)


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
