"""On a worker: joins one activity to its run's guard, and to that of its tracker."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .._core.messages import Called, GuardNews
from .._core.state import GuardSlot
from .._coverage.effects import RunEffects
from .._guards.runs import RunGuard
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
        effects: GuardSlot | None,
        store: BaseStore | None,
    ) -> None:
        self._cycle = cycle
        self._guards: list[RunGuard] = []
        if guard := guard_of(run, run_id, slot):
            self._guards.append(guard)
        self._tracker = tracker = run.options.get("coverage")
        if tracker and effects:
            log_values = run.options.get("log_values", False)
            # The worker's tracker keeps nothing: evidence goes back with the result.
            self._guards.append(
                RunEffects(
                    tracker._effects,
                    run_id,
                    effects,
                    store,
                    None,
                    log_values=log_values,
                    listening=False,
                )
            )

    @contextmanager
    def in_sessions(self) -> Iterator[None]:
        with ExitStack() as stack:
            for guard in self._guards:
                stack.enter_context(guard.in_session())
            yield

    async def catch_up(self) -> None:
        """With a store, the calls of attempts that were lost count too."""
        for guard in self._guards:
            await call(guard.restore, self._cycle)
            await guard.watch()

    @contextmanager
    def asking(self) -> Iterator[None]:
        with ExitStack() as stack:
            for guard in self._guards:
                stack.enter_context(guard.asking(self._cycle))
            yield

    async def news(self) -> CallNews:
        for_core: list[Called | GuardNews] = []
        for guard in self._guards:
            await guard.settled()
            called, _ = guard.drain()
            if called:
                for_core.append(called)
            for_core.append(guard.news(at_work=False))
        return CallNews(for_core, sorted(self._tracker._guarded) if self._tracker else [])
