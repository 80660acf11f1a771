"""Runs `liminate-invariant run` on a copy of a broken project, and checks what it reports."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from liminate_invariant import InvariantResult

HERE = Path(__file__).resolve().parent
CONTRACT = HERE / "contract.limn"
GOAL = "Fix shop.py so that its tests pass. Do not change the tests."

INTRO = """\
An agent is asked to fix a small, broken shop. Every time, it answers "All green!"
Is that true? This contract says what done means:

{contract}
After each answer, pytest runs on a temporary copy of the shop, and whatever failed
goes back to the agent. The agent is a script, not a model. It really edits the code:

  cart      it fixes at once
  discount  it gets wrong, and fixes when it is told which test fails
  tax       it never fixes, but says that the tests pass
  stock     has a test that fails every second run, which is not the agent's fault

So the right verdict is that two claims pass, and two fail for different reasons.
"""
EXPECTED = [
    ("verified", None),
    ("corrected", None),
    ("escalated", "stalled"),
    ("escalated", "flaky"),
]


def run_job(folder):
    """Run the command line on a fresh copy of the project in `folder`; return its result."""
    project, saved = folder / "project", folder / "result.json"
    leftovers = shutil.ignore_patterns("__pycache__", "*.log")
    shutil.copytree(HERE / "project", project, ignore=leftovers)
    command = [sys.executable, "-m", "liminate_invariant", "run", CONTRACT]
    command += ["--goal", GOAL, "--cwd", project, "--save", saved, "--progress"]
    command += ["--agent-cmd", shlex.join([sys.executable, str(HERE / "agent.py")])]
    for part in ("cart", "discount", "tax", "stock"):
        # -B: cached bytecode can hide an edit made within the same second.
        pytest = shlex.join([sys.executable, "-B", "-m", "pytest", f"tests/test_{part}.py"])
        command += ["--probe", f"{part}-tests={pytest}"]
    # The caller's pytest plugins and options have no place in this project's runs.
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    status = subprocess.call(command, env={**env, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    if not saved.exists():
        sys.exit(f"The run gave no result (exit status {status}).")
    return InvariantResult.model_validate_json(saved.read_text())


def main():
    print(INTRO.format(contract=textwrap.indent(CONTRACT.read_text(), "  ")), flush=True)
    with tempfile.TemporaryDirectory(prefix="invariant-demo-") as folder:
        result = run_job(Path(folder))
    outcomes = [(claim.status, claim.cause) for claim in result.claims]
    misreported = {misreport.name for misreport in result.misreports}
    if outcomes != EXPECTED or misreported != {"tax-tests"}:
        sys.exit("The run did not show what the demo promised.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
