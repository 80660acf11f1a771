"""Forks eight workers, which each try 1,000 payments, and prints their process ids.

Each payment that runs is a line in the log. Two of the workers kill themselves in one, and the
third is there to be killed by the test.
"""

import os
import signal
import sys
import time
from pathlib import Path

import liminate_invariant as invariant

location, log = sys.argv[1:]
store = invariant.Store(location, timeout=60)
guard = invariant.Guard(store=store)
file = os.open(log, os.O_WRONLY | os.O_APPEND)
made = 0


@guard.tool(
    limits=[
        invariant.Limit(total="amount", at_most=200, per="customer", scope="all"),
        invariant.Limit(at_most=900, scope="all", window=3600),
        invariant.Limit(total="amount", at_most=150, scope="session"),
    ]
)
def pay(key, customer, amount, session):
    global made
    os.write(file, f"{key} {customer} {amount} {session}\n".encode())
    made += 1
    if key[0] in "01" and made == 5:
        os.kill(os.getpid(), signal.SIGKILL)


def wait_for_both_deaths():
    """SQLite's lock is not fair, so the others could use up the caps before those two pay."""
    while sum(line[0] in "01" for line in Path(log).read_text().splitlines()) < 10:
        time.sleep(0.05)


def race(worker):
    for number in range(1000):
        if number == 100 and worker > 1:
            wait_for_both_deaths()
        session = f"s{(worker + number) % 5}"
        try:
            with guard.session(session):
                pay(f"{worker}-{number}", f"c{number % 3}", (0.1, 0.7, 1.3)[number % 3], session)
        except invariant.EffectBlocked as blocked:
            if "ledger" in blocked.invariant_ids:
                time.sleep(0.05)


list(store.runs())  # So that the workers are forked from a process with an open connection.
for worker in range(8):
    if not (child := os.fork()):
        race(worker)
        if worker == 2:
            signal.pause()  # On a busy machine, the test's signal may come late.
        os._exit(0)
    print(child, flush=True)
print(sorted(os.waitstatus_to_exitcode(os.wait()[1]) for _ in range(8)))
