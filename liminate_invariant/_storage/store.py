"""What users call on a store, but for `resume`."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Generic, Literal, Self, TypeVar, get_args

from liminate_coverage import CoverageReport

from .._coverage.evidence import contract_of
from .._coverage.tracker import CoverageTracker
from .._effects.ledger import Ledger
from .._effects.rules import seconds
from .._models.effects import Outcome, StoredCall
from .._models.errors import OptionError, StoreError
from .._models.labels import RunId, check_run_id, check_tags
from .._models.policy import check_flag
from .._models.result import InvariantResult
from .._support.calls import call
from .address import read_address

if TYPE_CHECKING:
    from .database import Database
    from .entered import EnteredSessions
    from .runs import Fence, Lease

T = TypeVar("T")
Status = Literal["converged", "not converged", "pending", "unfinished", "interrupted"]

_LONGEST = 86_400
"""Seconds. Both databases count a wait in 32 bits of milliseconds."""


class BaseStore:
    """`Store` without `resume`, which needs the runtime above this layer."""

    def __init__(
        self,
        location: str | os.PathLike[str],
        *,
        lease: timedelta | float = 30,
        timeout: timedelta | float = 10,
        create: bool = True,
    ) -> None:
        self._address = read_address(location)
        self._lease = min(seconds("lease", lease), _LONGEST)
        self._timeout = min(seconds("timeout", timeout), _LONGEST)
        self._create = check_flag("create", create)
        self._lock = threading.Lock()
        self._opened: Database | None = None
        self._entered: EnteredSessions | None = None

    def __repr__(self) -> str:
        return f"Store({self._address.name!r})"

    async def result(self, run_id: RunId) -> InvariantResult:
        """A run's latest result. Its `finished` is false if the run is under way, or was cut off.

        Args:
            run_id: The run.

        Raises:
            StoreError: There is no such run, or it was pruned.
        """
        found: InvariantResult | None = await call(self._fetch, name := check_run_id(run_id))
        if found is None:
            raise StoreError(f"The store {self._address.name} has no run {name!r}.", "missing")
        return found

    def runs(
        self,
        *,
        tags: Mapping[str, str] | None = None,
        status: Status | None = None,
        since: datetime | None = None,
    ) -> "Pages[InvariantResult]":
        """The stored results, newest first, for `async for` or `for`. Few are in memory at a time.

        Args:
            tags: Only runs that have all of these.
            status: Only runs that are `"converged"`, `"not converged"`, `"pending"` or
                `"unfinished"`. The `"interrupted"` are the unfinished that no worker holds.
            since: Only runs that began then or later.
        """
        if status not in (None, *get_args(Status)):
            raise OptionError(f"status must be one of: {', '.join(get_args(Status))}.")
        if not isinstance(since, datetime | None):
            raise OptionError(f"since must be a datetime, not {type(since).__name__}.")
        wanted = check_tags(tags)

        def pages() -> Iterator[list[InvariantResult]]:
            from . import runs

            start = since.timestamp() if since else None
            return runs.pages(self._database(), wanted, status and str(status), start)

        return Pages(pages)

    def calls(self, *, outcome: Outcome | None = None) -> "Pages[StoredCall]":
        """The guarded calls that were let through, oldest first, for `async for` or `for`.

        Args:
            outcome: Only calls that `"succeeded"`, `"failed"` or are `"unknown"`.
        """
        if outcome not in (None, "succeeded", "failed", "unknown"):
            raise OptionError("outcome must be one of: succeeded, failed, unknown.")

        def pages() -> Iterator[list[StoredCall]]:
            from . import ledger

            return ledger.pages(self._database(), outcome)

        return Pages(pages)

    async def settle(self, call_id: str, outcome: Literal["succeeded", "failed"]) -> None:
        """Say how a call ended whose outcome is unknown. One that failed stops counting.

        Args:
            call_id: The call's `id`.
            outcome: What you have found out.

        Raises:
            StoreError: There is no such call, or its outcome is known.
        """
        if outcome not in ("succeeded", "failed"):
            raise OptionError(f'outcome must be "succeeded" or "failed", not {outcome!r}.')
        if not (isinstance(call_id, str) and call_id.isprintable()):
            raise OptionError(f"call_id must be a call's id, not {call_id!r:.80}.")
        await call(self._settle, call_id, outcome)

    async def coverage(self, tracker: CoverageTracker) -> CoverageReport:
        """Give a tracker the evidence that stored runs have found for its invariants.

        Args:
            tracker: The tracker.

        Returns:
            Its report.
        """
        if not isinstance(tracker, CoverageTracker):
            raise OptionError(f"tracker must be a CoverageTracker, not {type(tracker).__name__}.")
        await call(self._gather, tracker)
        return tracker.report()

    async def prune(self, older_than: timedelta | float, *, evidence: bool = False) -> int:
        """Delete the results of old runs, but for those that a worker holds. Their ids stay taken.

        Settled calls that are as old go too, unless their session or their run is still there.
        Every limit keeps its total.

        Args:
            older_than: The time since a run was last saved, as a `timedelta` or in seconds.
            evidence: Whether coverage evidence that is as old goes too, failing records included.

        Returns:
            How many runs were pruned.
        """
        age = 0.0 if older_than in (0, timedelta(0)) else seconds("older_than", older_than)
        pruned: int = await call(self._prune, age, check_flag("evidence", evidence))
        return pruned

    def close(self) -> None:
        """Close the idle connections. The store opens new ones if it is used again."""
        if self._entered:
            self._entered.wait()
        if self._opened:
            self._opened.close()

    def _database(self) -> "Database":
        from .database import Database

        with self._lock:
            if self._opened is None:
                self._opened = Database(self._address, self._timeout, create=self._create)
            return self._opened

    def _fetch(self, run_id: str) -> InvariantResult | None:
        from . import runs

        return runs.fetch(self._database(), run_id)

    def _prune(self, age: float, evidence: bool) -> int:
        from . import ledger, runs

        database = self._database()
        cutoff = database.time() - age
        pruned = runs.prune(database, cutoff, evidence=evidence)
        ledger.prune(database, cutoff)
        return pruned

    def _settle(self, call_id: str, outcome: Outcome) -> None:
        from . import ledger

        ledger.settle_by_hand(self._database(), call_id, outcome)

    def _ledger(self, idle: float, run_id: str | None = None) -> Ledger:
        from . import entered, ledger

        database = self._database()
        with self._lock:
            if self._entered is None:
                self._entered = entered.EnteredSessions(database)
        return ledger.StoredLedger(database, self._entered, idle, run_id)

    def _gather(self, tracker: CoverageTracker, contract: str | None = None) -> None:
        """With a contract's digest, the evidence of runs under any other is left out."""
        from . import runs

        known = tracker._obligations
        tracker._store.add(
            record
            for record in runs.evidence_for(self._database(), known.signatures.values())
            if known.counts(record)
            and (contract is None or contract_of(record.witness_id) in (None, contract))
        )

    def _fence(self, run_id: str, cycle: int, attempt: int) -> "Fence":
        from . import runs

        return runs.fence_turn(self._database(), run_id, cycle, attempt)

    def _lease_on(self, result: InvariantResult) -> "Lease":
        from . import runs

        return runs.Lease(self._database(), self._lease, result)


class Pages(Generic[T]):
    """What `Store.runs` and `Store.calls` give. It is read once."""

    # Not an async generator, which would be left unfinished by a reader that stops early.
    def __init__(self, start: Callable[[], Iterator[list[T]]]) -> None:
        self._start = start
        self._pages: Iterator[list[T]] | None = None
        self._page: deque[T] = deque()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        if self._page or self._fill():
            return self._page.popleft()
        raise StopIteration

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        if self._page or await call(self._fill):
            return self._page.popleft()
        raise StopAsyncIteration

    def _fill(self) -> bool:
        self._pages = self._pages or self._start()
        self._page.extend(next(self._pages, ()))
        return bool(self._page)
