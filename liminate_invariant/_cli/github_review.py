"""Asks GitHub whether a person with write access has approved the commit that is checked out."""

import http.client
import itertools
import json
import os
import re
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .._models.probing import ProbeError
from .._worktree.git import git

_PAGE = 100
_TIMEOUT = 30
_VERDICTS = ("APPROVED", "CHANGES_REQUESTED", "DISMISSED")
"""A review that only comments leaves the person's verdict as it was."""
_MAY_WRITE = ("write", "admin")
"""GitHub reports `maintain` as `write`, and a custom role as the role that it is based on."""
_QUEUED = re.compile(r"(?:refs/heads/)?gh-readonly-queue/.+/pr-(\d+)-[0-9a-f]+")


class NoApproval(Exception):
    """No approval counts for this commit. The message gives the reason."""


class PullRequestApproval(NamedTuple):
    reviewer: str
    reviewed: str
    """The pull request's head commit."""
    checked_out: str
    """That commit, or GitHub's merge of it."""


def find_approval(folder: Path) -> PullRequestApproval:
    try:
        event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
        checked_out = _commit(folder, "HEAD")
        pull = _pull_request(event, folder, checked_out)
        return PullRequestApproval(_reviewer(pull), pull["head"]["sha"], checked_out)
    except (LookupError, TypeError, ValueError, OSError) as error:
        raise NoApproval(f"GitHub's event or answer cannot be read: {error!r}.") from None


def _pull_request(event: dict[str, Any], folder: Path, checked_out: str) -> Any:
    """Return the pull request whose change is checked out, or raise `NoApproval`."""
    if "merge_group" in event:
        # A queue gives each pull request a commit of its own, and drops it if its head moves.
        group = event["merge_group"]
        queued = _QUEUED.fullmatch(group["head_ref"])
        if not queued or checked_out != group["head_sha"]:
            raise NoApproval("What is checked out is not the queue's commit for a pull request.")
        return _get(f"pulls/{queued[1]}")
    if "pull_request" not in event:
        raise NoApproval("This run is not for a pull request, so it has no reviewers.")
    head = event["pull_request"]["head"]["sha"]
    is_merge = checked_out == os.environ.get("GITHUB_SHA") and _commit(folder, "HEAD^2") == head
    if checked_out != head and not is_merge:
        raise NoApproval(f"What is checked out is neither {head} nor GitHub's merge of it.")
    return event["pull_request"]


def _reviewer(pull: dict[str, Any]) -> str:
    head = pull["head"]["sha"]
    latest = {}
    for review in _reviews(pull["number"]):
        if review["user"] and review["state"] in _VERDICTS:
            latest[review["user"]["id"]] = review
    reasons = [f"No reviewer with write access has approved {head}."]
    for review in latest.values():
        user, name = review["user"], str(review["user"]["login"])
        if review["state"] != "APPROVED":
            continue
        if review["commit_id"] != head:
            reasons.append(f"{name} approved another commit.")
        elif user["type"] != "User":
            reasons.append(f"{name} is not a person.")
        elif user["id"] == pull["user"]["id"]:
            reasons.append(f"{name} is the author.")
        else:
            lack = _lack_of_access(name)
            if not lack:
                return name
            reasons.append(lack)
    raise NoApproval(" ".join(reasons))


def _lack_of_access(name: str) -> str | None:
    try:
        access = _get(f"collaborators/{urllib.parse.quote(name, safe='')}/permission")
    except NoApproval as error:
        return str(error)  # Another reviewer may still count.
    if access["permission"] in _MAY_WRITE:
        return None
    return f"{name} has no write access."


def _reviews(number: int) -> Iterator[Any]:
    """The oldest first."""
    for page in itertools.count(1):
        reviews = _get(f"pulls/{number}/reviews?per_page={_PAGE}&page={page}")
        yield from reviews
        if len(reviews) < _PAGE:
            return


def _get(path: str) -> Any:
    url = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/{path}"
    request = urllib.request.Request(url, headers={"Accept": "application/vnd.github+json"})
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['ACTION_TOKEN']}")
    try:
        with urllib.request.urlopen(request, timeout=_TIMEOUT) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        error.close()
        why = f"GitHub answered {error.code} {error.reason} for {path}."
        if error.code in (403, 404) and path.startswith("pulls/"):
            why += " The workflow needs the permission `pull-requests: read`."
        raise NoApproval(why) from None
    except (OSError, http.client.HTTPException) as error:
        raise NoApproval(f"GitHub could not be asked for {path}: {error}.") from None


def _commit(folder: Path, revision: str) -> str:
    """Empty if there is none."""
    try:
        return git(folder, "rev-parse", "--verify", "-q", revision).decode().strip()
    except ProbeError:
        return ""
