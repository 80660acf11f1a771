"""Each input of `oversized.py` gets its clear answer, under a cap on memory and CPU time."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The caps are Linux's.")
SCRIPT = Path(__file__).with_name("oversized.py")
CASES = runpy.run_path(str(SCRIPT))["CASES"] if sys.platform == "linux" else {}


@pytest.fixture(scope="module")
def said():
    done = subprocess.run([sys.executable, SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {case["name"]: case["said"] for case in map(json.loads, done.stdout.splitlines())}


@pytest.mark.parametrize("name", CASES)
def test_under_caps(said, name):
    assert CASES[name][0] in said[name]
    assert len(said[name]) < 2_000
