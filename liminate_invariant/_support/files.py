"""Turns a file's bytes into text, and replaces files atomically."""

import contextlib
import io
import json
import os
import shutil
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from .own_files import claim, claim_unread, rewriting

if TYPE_CHECKING:
    from filelock import BaseFileLock

BLANK = " \t\n\f\v\xa0\u200b\ufeff\x1a"
_CREATING = threading.Lock()
_BUFFER = 1 << 16


def decode(data: bytes, errors: str = "strict") -> str:
    """UTF-8, -16 or -32 as text. A legacy code page raises `ValueError`: a guess could be wrong."""
    try:
        text = data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        name = error.encoding.upper()
        raise ValueError(f"line {line} is not {name}; save the file as UTF-8") from None
    # UTF-16 that was appended to UTF-8, or that was not recognised, decodes without an error.
    if errors == "strict" and "\0" in text:
        line = text.partition("\0")[0].count("\n") + 1
        raise ValueError(f"line {line} holds a NUL character; save the whole file as UTF-8")
    return text


def decode_stream(file: io.BufferedReader) -> io.TextIOWrapper:
    """As `decode`, but a byte that is not UTF-8 is left for `is_garbled` to find in its line."""
    return io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), "surrogateescape")


def is_garbled(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return True
    return False


def for_owner(path: str | Path, flags: int) -> int:
    """An `opener` for `open`. A file that it creates is for its owner alone."""
    return os.open(path, flags, 0o600)


def create_for_owner(path: Path) -> None:
    """Make an empty file if there is none. Whoever opens it next finds out what is wrong."""
    # Closing a file drops this process's locks on it, so no thread may go on before it is closed.
    with _CREATING, contextlib.suppress(OSError):
        os.close(for_owner(os.path.realpath(path), os.O_WRONLY | os.O_CREAT | os.O_EXCL))


def write_atomically(
    path: Path, data: bytes | Iterable[bytes], *, shared: bool = False, interim: bool = False
) -> None:
    """Leave the old content or all of the new, whatever happens to the process or the disk.

    A file keeps its mode. A new one is for its owner alone, unless it is `shared`.
    Content that is `interim` will soon be replaced, so it is kept in place of its digest. Call
    `own_files.settle` after the last write.
    """
    opener = None if shared else for_owner
    pieces = [data] if isinstance(data, bytes) else data
    if not replaceable(path):
        with rewriting(path), path.open("wb") as file:
            file.writelines(pieces)
        return
    target = path.resolve()  # A link stays a link.
    draft = beside(target, f"{os.urandom(4).hex()}.tmp")
    kept = None
    if interim:
        pieces = kept = tuple(pieces)
    with rewriting(target, draft, pieces=kept):
        try:
            with open(draft, "xb", _BUFFER, opener=opener) as file:
                if target.exists():
                    shutil.copymode(target, draft)
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def claim_output(path: Path, *, in_place: bool = False) -> None:
    """Take a file and its lock as this process's own. `write_atomically` keeps it so."""
    if in_place:
        claim_unread(path)
    else:
        claim(path)
    claim(beside(path, "lock"))


def replaceable(path: Path) -> bool:
    """False for what can only be written in place.

    That is a pipe, a device, an open descriptor, a file that is mounted by itself, and a file in a
    folder that cannot be written.
    """
    if not path.exists():
        return True
    descriptor = os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    target = path.resolve()
    fixed = os.path.ismount(target) or not os.access(target.parent, os.W_OK)
    return path.is_file() and not descriptor and not fixed


def lock_for(path: Path) -> "BaseFileLock":
    """A lock among processes, by whichever link they name the file. It ends with its process."""
    from filelock import FileLock

    target = path.resolve()
    target.parent.stat()  # The lock would make a folder that is missing.
    return FileLock(beside(target, "lock"))


def beside(path: Path, ending: str) -> Path:
    # Cut, so that the longest name that a folder allows still leaves room for the ending.
    return path.with_name(f".{os.fsdecode(os.fsencode(path.name)[:200])}.{ending}")


class TextLine(NamedTuple):
    number: int
    text: str
    fault: str | None = None
    """Why the line cannot be read."""


def decode_lines(file: io.BufferedReader, limit: int) -> Iterator[TextLine]:
    """A stream's lines that are not blank. One that is garbled or too long stops no other."""
    with decode_stream(file) as text:
        for number, line in enumerate(iter(lambda: text.readline(limit), ""), start=1):
            if len(line) == limit and not line.endswith("\n"):
                rest = line
                while rest and not rest.endswith("\n"):
                    rest = text.readline(limit)
                yield TextLine(number, "", f"The line is longer than {limit >> 20} MiB.")
            elif is_garbled(line):
                yield TextLine(number, "", "The line is not UTF-8. Save the file as UTF-8.")
            else:
                content = line.strip(BLANK)
                if content:
                    yield TextLine(number, content)
