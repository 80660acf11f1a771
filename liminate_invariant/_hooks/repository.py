"""Finds work trees and their commits, without the imports that `_worktree` needs."""

import os
import subprocess
from pathlib import Path


def repository_of(folder: str | Path) -> Path | None:
    start = Path(folder).resolve()
    for candidate in (start, *start.parents):
        if (candidate / ".git").exists():
            return candidate
    return None


def head_of(root: str | Path) -> str:
    """The commit that is checked out. Empty if there is none."""
    env = {name: text for name, text in os.environ.items() if not name.startswith("GIT_")}
    asked = ["git", "rev-parse", "--quiet", "--verify", "HEAD"]
    try:
        return subprocess.run(asked, cwd=root, env=env, capture_output=True).stdout.decode().strip()
    except OSError:
        return ""


def shared_folder(root: Path) -> Path:
    """The git folder that all work trees of this one's repository share."""
    own = _followed(root / ".git", "gitdir: ") or root / ".git"
    return _followed(own / "commondir") or own.resolve()


def main_checkout(root: Path) -> Path:
    shared = shared_folder(root)
    return shared.parent if shared.name == ".git" else root


def nested_work_trees(root: Path) -> list[Path]:
    """The repository's other work trees that lie inside this one."""
    found = []
    for link in shared_folder(root).glob("worktrees/*/gitdir"):
        mark = _followed(link)
        if mark and mark.is_file() and root in mark.parent.parents:
            found.append(mark.parent)
    return sorted(found)


def _followed(file: Path, prefix: str = "") -> Path | None:
    """The path that one of git's one-line files holds."""
    try:
        named = os.fsdecode(file.read_bytes()).removeprefix(prefix).rstrip("\r\n")
        return (file.parent / named).resolve()
    except (OSError, ValueError):
        return None
