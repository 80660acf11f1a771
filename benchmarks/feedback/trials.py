"""Runs each task through the loop, once for each method."""

import sys
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import anyio
from methods import Method
from model import Model
from task import Task

import liminate_invariant as invariant

SLOTS = 16


@dataclass(frozen=True)
class Trial:
    family: str
    calls: int
    tokens: int
    right: bool
    wrongly_accepted: bool
    declined: bool


async def trial(model: Model, slot: int, method: Method, task: Task, calls: int) -> Trial:
    async def agent(asked: invariant.AgentTask) -> invariant.AgentResponse:
        messages = method(asked)
        seed = zlib.crc32(f"{asked.goal} {asked.cycle}".encode())
        reply, usage = await model.ask(messages, asked.wanted, seed, slot)
        read = invariant.parse_reply(reply, asked)
        memory = [*messages, {"role": "assistant", "content": reply}]
        return invariant.AgentResponse(
            read.claims, usage, read.problem, memory=memory, declined=read.declined
        )

    result = await invariant.run(task.contract, agent, max_cycles=calls, **task.options)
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
    model: Model, methods: Mapping[str, Method], tasks: Sequence[Task], calls: int
) -> dict[str, list[Trial]]:
    """Each method's trials, in the order of the tasks."""
    waiting, done = iter(enumerate(tasks)), {}

    async def work(slot: int) -> None:
        for number, task in waiting:
            row = {"first reply": await trial(model, slot, next(iter(methods.values())), task, 1)}
            for name, method in methods.items():
                row[name] = await trial(model, slot, method, task, calls)
            done[number] = row
            print(f"{len(done)} of {len(tasks)} tasks", end="\r", file=sys.stderr)

    async with anyio.create_task_group() as group:
        for slot in range(SLOTS):
            group.start_soon(work, slot)
    return {name: [done[number][name] for number in sorted(done)] for name in done[0]}
