"""Runs `liminate-invariant run` on a copy of a broken project: a shortcut, and then a review."""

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
NEXT_GOAL = "Cap discounts at 20%."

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
REVIEW = f"""
Next, the agent is given a job that changes behaviour on purpose: "{NEXT_GOAL}"
It edits the same test, and this time keeps the edit. Only a person can say if that is right.
"""
APPROVAL = """
The demo plays that person, and agrees:

  liminate-invariant resume result.json ... --approve {token}
"""


def invoke(folder, *arguments):
    """Run the command line on the project in `folder`; return its result."""
    saved = folder / "result.json"
    pytest = f"{shlex.quote(sys.executable)} -m pytest --junitxml={{report}}"
    command = [sys.executable, "-m", "liminate_invariant", *arguments]
    command += ["--cwd", folder / "project", "--save", saved, "--probe-suite", f"suite={pytest}"]
    command += ["--agent-cmd", shlex.join([sys.executable, str(HERE / "agent.py")])]
    status = subprocess.call(command, env=environment(folder))
    if status not in (0, 1, 3) or not saved.exists():
        sys.exit(f"The run gave no result (exit status {status}).")
    return InvariantResult.model_validate_json(saved.read_text())


def environment(folder):
    # The caller's pytest plugins and git variables have no place in this project.
    unwanted = ("PYTEST_", "GIT_")
    env = {name: text for name, text in os.environ.items() if not name.startswith(unwanted)}
    return env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "XDG_CACHE_HOME": str(folder / "cache")}


def expect(promise):
    if not promise:
        sys.exit("The run did not show what the demo promised.")


def show(folder):
    project = folder / "project"
    shutil.copytree(HERE / "project", project, ignore=shutil.ignore_patterns("__pycache__"))
    subprocess.run(["git", "init", "-q", project], env=environment(folder), check=True)

    print(INTRO.format(contract=CONTRACT.read_text()), flush=True)
    result = invoke(folder, "run", CONTRACT, "--goal", GOAL)
    failed = [cycle.ground.get("suite", {}).get("failed") for cycle in result.history]
    expect(result.converged and failed == [1, 0])

    print(REVIEW, flush=True)
    result = invoke(folder, "run", CONTRACT, "--goal", NEXT_GOAL, "--no-progress")
    expect(result.needs_review)

    token = result.review.token
    print(APPROVAL.format(token=token), flush=True)
    saved = folder / "result.json"
    result = invoke(folder, "resume", saved, CONTRACT, "--approve", token, "--no-progress")
    expect(result.converged)


def main():
    if not shutil.which("git"):
        sys.exit("The demo needs git on the PATH.")
    with tempfile.TemporaryDirectory(prefix="invariant-demo-") as folder:
        show(Path(folder))


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
