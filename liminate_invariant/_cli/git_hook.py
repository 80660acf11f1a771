"""What `verify` must mind when a git hook runs it."""

import os
import sys
from pathlib import Path

from .._models.errors import InputError
from .._reports.terminal.console import warn
from .._worktree.git import git, split
from .._worktree.paths import CACHES, CODE

_LISTED = 10


def check_staged(root: Path, changed: set[str]) -> None:
    """Tests run in the work tree, so that must be what is about to be committed."""
    # `git commit -a` and `git commit FILE` stage in an index of their own.
    index = os.environ.get("GIT_INDEX_FILE")
    env = {"GIT_INDEX_FILE": os.path.abspath(index)} if index else None
    unstaged = split(git(root, "diff", "-z", "--name-only", "--ignore-submodules=dirty", env=env))
    others = split(git(root, "ls-files", "-z", "--others", "--exclude-standard", env=env))
    untracked = [path for path in others if path in changed and CACHES.isdisjoint(path.split("/"))]
    if left_out := [*unstaged, *filter(CODE.match, untracked)]:
        raise InputError(
            f"the commit lacks {', '.join(left_out[:_LISTED])} as the work tree has it, so the "
            "tests would judge other code.\nhint: stage it, ignore it, or set it aside with: "
            "git stash --keep-index --include-untracked"
        )
    if untracked:
        warn(f"judged with files that the commit lacks: {', '.join(untracked[:_LISTED])}.")


def leave_hook(root: Path) -> None:
    """Give the project's commands the environment that they have in a terminal."""
    # With these, a test's own `git add` would write to the commit that is being made.
    for name in git(root, "rev-parse", "--local-env-vars").decode().split():
        if not name.startswith("GIT_CONFIG"):
            os.environ.pop(name, None)
    # pre-commit activates the environment that it made for us, whose `python` has no pytest.
    if os.environ.get("PRE_COMMIT") and any(Path(sys.prefix).glob(".install_state_v*")):
        folders = (one for one in os.get_exec_path() if Path(one).parent != Path(sys.prefix))
        os.environ["PATH"] = os.pathsep.join(folders)
        os.environ.pop("VIRTUAL_ENV", None)
