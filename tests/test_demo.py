import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).resolve().parent.parent
DEMO = ROOT / "examples" / "demo"


def shipped():
    files = (path for path in DEMO.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if path.suffix != ".pyc"}


def test_the_demo_names_each_outcome_rightly(tmp_path):
    before = shipped()
    env = {**os.environ, "COLUMNS": "120", "TTY_COMPATIBLE": "0"}
    done = subprocess.run(
        [sys.executable, DEMO / "demo.py"], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    words = " ".join(done.stdout.split())
    for expected in (
        'what done means: require cart-tests is "pass"',
        "The agent is a script, not a model.",
        'cart-tests is "pass" verified 3/3',
        'discount-tests is "pass" corrected 3/3',
        'tax-tests is "pass" escalated stalled 0/9',
        'stock-tests is "pass" escalated flaky 1/2',
        "Line 3: claim will not converge (stalled)",
        "Line 4: ground will not stabilize (flaky)",
        "FAILED tests/test_tax.py::test_half_a_cent_rounds_up",  # Only pytest says this.
    ):
        assert expected in words
    assert words.endswith(
        'tax-tests: the agent said "pass", the probe found "fail" (cycles 1, 2, 3) '
        "Not converged: 2 of 4 claims passed (3 cycles)."
    )
    assert shipped() == before


def test_the_documented_command_runs_the_same_job(tmp_path):
    """The demo's script stands in for the coding agent, which needs an account."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    [block] = [block for block in blocks if "examples/demo" in block]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (agent := tmp_path / "claude").write_text(f"#!/bin/sh\nexec python '{DEMO}/agent.py'\n")
    agent.chmod(0o755)
    path = os.pathsep.join([str(tmp_path), sysconfig.get_path("scripts"), os.environ["PATH"]])
    env = {"PATH": path, "TMPDIR": str(tmp_path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    script = f"{block.rstrip()} --max-cycles 1 --stabilization-k 1"
    done = subprocess.run(
        ["sh", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 1, done.stderr
    assert re.search(r'cart-tests is "pass" +verified', done.stdout)
    assert re.search(r'tax-tests is "pass" +escalated', done.stdout)
