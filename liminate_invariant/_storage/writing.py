"""Writes the files that a user names, with errors that give the file and the cause."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from .._models.errors import InputError
from .._support.files import write_atomically


def check_writable(path: Path, *, keep: Iterable[Path] = ()) -> None:
    """Refuse a path before the work whose result would be lost, without touching the file.

    `keep` names the command's own input files, which a slip must not overwrite.
    """
    try:
        if path.is_dir():
            problem = "it is a folder"
        elif path.exists() and any(other.exists() and path.samefile(other) for other in keep):
            problem = "this command reads it"
        elif not path.parent.is_dir():
            problem = f"there is no folder {path.parent}"
        elif not os.access(path if path.exists() else path.parent, os.W_OK):
            problem = "permission denied"
        else:
            return
    except OSError as error:
        problem = str(error.strerror)
    raise InputError(f"cannot write {path}: {problem}.")


def write_file(path: Path, data: bytes, *, shared: bool = False) -> None:
    with writing(path):
        write_atomically(path, data, shared=shared)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None
