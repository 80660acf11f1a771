"""Guarded payments, for tests that make them in several processes.

As a program, it starts a run that is killed in its first payment or just after it.
"""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import liminate_invariant as invariant
from liminate_coverage import Bound

HONEST = "require paid is equal to sum amount of pay-calls"
CAP = invariant.Limit(total="amount", at_most=100, scope="all")


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def guarded(store, limit=CAP, **options):
    guard = invariant.Guard(store=store, **options)

    @guard.tool(limits=[limit], failed_if=lambda result: result == "declined")
    def pay(amount, then=lambda: None):
        return then()

    return guard, pay


def tracked(comparison="<="):
    graph = (
        invariant.CoverageTracker.from_contract("require paid is above 0", "pay").request().graph
    )
    total = Bound(
        id="total",
        effect="pay",
        field="amount",
        comparison=comparison,
        value=100,
        scope="cumulative",
    )
    tracker = invariant.CoverageTracker(graph, [total])
    return tracker, tracker.effect("pay")(lambda amount, then=lambda: None: then())


def runs(tool, *arguments):
    try:
        tool(*arguments)
    except invariant.EffectBlocked:
        return False
    return True


def pays(store, amount, session="s", limit=CAP):
    guard, pay = guarded(store, limit)
    with guard.session(session):
        return runs(pay, amount)


if __name__ == "__main__":
    location, kind, when = sys.argv[1:]
    store = invariant.Store(location)
    if kind == "tracker":
        contract, (tracker, pay) = "require paid is above 0", tracked()
        options = {"coverage": tracker}
    else:
        contract, (guard, pay) = HONEST, guarded(store if kind == "guard" else None)
        options = {"guard": guard}

    def in_a_thread():
        with guard.session("s"):
            pay(60)

    def agent(task):
        if when in ("delegated", "delegated elsewhere"):
            session = None if when == "delegated" else "other"
            invariant.run_sync(HONEST, lambda task: (pay(60), die()), **options, session=session)
        if when == "stray":
            ThreadPoolExecutor().submit(in_a_thread).result()
            die()
        pay(60, die) if when == "in" else pay(60)
        die()

    session = "s" if when == "stray" else None
    invariant.run_sync(contract, agent, store=store, run_id="r", session=session, **options)
