"""Chooses the commit that `verify` compares a work tree with, and reads that commit's files."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .._models.errors import InputError
from .._models.probing import ProbeError
from .._support.files import decode
from .._worktree.git import git
from .covered import before_an_agents_commit, last_covered, last_covered_before_refusal

_FETCH = "git fetch {}{} '+refs/heads/*:refs/remotes/{}/*'"
_USUAL = ("main", "master", "trunk", "develop", "development", "dev")


class Base(NamedTuple):
    revision: str
    chosen: str
    """What it is, in words."""
    tip: str | None = None
    """The default branch, unless it is what is checked out."""


def choose_base(root: Path, given: str | None) -> Base:
    head = _commit(root, "HEAD")
    target = next(_targets(root), None)
    # While a merge is being made, the work tree descends from both of its parents.
    parents = list(filter(None, [head, _commit(root, "MERGE_HEAD")]))
    fork = _ask(root, "merge-base", target, *parents) if target and head else None
    tip = target if target and _commit(root, target) != head else None
    if given is not None:
        if head is None and given == "HEAD":
            return _nothing(root)
        return Base(_needed(root, given, f"--base: there is no commit {given!r}"), given, tip)
    if head is None:
        return _nothing(root)
    if queued := (_event().get("merge_group") or {}).get("base_sha"):
        return Base(_from_ci(root, queued, "the merge queue's base"), "the merge queue's base")
    if fork is None and (_is_shallow(root) or (target is None and _named_by_ci())):
        raise _too_little(root, "where this branch left the default branch cannot be found")
    # On a push to the default branch, that branch has the change already.
    if fork in (head, None) and (pushed := _before_push(root)):
        return pushed
    # A branch cannot vouch for its own commits.
    if fork is None or target is None or target == _ask(root, "symbolic-ref", "-q", "HEAD"):
        covered = last_covered(root) or head
        return Base(covered, "HEAD" if covered == head else "the last commit that needs no verdict")
    # Nor can a local branch vouch for a commit that was refused on it, or that an agent made.
    if target.startswith("refs/heads/"):
        if earlier := last_covered_before_refusal(root, fork):
            return Base(earlier, "the last commit that needs no verdict")
        if earlier := before_an_agents_commit(root, fork):
            return Base(earlier, "the commit before an agent's unverified one")
    name = target.removeprefix("refs/remotes/").removeprefix("refs/heads/")
    return Base(fork, "HEAD" if fork == head else f"the merge base with {name}", tip)


def head_of(root: Path) -> str | None:
    return _commit(root, "HEAD")


def base_of_commit(root: Path) -> str:
    """The base for a commit in progress: HEAD, or MERGE_HEAD while the default branch is being
    merged in."""
    merged, target = _commit(root, "MERGE_HEAD"), next(_targets(root), None)
    if merged and target:
        local = re.sub(r"^refs/remotes/[^/]+/", "refs/heads/", target)
        if any(_ask(root, "merge-base", ref, merged) == merged for ref in (target, local)):
            return "MERGE_HEAD"
    return "HEAD"


def base_of_range(root: Path, start: str, end: str) -> str:
    """For the commits that git calls `start...end`."""
    if _commit(root, end) != _commit(root, "HEAD"):
        raise InputError(f"{end} is not checked out, so its tests cannot be run.")
    first = _needed(root, start, f"there is no commit {start!r}")
    if fork := _ask(root, "merge-base", first, "HEAD"):
        return fork
    raise _too_little(root, f"where this branch left {start} cannot be found")


def _targets(root: Path) -> Iterator[str]:
    """The refs that the change may be meant for, the likeliest first."""
    remotes = sorted((_ask(root, "remote") or "").split(), key=lambda name: name != "origin")
    folders = [*(f"refs/remotes/{remote}/" for remote in remotes), "refs/heads/"]
    if named := _named_by_ci():
        refs = [folder + named for folder in folders]
    else:
        heads = (_ask(root, "symbolic-ref", "-q", f"{folder}HEAD") for folder in folders[:-1])
        names = filter(None, [*_USUAL, _ask(root, "config", "init.defaultBranch")])
        refs = [*filter(None, heads), *(folder + name for name in names for folder in folders)]
    return (ref for ref in refs if _commit(root, ref))


def _named_by_ci() -> str | None:
    names = ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "CI_DEFAULT_BRANCH")
    found = [*map(os.environ.get, names), (_event().get("repository") or {}).get("default_branch")]
    # GitHub leaves GITHUB_BASE_REF empty in a run that a review starts.
    found.insert(1, _event().get("pull_request", {}).get("base", {}).get("ref"))
    return next(filter(None, found), None)


def _event() -> dict[str, Any]:
    """What GitHub Actions says of why it runs."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads(Path(os.environ.get("GITHUB_EVENT_PATH", "")).read_bytes()))
    return {}


def _before_push(root: Path) -> Base | None:
    if "push" not in (os.environ.get("GITHUB_EVENT_NAME"), os.environ.get("CI_PIPELINE_SOURCE")):
        return None
    before = _event().get("before") or os.environ.get("CI_COMMIT_BEFORE_SHA") or ""
    # A push that makes a branch has zeros there.
    if before.strip("0"):
        what = "the commit before this push"
        return Base(_from_ci(root, before, what), what)
    if _is_shallow(root) or _commit(root, "HEAD^"):
        return Base(_needed(root, "HEAD^", "the commit before HEAD is not here"), "HEAD^")
    return _nothing(root)


def _from_ci(root: Path, commit: str, what: str) -> str:
    if found := _commit(root, commit):
        return found
    raise _too_little(root, f"{what}, {commit}, is not here", f"git fetch origin {commit}")


def _nothing(root: Path) -> Base:
    empty = git(root, "hash-object", "-t", "tree", "--stdin").decode().strip()
    return Base(empty, "an empty repository")


def _needed(root: Path, revision: str, why: str) -> str:
    if found := _commit(root, revision):
        return found
    raise _too_little(root, why) if _is_shallow(root) else InputError(f"{why}.")


def _too_little(root: Path, why: str, otherwise: str | None = None) -> InputError:
    shallow = _is_shallow(root)
    remote = min((_ask(root, "remote") or "origin").split(), key=lambda name: name != "origin")
    command = _FETCH.format("--unshallow " if shallow else "", remote, remote)
    return InputError(
        f"{why}{', since this is a shallow clone' if shallow else ''}.\n"
        f"hint: run: {command if shallow else otherwise or command}\n"
        "hint: on GitHub Actions, give actions/checkout `fetch-depth: 0`."
    )


def _is_shallow(root: Path) -> bool:
    return _ask(root, "rev-parse", "--is-shallow-repository") == "true"


def _commit(root: Path, revision: str) -> str | None:
    return _ask(root, "rev-parse", "--verify", "-q", "--end-of-options", f"{revision}^{{commit}}")


def _ask(root: Path, *question: str) -> str | None:
    try:
        return os.fsdecode(git(root, *question)).strip() or None
    except ProbeError:
        return None


def _content_at(root: Path, revision: str, path: str) -> bytes | None:
    """A file of a commit, by its path from the top. Links are followed as they were then."""
    asked = os.fsencode(f"{revision}:{path}\n")
    answer = git(root, "cat-file", "--batch", "--follow-symlinks", stdin=asked)
    about, _, content = answer.partition(b"\n")
    return content[:-1] if about.split()[1:2] == [b"blob"] else None


def text_at(root: Path, revision: str, path: str) -> str | None:
    try:
        return None if (content := _content_at(root, revision, path)) is None else decode(content)
    except ValueError as error:
        raise InputError(f"{path}, as the base has it: {error}.") from None
