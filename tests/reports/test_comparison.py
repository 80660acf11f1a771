"""How often a comparison of groups is wrong, on simulated runs."""

import random

import pytest

from liminate_invariant._reports.runs.comparison import Measure, compare


def group(chance, runs, failing):
    measures = {name: Measure() for name in ("converged", "first_cycle", "cycles", "tokens")}
    for _ in range(runs):
        cycles = 1
        while cycles < 4 and chance.random() < failing:
            cycles += 1
        tokens = round(cycles * chance.lognormvariate(7, 0.7))
        values = cycles < 4, cycles == 1, cycles, tokens
        for measure, value in zip(measures.values(), values, strict=True):
            measure.add(value)
    return measures


def share_with_a_finding(sizes, rates, trials=200):
    chance = random.Random(1)
    tables = (
        compare(
            {str(n): group(chance, *pair) for n, pair in enumerate(zip(sizes, rates, strict=True))}
        )
        for _ in range(trials)
    )
    return sum(any(c["verdict"] == "real" for c in table) for table in tables) / trials


@pytest.mark.parametrize(
    ("sizes", "failing"), [([3, 3], 0.5), ([100, 100], 0.5), ([30, 600], 0.05), ([40] * 10, 0.4)]
)
def test_noise_is_rarely_called_real(sizes, failing):
    assert share_with_a_finding(sizes, [failing] * len(sizes)) <= 0.05


def test_a_real_difference_is_found():
    assert share_with_a_finding([200, 200], [0.5, 0.3]) >= 0.9
