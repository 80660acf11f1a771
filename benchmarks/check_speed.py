"""Times `Contract.check` against the engine's own `run`, and as the number of records grows."""

import statistics
import sys
from collections.abc import Callable
from decimal import Decimal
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
ON_RECORDS = Contract("""
    require total is equal to sum amount of lines
    require each line in lines amount is not above paid of line
    require each line in lines sku matches "[A-Z][0-9]+"
""")


def check(contract: Contract, values: object) -> Callable[[], object]:
    if not (verdict := contract.check(values)):
        sys.exit(f"The values must pass: {verdict.failures[0]['message']}")
    return lambda: contract.check(values)


def engine() -> None:
    results = liminate.run(TEN_RULES, inject=TEN_VALUES).results
    if [result.status.name for result in results] != ["SUCCESS"] * 10:
        sys.exit("The engine did not pass every rule.")


def invoice(count: int) -> dict[str, object]:
    lines = [{"sku": f"A{n}", "amount": Decimal("0.10"), "paid": 5} for n in range(count)]
    return {"lines": lines, "total": Decimal("0.10") * count}


def medians(*works: Callable[[], object], calls: int) -> list[float]:
    """The works take turns, so that a busy machine slows them all."""
    rounds = [
        [timeit(work, timer=process_time, number=calls) / calls for work in works]
        for _ in range(ROUNDS)
    ]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main() -> int:
    ours, theirs = medians(check(Contract(TEN_RULES), TEN_VALUES), engine, calls=20)
    few, many = medians(*(check(ON_RECORDS, invoice(n)) for n in (1_000, 10_000)), calls=1)
    met = theirs / ours >= 10, many / few <= 12
    said = ["ok" if one else "MISSED" for one in met]
    print(f"Processor time, median of {ROUNDS} rounds")
    print(f"ten rules: check {ours * 1e6:.0f} µs, liminate.run {theirs * 1e6:.0f} µs")
    print(f"  ratio {theirs / ours:.1f}, target >= 10: {said[0]}")
    print(f"three rules: 1,000 records {few * 1e3:.1f} ms, 10,000 records {many * 1e3:.1f} ms")
    print(f"  ratio {many / few:.1f}, target <= 12: {said[1]}")
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
