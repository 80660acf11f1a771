"""What users call on a store, but for `resume`."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Generic, Literal, Self, TypeVar, get_args

from pydantic import Field, SkipValidation

from liminate_coverage import CoverageReport

from .._contract import ContractSource, as_contract, bind
from .._core.state import GuardSlot
from .._coverage.evidence import contract_of
from .._coverage.tracker import CoverageTracker, tracker_state
from .._guards.ledger import Ledger
from .._models.effects import Call, Outcome, StoredCall
from .._models.errors import OptionError
from .._models.labels import RunId, check_run_id, check_tags
from .._models.result import InvariantResult
from .._models.store_errors import StoreError
from .._models.validation import Duration, Flag, Text, Wanted, checked, in_seconds, validated, where
from .._support.clock import utc_today
from .._support.workers import Workers
from .address import read_address

if TYPE_CHECKING:
    from .database import Database
    from .entered import EnteredSessions
    from .leases import Lease, Renewer

T = TypeVar("T")
Status = Literal["converged", "not converged", "pending", "unfinished", "interrupted"]

_LONGEST = 86_400
"""Seconds. Both databases count a wait in 32 bits of milliseconds."""

_Status = Annotated[Status, Wanted(f"one of: {', '.join(get_args(Status))}")]
_Moment = Annotated[datetime, Field(strict=True), Wanted("a datetime")]
_Settled = Annotated[Literal["succeeded", "failed"], Wanted('"succeeded" or "failed"')]
_Outcome = Annotated[
    Literal["succeeded", "failed", "unknown"], Wanted("one of: succeeded, failed, unknown")
]
_CallId = Annotated[Text, where(str.isprintable), Wanted("a call's id")]
_Tracker = Annotated[CoverageTracker, Wanted("a CoverageTracker")]


class BaseStore:
    """`Store` without `resume`, which needs the runtime above this layer."""

    @validated
    def __init__(
        self,
        location: SkipValidation[str | os.PathLike[str]],
        *,
        lease: Duration = 30,
        timeout: Duration = 10,
        create: Flag = True,
    ) -> None:
        self._address = read_address(location)
        self._lease = min(in_seconds(lease), _LONGEST)
        self._timeout = min(in_seconds(timeout), _LONGEST)
        self._create = create
        self._lock = threading.Lock()
        self._opened: Database | None = None
        self._entered: EnteredSessions | None = None
        self._workers = Workers()
        self._renewer: Renewer | None = None

    def __repr__(self) -> str:
        return f"Store({self._address.name!r})"

    async def result(self, run_id: RunId) -> InvariantResult:
        """A run's latest result. Its `finished` is false if the run is under way, or was cut off.

        Args:
            run_id: The run.

        Raises:
            StoreError: There is no such run, or it was pruned.
        """
        name = check_run_id(run_id)
        found = await self._workers.run(self._fetch, name)
        if found is None:
            raise StoreError(f"The store {self._address.name} has no run {name!r}.", "missing")
        return found

    @validated
    def runs(
        self,
        *,
        tags: SkipValidation[Mapping[str, str] | None] = None,
        status: _Status | None = None,
        since: _Moment | None = None,
    ) -> "Pages[InvariantResult]":
        """The stored results, newest first, for `async for` or `for`. Few are in memory at a time.

        Args:
            tags: Only runs that have all of these.
            status: Only runs that are `"converged"`, `"not converged"`, `"pending"` or
                `"unfinished"`. The `"interrupted"` are the unfinished that no worker holds.
            since: Only runs that began then or later.
        """
        wanted = check_tags(tags)

        def pages() -> Iterator[list[InvariantResult]]:
            from . import runs

            start = since.timestamp() if since else None
            return runs.pages(self._database(), wanted, status and str(status), start)

        return Pages(pages, self._workers)

    @validated
    def calls(self, *, outcome: _Outcome | None = None) -> "Pages[StoredCall]":
        """The guarded calls that were let through, oldest first, for `async for` or `for`.

        Args:
            outcome: Only calls that `"succeeded"`, `"failed"` or are `"unknown"`.
        """

        def pages() -> Iterator[list[StoredCall]]:
            from . import ledger

            return ledger.pages(self._database(), outcome)

        return Pages(pages, self._workers)

    async def settle(self, call_id: str, outcome: Literal["succeeded", "failed"]) -> None:
        """Say how a call ended whose outcome is unknown. One that failed stops counting.

        Args:
            call_id: The call's `id`.
            outcome: What you have found out.

        Raises:
            StoreError: There is no such call, or its outcome is known.
        """
        outcome = checked(_Settled, outcome, "outcome")
        call_id = checked(_CallId, call_id, "call_id")
        await self._workers.run(self._settle, call_id, outcome)

    async def coverage(
        self, tracker: CoverageTracker, *, contract: ContractSource | None = None
    ) -> CoverageReport:
        """Give a tracker the evidence that stored runs have found for its invariants.

        Args:
            tracker: The tracker.
            contract: Today's contract. Evidence from any other text is stale. Without it, the
                tracker's own text counts, or else the only text in the store.

        Returns:
            Its report.

        Raises:
            OptionError: The evidence comes from several texts, and nothing shows which is today's.
        """
        checked(_Tracker, tracker, "tracker")
        if contract is not None:
            tracker_state(tracker).meet(bind(as_contract(contract), (), utc_today()))
        doubts = await self._workers.run(self._gather, tracker)
        if doubts:
            hint = "Pass today's contract as contract=, or first call tracker.watch(guard)."
            raise OptionError(" ".join([*doubts, hint]))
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
        if older_than not in (0, timedelta(0)):
            checked(Duration, older_than, "older_than")
        checked(Flag, evidence, "evidence")
        return await self._workers.run(self._prune, in_seconds(older_than), evidence)

    def close(self) -> None:
        """Close the idle connections. The store opens new ones if it is used again."""
        if self._entered:
            self._entered.wait()
        if self._opened:
            self._opened.close()

    def _files(self) -> list[Path]:
        """The file of a SQLite store. A store on a server has none."""
        return [Path(self._address.name)] if self._address.url is None else []

    def _database(self) -> "Database":
        from .database import Database

        with self._lock:
            if self._opened is None:
                self._opened = Database(
                    self._address, self._timeout, self._workers, create=self._create
                )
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

    def _ledger(self, idle: float) -> Ledger:
        from . import entered, ledger

        database = self._database()
        with self._lock:
            if self._entered is None:
                self._entered = entered.EnteredSessions(database)
        return ledger.StoredLedger(database, self._entered, idle)

    def _old_effect_calls(self, run_id: str, slot: GuardSlot) -> list[Call]:
        from . import old_effects

        return old_effects.later_calls(self._database(), run_id, slot)

    def _gather(self, tracker: CoverageTracker, contract: str | None = None) -> list[str]:
        """With a contract's digest, the evidence of runs under any other is left out.

        Returns the tracker's doubts about which text of the rules is today's.
        """
        from . import runs

        known = tracker_state(tracker).obligations
        records = [
            record
            for record in runs.evidence_for(self._database(), known.signatures.values())
            if known.counts(record)
            and (contract is None or contract_of(record.witness_id) in (None, contract))
        ]
        return tracker_state(tracker).merge(records)

    def _lease_on(self, result: InvariantResult) -> "Lease":
        from .leases import Lease, Renewer

        database = self._database()
        with self._lock:
            # A forked child must not keep its parent's leases alive.
            if self._renewer is None or self._renewer.process != os.getpid():
                self._renewer = Renewer(database, self._lease)
            return Lease(self._renewer, result)


def database_of(store: BaseStore) -> "Database":
    """For the rest of this package. Users of a store never see it."""
    return store._database()


def runs_named(
    store: BaseStore, run_ids: list[str]
) -> dict[str, tuple[InvariantResult | None, bool]]:
    """As `runs.named`. It waits for I/O."""
    from . import runs

    return runs.named(store._database(), run_ids)


def workers_of(store: BaseStore) -> Workers:
    """The threads in which async code waits for the store."""
    return store._workers


class Pages(Generic[T]):
    """What `Store.runs` and `Store.calls` give. It is read once."""

    # Not an async generator, which would be left unfinished by a reader that stops early.
    def __init__(self, start: Callable[[], Iterator[list[T]]], workers: Workers) -> None:
        self._start, self._workers = start, workers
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
        has_more = bool(self._page) or await self._workers.run(self._fill)
        if has_more:
            return self._page.popleft()
        raise StopAsyncIteration

    def _fill(self) -> bool:
        self._pages = self._pages or self._start()
        self._page.extend(next(self._pages, ()))
        return bool(self._page)
