"""Forgets old baselines, and with them the contents of the files that only they named."""

import contextlib
import time
from pathlib import Path

from .git import Store, is_old
from .homes import discard_copies
from .refusals import refusals
from .space import remove

# A run that is under way stores the files that it finds changed, and no baseline names those.
_LOOSE_SECONDS = 86_400


def forget_old_baselines(store: Store) -> None:
    """The caller holds the store's lock, so no baseline is being taken."""
    # They wait in this folder until their files are gone, in case we are stopped half-way.
    expired = store.folder / "expired"
    for folder in list(filter(is_old, (store.folder / "taken").iterdir())):
        expired.mkdir(exist_ok=True)
        folder.rename(expired / folder.name)
    if expired.exists():
        discard_copies(store.folder)
        _keep_only(store, _named(store))
        remove(expired)


def _named(store: Store) -> set[str]:
    named: set[str] = set()
    for versions in refusals(store).values():
        named.update(entry.blob for entry in versions if entry)
    for index in store.folder.glob("taken/*/index"):
        named.update(entry.blob for entry in store.entries(index).values())
    return named


def _keep_only(store: Store, named: set[str]) -> None:
    objects = store.folder / "objects"
    index = store.folder / "index"
    old_packs = list(objects.glob("pack/*"))
    listed = store.git(index, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
    wanted = "".join(f"{blob}\n" for blob in listed.decode().split() if blob in named)
    packing = ("pack-objects", "-q", "--window=0", str(objects / "pack" / "pack"))
    name = store.git(index, *packing, stdin=wanted.encode()).decode().strip()
    unwanted: list[Path] = [file for file in old_packs if file.stem != f"pack-{name}"]
    for file in objects.glob("??/*"):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - file.stat().st_mtime > _LOOSE_SECONDS:
                unwanted.append(file)
    for file in unwanted:
        remove(file)
