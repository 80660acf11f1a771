"""Does anything go wrong, or pile up, over very many troubled runs?

Agents, probes, checks, guarded tools and their facts answer, raise, hang and are cancelled at
random, sync and async, on asyncio and trio. Some runs have a typed output, and some a store, which
a rival locks now and then. The seed fixes what each call does, though not which of them a timeout
cuts off. Exits 1 on a false pass, an effect that was made twice, a cap that was passed, a task or
thread that is left, or if memory grows. It ends with `soak_kills.py`, on a tenth as many runs.
"""

import argparse
import asyncio
import gc
import inspect
import random
import resource
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio
import sniffio
from pydantic import BaseModel, Field, field_validator

import liminate_invariant as invariant

AT_ONCE = 40
MAX_GROWTH = 1.05
# Each rule in plain Python too: the probe that it reads, and when it holds.
RULES = {
    "require amount is not above 100": (None, lambda amount, _: amount in (10, 80, "80")),
    'forbid build is "red"': ("build", lambda _, build: build == "green"),
    "require amount is not below floor": (
        "floor",
        lambda *pair: pair == (10, 5) or (pair[0] in (80, "80", 150) and pair[1] in (5, 50)),
    ),
}
PAID = "require paid is equal to sum amount of pay-calls"
# What each function may return. The first is what it returns most.
VALUES = {
    "agent": [80, "80", 10, 150, None, float("nan"), True],
    "build": ["green", "red", None],
    "floor": [5, 50, "low"],
    "check": [True, False, "too much", None, 1],
    "facts": ["open", "frozen", None],
    "pay": ["sent"],
}
SAMPLES = 3
CALL_CAP, SESSION_CAP, ACCOUNT_CAP = 60, 100, 200
RUNS_PER_ACCOUNT = 200
IDLE = 15
"""Seconds after which a stored guard's thread, and those of the loops' pools, must have ended."""


class Order(BaseModel):
    """Of the agent's amounts, it takes only 80 and "80"."""

    amount: int = Field(ge=20)
    paid: int

    @field_validator("amount")
    @classmethod
    def _breaks(cls, amount: int) -> int:
        if amount > 100:
            raise KeyError("on purpose")
        return amount


@dataclass
class World:
    """One run's functions, with their own record of all that they did."""

    seed: str
    account: str
    over: threading.Event = field(default_factory=threading.Event)
    answers: dict[int, Any] = field(default_factory=dict)
    readings: dict[tuple[int, str], list[Any]] = field(default_factory=dict)
    begun: list[int] = field(default_factory=list)
    """Every payment that the tool began, and so may have made."""
    sent: list[int] = field(default_factory=list)
    meant: Counter[int] = field(default_factory=Counter)
    """Of each amount, the most payments that one turn asked for. Any further one is a repeat."""
    tools: dict[str, Any] = field(default_factory=dict)
    cycle: int = 0
    running: int = 0

    def troubled(self, name: str, *, sync: bool) -> Any:
        """A function that gives one of its `VALUES`, unless it raises, hangs or is cancelled."""
        rng = random.Random(f"{self.seed}/{name}")
        steady = rng.choice([0.5, 0.95, 1.0])

        def choose() -> tuple[int, str, Any]:
            deed = rng.choices(["return", "raise", "hang", "cancel"], [91, 4, 3, 2])[0]
            values = VALUES[name]
            if rng.random() < steady:
                return self.cycle, deed, values[0]
            return self.cycle, deed, rng.choice(values)

        def finish(cycle: int, deed: str, value: Any) -> Any:
            if deed != "return":
                raise rng.choice([OSError, KeyError, TimeoutError, SystemExit])("on purpose")
            self.readings.setdefault((cycle, name), []).append(value)
            return value

        def blocking(*_: object) -> Any:
            cycle, deed, value = choose()
            if deed == "hang":
                self.over.wait()
            return finish(cycle, deed, value)

        async def awaiting(*_: object) -> Any:
            cycle, deed, value = choose()
            self.running += 1
            try:
                pause = float("inf") if deed == "hang" else 0
                await anyio.sleep(pause)
                if deed == "cancel" and sniffio.current_async_library() == "asyncio":
                    future = asyncio.get_running_loop().create_future()
                    future.cancel()
                    await future
                return finish(cycle, deed, value)
            finally:
                self.running -= 1

        return blocking if sync else awaiting

    def agent(self, pay: Any, *, sync: bool) -> Any:
        """If it has a tool, it makes a few payments, and mostly tells the truth about them."""
        rng = random.Random(self.seed + "/plan")
        think = self.troubled("agent", sync=sync)
        self.tools = {
            "pay": self.troubled("pay", sync=sync),
            "facts": self.troubled("facts", sync=sync or rng.random() < 0.2),
        }

        def begin(task: invariant.AgentTask) -> list[int]:
            self.cycle = task.cycle
            # A resumed run may make a cycle again.
            self.answers.pop(task.cycle, None)
            for name in ("build", "floor", "check"):
                self.readings.pop((task.cycle, name), None)
            payments = rng.randrange(4) if pay else 0
            amounts = rng.choices([10, 30, 60, 70, -30], [8, 4, 2, 1, 1], k=payments)
            self.meant |= Counter(amounts)
            return amounts

        def answer(task: invariant.AgentTask, amount: Any) -> dict[str, Any]:
            paid = sum(self.sent) + (rng.random() < 0.2)
            self.answers[task.cycle] = {"amount": amount, "paid": paid, "build": "green"}
            return dict(self.answers[task.cycle])

        def blocking(task: invariant.AgentTask) -> Any:
            for amount in begin(task):
                with suppress(Exception):
                    pay(self.seed, self.account, amount)
            return answer(task, think())

        async def attempt(amount: int) -> None:
            with suppress(Exception, SystemExit), anyio.move_on_after(0.2):
                await pay(self.seed, self.account, amount)

        async def awaiting(task: invariant.AgentTask) -> Any:
            async with anyio.create_task_group() as group:
                for amount in begin(task):
                    group.start_soon(attempt, amount)
            return answer(task, await think())

        return blocking if sync else awaiting

    def holds(self, claim: str, result: invariant.InvariantResult, *, all_seen: bool) -> bool:
        """`all_seen` is off where a function may have returned a value that the run never got."""
        last = result.total_cycles
        cut_off = self.cycle > last
        if last not in self.answers:
            return False
        amount = self.answers[last]["amount"]
        if claim == PAID:
            return not cut_off and self.answers[last]["paid"] == sum(self.sent) == sum(self.begun)
        if claim == "check":
            return not cut_off and self.readings.get((last, claim), [None])[-1] is True
        if claim not in RULES:
            return amount in (80, "80") and result.output.amount == 80
        probe, test = RULES[claim]
        given = self.readings.get((last, probe), []) if probe else [None] * SAMPLES
        good = [test(amount, value) for value in given]
        return sum(good) >= SAMPLES and (all(good) or not all_seen) and not (probe and cut_off)

    def false_passes(
        self, result: invariant.InvariantResult, claims: int, *, resumed: bool
    ) -> list[str]:
        all_seen = not resumed and not any(map(timed_out, samples_of(result)))
        false = []
        for claim in result.passed:
            if not self.holds(claim.name, result, all_seen=all_seen):
                false.append(claim.name)
        if result.converged and (len(result.passed) != claims or self.cycle > result.total_cycles):
            false.append("converged")
        return false


def samples_of(result: invariant.InvariantResult) -> Iterator[Any]:
    for cycle in result.history:
        for taken in cycle.samples.values():
            yield from taken


def timed_out(sample: Any) -> bool:
    return bool(sample.error) and "did not finish" in sample.error.message


def guarded_tools(
    guard: invariant.Guard, worlds: dict[str, World], *, stored: bool, repeatable: bool
) -> dict[bool, Any]:
    """The tool `pay`, by whether it is sync."""

    def facts(seed: str) -> Any:
        async def awaited() -> dict[str, Any]:
            return {"status": await status()}

        status = worlds[seed].tools["facts"]
        if inspect.iscoroutinefunction(status):
            return awaited()
        return {"status": status()}

    def blocking(seed: str, account: str, amount: int) -> None:
        worlds[seed].begun.append(amount)
        worlds[seed].tools["pay"]()
        worlds[seed].sent.append(amount)

    async def awaiting(seed: str, account: str, amount: int) -> None:
        worlds[seed].begun.append(amount)
        await worlds[seed].tools["pay"]()
        worlds[seed].sent.append(amount)

    limits = [invariant.Limit(total="amount", at_most=SESSION_CAP, scope="session")]
    if stored:
        limits.append(
            invariant.Limit(total="amount", at_most=ACCOUNT_CAP, scope="all", per="account")
        )
    contract = f'require amount is not above {CALL_CAP}\nrequire status is "open"'
    guard.rule("pay", contract, facts=facts, limits=limits, repeatable=repeatable)
    return {True: guard.tool(name="pay")(blocking), False: guard.tool(name="pay")(awaiting)}


class Block:
    """Runs that share a store and two guards, one of which counts in that store."""

    def __init__(
        self, folder: str, counts: Counter[str], faults: list[str], *, repeatable: bool
    ) -> None:
        self.counts = counts
        self.faults = faults
        self.path = Path(folder, "runs.db")
        self.store = invariant.Store(self.path, timeout=1)
        self.worlds: dict[str, World] = {}
        self.guards = {
            False: invariant.Guard(),
            True: invariant.Guard(store=self.store, session_timeout=IDLE),
        }
        self.pay = {}
        for stored, guard in self.guards.items():
            tools = guarded_tools(guard, self.worlds, stored=stored, repeatable=repeatable)
            self.pay[stored] = tools

    async def one_run(self, number: int, seed: str) -> None:
        rng = random.Random(seed)
        typed, checked, guarded, stored = (rng.random() < share for share in (0.3, 0.4, 0.4, 0.1))
        account = str(number // RUNS_PER_ACCOUNT) if stored else ""
        world = self.worlds[seed] = World(seed, account)
        # Only a run without threads is resumed, since a late one would spoil the world's record.
        threads = rng.random() < 0.5
        sync = {}
        for name in ("agent", "build", "floor", "check"):
            sync[name] = threads and rng.random() < 0.4
        agent = world.agent(guarded and self.pay[stored][sync["agent"]], sync=sync["agent"])
        probes = {}
        for name in ("build", "floor"):
            probes[name] = invariant.Probe(world.troubled(name, sync=sync[name]), timeout=0.3)
        check = invariant.Check(world.troubled("check", sync=sync["check"]), timeout=0.3)
        options = {
            "output": Order if typed else None,
            "checks": {"check": check} if checked else None,
            "guard": self.guards[stored] if guarded else None,
            "store": self.store if stored else None,
            "run_id": seed.replace("/", "-"),
            "agent_timeout": 1 if guarded else 0.3,
            "max_cycles": 3,
            "timeout": rng.choice([None] * 7 + [0.1]),
        }
        rules = list(RULES)
        if guarded:
            rules.append(PAID)
        patience = None
        if rng.random() < 0.15 + stored / 4:
            longest = 1 if stored else 0.1
            patience = rng.uniform(0, longest)
        result = None
        resumed = False
        with anyio.move_on_after(patience), suppress(invariant.StoreError):
            result = await invariant.run("\n".join(rules), agent, probes=probes, **options)
        if result is None and stored and not threads:
            with suppress(invariant.StoreError):
                run_id = options.pop("run_id")
                result = await self.store.resume(run_id, agent, probes, **options)
                resumed = True
        world.over.set()
        if world.running:
            self.faults.append(f"{seed}: a call outlived its run")
        if result is None:
            self.counts["cancelled, or stopped by the store"] += 1
            return
        ending = "converged" if result else "escalated"
        self.counts[ending] += 1
        false = world.false_passes(result, len(rules) + typed + checked, resumed=resumed)
        self.faults += [f"{seed}: false pass: {name}" for name in false]
        self.counts.update({"claims passed": len(result.passed), "resumed": resumed})
        self.counts.update(f"passed: {claim.name}" for claim in result.passed)
        self.counts.update({f"cause {claim.cause}" for claim in result.escalated})
        self.counts.update(f"calls {call.outcome}" for call in result.calls)
        if stored:
            await self.compare_stored(result)

    async def compare_stored(self, result: invariant.InvariantResult) -> None:
        with suppress(invariant.StoreError):
            kept = await self.store.result(result.run_id)
            self.counts["results read back"] += 1
            if (kept.converged, kept.claims) != (result.converged, result.claims):
                self.faults.append(f"{result.run_id}: the store has another result")

    def check_caps(self) -> None:
        accounts: Counter[str] = Counter()
        for seed, world in self.worlds.items():
            if world.account:
                accounts[world.account] += sum(world.begun)
            if Counter(world.begun) - world.meant:
                self.faults.append(f"{seed}: an effect was made twice: {world.begun}")
            self.counts["payments begun"] += len(world.begun)
            facts = []
            for (_, name), values in world.readings.items():
                if name == "facts":
                    facts += values
            if sum(world.begun) > SESSION_CAP or not all(0 <= n <= CALL_CAP for n in world.begun):
                self.faults.append(f"{seed}: a cap was passed: {world.begun}")
            if len(world.begun) > facts.count("open"):
                self.faults.append(f"{seed}: a payment was made without its facts")
        self.counts["accounts at their cap"] += list(accounts.values()).count(ACCOUNT_CAP)
        for account, total in accounts.items():
            if total > ACCOUNT_CAP:
                self.faults.append(f"account {account} paid {total}")

    async def lock_now_and_then(self) -> None:
        """Holds the store's write lock for longer than the store waits."""
        with closing(sqlite3.connect(self.path, timeout=0, isolation_level=None)) as rival:
            while True:
                await anyio.sleep(2)
                with suppress(sqlite3.OperationalError):
                    rival.execute("BEGIN IMMEDIATE")
                    self.counts["store locked"] += 1
                    await anyio.sleep(1.3)
                    rival.execute("ROLLBACK")
                    await anyio.sleep(6)

    async def run(self, seeds: list[str]) -> None:
        before = len(anyio.get_running_tasks())
        waiting = enumerate(seeds)

        async def work() -> None:
            for number, seed in waiting:
                await self.one_run(number, seed)

        await self.store.prune(3600)  # This makes the store's tables.
        async with anyio.create_task_group() as rival:
            rival.start_soon(self.lock_now_and_then)
            async with anyio.create_task_group() as group:
                for _ in range(AT_ONCE):
                    group.start_soon(work)
            rival.cancel_scope.cancel()
        tasks = len(anyio.get_running_tasks()) - before
        if tasks:
            self.faults.append(f"{tasks} tasks are left")
        self.check_caps()


def threads_left() -> int:
    """A thread cannot be stopped, so those that hung end only once they are let go."""
    deadline = time.monotonic() + IDLE
    while threading.active_count() > 1 and time.monotonic() < deadline:
        time.sleep(0.1)
    return threading.active_count() - 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5_000)
    parser.add_argument("--blocks", type=int, default=10, help="at least 2; each has a new store")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeatable", action="store_true", help="to see that the check can fail")
    given = parser.parse_args()
    counts: Counter[str] = Counter()
    faults: list[str] = []
    held = []
    began = time.monotonic()
    for number in range(given.blocks):
        backend = ("asyncio", "trio")[number % 2]
        seeds = [f"{given.seed}/{n}" for n in range(number, given.runs, given.blocks)]
        with tempfile.TemporaryDirectory() as folder:
            anyio.run(
                Block(folder, counts, faults, repeatable=given.repeatable).run,
                seeds,
                backend=backend,
            )
        gc.collect()
        held.append(sys.getallocatedblocks())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        print(
            f"{backend:<8} {len(seeds):,} runs, {held[-1]:,} allocations held, peak {peak} MiB",
            flush=True,
        )
    threads = threads_left()
    if threads:
        faults.append(f"{threads} threads are left")
    # By the end of the second block, both backends are imported.
    growth = held[-1] / held[1]
    if growth > MAX_GROWTH:
        faults.append(f"memory grew {growth:.3f} times")
    print(*(f"{name}: {count:,}" for name, count in sorted(counts.items())), sep="\n")
    print(f"memory: {growth:.3f} times; {time.monotonic() - began:.0f} s; faults: {len(faults)}")
    print(*faults, sep="\n", flush=True)
    kills = [sys.executable, str(Path(__file__).with_name("soak_kills.py"))]
    kills += ["--runs", str(given.runs // 10), "--seed", str(given.seed)]
    if given.repeatable:
        kills.append("--repeatable")
    return subprocess.run(kills, check=False).returncode or int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
