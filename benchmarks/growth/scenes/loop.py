"""Runs of the loop, as their claims, cycles, checks, answers and number grow."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any

import anyio
from pydantic import BaseModel

import liminate_invariant as invariant

from ..scene import Way, Work, command, scene


def form(size: int, draw: Random) -> tuple[str, dict[str, int], dict[str, int]]:
    """A contract, an answer that fails a tenth of its claims, and one that passes them all."""
    right = {f"field-{number}": draw.randrange(1000) for number in range(size)}
    contract = "\n".join(f"require {name} is not above {value}" for name, value in right.items())
    wrong = right | dict.fromkeys(draw.sample(list(right), max(1, size // 10)), 1000)
    return contract, wrong, right


def correcting(wrong: Any, right: Any) -> Callable[[invariant.AgentTask], Any]:
    async def agent(task: invariant.AgentTask) -> Any:
        return wrong if task.cycle == 1 else right

    return agent


def assert_corrected(result: invariant.InvariantResult) -> None:
    assert result.converged and result.total_cycles == 2


def order_lines(size: int, draw: Random) -> list[dict[str, Any]]:
    return [
        {"sku": f"item-{draw.randrange(10**6)}", "quantity": draw.randrange(1, 50), "price": 9.5}
        for _ in range(size)
    ]


@scene("a run, with a new contract", Way.PYTHON, 200, "claims")
def many_claims(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    contract, wrong, right = form(size, draw)
    yield lambda: assert_corrected(invariant.run_sync(contract, correcting(wrong, right)))


@scene("a run, with a new contract", Way.COMMAND_LINE, 400, "claims")
def many_claims_by_command(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    contract, _, right = form(size, draw)
    (folder / "rules.limn").write_text(contract)
    (folder / "answer.json").write_text(json.dumps(right))
    yield lambda: command(folder, "run", "rules.limn", "--agent-cmd", "cat answer.json")


@scene("a run of many cycles", Way.PYTHON, 50, "cycles")
def many_cycles(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    contract, _, right = form(20, draw)

    async def agent(task: invariant.AgentTask) -> dict[str, int]:
        if task.cycle == size:
            return right
        return right | {"field-0": 1000 + task.cycle}

    def work() -> None:
        result = invariant.run_sync(contract, agent, max_cycles=size)
        assert result.converged and result.total_cycles == size

    yield work


@scene("a run, with Python checks", Way.PYTHON, 50, "checks")
def many_checks(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    contract, _, right = form(20, draw)
    floors = {f"check {number}": draw.randrange(100) for number in range(size)}

    def at_least(floor: int) -> Callable[[dict[str, int]], bool]:
        return lambda answer: answer["total"] >= floor

    checks = {name: at_least(floor) for name, floor in floors.items()}
    agent = correcting(right | {"total": -1}, right | {"total": 100})
    yield lambda: assert_corrected(invariant.run_sync(contract, agent, checks=checks))


QUANTITIES = "require each line in lines quantity is not above 50"


@scene("a run, with a large answer", Way.PYTHON, 1_000, "records")
def large_answer(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    lines = order_lines(size, draw)
    wrong = [*lines[1:], lines[0] | {"quantity": 51}]
    agent = correcting({"lines": wrong}, {"lines": lines})
    yield lambda: assert_corrected(invariant.run_sync(QUANTITIES, agent))


class Line(BaseModel):
    sku: str
    quantity: int
    price: float
    note: str | None = None


class Order(BaseModel):
    lines: list[Line]


@scene("a run, with a typed output", Way.PYTHON, 500, "records")
def typed_output(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    lines = order_lines(size, draw)
    wrong = [line | {"quantity": "some"} for line in lines]
    agent = correcting({"lines": wrong}, {"lines": lines})

    def work() -> None:
        result = invariant.run_sync(QUANTITIES, agent, output=Order)
        assert_corrected(result)
        assert result.output is not None and len(result.output.lines) == size

    yield work


@scene("a run, as a stream of events", Way.PYTHON, 200, "claims")
def streamed(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    text, wrong, right = form(size, draw)
    contract = invariant.Contract(text)

    async def read() -> None:
        async with invariant.stream(contract, correcting(wrong, right)) as events:
            seen = [event async for event in events]
        assert len(seen) > 2 * size
        assert_corrected(seen[-1].result)

    yield lambda: anyio.run(read)


@scene("many runs at once", Way.PYTHON, 200, "runs")
def many_runs(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    contract, wrong, right = form(10, draw)

    async def run_all() -> None:
        everyone_began = anyio.Event()
        began = 0

        async def agent(task: invariant.AgentTask) -> dict[str, int]:
            nonlocal began
            began += 1
            if began == size:
                everyone_began.set()
            await everyone_began.wait()
            return wrong if task.cycle == 1 else right

        async def run_one() -> None:
            assert_corrected(await invariant.run(contract, agent))

        async with anyio.create_task_group() as group:
            for _ in range(size):
                group.start_soon(run_one)

    yield lambda: anyio.run(run_all)
