"""Keeps the edits that no pass has covered out of a baseline that is taken in mid-session."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from .._models.errors import InputError, InvariantError
from .._models.probing import ProbeError
from .._worktree.git import Store, git
from .._worktree.refusals import (
    Versions,
    forget_refusals,
    refusals,
    remember_refusals,
    stored_versions,
)
from .._worktree.trees import Baseline, take
from .sessions import Session


def snapshot(root: Path) -> dict[str, str] | None:
    """The key of a copy of the work tree, less any refused edit. None outside a repository."""
    try:
        return take(root, None).key
    except InvariantError:
        return None


def baseline_of(session: Session) -> Baseline:
    if session.settled is None:
        raise InputError("The work tree could not be copied.")
    return Baseline(session.settled, session.root)


def edits_since(key: Mapping[str, str] | None, root: Path) -> dict[str, Versions] | None:
    """None if that cannot be told."""
    if key is None:
        return None
    try:
        return dict(Baseline(key, root).tree().changes)
    except (InvariantError, OSError):
        return None


def still_standing(session: Session) -> dict[str, Versions]:
    """Of the edits that the agent left unverified, those that the person has not undone."""
    now = edits_since(session.settled, Path(session.root))
    if session.unverified is None or now is None:
        raise InputError("The agent's last turn left edits that cannot be told from yours.")
    standing = {}
    for path, edit in session.unverified.items():
        if path not in now:
            continue
        if now[path] != stored_versions(edit):
            raise InputError(f"{path} has changed since the agent left an unverified edit in it.")
        standing[path] = now[path]
    return standing


def since_branching(tree: Path, commit: str) -> dict[str, Versions]:
    """All that another work tree has changed since its history left that of the commit."""
    try:
        base = git(tree, "merge-base", commit, "HEAD").decode().strip()
    except ProbeError:
        raise InputError("It shares no commit with this session's baseline.") from None
    return dict(take(tree, base).tree().changes)


@contextlib.contextmanager
def held_back(root: Path, edits: Mapping[str, Versions]) -> Iterator[None]:
    """Meanwhile, every baseline of the work tree is taken as if these edits had not been made."""
    if not edits:
        yield
        return
    store = Store.create(root)
    earlier = refusals(store)
    remember_refusals(store, edits)
    try:
        yield
    finally:
        forget_refusals(store, edits)
        remember_refusals(store, {path: earlier[path] for path in edits if path in earlier})
