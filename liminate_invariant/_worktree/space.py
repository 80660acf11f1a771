"""The folders that we write in: the user's cache, and the one for temporary files."""

import contextlib
import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from .._models.probing import ProbeError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG)
_FORBIDDEN = (errno.EACCES, errno.EPERM, errno.ENOTDIR, errno.EEXIST)
_CTIME_IS_CREATION = os.name == "nt"


class CannotWrite(ProbeError):
    """A folder of ours is full or read-only, which no change to the project can mend."""

    @classmethod
    def to(cls, folder: Path, cause: str) -> "CannotWrite":
        variable = "XDG_CACHE_HOME" if folder.is_relative_to(cache_folder()) else "TMPDIR"
        return cls(
            f"The folder {folder} cannot be written: {cause}. "
            f"Make room there, or set {variable} to a writable folder."
        )


def cache_folder() -> Path:
    return Path(platformdirs.user_cache_dir("liminate-invariant")).resolve()


def temporary_folder() -> Path:
    try:
        return Path(tempfile.gettempdir()).resolve()
    except FileNotFoundError as error:
        raise CannotWrite(f"{error.strerror}. Set TMPDIR to a writable folder.") from None


@contextlib.contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    """Turns a failure to write in this folder into an error that names it."""
    try:
        yield
    except OSError as error:
        place = Path(str(error.filename))
        here = place.is_relative_to(folder) or folder.is_relative_to(place)
        if error.errno in _NO_ROOM or (here and error.errno in _FORBIDDEN):
            raise CannotWrite.to(folder, str(error.strerror)) from None
        raise


def cause_in(complaint: str, folder: Path) -> str | None:
    """Why a program could not write in this folder, if that is what it complains of."""
    numbers = list(_NO_ROOM)
    if str(folder) in complaint:
        numbers.append(errno.EACCES)
    for number in numbers:
        if os.strerror(number) in complaint:
            return os.strerror(number)
    if "Out of diskspace" in complaint:
        return os.strerror(errno.ENOSPC)
    if "insufficient permission" in complaint:
        return os.strerror(errno.EACCES)
    return None


def remove(path: str | Path) -> None:
    """Remove whatever is there, even if a test has made it read-only. No link is followed."""
    try:
        mode = os.lstat(path).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return
    if not stat.S_ISDIR(mode):
        if os.name == "nt" and stat.S_ISREG(mode):
            os.chmod(path, stat.S_IWRITE)
        os.unlink(path)
        return
    shutil.rmtree(path, ignore_errors=True)
    if os.path.lexists(path):
        os.chmod(path, stat.S_IRWXU)
        for name in os.listdir(path):
            remove(os.path.join(path, name))
        os.rmdir(path)


def version_of(path: str | os.PathLike[str]) -> tuple[int, ...]:
    """A file's size and times. The last is that of its last change."""
    try:
        status = os.lstat(path)
    except OSError:
        return (0,)
    return status.st_size, status.st_mtime_ns, last_change(status)


def changed_at(path: str | os.PathLike[str]) -> int:
    """When a file last changed, in nanoseconds. It is 0 for a file that is missing."""
    return version_of(path)[-1]


def last_change(status: os.stat_result) -> int:
    """No program can set `st_ctime`. But on Windows it is the time of creation."""
    if _CTIME_IS_CREATION:
        return max(status.st_ctime_ns, status.st_mtime_ns)
    return status.st_ctime_ns
