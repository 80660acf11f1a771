"""Eight processes race at shared caps, while some are killed and the server crashes."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def test_no_cap_is_passed_and_every_call_that_ran_is_on_the_ledger(
    location, store, tmp_path, request
):
    (log := tmp_path / "paid").touch()

    def after(payments):
        deadline = time.monotonic() + 120
        while log.read_text().count("\n") < payments:
            assert time.monotonic() < deadline
            time.sleep(0.005)

    command = [sys.executable, Path(__file__).with_name("racers.py"), location, log]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as racers:
        try:
            workers = [int(racers.stdout.readline()) for _ in range(8)]
            after(150)
            os.kill(workers[2], signal.SIGKILL)
            after(300)
            if "://" in location:
                request.getfixturevalue("postgres").stop()
                request.getfixturevalue("postgres").start()
            exits = racers.communicate(timeout=300)[0]
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(racers.pid, signal.SIGKILL)
    assert exits == b"[-9, -9, -9, 0, 0, 0, 0, 0]\n"

    ran = {line.split()[0] for line in log.read_text().splitlines()}
    ledger = {call.arguments["key"]: call for call in store.calls()}
    assert ran <= ledger.keys()
    assert {key for key, call in ledger.items() if call.outcome == "succeeded"} <= ran
    assert sum(ledger[key].outcome == "unknown" for key in ran) >= 2
    totals = Counter()
    for call in ledger.values():
        for name in ("customer", "session"):
            totals[call.arguments[name]] += Decimal(str(call.arguments["amount"]))
    # The caps are reached, and not passed.
    assert len(ledger) == 900
    assert 198 < max(totals[f"c{n}"] for n in range(3)) <= 200
    assert max(totals[f"s{n}"] for n in range(5)) <= 150
