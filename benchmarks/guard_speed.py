"""What does a guarded call cost, next to cedarpy deciding the same rule, and late in a session?

Exits 1 if it costs over half of cedarpy's time, or if the 20,000th call costs over twice the 100th,
with or without a facts function that takes `calls`.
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


def microseconds(work: Callable[[], object], times: int = BATCH) -> float:
    began = time.perf_counter()
    for _ in range(times):
        work()
    return (time.perf_counter() - began) / times * 1e6


def time_of(calls: list[dict[str, Any]], decide: Callable[[dict[str, Any]], bool]) -> float:
    waiting = iter(calls)
    return microseconds(lambda: decide(next(waiting)), len(calls))


def against_cedar(amounts: Iterator[float]) -> list[float]:
    """A guard remembers the values that a claim has passed on, so repeats cost less."""
    guard = invariant.Guard()
    refund = guard.tool(CONTRACT, name="refund")(lambda amount, currency, status: True)
    policies, entities = cedarpy.PolicySet.from_str(POLICY), cedarpy.Entities.from_json_str("[]")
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


def last_call(calls: list[invariant.Call]) -> dict[str, Any]:
    return {"status": "pending" if calls[-1].outcome == "succeeded" else "in doubt"}


def late_and_early(facts: Callable[..., Any] | None) -> list[float]:
    """The calls from the 20,000th and from the 100th on, under a contract, limits and `after`."""
    limits = [
        invariant.Limit(
            total="amount", at_most=10**9, per="currency", scope="session", window=3600
        ),
        invariant.Limit(at_most=10**6, scope="session"),
    ]

    def session_after(calls: int) -> Callable[[], float]:
        guard = invariant.Guard()
        log_in = guard.tool(name="log_in")(lambda: True)
        rule = guard.tool(CONTRACT, facts=facts, limits=limits, after="log_in", name="refund")
        refund = rule(lambda amount, currency, status: True)

        def timed(times: int = BATCH) -> float:
            with guard.session("bench"):
                return microseconds(lambda: refund(**GOOD), times)

        with guard.session("bench"):
            log_in()
        timed(calls - 1)
        return timed

    late = session_after(20_000)
    rounds = [[late(), session_after(100)()] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main() -> int:
    print(f"Median of {ROUNDS} rounds of {BATCH} calls, taken in turn")
    missed = False
    for name, (one, other), target in [
        ("a guarded call, to cedarpy", against_cedar(itertools.repeat(80)), 0.5),
        ("the same with a new amount in each call", against_cedar(itertools.count(80, -1)), 0.5),
        ("the 20,000th call, to the 100th", late_and_early(None), 2),
        ("the same with facts that take calls", late_and_early(last_call), 2),
    ]:
        missed |= one / other > target
        print(f"{name}: {one:.0f} to {other:.0f} µs, ratio {one / other:.2f}, target {target}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
