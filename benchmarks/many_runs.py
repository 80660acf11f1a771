"""Do many runs cost little more than one?

Each figure comes from a fresh process, so that its peak memory is its own. Exits 1 if a target is
missed. It needs Linux or macOS.
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import anyio

import liminate_invariant as invariant

CONTRACT = "require amount is not above 100"
SLEEP = 1.0
TIME_TARGET = 2.5
BYTES_TARGET = 100_000
GROWTH_TARGET = 1.05
"""What counts as the same memory. On a process of 50 MB it is under 30 bytes a job."""
CONCURRENCY = 100


class Measured(NamedTuple):
    seconds: float
    before: int
    """Peak resident bytes after one run to warm up."""
    peak: int
    at_once: int


def peak_bytes() -> int:
    if sys.platform == "linux":  # There, getrusage starts from the parent's peak.
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024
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


def apart(jobs: int, concurrency: int, sleep: float) -> Measured:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, jobs, concurrency, sleep).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2_000, help="concurrent runs")
    parser.add_argument("--jobs", type=int, default=100_000, help="jobs in the larger batch")
    parser.add_argument("--repeats", type=int, default=3, help="of the concurrent runs")
    given = parser.parse_args()
    runs, jobs, fewer = given.runs, given.jobs, given.jobs // 10
    if min(runs, fewer, given.repeats) < 1:
        parser.error("give at least 1 run, 10 jobs and 1 repeat")

    one = apart(1, 1, SLEEP).seconds
    crowds = [apart(runs, runs, SLEEP) for _ in range(given.repeats)]
    many = statistics.median(crowd.seconds for crowd in crowds)
    each = max(crowd.peak - crowd.before for crowd in crowds) / runs
    small, large = (apart(number, CONCURRENCY, 0) for number in (fewer, jobs))
    growth = large.peak / small.peak

    row: Callable[..., str] = "{:<42} {:>22} {:>10} {:>10}  {}".format
    rows = [
        (f"time, {runs:,} runs at once / one", f"{many:.2f} s / {one:.2f} s"),
        (f"memory of each of {runs:,} runs", f"{each * runs / 1e6:.1f} MB in all"),
        (
            f"memory, {jobs:,} jobs / {fewer:,}",
            f"{large.peak / 1e6:.1f} MB / {small.peak / 1e6:.1f} MB",
        ),
    ]
    verdicts = [
        (f"{many / one:.2f}", f"<= {TIME_TARGET}", many / one <= TIME_TARGET),
        (f"{each / 1e3:.1f} KB", f"< {BYTES_TARGET // 1000} KB", each < BYTES_TARGET),
        (f"{growth:.3f}", f"<= {GROWTH_TARGET}", growth <= GROWTH_TARGET),
    ]
    print(row("", "measured", "figure", "target", ""))
    for cells, (figure, target, met) in zip(rows, verdicts, strict=True):
        print(row(*cells, figure, target, "ok" if met else "MISSED"))
    print(f"Agent calls under way at once: {min(crowd.at_once for crowd in crowds):,} of {runs:,}.")
    print(f"The larger batch ran {jobs / large.seconds:,.0f} jobs a second.")
    return int(not all(met for _, _, met in verdicts))


if __name__ == "__main__":
    sys.exit(main())
