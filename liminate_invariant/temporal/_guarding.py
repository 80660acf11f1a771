"""On a worker: an agent call whose tools are guarded, by a tracker or by a `Guard`."""

import asyncio
from contextlib import ExitStack
from dataclasses import replace

from temporalio import activity

from .._agents.calling import ask
from .._core.state import State
from .._coverage.calls import CallRecorder
from .._coverage.tracker import CoverageTracker
from .._effects.attempts import catch_up_async
from .._effects.effect import using_ledger
from .._effects.guard import Guard
from .._effects.runs import RunGuard
from .._models.exchange import Agent
from .._storage.store import BaseStore
from .._support.calls import call
from .._support.clock import utc_today
from ._wire import AgentCall, AgentOutcome


async def ask_guarded(
    agent: Agent,
    asked: AgentCall,
    tracker: CoverageTracker | None,
    guard: Guard | None,
    store: BaseStore | None,
) -> AgentOutcome:
    """With a store, the calls of attempts that were lost count, and those can make no more."""
    run_id, cycle = asked.task.run_id, asked.task.cycle
    effects, calls, observation = None, None, None
    with ExitStack() as guarding:
        if store:
            fence = await call(store._fence, run_id, cycle, activity.info().attempt)
            guarding.enter_context(fence.applied())
        if tracker:
            # The worker's tracker keeps nothing: evidence goes back with the result.
            effects = CallRecorder(tracker._obligations, asked.books, lambda _: None)
            effects.enter_cycle(run_id, cycle)
            if store:
                await call(effects.share, store, run_id)
            guarding.enter_context(using_ledger(tracker, effects.ledger))
        if guard:
            state = State(run_id, utc_today(), {}, session=asked.session)
            calls = RunGuard(guard, state, log_values=False, listening=False)
            await call(calls.restore)
            await calls.watch()
            guarding.enter_context(calls.asking(cycle))
        try:
            observation = await ask(agent, asked.task, asked.timeout)
        except asyncio.CancelledError:
            # At its deadline, the workflow still wants to hear what was spent.
            why = activity.cancellation_details()
            if why is None or not why.cancel_requested:
                raise
    outcome = AgentOutcome(observation)
    if tracker and effects:
        await catch_up_async(effects.ledger)
        outcome = replace(outcome, effects=effects.drain(), guarded=sorted(tracker._guarded))
    if calls:
        await calls.settled()
        if called := calls.drain()[0]:
            # The workflow knows those of earlier cycles.
            called = replace(called, calls=[made for made in called.calls if made.cycle == cycle])
        outcome = replace(outcome, called=called)
    return outcome
