"""A contract's file with blocks to be added at its end, and not a byte of the rest changed."""

import difflib
import os
import re
import textwrap
from collections import Counter
from pathlib import Path

from .._support.files import decode, write_atomically
from .exits import InputError
from .files import check_writable, read_bytes

_CODECS = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")


class Draft:
    def __init__(self, path: Path) -> None:
        self._path = path
        if not os.path.isfile(path):
            raise InputError(f"there is no file {path}.")
        self._data = read_bytes(path)
        try:
            self._before = decode(self._data)
        except ValueError as error:
            raise InputError(f"{path}: {error}.") from None
        self.text = self._before

    def add(self, block: str) -> None:
        """Put the block after a blank line, with the file's own margin and line ends."""
        lines = self.text.splitlines()
        gap = [] if self.text.endswith(("\n", "\r")) else [""]
        gap += [""] if lines[-1].strip() else []
        added = textwrap.indent(block, _margin(lines)).split("\n")
        self.text += _line_end(self.text).join([*gap, *added, ""])

    def diff(self) -> list[str]:
        name = str(self._path)
        old, new = self._before.splitlines(), self.text.splitlines()
        return list(difflib.unified_diff(old, new, name, name, lineterm=""))

    def save(self) -> None:
        check_writable(self._path)
        data = self._data + self.text.removeprefix(self._before).encode(self._codec())
        if read_bytes(self._path) != self._data:
            raise InputError(
                f"{self._path} changed while the rules were being gated, so nothing was written. "
                "Run the command again."
            )
        try:
            write_atomically(self._path, data)
        except OSError as error:
            raise InputError(f"cannot write {self._path}: {error.strerror}.") from None

    def _codec(self) -> str:
        """The file's encoding, under a name that writes no second byte order mark."""
        texts = (self._before, f"\ufeff{self._before}")
        return next(name for name in _CODECS for text in texts if text.encode(name) == self._data)


def _margin(lines: list[str]) -> str:
    filled = [line for line in lines if line.strip()]
    return filled[0].removesuffix(textwrap.dedent("\n".join(filled)).partition("\n")[0])


def _line_end(text: str) -> str:
    ends = Counter(re.findall(r"\r\n|\r|\n", text))
    return max(ends, key=ends.__getitem__, default="\n")
