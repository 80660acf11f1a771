"""Do eight probes take longer than one?

Times whole runs of one cycle, in which each probe sleeps 50 ms in each of three samples. Exits 1 if
eight probes take over 1.25 times the 150 ms that one probe sleeps.
"""

import statistics
import sys
import time
from collections.abc import Callable

import anyio

import liminate_invariant as invariant

SLEEP = 0.05
SAMPLES = 3
TARGET = 1.25
REPEATS = 9


def sync_probe() -> str:
    time.sleep(SLEEP)
    return "pass"


async def async_probe() -> str:
    await anyio.sleep(SLEEP)
    return "pass"


async def idle(task: invariant.AgentTask) -> None:
    return None


async def median_seconds(probe: Callable[[], object], count: int) -> float:
    probes = {f"probe-{n}": probe for n in range(count)}
    contract = "\n".join(f'require {name} is "pass"' for name in probes)
    times = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        result = await invariant.run(contract, idle, probes=probes)
        times.append(time.perf_counter() - began)
        result.raise_for_status()
        if [report.probe_runs for report in result.history] != [count * SAMPLES]:
            sys.exit("The run did not take three samples of each probe in one cycle.")
    return statistics.median(times)


def main() -> int:
    row = "{:<8} {:<6} {:>10} {:>13} {:>10} {:>15} {:>8}  {}".format
    print(f"Median of {REPEATS} runs")
    print(row("loop", "probes", "one", "eight", "eight/one", "eight/150 ms", "target", ""))
    missed = False
    for backend in ("asyncio", "trio"):
        for name, probe in (("sync", sync_probe), ("async", async_probe)):
            one = anyio.run(median_seconds, probe, 1, backend=backend)
            eight = anyio.run(median_seconds, probe, 8, backend=backend)
            ratio = eight / (SLEEP * SAMPLES)
            missed |= ratio > TARGET
            cells = [f"{one * 1e3:.1f} ms", f"{eight * 1e3:.1f} ms", f"{eight / one:.2f}"]
            verdict = "MISSED" if ratio > TARGET else "ok"
            cells += [f"{ratio:.2f}", f"<= {TARGET}", verdict]
            print(row(backend, name, *cells))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
