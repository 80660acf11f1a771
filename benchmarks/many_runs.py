"""Do many runs cost little more than one?

Each figure comes from a fresh process, so that its peak memory is its own. Exits 1 if a target is
missed. It needs Linux or macOS.
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple, TypeVar

import anyio

import liminate_invariant as invariant

CONTRACT = "require amount is not above 100"
SLEEP = 1.0
TIME_TARGET = 2.5
BYTES_TARGET = 100_000
GROWTH_TARGET = 1.05
"""What counts as the same memory. On a process of 50 MB it is under 30 bytes a job."""
CONCURRENCY = 100
THREADS_TARGET = 16
RESULT_BYTES = 50_000

T = TypeVar("T")


class Measured(NamedTuple):
    seconds: float
    before: int
    """Peak resident bytes after one run to warm up."""
    peak: int
    at_once: int


def peak_bytes() -> int:
    if sys.platform == "linux":  # There, getrusage starts from the parent's peak.
        with open("/proc/self/status") as status:
            [line] = [line for line in status if line.startswith("VmHWM")]
        return int(line.split()[1]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


async def batch_of(jobs: int, concurrency: int, sleep: float) -> tuple[float, int]:
    """The seconds taken, and the most agent calls that were under way at once."""
    asleep = most = finished = 0

    async def agent(task: invariant.AgentTask) -> dict[str, int]:
        nonlocal asleep, most
        asleep += 1
        most = max(most, asleep)
        await anyio.sleep(sleep)
        asleep -= 1
        return {"amount": 150 if task.cycle == 1 else 80}

    began = time.perf_counter()
    lazy = (invariant.Job(CONTRACT, agent, f"Refund order {n}.", id=n) for n in range(jobs))
    async with invariant.run_many(lazy, concurrency) as results:
        async for done in results:
            if done.result is not None and done.result.converged:
                finished += done.result.total_cycles == 2
    if finished != jobs:
        raise RuntimeError(f"Only {finished} of {jobs} runs converged in two cycles.")
    return time.perf_counter() - began, most


def measure(jobs: int, concurrency: int, sleep: float) -> Measured:
    anyio.run(batch_of, 1, 1, 0)
    before = peak_bytes()
    seconds, most = anyio.run(batch_of, jobs, concurrency, sleep)
    return Measured(seconds, before, peak_bytes(), most)


async def guarded_runs(
    runs: int, concurrency: int, calls: int, size: int, store: invariant.Store | None
) -> None:
    """Runs with no named session, whose agents each get some results of that size from a tool."""
    guard = invariant.Guard()

    @guard.tool(limits=[invariant.Limit(total="amount", at_most=100, scope="session")])
    async def refund(amount: int) -> str:
        return "x" * size

    async def agent(task: invariant.AgentTask) -> dict[str, int]:
        for amount in range(1, calls + 1):
            await refund(amount)
        return {"amount": 80}

    finished = 0
    options: dict[str, Any] = {"guard": guard, "store": store}
    lazy = (invariant.Job(CONTRACT, agent, id=n) for n in range(runs))
    async with invariant.run_many(lazy, concurrency, **options) as results:
        async for done in results:
            if done.result is not None and done.result.converged:
                finished += done.result.total_cycles == 1
    if finished != runs:
        raise RuntimeError(f"Only {finished} of {runs} guarded runs converged in one cycle.")


def guarded_peak(runs: int) -> int:
    anyio.run(guarded_runs, runs, CONCURRENCY, 4, RESULT_BYTES, None)
    return peak_bytes()


def stored_crowd(runs: int, location: str | None) -> tuple[int, float]:
    """The most threads that were alive while all of the runs went on at once, and the seconds."""
    most = 0

    async def count() -> None:
        nonlocal most
        while True:
            most = max(most, threading.active_count())
            await anyio.sleep(0.01)

    async def crowd(store: invariant.Store) -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(count)
            await guarded_runs(runs, runs, 2, 100, store)
            group.cancel_scope.cancel()

    with tempfile.TemporaryDirectory() as folder:
        store = invariant.Store(location or f"{folder}/runs.db")
        began = time.perf_counter()
        anyio.run(crowd, store)
        store.close()
        return most, time.perf_counter() - began


def in_fresh_process(work: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def apart(jobs: int, concurrency: int, sleep: float) -> Measured:
    return in_fresh_process(measure, jobs, concurrency, sleep)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2_000, help="concurrent runs")
    parser.add_argument("--jobs", type=int, default=100_000, help="jobs in the larger batch")
    parser.add_argument("--repeats", type=int, default=3, help="of the concurrent runs")
    parser.add_argument("--guarded", type=int, default=20_000, help="guarded runs, in a batch")
    parser.add_argument("--store", help="for the stored runs; default: a new SQLite file")
    given = parser.parse_args()
    runs = given.runs
    jobs = given.jobs
    fewer = jobs // 10
    guarded = given.guarded
    fewer_guarded = guarded // 10
    if min(runs, fewer, fewer_guarded, given.repeats) < 1:
        parser.error("give at least 1 run, 10 jobs, 10 guarded runs and 1 repeat")

    one = apart(1, 1, SLEEP).seconds
    crowds = [apart(runs, runs, SLEEP) for _ in range(given.repeats)]
    many = statistics.median(crowd.seconds for crowd in crowds)
    each = max(crowd.peak - crowd.before for crowd in crowds) / runs
    small = apart(fewer, CONCURRENCY, 0)
    large = apart(jobs, CONCURRENCY, 0)
    growth = large.peak / small.peak
    early = in_fresh_process(guarded_peak, fewer_guarded)
    late = in_fresh_process(guarded_peak, guarded)
    threads, stored_seconds = in_fresh_process(stored_crowd, runs, given.store)

    row: Callable[..., str] = "{:<42} {:>22} {:>10} {:>10}  {}".format
    rows = [
        (f"time, {runs:,} runs at once / one", f"{many:.2f} s / {one:.2f} s"),
        (f"memory of each of {runs:,} runs", f"{each * runs / 1e6:.1f} MB in all"),
        (
            f"memory, {jobs:,} jobs / {fewer:,}",
            f"{large.peak / 1e6:.1f} MB / {small.peak / 1e6:.1f} MB",
        ),
        (
            f"memory, {guarded:,} guarded runs / {fewer_guarded:,}",
            f"{late / 1e6:.1f} MB / {early / 1e6:.1f} MB",
        ),
        (f"threads, {runs:,} stored runs at once", f"{stored_seconds:.1f} s in all"),
    ]
    verdicts = [
        (f"{many / one:.2f}", f"<= {TIME_TARGET}", many / one <= TIME_TARGET),
        (f"{each / 1e3:.1f} KB", f"< {BYTES_TARGET // 1000} KB", each < BYTES_TARGET),
        (f"{growth:.3f}", f"<= {GROWTH_TARGET}", growth <= GROWTH_TARGET),
        (f"{late / early:.3f}", f"<= {GROWTH_TARGET}", late / early <= GROWTH_TARGET),
        (f"{threads}", f"<= {THREADS_TARGET}", threads <= THREADS_TARGET),
    ]
    print(row("", "measured", "figure", "target", ""))
    for cells, (figure, target, met) in zip(rows, verdicts, strict=True):
        verdict = "ok" if met else "MISSED"
        print(row(*cells, figure, target, verdict))
    print(f"Agent calls under way at once: {min(crowd.at_once for crowd in crowds):,} of {runs:,}.")
    print(f"The larger batch ran {jobs / large.seconds:,.0f} jobs a second.")
    return int(not all(met for _, _, met in verdicts))


if __name__ == "__main__":
    sys.exit(main())
