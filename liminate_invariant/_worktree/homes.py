"""Lends out the folders that scratch copies live in, and sweeps up after runs that were killed.

A home is locked while it is used, and the lock ends with its process. So a home that is marked as
in use, and is not locked, has been abandoned.
"""

import contextlib
import itertools
import os
import tempfile
from pathlib import Path

from .bytecode import forget_bytecode
from .space import cache_folder, remove, temporary_folder, writing_in

_PREFIX = "invariant-copy-"
_LOCK = "lock"
_IN_USE = "in-use"


class Home:
    def __init__(self, folder: Path, *, kept: bool) -> None:
        from filelock import FileLock

        self.folder = folder
        self.kept = kept
        # It is taken in one thread and released in another.
        self._lock = FileLock(folder / _LOCK, timeout=0, thread_local=False)

    @classmethod
    def temporary(cls) -> "Home":
        parent = temporary_folder()
        with writing_in(parent):
            home = cls(Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent)), kept=False)
            home._lock.acquire()
        return home

    @classmethod
    def lasting(cls, store: Path) -> "Home":
        """The first of a store's homes that nobody is using, with the copy that was left in it."""
        numbers = itertools.count()
        with writing_in(store):
            while True:
                home = cls(store / "copies" / str(next(numbers)), kept=True)
                home.folder.mkdir(parents=True, exist_ok=True)
                if home.try_lock():
                    return home

    def try_lock(self) -> bool:
        try:
            self._lock.acquire()
        except TimeoutError:
            return False
        return True

    def move_in(self) -> None:
        if (self.folder / _IN_USE).exists():
            self.empty()
        (self.folder / _IN_USE).touch()

    def empty(self, spared: tuple[str, ...] = ()) -> None:
        for name in os.listdir(self.folder):
            if name not in (_LOCK, _IN_USE, *spared):
                remove(self.folder / name)

    def move_out(self, spared: tuple[str, ...] = ()) -> None:
        """If anything cannot be removed, the mark stays, and the next start tries again."""
        try:
            forget_bytecode(self.folder)
            self.empty(spared)
            remove(self.folder / _IN_USE)
        finally:
            self._lock.release()
        if not self.kept:
            remove(self.folder)


def sweep_abandoned() -> None:
    for mark in (cache_folder() / "baselines").glob(f"*/copies/*/{_IN_USE}"):
        _clear(Home(mark.parent, kept=True))
    for folder in temporary_folder().glob(f"{_PREFIX}*"):
        # Anyone may write in the temporary folder, and so could put a link there.
        with contextlib.suppress(OSError):
            ours = not hasattr(os, "getuid") or folder.lstat().st_uid == os.getuid()
            if ours and not folder.is_symlink() and (folder / _IN_USE).exists():
                _clear(Home(folder, kept=False))


def discard_copies(store: Path) -> None:
    for folder in store.glob("copies/*"):
        _clear(Home(folder, kept=True))


def _clear(home: Home) -> None:
    with contextlib.suppress(OSError):
        if home.try_lock():
            home.move_out()
