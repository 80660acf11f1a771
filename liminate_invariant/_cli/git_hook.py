"""What `verify` must mind when a git hook runs it."""

import os
import sys
from collections.abc import Collection
from pathlib import Path

from .._models.errors import InputError
from .._reports.console import warn
from .._settings.base import base_of_range
from .._worktree.git import git, split
from .._worktree.paths import CACHES

_LISTED = 10


def is_run_without_a_commit() -> bool:
    """Whether this is `pre-commit run`. In a real commit, git sets GIT_INDEX_FILE for its hooks."""
    return "PRE_COMMIT" in os.environ and "GIT_INDEX_FILE" not in os.environ


def base_from_pre_commit(root: Path) -> str | None:
    start = os.environ.get("PRE_COMMIT_FROM_REF")
    if start:
        return base_of_range(root, start, os.environ.get("PRE_COMMIT_TO_REF", "HEAD"))
    return None


class StagedCommit:
    """Tests run in the work tree, so that must be what is about to be committed."""

    def __init__(self, root: Path) -> None:
        self._root = root
        # `git commit -a` and `git commit FILE` stage in an index of their own.
        index = os.environ.get("GIT_INDEX_FILE")
        self._env = None
        if index:
            self._env = {"GIT_INDEX_FILE": os.path.abspath(index)}
        self._entries = self._ask("ls-files", "--stage")
        self._others = self._untracked()

    def check(self, changed: Collection[str]) -> None:
        others = self._others
        # The base has a file that `git rm --cached` takes out, so it is not among the changes.
        removed = self._ask("diff", "--cached", "--name-only", "--no-renames", "--diff-filter=D")
        kept = {path for path in removed if self._is_file(path)}
        extra = sorted(kept | others.intersection(changed))
        left_out = self._unstaged()
        for path in extra:
            if _is_code(path) or (path in kept and path in others):
                left_out.append(path)
        if left_out:
            raise InputError(
                f"the commit lacks {', '.join(left_out[:_LISTED])} as the work tree has it, so the "
                "tests would judge other code.\nhint: stage it, ignore it, or set it aside with: "
                "git stash --keep-index --include-untracked"
            )
        if extra:
            warn(f"judged with files that the commit lacks: {', '.join(extra[:_LISTED])}.")

    def check_unchanged(self) -> None:
        """Raises if a file was edited or staged while the probes ran."""
        restaged = set(self._entries) ^ set(self._ask("ls-files", "--stage"))
        edited = {*self._unstaged(), *(entry.partition("\t")[2] for entry in restaged)}
        edited.update(filter(_is_code, self._untracked() - self._others))
        if edited:
            raise InputError(
                f"{', '.join(sorted(edited)[:_LISTED])} changed while the commit was being judged, "
                "so there is no verdict.\nhint: stage what you mean to commit, and try again."
            )

    def _is_file(self, path: str) -> bool:
        # Where case does not count, the old name of a renamed file still leads to it.
        file = self._root / path
        return file.is_file() and file.name in os.listdir(file.parent)

    def _unstaged(self) -> list[str]:
        return self._ask("diff", "--name-only", "--ignore-submodules=dirty")

    def _untracked(self) -> set[str]:
        paths = self._ask("ls-files", "--others", "--exclude-standard")
        return {path for path in paths if CACHES.isdisjoint(path.split("/"))}

    def _ask(self, command: str, *arguments: str) -> list[str]:
        return split(git(self._root, command, "-z", *arguments, env=self._env))


def _is_code(path: str) -> bool:
    from .._runners.known import OTHER, RUNNERS  # Slow to load, and seldom needed here.

    return any(path.endswith(runner.suffixes + runner.built_apart) for runner in (OTHER, *RUNNERS))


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
