"""Chooses the commit that `verify` compares a work tree with, and reads that commit's files."""

import contextlib
import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from .._models.errors import InputError
from .._models.probing import ProbeError
from .._support.files import decode
from .._worktree.git import git
from .covered import before_an_agents_commit, last_covered, last_covered_before_refusal

_NO_VERDICT = "the last commit that needs no verdict"
_USUAL = ("main", "master", "trunk", "develop", "development", "dev")


class Base(NamedTuple):
    revision: str
    chosen: str
    """What it is, in words."""
    tip: str | None = None
    """The default branch, unless it is what is checked out."""


def choose_base(root: Path, given: str | None) -> Base:
    head = _commit(root, "HEAD")
    target = _target(root)
    fork = None
    if target and head:
        parents = [head]
        merged = _commit(root, "MERGE_HEAD")
        if merged:  # While a merge is being made, the work tree descends from both of its parents.
            parents.append(merged)
        fork = _ask(root, "merge-base", target, *parents)
    tip = None
    if target and _commit(root, target) != head:
        tip = target
    if given is not None:
        if head is None and given == "HEAD":
            return _nothing(root)
        return Base(_needed(root, given, f"--base: there is no commit {given!r}"), given, tip)
    if head is None:
        return _nothing(root)
    queued = (_event().get("merge_group") or {}).get("base_sha")
    if queued:
        return Base(_from_ci(root, queued, "the merge queue's base"), "the merge queue's base")
    if fork is None and (_is_shallow(root) or (target is None and _named_by_ci())):
        raise _too_little(root, "where this branch left the default branch cannot be found")
    # On a push to the default branch, that branch has the change already.
    if fork in (head, None):
        pushed = _before_push(root)
        if pushed:
            return pushed
    # A branch cannot vouch for its own commits.
    if fork is None or target is None or target == _ask(root, "symbolic-ref", "-q", "HEAD"):
        covered = last_covered(root) or head
        if covered == head:
            return Base(head, "HEAD")
        return Base(covered, _NO_VERDICT)
    # Nor can a local branch vouch for a commit that was refused on it, or that an agent made.
    if target.startswith("refs/heads/"):
        earlier = last_covered_before_refusal(root, fork)
        if earlier:
            return Base(earlier, _NO_VERDICT)
        earlier = before_an_agents_commit(root, fork)
        if earlier:
            return Base(earlier, "the commit before an agent's unverified one")
    if fork == head:
        return Base(fork, "HEAD", tip)
    name = target.removeprefix("refs/remotes/").removeprefix("refs/heads/")
    return Base(fork, f"the merge base with {name}", tip)


def head_of(root: Path) -> str | None:
    return _commit(root, "HEAD")


def base_of_commit(root: Path) -> str:
    """The base for a commit in progress: HEAD, or MERGE_HEAD while the default branch is being
    merged in."""
    merged = _commit(root, "MERGE_HEAD")
    target = _target(root)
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
    fork = _ask(root, "merge-base", first, "HEAD")
    if fork:
        return fork
    raise _too_little(root, f"where this branch left {start} cannot be found")


def _target(root: Path) -> str | None:
    """The ref that the change is most likely meant for."""
    for ref in _possible_targets(root):
        if _commit(root, ref):
            return ref
    return None


def _possible_targets(root: Path) -> list[str]:
    """The likeliest come first. Some may not exist."""
    remotes = [f"refs/remotes/{remote}/" for remote in _remotes(root)]
    folders = [*remotes, "refs/heads/"]
    named = _named_by_ci()
    if named:
        return [folder + named for folder in folders]
    refs = []
    for folder in remotes:
        head = _ask(root, "symbolic-ref", "-q", f"{folder}HEAD")
        if head:
            refs.append(head)
    for name in (*_USUAL, _ask(root, "config", "init.defaultBranch")):
        if name:
            refs += [folder + name for folder in folders]
    return refs


def _remotes(root: Path) -> list[str]:
    """The remote called origin comes first."""
    return sorted((_ask(root, "remote") or "").split(), key=lambda name: name != "origin")


def _named_by_ci() -> str | None:
    event = _event()
    return (
        os.environ.get("GITHUB_BASE_REF")
        # GitHub leaves GITHUB_BASE_REF empty in a run that a review starts.
        or event.get("pull_request", {}).get("base", {}).get("ref")
        or os.environ.get("CI_MERGE_REQUEST_TARGET_BRANCH_NAME")
        or os.environ.get("CI_DEFAULT_BRANCH")
        or (event.get("repository") or {}).get("default_branch")
        or None
    )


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
    found = _commit(root, commit)
    if found:
        return found
    raise _too_little(root, f"{what}, {commit}, is not here", f"git fetch origin {commit}")


def _nothing(root: Path) -> Base:
    empty = git(root, "hash-object", "-t", "tree", "--stdin").decode().strip()
    return Base(empty, "an empty repository")


def _needed(root: Path, revision: str, why: str) -> str:
    found = _commit(root, revision)
    if found:
        return found
    if _is_shallow(root):
        raise _too_little(root, why)
    raise InputError(f"{why}.")


def _too_little(root: Path, why: str, otherwise: str | None = None) -> InputError:
    """The error for history that is missing. `otherwise` fetches it if the clone is not shallow."""
    remote = (_remotes(root) or ["origin"])[0]
    branches = f"{remote} '+refs/heads/*:refs/remotes/{remote}/*'"
    if _is_shallow(root):
        why += ", since this is a shallow clone"
        command = f"git fetch --unshallow {branches}"
    else:
        command = otherwise or f"git fetch {branches}"
    return InputError(
        f"{why}.\n"
        f"hint: run: {command}\n"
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
    if about.split()[1:2] != [b"blob"]:
        return None
    return content[:-1]


def text_at(root: Path, revision: str, path: str) -> str | None:
    try:
        content = _content_at(root, revision, path)
        if content is None:
            return None
        return decode(content)
    except ValueError as error:
        raise InputError(f"{path}, as the base has it: {error}.") from None
