"""Runs each task through the loop, once for each method."""

import sys
import time
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import anyio
from methods import Method, retrying
from model import Model
from task import Task

import liminate_invariant as invariant

SLOTS = 12


@dataclass(frozen=True)
class Trial:
    family: str
    calls: int
    tokens: int
    right: bool
    wrongly_accepted: bool
    declined: bool


Row = dict[str, Trial]
"""One task's trials, by method."""


async def trial(
    model: Model, slot: int, method: Method, task: Task, number: int, calls: int
) -> Trial:
    guard, tool = None, None
    if task.guarded:
        guard = invariant.Guard()
        tool = task.guarded(guard)

    async def agent(asked: invariant.AgentTask) -> invariant.AgentResponse:
        messages = method(asked)
        seed = zlib.crc32(f"{number} {asked.cycle}".encode())
        reply, usage = await model.ask(messages, asked.wanted, seed, slot)
        read = invariant.parse_reply(reply, asked)
        if tool and asked.wanted.keys() <= read.claims.keys():
            # The run learns of a blocked call from the guard.
            with suppress(invariant.EffectBlocked):
                tool(**{name: read.claims[name] for name in asked.wanted})
        memory = [*messages, {"role": "assistant", "content": reply}]
        return invariant.AgentResponse(
            read.claims, usage, read.problem, memory=memory, declined=read.declined
        )

    result = await invariant.run(
        task.contract, agent, max_cycles=calls, guard=guard, **task.options
    )
    if result.error:
        raise RuntimeError(f"The model failed, so there is no figure: {result.error}")
    right = result.converged and task.is_right(result.history[-1].answer)
    return Trial(
        task.family,
        calls=result.total_cycles,
        tokens=result.usage.total_tokens,
        right=right,
        wrongly_accepted=result.converged and not right,
        declined=result.declined is not None,
    )


async def measure(
    model: Model, methods: Mapping[str, Method], tasks: Sequence[Task], calls: int, minutes: float
) -> list[Row]:
    """No task starts after `minutes`. Those under way are finished, so the hard ones count too."""
    deadline = time.monotonic() + 60 * minutes
    waiting = enumerate(tasks)
    rows = []

    async def work(slot: int) -> None:
        for number, task in waiting:
            row = {"first reply alone": await trial(model, slot, retrying, task, number, 1)}
            for name, method in methods.items():
                row[name] = await trial(model, slot, method, task, number, calls)
            rows.append(row)
            print(f"{len(rows)} of {len(tasks)} tasks", end="\r", file=sys.stderr)
            if time.monotonic() > deadline:
                return

    async with anyio.create_task_group() as group:
        for slot in range(SLOTS):
            group.start_soon(work, slot)
    return rows
