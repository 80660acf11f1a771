"""Does anything go wrong, or pile up, over very many troubled runs?

Agents and probes answer, raise, hang and are cancelled at random, sync and async, on asyncio and
trio. The seed fixes what each call does, though not which of them a timeout cuts off. Exits 1 on a
false pass, on a task or thread that is left, or if memory grows.
"""

import argparse
import asyncio
import gc
import random
import resource
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import anyio

import liminate_invariant as invariant

AT_ONCE = 40
BLOCKS = 10
MAX_GROWTH = 1.05
CONTRACT = """
require amount is not above 100
forbid build is "red"
require amount is not below floor
"""
# The same three claims in plain Python: the probe that each reads, and when it holds.
CLAIMS = [
    (None, lambda amount, _: amount in (10, 80, "80")),
    ("build", lambda _, build: build == "green"),
    ("floor", lambda *pair: pair == (10, 5) or (pair[0] in (80, "80", 150) and pair[1] in (5, 50))),
]
AMOUNTS = [80, "80", 10, 150, None, float("nan"), True]
READINGS = {"build": ["green", "red", None], "floor": [5, 50, "low"]}
SAMPLES = 3


@dataclass
class World:
    """One run's agent and probes, with their own record of all that they returned."""

    seed: str
    over: threading.Event = field(default_factory=threading.Event)
    answers: dict[int, Any] = field(default_factory=dict)
    readings: dict[tuple[int, str], list[Any]] = field(default_factory=dict)
    cycle: int = 0
    running: int = 0

    def actor(self, name: str, *, sync: bool) -> Any:
        rng = random.Random(f"{self.seed}/{name}")
        steady = rng.choice([0.5, 0.95, 1.0])

        def choose(task: invariant.AgentTask | None) -> tuple[str, Any]:
            self.cycle = task.cycle if task else self.cycle
            deed = rng.choices(["return", "raise", "hang", "cancel"], [91, 4, 3, 2])[0]
            values = AMOUNTS if task else READINGS[name]
            return deed, values[0] if rng.random() < steady else rng.choice(values)

        def finish(cycle: int, deed: str, value: Any) -> Any:
            if deed != "return":
                raise rng.choice([OSError, KeyError, TimeoutError, SystemExit])("on purpose")
            if name == "agent":
                self.answers[cycle] = value
                return {"amount": value, "build": "green"}
            self.readings.setdefault((cycle, name), []).append(value)
            return value

        def blocking(task: invariant.AgentTask | None = None) -> Any:
            deed, value = choose(task)
            cycle = self.cycle
            if deed == "hang":
                self.over.wait()
            return finish(cycle, deed, value)

        async def awaiting(task: invariant.AgentTask | None = None) -> Any:
            deed, value = choose(task)
            self.running += 1
            try:
                await anyio.sleep(float("inf") if deed == "hang" else 0)
                if deed == "cancel" and (loop := asyncio._get_running_loop()):
                    future = loop.create_future()
                    future.cancel()
                    await future
                return finish(self.cycle, deed, value)
            finally:
                self.running -= 1

        return blocking if sync else awaiting

    def false_passes(self, result: invariant.InvariantResult, *, all_seen: bool) -> list[str]:
        """`all_seen` is off where a thread may have returned a value after its time was up."""
        last, cut_off = result.total_cycles, self.cycle > result.total_cycles
        false = []
        for claim, (probe, holds) in zip(result.claims, CLAIMS, strict=True):
            given = self.readings.get((last, probe), []) if probe else [None] * SAMPLES
            good = [holds(self.answers.get(last), value) for value in given]
            true = last in self.answers and sum(good) >= SAMPLES and not (probe and cut_off)
            if claim in result.passed and not (true and (all(good) or not all_seen)):
                false.append(claim.name)
        if result.converged and (len(result.passed) < len(CLAIMS) or cut_off):
            false.append("converged")
        return false


async def one_run(seed: str, counts: Counter[str], faults: list[str]) -> None:
    rng, world = random.Random(seed), World(seed)
    agent = world.actor("agent", sync=rng.random() < 0.3)
    probes = {
        name: invariant.Probe(world.actor(name, sync=rng.random() < 0.15), timeout=0.1)
        for name in READINGS
    }
    options = {"agent_timeout": 0.1, "max_cycles": 3, "timeout": rng.choice([None] * 7 + [0.03])}
    result = None
    with anyio.move_on_after(rng.uniform(0, 0.04) if rng.random() < 0.15 else None):
        result = await invariant.run(CONTRACT, agent, probes=probes, **options)
    world.over.set()
    if world.running:
        faults.append(f"{seed}: a call outlived its run")
    if result is None:
        counts["cancelled"] += 1
        return
    counts["converged" if result else "escalated"] += 1
    counts["claims passed"] += len(result.passed)
    counts.update({f"cause {claim.cause}" for claim in result.escalated})
    samples = (s for report in result.history for taken in report.samples.values() for s in taken)
    late = any(s.error and "did not finish" in s.error.message for s in samples)
    false = world.false_passes(result, all_seen=not late)
    faults += [f"{seed}: false pass: {name}" for name in false]


async def block(seeds: list[str], counts: Counter[str], faults: list[str]) -> None:
    before, waiting = len(anyio.get_running_tasks()), iter(seeds)

    async def work() -> None:
        for seed in waiting:
            await one_run(seed, counts, faults)

    async with anyio.create_task_group() as group:
        for _ in range(AT_ONCE):
            group.start_soon(work)
    # A thread cannot be stopped, so those that hung end only now that they were let go.
    with anyio.move_on_after(10):
        while threading.active_count() > 1:
            await anyio.sleep(0.01)
    tasks, threads = len(anyio.get_running_tasks()) - before, threading.active_count() - 1
    if tasks or threads:
        faults.append(f"{tasks} tasks and {threads} threads are left")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    counts: Counter[str] = Counter()
    faults: list[str] = []
    held, began = [], time.monotonic()
    for number in range(BLOCKS):
        backend = ("asyncio", "trio")[number % 2]
        seeds = [f"{given.seed}/{n}" for n in range(number, given.runs, BLOCKS)]
        anyio.run(block, seeds, counts, faults, backend=backend)
        gc.collect()
        held.append(sys.getallocatedblocks())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        print(f"{backend:<8} {len(seeds):,} runs, {held[-1]:,} allocations held, peak {peak} MiB")
    # By the end of the second block, both backends are imported.
    growth = held[-1] / held[1]
    if growth > MAX_GROWTH:
        faults.append(f"memory grew {growth:.3f} times")
    print(*(f"{name}: {count:,}" for name, count in sorted(counts.items())), sep="\n")
    print(f"memory: {growth:.3f} times; {time.monotonic() - began:.0f} s; faults: {len(faults)}")
    print(*faults[:20], sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
