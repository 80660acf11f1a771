"""Times `Contract.check` against the engine's own `run`."""

import statistics
import sys
from collections.abc import Callable
from time import process_time
from timeit import timeit

import liminate

from liminate_invariant import Contract

ROUNDS = 15
TEN_RULES = "\n".join(
    f"require amount-{n} is not above 100" if n % 2 else f'forbid state-{n} is "closed"'
    for n in range(10)
)
TEN_VALUES = {
    f"amount-{n}" if n % 2 else f"state-{n}": 12.5 if n % 2 else "open" for n in range(10)
}


def check(contract: Contract, values: object) -> Callable[[], object]:
    if not (verdict := contract.check(values)):
        sys.exit(f"The values must pass: {verdict.failures[0]['message']}")
    return lambda: contract.check(values)


def engine() -> None:
    results = liminate.run(TEN_RULES, inject=TEN_VALUES).results
    if [result.status.name for result in results] != ["SUCCESS"] * 10:
        sys.exit("The engine did not pass every rule.")


def medians(*works: Callable[[], object], calls: int) -> list[float]:
    """The works take turns, so that a busy machine slows them all."""
    rounds = [
        [timeit(work, timer=process_time, number=calls) / calls for work in works]
        for _ in range(ROUNDS)
    ]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main() -> int:
    ours, theirs = medians(check(Contract(TEN_RULES), TEN_VALUES), engine, calls=20)
    met = theirs / ours >= 10
    print(f"Processor time, median of {ROUNDS} rounds")
    print(f"ten rules: check {ours * 1e6:.0f} µs, liminate.run {theirs * 1e6:.0f} µs")
    print(f"  ratio {theirs / ours:.1f}, target >= 10: {'ok' if met else 'MISSED'}")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
