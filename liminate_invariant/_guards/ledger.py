"""The record of guarded calls: what a guard needs of one.

A ledger knows no rule. It keeps exact running totals, called meters, so that a decision costs the
same however many calls came before. A cap on a sum or a count reads a meter, and so does "has this
customer been authenticated?".
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from fractions import Fraction
from typing import NamedTuple, Protocol, runtime_checkable

from .._core.state import GuardSlot
from .._models.effects import Call
from .._support.workers import Workers
from .approvals import Approvals
from .facts import CallList

ZERO = Fraction(0)
ONE = Fraction(1)


class Meter(NamedTuple):
    """Names a running total, which is the same in every process."""

    key: tuple[str, ...]
    session: str | None = None
    """The session that it belongs to; None if it is over all of them."""
    window: float | None = None
    """Seconds for which an amount counts, from its reservation, on the ledger's clock."""
    lapses: bool = False
    """Whether it is reset when its session expires. True for an `after`, and never for a limit."""


class Respelled(str):
    """A `per` value in a meter's key, without the separators that the call wrote in it."""

    written: str
    """The value with its separators, which is how a store of schema 1 kept it."""


Totals = Mapping[Meter, Fraction]


class LedgerEntry(NamedTuple):
    """A call that asks for a place on the ledger."""

    id: str
    session: str | None
    holds: Totals
    """What counts from the reservation on, unless the call is settled as failed."""
    earns: Totals
    """What counts only once the call is settled as succeeded. These meters have no window."""


class Tally(NamedTuple):
    """How one tool's limits count its calls, so that a store can recount them after a change."""

    tool: str
    id: str
    """A digest of the tool and its limits, without `at_most`. It is the same in any process."""
    holds: Callable[[Call, str], Totals]
    """What a recorded call in a session adds to their meters."""


class SharedTurn(Protocol):
    """One call's claim to be the only one with any of its keys, in any process."""

    patience: float
    """Seconds for which a call should keep trying to take the turn."""

    def take(self) -> bool:
        """Try to take the turn without waiting, and return whether it is now held."""

    def is_held(self) -> bool:
        """Whether a turn that was taken has not been lost since."""

    def leave(self) -> None:
        """Release the turn. This never raises, and may be called more than once."""


class Ledger(Protocol):
    """Any thread may call any method. If one raises before a tool runs, the call is blocked."""

    blocking: bool
    """Whether its methods wait for I/O, so that async callers must use a thread."""
    workers: Workers
    """The threads in which async callers run the blocking methods."""
    approvals: Approvals

    def recount(self, tallies: Sequence[Tally]) -> None:
        """Add to these limits' totals the calls made under other limits. Call before `reserve`."""

    def reserve(
        self,
        entry: LedgerEntry,
        call: Call,
        reads: Sequence[Meter],
        decide: Callable[[Totals], bool],
    ) -> bool:
        """Read the meters and, if `decide` accepts their totals, add the entry, in one step.

        `decide` may be asked again, as when a transaction is retried. Its last answer is returned.
        """

    def settle(self, entry: LedgerEntry, call: Call) -> None:
        """Note how a reserved call ended. It is called at most once for each."""

    def withdraw(self, entry: LedgerEntry, call: Call) -> None:
        """In place of `settle`: take a reserved call off the ledger, as if it had not been made."""

    def restore(self, entry: LedgerEntry, call: Call) -> None:
        """Count a call of a resumed run, with its outcome, that its session does not list."""

    def calls(self, session: str, run_id: str | None = None) -> list[Call]:
        """A new list of the session's reserved calls, and any of the run, oldest first."""

    def history(self, session: str) -> CallList:
        """The session's calls for a facts function, at a cost that does not grow with them.

        Raises:
            InvariantError: A run's own `mask=` hid values that this process does not have.
        """

    def mark(self) -> str | None:
        """A bookmark of this ledger and the present time, for `since`. None if it is not shared."""

    def since(self, mark: str, session: str, part: str | None = None) -> list[Call] | None:
        """The session's later calls, and any with `part` in its id. None for another's mark.

        With `part`, it searches the whole ledger, and so also a session that has expired.
        """

    def knows(self, session: str) -> bool:
        """Whether the session was ever passed to `keeping`, or has had a call.

        For a session that is idle and had no call, the answer may be either.
        """

    def expired(self, session: str) -> bool:
        """Whether the session has ever lost calls by expiring, even if it was used again since."""

    def turn(self, keys: Sequence[tuple[str, ...]]) -> SharedTurn | None:
        """A turn on these keys, not yet taken, or None if the ledger is unshared. No I/O."""

    def keeping(self, session: str, *, own: bool = False) -> AbstractContextManager[None]:
        """The session is not idle in this block. This never waits for I/O.

        A session that is a run's `own` need not keep its totals once it is idle.
        """

    def free(self, session: str) -> None:
        """Free the memory of a session that was made for a run that has ended. It does no I/O."""

    def reopen(self, session: str, calls: Collection[Call]) -> None:
        """A run is resumed that knows of these calls. `restore` follows, for those not listed.

        Raises:
            CheckpointError: The session has had further calls, which can no longer be counted.
        """


class StoredLedgers(Protocol):
    """The inside of a `Store`, as far as this layer knows it."""

    def ledger(self, idle: float) -> Ledger: ...

    def old_effect_calls(self, run_id: str, slot: GuardSlot) -> list[Call]: ...


@runtime_checkable
class LedgerStore(Protocol):
    """A `Store`, as far as this layer knows it."""

    @property
    def _backend(self) -> StoredLedgers: ...


def ledgers_of(store: LedgerStore) -> StoredLedgers:
    return store._backend  # noqa: SLF001
