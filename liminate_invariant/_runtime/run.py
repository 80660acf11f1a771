"""`run`, `run_sync`, `stream` and `resume`: four ways into the one loop."""

import functools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Unpack

import anyio
import anyio.from_thread
import anyio.lowlevel

from .._contract import Contract, ContractSource
from .._models.events import Event
from .._models.exchange import Agent
from .._models.result import InvariantResult
from .._support.calls import call, task_group
from .driver import Driver, EventFeed
from .setup import Options, Probes, Setup, prepare, prepare_resume

_MAX_INLINE = 2_000


async def run(
    contract: ContractSource,
    agent: Agent,
    goal: str | None = None,
    probes: Probes | None = None,
    **options: Unpack[Options],
) -> InvariantResult:
    """Ask the agent, check its answer against the contract and the probes, and feed failures back.

    A bad contract raises `ContractError` and a bad option `OptionError`, before the agent is
    called. Whatever the agent and the probes do after that ends in a result.
    """
    setup = await _prepared(contract, agent, goal, probes, options)
    return await Driver(setup).run()


def run_sync(
    contract: ContractSource,
    agent: Agent,
    goal: str | None = None,
    probes: Probes | None = None,
    **options: Unpack[Options],
) -> InvariantResult:
    """`run` for code that cannot await. It blocks, also where an event loop is running."""
    start = functools.partial(run, contract, agent, goal, probes, **options)
    if not _in_event_loop():
        return anyio.run(start)
    with anyio.from_thread.start_blocking_portal() as portal:
        return portal.call(start)


@asynccontextmanager
async def stream(
    contract: ContractSource,
    agent: Agent,
    goal: str | None = None,
    probes: Probes | None = None,
    **options: Unpack[Options],
) -> AsyncIterator[AsyncIterator[Event]]:
    """`run`, as events. The last one holds the result, and leaving the block cancels the run.

    The agent is called only when every earlier event has been read, so a reader that stops
    causes no further call.
    """
    setup = await _prepared(contract, agent, goal, probes, options)
    async with stream_of(setup) as events:
        yield events


@asynccontextmanager
async def stream_of(setup: Setup) -> AsyncIterator[AsyncIterator[Event]]:
    feed = EventFeed()
    driver = Driver(setup, feed)
    try:
        async with task_group() as group:
            group.start_soon(driver.run)
            yield feed
    finally:
        feed.close()


async def resume(
    checkpoint: str | bytes,
    agent: Agent,
    probes: Probes | None = None,
    *,
    contract: ContractSource | None = None,
    hint: str | None = None,
    more_cycles: int | None = None,
    **options: Unpack[Options],
) -> InvariantResult:
    """Go on from a result's or a cycle's checkpoint, in any process.

    Ground that was pending or unknown is sampled again without asking the agent. `hint` and
    `more_cycles` give escalated claims another chance. Give today's `contract` to be sure that it
    is still the run's. Tuning options stay as they were unless they are given.
    """
    changes: dict[str, Any] = {"contract": contract, "hint": hint, "more_cycles": more_cycles}
    setup = await call(prepare_resume, checkpoint, agent, probes, options, **changes)
    return await Driver(setup).run()


async def _prepared(contract: ContractSource, *arguments: Any) -> Setup:
    """Reading a file or compiling a long contract happens in a thread, to keep the loop free."""
    text = contract.text if isinstance(contract, Contract) else contract
    if isinstance(text, str) and len(text) <= _MAX_INLINE:
        return prepare(contract, *arguments)
    setup: Setup = await call(prepare, contract, *arguments)
    return setup


def _in_event_loop() -> bool:
    try:
        anyio.lowlevel.current_token()
    except RuntimeError:
        return False
    return True
