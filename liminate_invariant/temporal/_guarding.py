"""On a worker: joins one activity to its run's tracker and guard."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import replace

from .._core.messages import Ask, Called, Effects, GuardNews
from .._core.state import GuardSlot
from .._coverage.calls import CallRecorder
from .._guards.attempts import catch_up_async
from .._guards.effect import using_ledger
from .._guards.memory import MemoryLedger
from .._guards.runs import RunGuard
from .._models.effects import Call, LedgerState
from .._runtime.describing import PreparedRun
from .._storage.store import BaseStore
from .._support.calls import call
from .._support.masking import MASK
from ._attempts import Attempts
from ._wire import CallNews


def guard_of(
    run: PreparedRun, run_id: str, slot: GuardSlot | None, store: BaseStore | None
) -> RunGuard | None:
    """The next turn may be another worker's, so no worker's memory may hold any of the record."""
    guard = run.options.get("guard")
    if guard is None or slot is None:
        return None
    log_values = run.options.get("log_values", False)
    ledger = guard._ledger_in(store, own_session=True) if store else MemoryLedger()
    return RunGuard(
        guard, run_id, slot, run.rules, store, log_values=log_values, listening=False, ledger=ledger
    )


def with_calls(ask: Ask, calls: list[Call]) -> Ask:
    """The workflow made the task, and has not heard of the calls of an attempt that was lost."""
    listed = {known.id for known in ask.task.calls}
    further = deepcopy([known for known in calls if known.id not in listed])
    if mask := MASK.get():
        further = [known._masked(mask) for known in further]
    return replace(ask, task=ask.task.model_copy(update={"calls": [*ask.task.calls, *further]}))


class GuardedCalls:
    """One activity's guarded calls. It starts from the workflow's record, and reports additions."""

    def __init__(
        self,
        run: PreparedRun,
        run_id: str,
        cycle: int,
        guard: RunGuard | None,
        effects: LedgerState,
    ) -> None:
        self._run_id, self._cycle = run_id, cycle
        self._guard = guard
        self._tracker = run.options.get("coverage")
        self._recorder = None
        if self._tracker:
            # The worker's tracker keeps nothing: evidence goes back with the result.
            self._recorder = CallRecorder(self._tracker._obligations, effects, lambda _: None)
            self._recorder.enter_cycle(run_id, cycle)

    async def catch_up(self, store: BaseStore | None, attempts: Attempts | None = None) -> None:
        """The calls of attempts that were lost count too. The store or `attempts` tells of them."""
        if self._recorder and store:
            await call(self._recorder.share, store, self._run_id)
        if self._guard:
            told, is_all = (attempts.calls, attempts.is_all) if attempts else ([], True)
            await call(self._guard.restore, self._cycle, told, is_all=is_all)
            await self._guard.watch()

    @contextmanager
    def asking(self, attempts: Attempts | None) -> Iterator[None]:
        with ExitStack() as stack:
            if self._guard and attempts:
                stack.callback(attempts.take_calls, self._guard)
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
