"""What users call on a store, but for `resume`."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Annotated, Generic, Literal, Self, TypeVar, get_args

from pydantic import Field, SkipValidation

from liminate_coverage import CoverageReport

from .._contract import ContractSource, as_contract, bind
from .._coverage.tracker import CoverageTracker, tracker_state
from .._models.effects import StoredCall
from .._models.errors import OptionError
from .._models.labels import RunId, check_run_id, check_tags
from .._models.result import InvariantResult
from .._models.store_errors import StoreError
from .._models.validation import Duration, Flag, Text, Wanted, checked, in_seconds, validated, where
from .._support.clock import utc_today
from .._support.workers import Workers
from .address import read_address
from .backend import StoreBackend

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
        self._backend = StoreBackend(
            read_address(location),
            lease=min(in_seconds(lease), _LONGEST),
            timeout=min(in_seconds(timeout), _LONGEST),
            create=create,
        )

    def __repr__(self) -> str:
        return f"Store({self._backend.address.name!r})"

    async def result(self, run_id: RunId) -> InvariantResult:
        """A run's latest result. Its `finished` is false if the run is under way, or was cut off.

        Args:
            run_id: The run.

        Raises:
            StoreError: There is no such run, or it was pruned.
        """
        name = check_run_id(run_id)
        found = await self._backend.workers.run(self._backend.fetch, name)
        if found is None:
            raise StoreError(
                f"The store {self._backend.address.name} has no run {name!r}.", "missing"
            )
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
            return runs.pages(self._backend.database(), wanted, status and str(status), start)

        return Pages(pages, self._backend.workers)

    @validated
    def calls(self, *, outcome: _Outcome | None = None) -> "Pages[StoredCall]":
        """The guarded calls that were let through, oldest first, for `async for` or `for`.

        Args:
            outcome: Only calls that `"succeeded"`, `"failed"` or are `"unknown"`.
        """

        def pages() -> Iterator[list[StoredCall]]:
            from . import ledger

            return ledger.pages(self._backend.database(), outcome)

        return Pages(pages, self._backend.workers)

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
        await self._backend.workers.run(self._backend.settle, call_id, outcome)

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
        doubts = await self._backend.workers.run(self._backend.gather, tracker)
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
        return await self._backend.workers.run(
            self._backend.prune, in_seconds(older_than), evidence
        )

    def close(self) -> None:
        """Close the idle connections. The store opens new ones if it is used again."""
        self._backend.close()


def backend_of(store: BaseStore) -> StoreBackend:
    return store._backend  # noqa: SLF001


def workers_of(store: BaseStore) -> Workers:
    """The threads in which async code waits for the store."""
    return backend_of(store).workers


class Pages(Generic[T]):
    """What `Store.runs` and `Store.calls` give. It is read once."""

    # It is not an async generator, which a reader that stops early would leave unfinished.
    def __init__(self, start: Callable[[], Iterator[list[T]]], workers: Workers) -> None:
        self._start = start
        self._workers = workers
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
