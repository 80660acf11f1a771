"""Finds the changed files that start `verify`, since an edit to one could turn it off."""

import os
import re
from collections.abc import Mapping

from .._worktree.git import Store
from .._worktree.trees import FileChange

_MAY_START_PROGRAMS = re.compile(r"(?:\.(?:ya?ml|json|toml|ini|sh|mk)|(?:^|/)[^./]+|noxfile\.py)$")
_STARTS_US = re.compile(
    rb"""liminate[-_]invariant["',\s]+(?:verify|hook)\b|\b(?:uses|id):.*liminate-invariant"""
)


def edited_workflows(store: Store, changes: Mapping[str, FileChange]) -> set[str]:
    # GitHub names the running workflow, as OWNER/NAME/PATH@REF, however that starts us.
    running = os.environ.get("GITHUB_WORKFLOW_REF", "").partition("@")[0].split("/", 2)[-1]
    found = {running} & changes.keys()
    for path, change in changes.items():
        if not change.before or not _MAY_START_PROGRAMS.search(path):
            continue
        if _STARTS_US.search(store.read(change.before)):
            found.add(path)
    return found
