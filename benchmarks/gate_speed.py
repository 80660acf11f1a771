"""How long does the gate take against 100 linked rules, next to one run of them by the engine?

Exits 1 if a decision takes over 5 times one `liminate.run()`, or is not the one expected.
"""

import statistics
import sys
import time
from collections.abc import Callable

import liminate

import liminate_invariant as invariant

RULES = 100
TARGET = 5
REPEATS = 41

# A chain, so that every rule is linked to every proposal.
SOURCE = "\n".join(f"require step-{n} is below step-{n + 1}" for n in range(RULES))
VALUES = {f"step-{n}": n for n in range(RULES + 1)}
GUARD = "when step-0 is above 0\n  "
CASES = [
    ("a constraint", f"{GUARD}forbid step-{RULES} is above 500", "ADMITTED", 0),
    ("advice", f"{GUARD}require step-{RULES} is above 0", "ADMITTED", 0),
    ("against 1 rule", f"{GUARD}require step-1 is below step-0", "CONTRADICTION", 1),
    ("against 30 rules", f"{GUARD}require step-30 is below step-0", "CONTRADICTION", 30),
    ("against 100 rules", f"{GUARD}require step-{RULES} is below 0", "CONTRADICTION", RULES),
]


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def run_engine() -> None:
    outcome = liminate.run(SOURCE, inject=VALUES, enter_phase2=False)
    if [result.status for result in outcome.results] != [liminate.ResultStatus.SUCCESS] * RULES:
        sys.exit("The engine did not pass every rule.")


def medians(proposal: str, contract: invariant.Contract) -> list[float]:
    """Engine and gate take turns, so that a busy machine slows both."""
    works = (run_engine, lambda: invariant.gate(proposal, contract))
    rounds = []
    for _ in range(REPEATS):
        rounds.append([seconds(work) for work in works])
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main() -> int:
    contract = invariant.Contract(SOURCE)
    row = "{:<18} {:<14} {:>9} {:>9} {:>6} {:>7}  {}".format
    print(f"Median of {REPEATS} runs")
    print(row("proposal", "code", "engine", "gate", "ratio", "target", ""))
    missed = False
    for name, proposal, code, lines in CASES:
        decision = invariant.gate(proposal, contract)
        if (decision.code, len(decision.lines)) != (code, lines):
            sys.exit(f"Unexpected decision for {name}: {decision.message}")
        engine, gate = medians(proposal, contract)
        ratio = gate / engine
        missed |= ratio > TARGET
        cells = [f"{engine * 1e3:.1f} ms", f"{gate * 1e3:.1f} ms", f"{ratio:.1f}", f"<= {TARGET}"]
        verdict = "MISSED" if ratio > TARGET else "ok"
        print(row(name, code, *cells, verdict))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
