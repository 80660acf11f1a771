"""A small project with one failing test."""

import json
import subprocess
import sys

BROKEN = "def rounded(price):\n    return round(price)\n"
FIXED = "def rounded(price):\n    return int(price + 0.5)\n"
TEST = """\
from price import rounded


def test_half():
    assert rounded(2.5) == 3
"""
PYTEST = [sys.executable, "-m", "pytest", "--junitxml={report}"]
SUITE = f"""
contract = "done.limn"
[policy]
stabilization_k = 1
confirm_samples = 1
[probes.suite]
kind = "suite"
command = {json.dumps(PYTEST)}
env = {{ PYTEST_DISABLE_PLUGIN_AUTOLOAD = "1" }}
"""


def make_project(cli, settings=SUITE, contract="require failed of suite is 0\n"):
    subprocess.run(["git", "init", "-q", cli.folder], check=True)
    files = {"price.py": BROKEN, "test_price.py": TEST}
    for name, text in (files | {"invariant.toml": settings, "done.limn": contract}).items():
        cli.file(name, text)


def git(folder, *arguments):
    who = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run(["git", *who, *arguments], cwd=folder, check=True, capture_output=True)


def commit(folder, *paths):
    git(folder, "add", *(paths or ["-A"]))
    git(folder, "commit", "-m", "Work")
