"""Writes a baseline's files into a folder, and later only those that differ.

Between runs the folder holds some of the baseline's files, and nothing else. Git finds the files
that were altered, with an index of the folder's own. Whatever was added is found in the listings of
the folders that changed, since git overlooks pipes, empty folders and anything called `.git`.
"""

import contextlib
import json
import os
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from .git import joined, split
from .paths import parents
from .space import changed_at, last_change, remove
from .trees import Baseline

# Git compares times to the second, and some file systems keep them no finer.
_SETTLING = 1_100_000_000
_INDEX = "index"
_RECORD = "checkout.json"


@dataclass
class _Record:
    setting: str
    """What, apart from a file's content, decides how it is written."""
    baseline: str = ""
    folders: dict[str, tuple[int, int, int, str]] = field(default_factory=dict)
    """Each one's mode, inode, time of change (or 0 if it is too recent to tell by) and names."""
    recent: dict[str, int] = field(default_factory=dict)
    """The change times of files written so recently that git could miss a change to their mode."""


class Checkout:
    FILES = (_INDEX, _RECORD)
    """What it keeps in its home."""

    def __init__(self, home: Path, root: Path, baseline: Baseline, setting: str) -> None:
        self._root = root
        self._baseline = baseline
        self._index = home / _INDEX
        self._file = home / _RECORD
        self._record = _Record(setting)

    def update(self, left_out: Collection[str]) -> list[str]:
        """Make the folder hold exactly the baseline, less these paths. Gives those it wrote."""
        if not self._resume():
            remove(self._root)
            remove(self._index)
        self._root.mkdir(parents=True, exist_ok=True)
        stale = self._follow_baseline()
        missing = self._altered()
        self._delete({*stale, *missing, *left_out})
        written = [path for path in missing if path not in left_out]
        if written:
            self._git("checkout-index", "-u", "--force", "-z", "--stdin", stdin=joined(written))
        self._note(written)
        return written

    def tidy(self, private: Iterable[str]) -> None:
        """Remove these files, and all that was added or altered since `update`."""
        self._remove_additions()
        self._root.mkdir(exist_ok=True)
        self._delete({*self._altered(), *private})
        self._note([])
        self._file.write_text(json.dumps(vars(self._record)))

    def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return self._baseline.store.git(self._index, *arguments, stdin=stdin, tree=self._root)

    def _resume(self) -> bool:
        try:
            record = _Record(**json.loads(self._file.read_bytes()))
        except (OSError, ValueError, TypeError):
            return False
        if record.setting != self._record.setting or not self._index.exists():
            return False
        self._record = record
        self._remove_additions()
        return True

    def _follow_baseline(self) -> list[str]:
        """Give the index this baseline's entries. Gives the paths whose entries were dropped."""
        baseline = self._baseline
        store = baseline.store
        if self._record.baseline == baseline.key["name"]:
            return []
        had = store.entries(self._index)
        wanted = store.entries(baseline.index)
        stale = [path for path, entry in had.items() if wanted.get(path) != entry]
        new = {path: entry for path, entry in wanted.items() if had.get(path) != entry}
        if stale:
            self._git("update-index", "--force-remove", "-z", "--stdin", stdin=joined(stale))
        store.put(self._index, new)
        for path in stale:
            self._record.recent.pop(path, None)
        self._record.baseline = baseline.key["name"]
        return stale

    def _altered(self) -> set[str]:
        """The index's files that are not in the folder as git wrote them."""
        altered = set(split(self._git("diff-files", "-z", "--name-only", "--no-renames")))
        for path, at in self._record.recent.items():
            if changed_at(f"{self._root}/{path}") != at:
                altered.add(path)
        return altered

    def _holds(self, path: str) -> bool:
        """Whether `update` left something at this path, below folders that are all its own."""
        folder = parents(path)[-1]
        if folder not in self._record.folders:
            return False
        *_, listing = self._record.folders[folder]
        return f"/{path[len(folder) :]}/" in f"/{listing}/"

    def _remove_additions(self) -> None:
        """From the top down, so that a link in a folder's place is gone before it is entered."""
        for folder, (mode, inode, changed, listing) in self._record.folders.items():
            place = f"{self._root}/{folder}"[:-1]
            try:
                status = os.lstat(place)
            except FileNotFoundError:
                continue
            if (status.st_mode, status.st_ino) != (mode, inode):
                remove(place)
            elif last_change(status) != changed:
                for name in set(os.listdir(place)).difference(listing.split("/")):
                    remove(f"{place}/{name}")

    def _delete(self, paths: Collection[str]) -> None:
        """Delete these files and any folders left empty, which Python would import as packages."""
        for path in paths:
            # A folder of the baseline may have the name of a file that is left out.
            if self._holds(path) and f"{path}/" not in self._record.folders:
                remove(f"{self._root}/{path}")
        above: set[str] = set()
        for path in paths:
            above.update(parents(path)[1:])
        for folder in sorted(above & self._record.folders.keys(), reverse=True):
            with contextlib.suppress(OSError):
                os.rmdir(f"{self._root}/{folder}")

    def _note(self, written: list[str]) -> None:
        """Record the folders as they stand, and which of the files are too recent to trust."""
        record = self._record
        settled = time.time_ns() - _SETTLING
        times = record.recent | {path: changed_at(f"{self._root}/{path}") for path in written}
        record.recent = {path: at for path, at in times.items() if at > settled}
        known = record.folders
        record.folders = {}
        below: dict[str, list[str]] = {}
        for folder in known.keys() - {""}:
            parent = folder[: folder.rfind("/", 0, -1) + 1]
            below.setdefault(parent, []).append(folder)
        waiting = [""]
        while waiting:
            folder = waiting.pop()
            place = f"{self._root}/{folder}"
            status = os.lstat(place)
            changed = last_change(status)
            if folder in known and known[folder][2] == changed:
                record.folders[folder] = known[folder]
                waiting += below.get(folder, ())
                continue
            entries = list(os.scandir(place))
            listing = "/".join(entry.name for entry in entries)
            trusted = changed if changed < settled else 0
            record.folders[folder] = (status.st_mode, status.st_ino, trusted, listing)
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{folder}{entry.name}/")
