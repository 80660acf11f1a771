"""Appends rules to a contract's file."""

import difflib
import json
import os
import re
import textwrap
from collections import Counter
from pathlib import Path

from .._models.errors import InputError
from .._storage.writing import check_writable, write_file
from .._support.files import decode
from .files import read_bytes


class ContractDraft:
    """A contract's file with blocks added at its end, and not a byte of the rest changed."""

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
        gap = []
        if not self.text.endswith(("\n", "\r")):
            gap.append("")
        if lines[-1].strip():
            gap.append("")
        added = textwrap.indent(block, _margin(lines)).split("\n")
        self.text += _line_end(self.text).join([*gap, *added, ""])

    def diff(self) -> list[str]:
        name = str(self._path)
        old = self._before.splitlines()
        new = self.text.splitlines()
        return list(difflib.unified_diff(old, new, name, name, lineterm=""))

    def save(self) -> None:
        check_writable(self._path)
        data = self._data + self.text.removeprefix(self._before).encode(self._codec())
        if decode(data, "replace") != self.text:
            raise InputError(f"cannot add to {self._path} in its encoding. Save it as UTF-8.")
        if read_bytes(self._path) != self._data:
            raise InputError(
                f"{self._path} changed while the rules were being gated, so nothing was written. "
                "Run the command again."
            )
        write_file(self._path, data, shared=True)

    def _codec(self) -> str:
        """The file's encoding, under a name that writes no second byte order mark."""
        mark = "".encode(json.detect_encoding(self._data))
        return json.detect_encoding(self._data[len(mark) :]).removesuffix("-sig")


def _margin(lines: list[str]) -> str:
    filled = [line for line in lines if line.strip()]
    return filled[0].removesuffix(textwrap.dedent("\n".join(filled)).partition("\n")[0])


def _line_end(text: str) -> str:
    ends = Counter(re.findall(r"\r\n|\r|\n", text))
    return max(ends, key=ends.__getitem__, default="\n")
