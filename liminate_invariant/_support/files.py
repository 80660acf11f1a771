"""Reads text as editors and shells really save it, and replaces files atomically."""

import codecs
import io
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from .own_files import claim, claim_unread, rewriting

if TYPE_CHECKING:
    from filelock import BaseFileLock

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode(data: bytes) -> str:
    """UTF-8, -16 or -32 as text. A legacy code page raises `ValueError`: a guess could be wrong."""
    encoding = _encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        name = encoding.removesuffix("-sig").upper()
        raise ValueError(f"line {line} is not {name}; save the file as UTF-8") from None


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero half of its first character.
    if len(data) >= 2 and data[:2].count(0) == 1:
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8-sig"


def write_atomically(path: Path, data: bytes | Iterable[bytes]) -> None:
    """Leave the old content or all of the new, whatever happens to the process or the disk."""
    pieces = [data] if isinstance(data, bytes) else data
    if not replaceable(path):
        with rewriting(path), path.open("wb") as file:
            file.writelines(pieces)
        return
    target = path.resolve()  # A link stays a link.
    draft = _beside(target, f"{os.urandom(4).hex()}.tmp")
    with rewriting(target, draft):
        try:
            with draft.open("xb") as file:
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
    (claim_unread if in_place else claim)(path)
    claim(_beside(path, "lock"))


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
    return FileLock(_beside(target, "lock"))


def _beside(path: Path, ending: str) -> Path:
    # Cut, so that the longest name that a folder allows still leaves room for the ending.
    return path.with_name(f".{os.fsdecode(os.fsencode(path.name)[:200])}.{ending}")


# No decoder gives a lone surrogate, so one can mark bad bytes without ending the file for them.
_UNDECODED = "\udcff"
codecs.register_error("invariant-mark", lambda error: (_UNDECODED, getattr(error, "end", 0)))
_BLANK = " \t\n\f\v\xa0\u200b\ufeff\x1a"


class TextLine(NamedTuple):
    number: int
    text: str
    fault: str | None = None
    """Why the line cannot be read."""


def decode_lines(file: io.BufferedReader, limit: int) -> Iterator[TextLine]:
    """A stream's lines that are not blank. One that is garbled or too long stops no other."""
    encoding = json.detect_encoding(file.peek(4)[:4])
    with io.TextIOWrapper(file, encoding, "invariant-mark") as text:
        for number, line in enumerate(iter(lambda: text.readline(limit), ""), start=1):
            if len(line) == limit and not line.endswith("\n"):
                while (rest := text.readline(limit)) and not rest.endswith("\n"):
                    pass
                yield TextLine(number, "", f"The line is longer than {limit >> 20} MiB.")
            elif _UNDECODED in line:
                name = encoding.removesuffix("-sig").upper()
                yield TextLine(number, "", f"The line is not {name}. Save the file as UTF-8.")
            elif content := line.strip(_BLANK):
                yield TextLine(number, content)
