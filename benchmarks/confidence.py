"""Does `pass_rate=0.9, confidence=0.95` keep its promise over cycles and resumes?

The large figures come from the core's stopping rule on seeded samples. A smaller number of runs go
through the whole loop, resumed with a hint after every cycle. It exits 1 if a target is missed.
"""

import random
import sys

import anyio

import liminate_invariant as invariant
from liminate_invariant._core.confidence import SequentialTest

RUNS = 20_000
LOOP_RUNS = 1_000
RATES = (0.5, 0.8, 0.85, 0.899, 0.99)
CYCLES = (1, 5, 20)
RULE = 'require tests is "pass"'


def attempt(test: SequentialTest, rate: float, chance: random.Random) -> tuple[bool, int]:
    passes = failures = 0
    while (shown := test.decide(passes, failures)) is None:
        if chance.random() < rate:
            passes += 1
        else:
            failures += 1
    return shown, passes + failures


def simulate(rate: float) -> tuple[list[float], float]:
    """The share accepted within each number of cycles, and the first cycle's mean samples."""
    chance = random.Random(0)
    accepted_in = []
    samples = 0
    for _ in range(RUNS):
        for cycle in range(1, max(CYCLES) + 1):
            shown, taken = attempt(SequentialTest(0.9, 0.95, cycle), rate, chance)
            if cycle == 1:
                samples += taken
            if shown:
                accepted_in.append(cycle)
                break
    shares = []
    for most in CYCLES:
        shares.append(sum(cycle <= most for cycle in accepted_in) / RUNS)
    return shares, samples / RUNS


async def resumed(rate: float) -> float:
    chance = random.Random(0)
    accepted = 0

    async def idle(task: invariant.AgentTask) -> None:
        return None

    async def sample() -> str:
        return "pass" if chance.random() < rate else "fail"

    probes = {"tests": invariant.Probe(sample, pass_rate=0.9, confidence=0.95)}
    for _ in range(LOOP_RUNS):
        result = await invariant.run(RULE, idle, probes=probes, max_cycles=1)
        while not result and result.total_cycles < 5:
            result = await invariant.resume(result.checkpoint, idle, probes, hint="Again.")
        accepted += result.converged
    return accepted / LOOP_RUNS


async def main() -> int:
    row = "{:>6} {:>8} {:>9} {:>10} {:>10} {:>8}  {}".format
    missed = False
    print(f"Accepted, of {RUNS:,} simulated runs and of {LOOP_RUNS:,} with four resumes; seed 0")
    print(row("p", "1 cycle", "5 cycles", "20 cycles", "resumes", "samples", "target"))
    for rate in RATES:
        shares, samples = simulate(rate)
        shares.append(await resumed(rate))
        if rate < 0.9:
            target = "<= 5%"
            met = max(shares) <= 0.05
        else:
            target = ">= 90%"
            met = min(shares) >= 0.9
        missed |= not met
        verdict = "ok" if met else "MISSED"
        cells = [f"{share:.2%}" for share in shares]
        print(row(rate, *cells, f"{samples:.1f}", f"{target} {verdict}"))
    return int(missed)


if __name__ == "__main__":
    sys.exit(anyio.run(main))
