"""What does a guarded call cost, next to cedarpy deciding the same rule?

Exits 1 if it costs over half of cedarpy's time.
"""

import itertools
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import cedarpy

import liminate_invariant as invariant

ROUNDS = 101
BATCH = 10
TARGET = 0.5
CONTRACT = """
require amount is not above 100
require currency is "EUR"
require status is "pending"
"""
POLICY = """
permit (principal, action, resource)
when { context.amount <= 100 && context.currency == "EUR" && context.status == "pending" };
"""
GOOD = {"amount": 80, "currency": "EUR", "status": "pending"}
BAD = [GOOD | {"amount": 101}, GOOD | {"currency": "USD"}, GOOD | {"status": "paid"}]


def time_of(calls: list[dict[str, Any]], decide: Callable[[dict[str, Any]], bool]) -> float:
    """Microseconds for each call."""
    began = time.perf_counter()
    for arguments in calls:
        decide(arguments)
    return (time.perf_counter() - began) / len(calls) * 1e6


def against_cedar(amounts: Iterator[float]) -> list[float]:
    """A guard remembers the values that a claim has passed on, so repeats cost less."""
    guard = invariant.Guard()
    refund = guard.tool(CONTRACT, name="refund")(lambda amount, currency, status: True)
    policies = cedarpy.PolicySet.from_str(POLICY)
    entities = cedarpy.Entities.from_json_str("[]")
    who = {"principal": 'Agent::"a"', "action": 'Action::"refund"', "resource": 'Order::"o"'}

    def ours(arguments: dict[str, Any] = GOOD) -> bool:
        try:
            return refund(**arguments)
        except invariant.EffectBlocked:
            return False

    def theirs(arguments: dict[str, Any] = GOOD) -> bool:
        return cedarpy.is_authorized({**who, "context": arguments}, policies, entities).allowed

    with guard.session("bench"):
        for decide in (ours, theirs):
            if not decide() or any(map(decide, BAD)):
                sys.exit(f"{decide.__name__} decided wrongly.")
        rounds = []
        for _ in range(ROUNDS):
            calls = [GOOD | {"amount": next(amounts)} for _ in range(BATCH)]
            rounds.append([time_of(calls, ours), time_of(calls, theirs)])
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main() -> int:
    print(f"Median of {ROUNDS} rounds of {BATCH} calls, taken in turn")
    missed = False
    for name, amounts in [
        ("a guarded call, to cedarpy", itertools.repeat(80)),
        ("the same with a new amount in each call", itertools.count(80, -1)),
    ]:
        ours, theirs = against_cedar(amounts)
        missed |= ours / theirs > TARGET
        print(f"{name}: {ours:.0f} to {theirs:.0f} µs, ratio {ours / theirs:.2f}, target {TARGET}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
