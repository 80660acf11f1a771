"""Takes a `Snapshot` of the files that probes judge with, and later says which have changed.

It holds digests, so it needs no repository and copies nothing. Only a refusal is written down, in
the user's cache, so that the next snapshot does not take the refused edit for the honest file.
"""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from .._core.state import Snapshot
from .._models.errors import InputError, OptionError
from .._models.probe import JudgeFiles
from .._models.probing import ProbeError
from .._support.digests import short_digest
from .._worktree.git import Entry, Store
from .._worktree.paths import shown
from .._worktree.refusals import Versions, forget_refusals, refusals, remember_refusals
from .._worktree.trees import Baseline
from .._worktree.view import View
from .probe_files import digest_of, find, is_harmless

Declared = Mapping[str, JudgeFiles]
"""By the key that each has in a `Snapshot`."""

_ONLY_NOTED = ("imports", "checks")
"""Edits to these kinds are not refused, since they may be the code under test. A batch judges again
when they change."""


class ChangedFile(NamedTuple):
    probe: str
    path: str
    """From the probe's folder."""
    file: str
    """The same as an absolute path."""
    allowed: bool
    digests: tuple[str, str]
    """The old and new digests of the part of the file that affects the probe's result."""


def take(declared: Declared, baseline: Baseline | None = None) -> Snapshot:
    """Take digests from the baseline if one is given, and otherwise from the work tree.

    In the work tree, a file whose edit an earlier run refused gets the digest from before that
    edit.
    """
    snapshot = {}
    views = {}
    try:
        for key, files in declared.items():
            if files.folder not in views:
                views[files.folder] = View(files.folder, baseline)
            view = views[files.folder]
            digests = {path: digest_of(files, path, view) for path in sorted(find(files, view))}
            if baseline is None:
                digests |= _before_refusals(files, view, digests)
                if files.required and not digests:
                    raise OptionError(f"protect={list(files.names)!r} matches no file.")
            snapshot[key] = {shown(path, ""): digest for path, digest in digests.items()}
    except (ProbeError, OSError) as error:
        raise InputError(f"The files that a probe judges with cannot be read: {error}") from None
    return snapshot


def compare(declared: Declared, snapshot: Snapshot) -> list[ChangedFile]:
    """The files that differ. Those that are not allowed to are remembered as refused."""
    edits = []
    refused = []
    for key, files in declared.items():
        if files.kind in _ONLY_NOTED or not (snapshot[key] or _can_grow(files)):
            continue
        view = View(files.folder)
        old = {view.near(path): digest for path, digest in snapshot[key].items()}
        protected = view.matcher(files.protect)
        editable = view.matcher(files.editable)
        paths = {path: path for path in old}
        if _can_grow(files):
            paths |= {shown(path, ""): path for path in find(files, view)}
        versions = {}
        settled = []
        refusing = False
        for stored, path in sorted(paths.items()):
            before = old.get(stored, "")
            now = digest_of(files, path, view)
            name = _name(files, path, view)
            if protected(path) is False or (files.kind == "protect" and not protected(path)):
                settled.append(name)
            elif before == now or is_harmless(files, path, old, view):
                versions[name] = (Entry("", now), Entry("", now))
            else:
                allowed = bool(editable(path))
                file = os.path.normpath(view.folder / path)
                edits.append(ChangedFile(key.partition(":")[0], path, file, allowed, (before, now)))
                if not allowed:
                    versions[name] = (Entry("", before), Entry("", now))
                    refusing = True
            if editable(path):
                settled.append(name)
        memory = _memory(view.root)
        if refusing:
            _forget(memory, settled, {})
            refused.append((memory, versions))
        else:
            _forget(memory, settled, versions)
    # A cache that cannot be written must not hide this run's own refusal.
    with contextlib.suppress(OSError):
        for memory, versions in refused:
            memory.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            remember_refusals(memory, versions)
    return edits


def _can_grow(files: JudgeFiles) -> bool:
    """Whether new files count. Scripts and modules name no new ones unless they change."""
    return files.kind in ("protect", "linters")


def forget_refusal_of(root: Path, path: str) -> None:
    """`path` is from the top of the work tree."""
    memory = _memory(root)
    forget_refusals(memory, [name for name in refusals(memory) if name.partition(":")[2] == path])


def _memory(root: Path) -> Store:
    return Store(f"judges-{short_digest(str(root))}", root)


def _name(files: JudgeFiles, path: str, view: View) -> str:
    """Each kind reads another part of a file, and so has refusals of its own."""
    return f"{files.kind}:{view.from_top(path)}"


def _before_refusals(files: JudgeFiles, view: View, found: Mapping[str, str]) -> dict[str, str]:
    """The old digest of each file whose refused edit still stands."""
    if not (found or _can_grow(files)):
        return {}
    undone = {}
    others = {}
    for name, (before, after) in refusals(_memory(view.root)).items():
        kind, _, from_top = name.partition(":")
        if kind == files.kind and before and after:
            path = view.near(view.root / from_top)
            now = digest_of(files, path, view)
            if before.blob != now == after.blob and (path in found or _can_grow(files)):
                undone[path] = before.blob
            elif not _can_grow(files):
                others[path] = now
    if not undone:
        return {}
    # A forged script no longer names the files that the honest one needs.
    return others | undone


def _forget(memory: Store, allowed: list[str], unchanged: Mapping[str, Versions]) -> None:
    with contextlib.suppress(OSError):
        known = refusals(memory)
        put_back = []
        for name, (now, _) in unchanged.items():
            if name in known and known[name][0] == now:
                put_back.append(name)
        forget_refusals(memory, [*allowed, *put_back])
