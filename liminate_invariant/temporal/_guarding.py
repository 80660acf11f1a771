"""On a worker: joins one activity to its run's guard, and to that of its tracker."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial

from .._core.messages import Ask, Called, GuardNews
from .._core.state import GuardSlot, GuardSlotName
from .._coverage.effects import RunEffects
from .._coverage.tracker import tracker_state
from .._guards.guard import Guard
from .._guards.ledger import Ledger
from .._guards.memory import MemoryLedger
from .._guards.runs import RunGuard, loses_requests
from .._guards.tools import state_of
from .._models.effect_notes import is_listed
from .._models.effects import Call, masked_call
from .._models.errors import OptionError
from .._runtime.describing import PreparedRun
from .._storage.store import BaseStore
from .._support.masking import MASK
from ._attempts import Attempts
from ._wire import CallNews

Guards = dict[GuardSlotName, RunGuard]


def guards_of(
    run: PreparedRun,
    run_id: str,
    slot: GuardSlot | None,
    effects: GuardSlot | None,
    store: BaseStore | None,
) -> Guards:
    guards: Guards = {}
    log_values = run.options.get("log_values", False)
    guard = run.options.get("guard")
    if guard and slot:
        ledger = _ledger_of(guard, store)
        guards["guard"] = RunGuard(
            guard,
            run_id,
            slot,
            run.rules,
            store,
            log_values=log_values,
            listening=False,
            ledger=ledger,
        )
    tracker = run.options.get("coverage")
    if tracker and effects:
        ledger = _ledger_of(tracker_state(tracker).effects, store)
        # The worker's tracker keeps nothing: evidence goes back with the result.
        guards["effects"] = RunEffects(
            tracker_state(tracker).effects,
            run_id,
            effects,
            store,
            None,
            log_values=log_values,
            listening=False,
            ledger=ledger,
        )
    return guards


def check_keeps_requests(run: PreparedRun, store: BaseStore | None) -> None:
    if loses_requests(run.options.get("guard"), store):
        raise OptionError(
            "The guard has a rule with approve_if, and any worker may take the run's next step, so "
            "its requests need worker(store=...)."
        )


def _ledger_of(guard: Guard, store: BaseStore | None) -> Ledger:
    """The store's ledger, or else an empty one, since the next turn may run on another worker."""
    if store:
        return state_of(guard).ledger_in(store, own_session=True)
    return MemoryLedger()


def with_calls(ask: Ask, calls: list[Call]) -> Ask:
    """Add a lost attempt's calls to the task, which the workflow made without knowing of them."""
    listed = {known.id for known in ask.task.calls}
    further = deepcopy([call for call in calls if call.id not in listed and is_listed(call)])
    mask = MASK.get()
    if mask:
        further = [masked_call(known, mask) for known in further]
    return replace(ask, task=ask.task.model_copy(update={"calls": [*ask.task.calls, *further]}))


class GuardedCalls:
    """One activity's guarded calls. It starts from the workflow's record, and reports additions."""

    def __init__(self, run: PreparedRun, cycle: int, guards: Guards) -> None:
        self._cycle = cycle
        self._guards = guards
        self._tracker = run.options.get("coverage")

    async def catch_up(self, attempts: Attempts | None = None) -> None:
        """The calls of attempts that were lost count too. The store or `attempts` tells of them."""
        is_all = attempts is None or attempts.is_all
        earlier = attempts.calls if attempts else {}
        for name, guard in self._guards.items():
            restore = partial(guard.restore, self._cycle, earlier.get(name, ()), is_all=is_all)
            await guard.workers.run(restore)
            await guard.watch()

    @contextmanager
    def asking(self, attempts: Attempts | None) -> Iterator[None]:
        with ExitStack() as stack:
            if attempts:
                stack.callback(attempts.take_calls, self._guards)
            for guard in self._guards.values():
                stack.enter_context(guard.asking(self._cycle))
            yield

    async def news(self) -> CallNews:
        for_core: list[Called | GuardNews] = []
        for guard in self._guards.values():
            await guard.settled()
            called, _ = guard.drain()
            if called:
                for_core.append(called)
            for_core.append(guard.news(at_work=False))
        guarded = sorted(tracker_state(self._tracker).guarded) if self._tracker else []
        return CallNews(for_core, guarded)
