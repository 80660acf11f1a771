"""How often does an idle agent get past a probe that passes with probability p?

Runs the loop with default options on a seeded probe, and exits 1 if a target is missed.
"""

import random
import sys
from typing import NamedTuple

import anyio

import liminate_invariant as invariant

RUNS = 2_000
SEED = 0


class Target(NamedTuple):
    """The least and the most that each figure may be."""

    accepted: tuple[float, float]
    blamed: tuple[float, float]
    calls: tuple[int, int] | None = None


TARGETS = {
    0.0: Target((0, 0), (100, 100), (0, 15)),
    0.1: Target((0, 1), (0, 24)),
    0.3: Target((0, 5.5), (0, 2)),
    0.5: Target((0, 17), (0, 0.5)),
    0.7: Target((0, 42), (0, 0.5)),
    1.0: Target((100, 100), (0, 0), (3, 3)),
}


async def idle(task: invariant.AgentTask) -> None:
    return None


async def measure(p: float) -> tuple[float, float, list[int]]:
    """The percentages of runs accepted and blamed on the agent, and each run's probe calls."""
    chance = random.Random(SEED)
    accepted = blamed = 0
    calls: list[int] = []

    async def probe() -> str:
        calls[-1] += 1
        return "pass" if chance.random() < p else "fail"

    for _ in range(RUNS):
        calls.append(0)
        result = await invariant.run('require tests is "pass"', idle, probes={"tests": probe})
        accepted += result.converged
        blamed += result.claims[0].escalation_reason == "claim will not converge"
    return 100 * accepted / RUNS, 100 * blamed / RUNS, calls


def within(bounds: tuple[float, float] | None, *figures: float) -> bool:
    return bounds is None or all(bounds[0] <= figure <= bounds[1] for figure in figures)


def wanted(bounds: tuple[float, float] | None, unit: str = "") -> str:
    if bounds is None:
        return "-"
    least, most = bounds
    sign = "=" if least == most else "<="
    return f"{sign} {most:g}{unit}"


async def main() -> int:
    row = "{:>4} {:>9} {:>8} {:>9} {:>8} {:>11} {:>11} {:>7}  {}".format
    print(f"{RUNS:,} runs for each p, seed {SEED}")
    print(
        row("p", "accepted", "target", "blamed", "target", "mean calls", "most calls", "target", "")
    )
    missed = False
    for p, target in TARGETS.items():
        accepted, blamed, calls = await measure(p)
        met = (
            within(target.accepted, accepted)
            and within(target.blamed, blamed)
            and within(target.calls, *calls)
        )
        missed |= not met
        cells = [f"{accepted:.2f}%", wanted(target.accepted, "%")]
        cells += [f"{blamed:.2f}%", wanted(target.blamed, "%")]
        cells += [f"{sum(calls) / RUNS:.1f}", str(max(calls)), wanted(target.calls)]
        verdict = "ok" if met else "MISSED"
        print(row(f"{p:g}", *cells, verdict))
    return int(missed)


if __name__ == "__main__":
    sys.exit(anyio.run(main))
