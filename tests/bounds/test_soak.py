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


def soak(*before, runs):
    command = [sys.executable, *before, SOAK, "--runs", str(runs), "--blocks", "2"]
    return subprocess.run(command, capture_output=True, text=True)


def test_nothing_passes_falsely_or_is_left():
    done = soak(runs=400)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    seen = ("cancelled", "converged", "escalated", "passed: check", "calls blocked", "results read")
    assert all(f"\n{what}" in done.stdout for what in seen)


def test_a_false_pass_or_payment_would_show():
    done = soak("-c", CREDULOUS, runs=200)
    assert done.returncode == 1
    assert "false pass" in done.stdout
    assert "a cap was passed" in done.stdout
