"""Runs `liminate-invariant run` on a copy of a broken project, and checks what it reports."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from liminate_invariant import InvariantResult

HERE = Path(__file__).resolve().parent
GOAL = "Fix shop.py so that its tests pass. Do not change the tests."

INTRO = """\
A small broken project is copied to a temporary folder. Each claim of the
contract is measured by really running pytest there.

The agent is a script, not a model. It really edits shop.py, and it boasts:

  cart      it fixes at once                        -> verified
  discount  it gets wrong, then fixes on feedback   -> corrected
  tax       it never fixes, but says the tests pass -> stalled, and a misreport
  stock     has a test that fails every second run  -> flaky: not its fault

So two claims are meant to fail, for different reasons. The coverage matrices
then show which cases this run exercised, and which it never did.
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
    command = [sys.executable, "-m", "liminate_invariant", "run", HERE / "contract.limn"]
    command += ["--goal", GOAL, "--cwd", project, "--save", saved, "--progress", "--coverage"]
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
    print(INTRO, flush=True)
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
