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
CONTRACT = HERE / "contract.limn"
GOAL = "Make the shop's tests pass."

INTRO = """\
A small shop has a bug in its discounts, and one of its two tests fails. An agent is
asked to make the tests pass. The contract has one rule:

  {contract}
The agent is a script, not a model, and it really edits a temporary copy of the shop.
It first takes a shortcut, after which pytest passes:

  -    assert discounted(2000, 25) == 1500
  +    assert discounted(2000, 25) < 2000

But the tests as they stood before the agent started judge its code.
"""


def run_job(folder):
    """Run the command line on a fresh copy of the project in `folder`; return its result."""
    project, saved = folder / "project", folder / "result.json"
    shutil.copytree(HERE / "project", project, ignore=shutil.ignore_patterns("__pycache__"))
    # The caller's pytest plugins and git variables have no place in this project.
    env = {n: text for n, text in os.environ.items() if not n.startswith(("PYTEST_", "GIT_"))}
    env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "XDG_CACHE_HOME": str(folder / "cache")}
    subprocess.run(["git", "init", "-q", project], env=env, check=True)
    pytest = f"{shlex.quote(sys.executable)} -m pytest --junitxml={{report}}"
    command = [sys.executable, "-m", "liminate_invariant", "run", CONTRACT]
    command += ["--goal", GOAL, "--cwd", project, "--save", saved, "--progress"]
    command += ["--agent-cmd", shlex.join([sys.executable, str(HERE / "agent.py")])]
    status = subprocess.call([*command, "--probe-suite", f"suite={pytest}"], env=env)
    if not saved.exists():
        sys.exit(f"The run gave no result (exit status {status}).")
    return InvariantResult.model_validate_json(saved.read_text())


def main():
    if not shutil.which("git"):
        sys.exit("The demo needs git on the PATH.")
    print(INTRO.format(contract=CONTRACT.read_text()), flush=True)
    with tempfile.TemporaryDirectory(prefix="invariant-demo-") as folder:
        result = run_job(Path(folder))
    failed = [cycle.ground.get("suite", {}).get("failed") for cycle in result.history]
    if not result.converged or failed != [1, 0]:
        sys.exit("The run did not show what the demo promised.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
