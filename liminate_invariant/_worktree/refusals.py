"""Remembers the edits that a verdict refused, so that none becomes a baseline by itself."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .._support.files import lock_for, write_atomically
from .git import Entry, Store

Versions = tuple[Entry | None, Entry | None]
"""A file as it was before the edit, and as the edit left it."""


def remember_refusals(store: Store, edits: Mapping[str, Versions]) -> None:
    if edits:
        with lock_for(_file(store)):
            write_atomically(_file(store), json.dumps(refusals(store) | dict(edits)).encode())


def forget_refusals(store: Store, paths: Iterable[str]) -> None:
    """For edits that have been allowed or mended since."""
    settled = refusals(store).keys() & set(paths)
    if not settled:
        return
    with lock_for(_file(store)):
        kept = {path: edit for path, edit in refusals(store).items() if path not in settled}
        write_atomically(_file(store), json.dumps(kept).encode())


def refusals(store: Store) -> dict[str, Versions]:
    try:
        stored = json.loads(_file(store).read_bytes())
    except FileNotFoundError:
        return {}
    return {path: stored_versions(edit) for path, edit in stored.items()}


def stored_versions(stored: Any) -> Versions:
    """Reads back a pair of versions that was kept as JSON."""
    before, after = stored
    return _entry(before), _entry(after)


def _entry(stored: Any) -> Entry | None:
    return Entry(*stored) if stored else None


def _file(store: Store) -> Path:
    return store.folder / "refused.json"
