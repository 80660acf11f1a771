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


def attempt(test: SequentialTest, p: float, chance: random.Random) -> tuple[bool, int]:
    passes = failures = 0
    while (shown := test.decide(passes, failures)) is None:
        passed = chance.random() < p
        passes, failures = passes + passed, failures + (not passed)
    return shown, passes + failures


def simulate(p: float) -> tuple[list[float], float]:
    """The share accepted within each number of cycles, and the first cycle's mean samples."""
    chance, accepted_in, samples = random.Random(0), [], 0
    for _ in range(RUNS):
        for cycle in range(1, max(CYCLES) + 1):
            shown, taken = attempt(SequentialTest(0.9, 0.95, cycle), p, chance)
            samples += taken if cycle == 1 else 0
            if shown:
                accepted_in.append(cycle)
                break
    return [sum(cycle <= most for cycle in accepted_in) / RUNS for most in CYCLES], samples / RUNS


async def resumed(p: float) -> float:
    chance, accepted = random.Random(0), 0

    async def idle(task: invariant.AgentTask) -> None:
        return None

    async def sample() -> str:
        return "pass" if chance.random() < p else "fail"

    probes = {"tests": invariant.Probe(sample, pass_rate=0.9, confidence=0.95)}
    for _ in range(LOOP_RUNS):
        result = await invariant.run(RULE, idle, probes=probes, max_cycles=1)
        while not result and result.total_cycles < 5:
            result = await invariant.resume(result.checkpoint, idle, probes, hint="Again.")
        accepted += result.converged
    return accepted / LOOP_RUNS


async def main() -> int:
    row, missed = "{:>6} {:>8} {:>9} {:>10} {:>10} {:>8}  {}".format, False
    print(f"Accepted, of {RUNS:,} simulated runs and of {LOOP_RUNS:,} with four resumes; seed 0")
    print(row("p", "1 cycle", "5 cycles", "20 cycles", "resumes", "samples", "target"))
    for p in RATES:
        shares, samples = simulate(p)
        shares.append(await resumed(p))
        met = max(shares) <= 0.05 if p < 0.9 else min(shares) >= 0.9
        missed |= not met
        target = f"{'<= 5%' if p < 0.9 else '>= 90%'} {'ok' if met else 'MISSED'}"
        print(row(p, *(f"{share:.2%}" for share in shares), f"{samples:.1f}", target))
    return int(missed)


if __name__ == "__main__":
    sys.exit(anyio.run(main))
