"""Says whether any file has changed, from sizes and times alone.

A touched file counts as changed. The probes can tell those apart, but take longer to import than
a whole stop may.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from .repository import nested_work_trees


class Watch(TypedDict):
    """Where to look. It is settled as the session begins, so that the agent cannot narrow it."""

    whole: list[str]
    """Files, and folders with all that they hold. The first is the work tree."""
    top: list[str]
    """Folders of dependencies. Installing or removing one shows in their own entries."""
    skipped: list[str]
    """Our own files, the tool's untracked settings, and the folders of dependencies."""
    caches: list[str]
    """Names that count nowhere."""


def versions(watch: Watch) -> dict[str, str]:
    found = {path: _version(path) for path in watch["whole"] if not os.path.isdir(path)}
    caches = set(watch["caches"])
    skipped = set(watch["skipped"])
    skipped.update(map(str, nested_work_trees(Path(watch["whole"][0]))))
    waiting = list(watch["whole"])
    while waiting:
        for entry in _entries(waiting.pop(), caches):
            if entry.path in skipped:
                continue
            if entry.is_dir(follow_symlinks=False):
                waiting.append(entry.path)
            else:
                found[entry.path] = _version(entry.path)
    for folder in watch["top"]:
        # A folder's own time moves whenever Python leaves bytecode in it.
        for entry in _entries(folder, caches):
            if entry.name.startswith("."):
                continue
            if entry.is_dir():
                found[entry.path] = str(entry.inode())
            else:
                found[entry.path] = _version(entry.path)
    return found


def stamp(files: dict[str, str]) -> str:
    return hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()


def _entries(folder: str, caches: set[str]) -> Iterator[os.DirEntry[str]]:
    try:
        entries = list(os.scandir(folder))
    except OSError:
        entries = []
    return (entry for entry in entries if entry.name not in caches)


def _version(path: str) -> str:
    """With the time of the last change, which no program can set. Windows has no such time."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
