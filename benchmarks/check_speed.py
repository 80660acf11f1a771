"""Times `Contract.check` against the engine's own `run`."""

import statistics
import sys
from collections.abc import Callable
from time import process_time
from timeit import timeit

import liminate

from liminate_invariant import Contract

ROUNDS = 15


def ten_rules() -> tuple[str, dict[str, object]]:
    """A contract, and values that pass it."""
    rules = []
    values: dict[str, object] = {}
    for number in range(10):
        if number % 2:
            rules.append(f"require amount-{number} is not above 100")
            values[f"amount-{number}"] = 12.5
        else:
            rules.append(f'forbid state-{number} is "closed"')
            values[f"state-{number}"] = "open"
    return "\n".join(rules), values


TEN_RULES, TEN_VALUES = ten_rules()


def check(contract: Contract, values: object) -> Callable[[], object]:
    verdict = contract.check(values)
    if not verdict:
        sys.exit(f"The values must pass: {verdict.failures[0]['message']}")
    return lambda: contract.check(values)


def engine() -> None:
    results = liminate.run(TEN_RULES, inject=TEN_VALUES).results
    if [result.status.name for result in results] != ["SUCCESS"] * 10:
        sys.exit("The engine did not pass every rule.")


def medians(*works: Callable[[], object], calls: int) -> list[float]:
    """The works take turns, so that a busy machine slows them all."""
    rounds = []
    for _ in range(ROUNDS):
        rounds.append([timeit(work, timer=process_time, number=calls) / calls for work in works])
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main() -> int:
    ours, theirs = medians(check(Contract(TEN_RULES), TEN_VALUES), engine, calls=20)
    met = theirs / ours >= 10
    print(f"Processor time, median of {ROUNDS} rounds")
    print(f"ten rules: check {ours * 1e6:.0f} µs, liminate.run {theirs * 1e6:.0f} µs")
    verdict = "ok" if met else "MISSED"
    print(f"  ratio {theirs / ours:.1f}, target >= 10: {verdict}")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
