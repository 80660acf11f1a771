"""Finds a base where no default branch vouches for the commits, by the verdicts given so far.

A tree is covered once it has passed, or has been a base. The notes are in the user's cache. If
they are lost, the base only moves further back.
"""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from .._agents.coding.known import CODING_AGENTS
from .._support.digests import long_digest
from .._worktree.git import Entry, git, spare_index
from .._worktree.space import cache_folder
from .settings import FILE, PYPROJECT

_REFUSED = "refused:"
_TABLE = "tool.liminate-invariant"


def note_base(root: Path, revision: str) -> None:
    _note(root, git(root, "rev-parse", f"{revision}^{{tree}}").decode().strip())


def note_refusal(root: Path) -> None:
    """HEAD holds commits that have not passed."""
    _note(root, _REFUSED + git(root, "rev-parse", "HEAD^{tree}").decode().strip())


def note_pass(root: Path, base: str, changed: Mapping[str, Entry | None]) -> None:
    """Note the tree that a commit of exactly this change would have."""
    removed = Entry("0", "0" * len(base))
    rows = []
    for path, entry in changed.items():
        mode, blob = entry or removed
        rows.append(f"{mode} {blob}\t{path}\0")
    objects = _ask(root, "rev-parse", "--git-path", "objects")[0]
    with spare_index() as index:
        # Nothing may be written to the user's repository.
        env = {
            "GIT_INDEX_FILE": str(index),
            "GIT_OBJECT_DIRECTORY": str(index.parent),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": str(root / objects),
        }
        whole = ("-c", "core.splitIndex=false")
        git(root, *whole, "read-tree", base, env=env)
        stdin = os.fsencode("".join(rows))
        git(root, *whole, "update-index", "-z", "--index-info", stdin=stdin, env=env)
        _note(root, git(root, *whole, "write-tree", "--missing-ok", env=env).decode().strip())


def last_covered(root: Path) -> str | None:
    """The newest commit that needs no verdict: a covered one, or the first that had settings."""
    if not _ask(root, "rev-list", "-1", "--ignore-missing", "HEAD"):
        return None
    trees = _noted(root)
    history = [line.split() for line in _log(root, "--format=%H %T", "HEAD")]
    commits = [commit for commit, _ in history]
    covered = next((commit for commit, tree in history if tree in trees), None)
    # A base without settings would let each later commit rewrite them.
    if covered and _has_settings(root, covered):
        return covered
    since = f"{covered}..HEAD" if covered else "HEAD"
    added = ("--format=%H", "--diff-filter=A", "--no-renames", since, "--")
    first = _log(root, *added, *_places(root, FILE))
    first += _log(root, "--format=%H", f"-S{_TABLE}", since, "--", *_places(root, PYPROJECT))
    if not (first or covered):
        first = _log(root, *added, "*.limn")
    return max(first, key=commits.index, default=covered)


def last_covered_before_refusal(root: Path, commit: str) -> str | None:
    """`last_covered`, if a commit between that and this one has been refused."""
    noted = _noted(root)
    if not any(note.startswith(_REFUSED) for note in noted):
        return None
    covered = last_covered(root)
    if not covered:
        return None
    for tree in _log(root, "--format=%T", f"{covered}..{commit}"):
        if _REFUSED + tree in noted:
            return covered
    return None


def before_an_agents_commit(root: Path, commit: str) -> str | None:
    """The parent of the first commit by a coding agent that still needs a verdict, or None.

    Only commits up to `commit` are searched. The agent may be the author or a co-author.
    """
    covered = last_covered(root)
    if covered is None:
        return None
    addresses = [agent.commit_address for agent in CODING_AGENTS.values() if agent.commit_address]
    people = "%ae %(trailers:key=Co-authored-by,separator=%x20)"
    for line in _log(root, "--reverse", f"--format=%P {people}", f"{covered}..{commit}"):
        if any(address in line for address in addresses):
            return line.split()[0]
    return None


def _noted(root: Path) -> set[str]:
    try:
        return set(_notes(root).read_text().split())
    except OSError:
        return set()


def _has_settings(root: Path, commit: str) -> bool:
    if _ask(root, "ls-tree", commit, "--", *_places(root, FILE)):
        return True
    return bool(_ask(root, "grep", "-lF", _TABLE, commit, "--", *_places(root, PYPROJECT)))


def _places(root: Path, name: str) -> list[str]:
    """Where a file of settings for the current folder could lie."""
    here = Path.cwd().relative_to(root)
    return [f":(literal){(folder / name).as_posix()}" for folder in (here, *here.parents)]


def _log(root: Path, *arguments: str) -> list[str]:
    plain = ("--first-parent", "--no-patch", "--no-show-signature", "--no-follow")
    return _ask(root, "log", *plain, *arguments)


def _ask(root: Path, *question: str) -> list[str]:
    return os.fsdecode(git(root, *question)).splitlines()


def _notes(root: Path) -> Path:
    # A verdict in one project of a repository says nothing of the others.
    for home in (Path.cwd(), *Path.cwd().parents):
        if home == root or (home / FILE).exists() or (home / PYPROJECT).exists():
            break
    return cache_folder() / "covered" / long_digest(str(home))


def _note(root: Path, tree: str) -> None:
    file = _notes(root)
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with file.open("a") as notes:
            notes.write(f"{tree}\n")
