"""On a worker: joins one activity to its run's tracker and guard."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .._core.messages import Called, Effects, GuardNews
from .._core.state import GuardSlot
from .._coverage.calls import CallRecorder
from .._guards.attempts import catch_up_async
from .._guards.effect import using_ledger
from .._guards.runs import RunGuard
from .._models.effects import LedgerState
from .._runtime.describing import PreparedRun
from .._storage.store import BaseStore
from .._support.calls import call
from ._wire import CallNews


def guard_of(run: PreparedRun, run_id: str, slot: GuardSlot | None) -> RunGuard | None:
    guard = run.options.get("guard")
    if guard is None or slot is None:
        return None
    log_values = run.options.get("log_values", False)
    return RunGuard(
        guard,
        run_id,
        slot,
        run.rules,
        run.options.get("store"),
        log_values=log_values,
        listening=False,
    )


class GuardedCalls:
    """One activity's guarded calls. It starts from the workflow's record, and reports additions."""

    def __init__(
        self,
        run: PreparedRun,
        run_id: str,
        cycle: int,
        slot: GuardSlot | None,
        effects: LedgerState,
    ) -> None:
        self._run_id, self._cycle = run_id, cycle
        self._guard = guard_of(run, run_id, slot)
        self._tracker = run.options.get("coverage")
        self._recorder = None
        if self._tracker:
            # The worker's tracker keeps nothing: evidence goes back with the result.
            self._recorder = CallRecorder(self._tracker._obligations, effects, lambda _: None)
            self._recorder.enter_cycle(run_id, cycle)

    async def catch_up(self, store: BaseStore | None) -> None:
        """With a store, the calls of attempts that were lost count too."""
        if self._recorder and store:
            await call(self._recorder.share, store, self._run_id)
        if self._guard:
            await call(self._guard.restore, self._cycle)
            await self._guard.watch()

    @contextmanager
    def asking(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._tracker and self._recorder:
                stack.enter_context(using_ledger(self._tracker, self._recorder.ledger))
            if self._guard:
                stack.enter_context(self._guard.asking(self._cycle))
            yield

    async def news(self) -> CallNews:
        for_core: list[Effects | Called | GuardNews] = []
        guarded: list[str] = []
        if self._tracker and self._recorder:
            await catch_up_async(self._recorder.ledger)
            guarded = sorted(self._tracker._guarded)
            if effects := self._recorder.drain():
                for_core.append(effects)
        if self._guard:
            await self._guard.settled()
            called, _ = self._guard.drain()
            if called:
                for_core.append(called)
            for_core.append(self._guard.news(at_work=False))
        return CallNews(for_core, guarded)
