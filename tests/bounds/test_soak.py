"""A small soak, and proof that its check can fail."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SOAK = Path(__file__).parents[2] / "benchmarks" / "soak.py"
# Every claim passes, whatever it is judged on. So does every call, but for the limits.
CREDULOUS = """
import runpy, sys
from liminate_invariant._contract import Rules
Rules.failures = lambda self, values, claims, shadows: {}
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def soak(*before, runs, flags=()):
    command = [sys.executable, *before, SOAK, "--runs", str(runs), "--blocks", "2", *flags]
    return subprocess.run(command, capture_output=True, text=True)


def test_nothing_passes_falsely_or_is_left():
    done = soak(runs=400)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    seen = ("cancelled", "converged", "escalated", "passed: check", "calls blocked", "results read")
    seen += ("pauses", "runs resumed", "calls answered from the record")
    assert all(f"\n{what}" in done.stdout for what in seen)


def test_a_false_pass_or_payment_would_show():
    done = soak("-c", CREDULOUS, runs=200)
    assert done.returncode == 1
    assert "false pass" in done.stdout
    assert "a cap was passed" in done.stdout


def test_an_effect_that_is_made_twice_would_show():
    done = soak(runs=200, flags=["--repeatable"])
    before, _, after = done.stdout.partition("\nkills: ")
    assert (done.returncode, "made twice" in before, "made twice" in after) == (1, True, True)
