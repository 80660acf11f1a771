"""Keeping runs, going on with them, and summing many of them up."""

import asyncio
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from typing import Any

import liminate_invariant as invariant
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe

from ..scene import Way, Work, command, scene

CAP = "require refund is not above 100"
AGENT = """
def agent(task):
    return {{"refund": 0 if task.cycle >= {passes_in} else {start} + task.cycle}}
"""


def slow_learner(passes_in: int, draw: Random) -> ScriptedAgent:
    """An agent that fails in a new way in each cycle, until the one in which it passes."""
    refunds = draw.sample(range(101, 1_000_000), passes_in - 1)
    return ScriptedAgent(*({"refund": refund} for refund in [*refunds, 0]))


def write_slow_learner(passes_in: int, draw: Random, folder: Path) -> list[str]:
    """The same for the command line. Gives the arguments that name the contract and the agent."""
    source = AGENT.format(passes_in=passes_in, start=draw.randrange(101, 1_000_000))
    (folder / "learner.py").write_text(source)
    (folder / "cap.limn").write_text(CAP)
    return ["cap.limn", "--agent", "learner:agent", "--no-progress"]


def empty_store(path: Path) -> invariant.Store:
    store = invariant.Store(path)
    list(store.runs())  # This makes the tables.
    return store


@scene("a run in a SQLite store", Way.PYTHON, 50, "cycles")
def cycles_in_a_store(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    agent = slow_learner(size, draw)

    def work() -> None:
        result = invariant.run_sync(CAP, agent, max_cycles=size, store=store)
        assert (result.converged, result.total_cycles) == (True, size)

    with closing(empty_store(folder / "runs.db")) as store:
        yield work


@scene("a run with a mask, in a SQLite store", Way.PYTHON, 50, "cycles")
def masked_cycles_in_a_store(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    agent = slow_learner(size, draw)

    def work() -> None:
        result = invariant.run_sync(CAP, agent, max_cycles=size, store=store, mask=[r"sk-\d+"])
        assert (result.converged, result.total_cycles) == (True, size)

    with closing(empty_store(folder / "runs.db")) as store:
        yield work


@scene("a run with a secret in its answers, in a SQLite store", Way.PYTHON, 50, "cycles")
def secret_cycles_in_a_store(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    refunds, key = draw.sample(range(101, 1_000_000), size - 1), draw.randbytes(12).hex()
    agent = ScriptedAgent(*({"refund": refund, "api_key": key} for refund in [*refunds, 0]))

    def work() -> None:
        result = invariant.run_sync(CAP, agent, max_cycles=size, store=store)
        assert (result.converged, result.total_cycles) == (True, size)

    with closing(empty_store(folder / "runs.db")) as store:
        yield work


def calling_in_each_cycle(size: int, draw: Random, **options: Any) -> Work:
    guard = invariant.Guard()
    refunds = [*draw.sample(range(101, 1_000_000), size - 1), 0]

    @guard.tool("require amount is below 1000000")
    def quote(amount: int) -> int:
        return amount

    async def agent(task: invariant.AgentTask) -> dict[str, int]:
        return {"refund": quote(refunds[task.cycle - 1])}

    def work() -> None:
        result = invariant.run_sync(CAP, agent, max_cycles=size, guard=guard, **options)
        assert (result.converged, len(result.calls)) == (True, size)

    return work


@scene("a guarded call in each cycle", Way.PYTHON, 50, "cycles")
def guarded_cycles(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield calling_in_each_cycle(size, draw)


@scene("a guarded call in each cycle, in a SQLite store", Way.PYTHON, 50, "cycles")
def guarded_cycles_in_a_store(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    with closing(empty_store(folder / "runs.db")) as store:
        yield calling_in_each_cycle(size, draw, store=store)


@scene("a run that is saved to a file", Way.PYTHON, 50, "cycles")
def cycles_in_a_file(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    agent = slow_learner(size, draw)

    def work() -> None:
        result = invariant.run_sync(CAP, agent, max_cycles=size, save=folder / "run.json")
        assert (result.converged, result.total_cycles) == (True, size)

    yield work


@scene("a run in a SQLite store and a file", Way.COMMAND_LINE, 50, "cycles")
def cycles_kept_by_the_command(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    arguments = [*write_slow_learner(size, draw, folder), "--max-cycles", str(size)]
    yield lambda: command(folder, "run", *arguments, "--store", "runs.db", "--save", "run.json")


@scene("a checkpoint, made and resumed", Way.PYTHON, 250, "cycles")
def checkpoint_resumed(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    stopped = invariant.run_sync(CAP, slow_learner(size + 1, draw), max_cycles=size)

    def work() -> None:
        agent = ScriptedAgent({"refund": 0})
        result = asyncio.run(invariant.resume(stopped.checkpoint, agent, more_cycles=1))
        assert (result.converged, result.total_cycles) == (True, size + 1)

    yield work


@scene("runs in a SQLite store", Way.PYTHON, 20, "runs")
def runs_in_a_store(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    agents = [slow_learner(2, draw) for _ in range(size)]

    async def run_all() -> None:
        for agent in agents:
            assert await invariant.run(CAP, agent, store=store, tags={"prompt": "v1"})

    with closing(empty_store(folder / "runs.db")) as store:
        yield lambda: asyncio.run(run_all())


def real_run(*refunds: int, flaky: bool = False) -> invariant.InvariantResult:
    readings = [invariant.Reading("fail", failing=["test_stock"])] if flaky else []
    agent = ScriptedAgent(*({"refund": refund} for refund in refunds))
    probes = {"tests": ScriptedProbe("pass", *readings, loop=True)}
    return invariant.run_sync(f'{CAP}\nrequire tests is "pass"', agent, probes=probes, max_cycles=2)


def past_runs(size: int, draw: Random) -> Iterator[tuple[str, str, float, str]]:
    """Copies of real runs, a minute apart, as a store's columns. Most pass at once."""
    kinds = [real_run(80), real_run(120, 80), real_run(150), real_run(80, flaky=True)]
    for number, kind in enumerate(draw.choices(kinds, weights=(7, 1, 1, 1), k=size)):
        start = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=number)
        own = {"run_id": f"r{number}", "started_at": start, "tags": {"prompt": f"v{number % 2}"}}
        result = kind.model_copy(update=own)
        status = "converged" if result.converged else "not converged"
        yield result.run_id, status, start.timestamp(), result.model_dump_json()


def filled_store(size: int, draw: Random, folder: Path) -> Path:
    """The rows are written directly, since making so many runs would take most of the time."""
    path = folder / "runs.db"
    empty_store(path).close()
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executemany(
            "INSERT INTO invariant_runs (id, status, started_at, result, saved_at, lease_until) "
            "VALUES (?, ?, ?, ?, 0, 0)",
            past_runs(size, draw),
        )
    return path


def filled_file(size: int, draw: Random, folder: Path) -> Path:
    path = folder / "runs.jsonl"
    with path.open("w") as file:
        for *_, result in past_runs(size, draw):
            print(result, file=file)
    return path


def summing_up(source: Path, size: int) -> Work:
    def work() -> None:
        options = ("--json", "--by", "prompt", "--html", "runs.html")
        printed = command(source.parent, "runs", "stats", source, *options)
        assert json.loads(printed)["runs"] == size

    return work


@scene("reading a store's runs", Way.PYTHON, 200, "runs")
def reading_runs(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    def work() -> None:
        assert sum(1 for _ in store.runs()) == size

    with closing(invariant.Store(filled_store(size, draw, folder))) as store:
        yield work


@scene("`runs list` of a store", Way.COMMAND_LINE, 200, "runs")
def listing_runs(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    store = filled_store(size, draw, folder)

    def work() -> None:
        printed = command(folder, "runs", "list", store, "--limit", str(size))
        assert printed.count("converged") == size

    yield work


@scene("`runs stats` of a store", Way.COMMAND_LINE, 1000, "runs")
def statistics_of_a_store(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield summing_up(filled_store(size, draw, folder), size)


@scene("`runs stats` of a file", Way.COMMAND_LINE, 1000, "runs")
def statistics_of_a_file(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield summing_up(filled_file(size, draw, folder), size)
