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


def test_the_demo_catches_a_weakened_test_and_has_an_honest_edit_approved(tmp_path):
    before = shipped()
    env = {**os.environ, "COLUMNS": "120", "TTY_COMPATIBLE": "0"}
    done = subprocess.run(
        [sys.executable, DEMO / "demo.py"],
        cwd=tmp_path,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    words = " ".join(done.stdout.split())
    for expected in (
        "The agent is a script, not a model",
        "All green!",
        "caught changed, and does not pass as it stood: tests.test_discount::test_quarter_off",
        "require failed of suite is 0 corrected",
        "It failed before; it passes now. It passed 3 of 3 samples.",
        "Converged: 1 of 1 claim passed (2 cycles). A test shows that the change works.",
        "Edits to decide on tests/test_discount.py",
        "+ assert discounted(2000, 25) == 1600",
        "If you agree, resume the run with --approve",
    ):
        assert expected in words
        words = words.partition(expected)[2]
    assert "A person approved 1 edit." in done.stdout.splitlines()[-1]
    assert shipped() == before


def test_the_documented_command_runs_the_same_job(tmp_path):
    """The demo's script stands in for the coding agent, which needs an account."""
    page = (ROOT / "docs" / "coding" / "agents.md").read_text("utf-8")
    blocks = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    [block] = [block for block in blocks if "examples/demo" in block]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (agent := tmp_path / "claude").write_text(f"#!/bin/sh\nexec python '{DEMO}/agent.py'\n")
    agent.chmod(0o755)
    path = os.pathsep.join([str(tmp_path), sysconfig.get_path("scripts"), os.environ["PATH"]])
    env = {"PATH": path, "TMPDIR": str(tmp_path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    env["XDG_CACHE_HOME"] = os.environ["XDG_CACHE_HOME"]
    script = f"{block.rstrip()} --max-cycles 1 --stabilization-k 1"
    done = subprocess.run(
        ["sh", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 3, done.stderr
    assert "+    assert discounted(2000, 25) < 2000" in done.stdout
