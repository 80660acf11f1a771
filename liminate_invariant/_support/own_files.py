"""The files that this process writes for itself, so that they are not taken for another's work.

A file is claimed by its name, and stays ours only while it is a plain file that holds what it held
when it was claimed or last written here. So nothing can be hidden in one, or behind a link.
A database is the exception: reading its file here would drop SQLite's locks on it.
"""

import contextlib
import hashlib
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

_ANY = "any"
_claimed: dict[str, str | tuple[bytes, ...]] = {}
"""By real path, the digest of what it must hold, or else the pieces that it must hold."""


def claim(path: Path) -> None:
    """Take a file as ours, with what it holds now. It need not exist yet."""
    name = _real(path)
    _claimed[name] = _digest(name)


def claim_unread(path: Path) -> None:
    """The same whatever it holds, for a file that is kept open and written in place."""
    _claimed[_real(path)] = _ANY


def release(folder: Path) -> None:
    """Forget the files in a folder that is being removed."""
    inside = os.path.join(os.path.realpath(folder), "")
    for name in list(_claimed):
        if name.startswith(inside):
            _claimed.pop(name, None)


@contextlib.contextmanager
def rewriting(path: Path, *helpers: Path, pieces: Sequence[bytes] | None = None) -> Iterator[None]:
    """If the file is claimed, what is written meanwhile is ours, and so are these passing files.

    `pieces` are what is written. They are kept until `settle`, and are hashed only if someone asks.
    """
    name = _real(path)
    if _claimed.get(name, _ANY) == _ANY:
        yield
        return
    passing = list(map(_real, helpers))
    _claimed.update(dict.fromkeys([name, *passing], _ANY))
    written = None
    try:
        yield
        written = pieces
    finally:
        _claimed[name] = _digest(name) if written is None else tuple(written)
        for helper in passing:
            del _claimed[helper]


def settle(path: Path) -> None:
    """Keep only the digest of the pieces that `rewriting` was given, to free their memory."""
    name = os.path.realpath(path)
    expected = _claimed.get(name)
    if isinstance(expected, tuple):
        _claimed[name] = _digest_of_pieces(expected)


def is_own(path: str) -> bool:
    """`path` is absolute, with no link among its folders."""
    expected = _claimed.get(path)
    if expected is None:
        return False
    if expected == _ANY:
        return _is_plain(path) or not os.path.lexists(path)
    if isinstance(expected, tuple):
        expected = _digest_of_pieces(expected)
    return _is_plain(path) and expected == _digest(path)


def _real(path: Path) -> str:
    return os.path.join(os.path.realpath(path.parent), path.name)


def _is_plain(path: str) -> bool:
    """A file with a second name could be a way into another."""
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return stat.S_ISREG(status.st_mode) and status.st_nlink == 1


def _digest_of_pieces(pieces: Sequence[bytes]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def _digest(path: str) -> str:
    """What is missing or no plain file counts as empty."""
    with contextlib.suppress(OSError):
        if _is_plain(path):
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return hashlib.sha256().hexdigest()
