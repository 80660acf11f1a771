"""A small soak, and proof that its check can fail."""

import subprocess
import sys
from pathlib import Path

SOAK = Path(__file__).parents[2] / "benchmarks" / "soak.py"
# Every claim passes, whatever it is judged on.
CREDULOUS = """
import runpy, sys
from liminate_invariant._contract import PASSED, Rules
Rules.judge = lambda self, values, claims, shadows: [PASSED for _ in claims]
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def soak(*before, runs):
    command = [sys.executable, *before, SOAK, "--runs", str(runs)]
    return subprocess.run(command, capture_output=True, text=True)


def test_nothing_passes_falsely_or_is_left():
    done = soak(runs=400)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert all(f"\n{ending}: " in done.stdout for ending in ("cancelled", "converged", "escalated"))


def test_a_false_pass_would_show():
    done = soak("-c", CREDULOUS, runs=100)
    assert done.returncode == 1
    assert "false pass" in done.stdout
