"""Turns a contract's file or text into blocks of lines."""

import os
import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

from .._models.errors import ContractError
from .._models.values import writable
from .._support.files import decode
from .spelling import Line, clean

MAX_CHARACTERS = 1_000_000

_HEADER = re.compile(r"(?:inherited\s+)?when\b(?![-.])", re.IGNORECASE)


@dataclass(slots=True)
class Block:
    """One statement: a line, and for `when` the lines indented under it."""

    head: Line
    is_when: bool
    body: list[Line] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n  ".join(line.written for line in (self.head, *self.body))


def read_file(path: str | os.PathLike[str], what: str = "contract") -> str:
    try:
        with Path(path).open("rb") as file:
            data = file.read(4 * MAX_CHARACTERS + 1)
        if len(data) > 4 * MAX_CHARACTERS:
            raise ValueError(f"it has more than {MAX_CHARACTERS:,} characters")
        return decode(data)
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or error
        raise ContractError(f"The {what} {os.fspath(path)} cannot be read: {why}.") from error


def normalise(text: str) -> str:
    """The text without BOM, odd line ends or common indentation. Lines keep their numbers."""
    if len(text) > MAX_CHARACTERS:
        raise ContractError(f"A contract may have at most {MAX_CHARACTERS:,} characters.")
    # Files joined with `cat` have a BOM at the start of each part.
    lines = [line.lstrip("\ufeff").rstrip() for line in text.splitlines()]
    for number, line in enumerate(lines, start=1):
        if "\0" in line or writable(line) != line:
            raise ContractError("This line is not readable text.", number, "Save it as UTF-8.")
    return textwrap.dedent("\n".join(lines)).rstrip()


def split(text: str) -> list[Block]:
    blocks: list[Block] = []
    for number, raw in enumerate(text.split("\n"), start=1):
        line = clean(raw, number)
        if line is None:
            continue
        if blocks and blocks[-1].is_when and _is_under(line, blocks[-1]):
            blocks[-1].body.append(line)
        else:
            blocks.append(Block(line, is_when=bool(_HEADER.match(line.clean))))
    return blocks


def _is_under(line: Line, block: Block) -> bool:
    outer = block.head.indent
    if outer.startswith(line.indent):
        return False
    if line.indent.startswith(outer) and (not block.body or line.indent == block.body[0].indent):
        return True
    raise ContractError(
        f"Its indentation leaves open whether this line belongs to the 'when' on line "
        f"{block.head.number}.",
        line.number,
        "Indent all lines of the block alike, with spaces, and no other line as deep.",
    )
