"""Turns a contract's file or text into blocks of clean lines.

A line as people type it is brought into the spelling that the engine reads rightly, or refused.
"""

import os
import re
import textwrap
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..._models.errors import ContractError
from ..._models.values import writable
from ..._support.files import decode
from .hints import hint_for_word

MAX_CHARACTERS = 1_000_000

_HEADER = re.compile(r"(?:inherited\s+)?when\b(?![-.])", re.IGNORECASE)
_PIECE = re.compile(
    r"""\s*(?:
        (?P<comment>\#|--)
      | "(?P<straight>[^"]*)"
      | [“”„](?P<curly>[^“”"]*)[“”"]
      | ['‘’](?P<single>.*?)['‘’](?!\w)
      | (?P<word>:|[^\s:"“”„]+)
      | (?P<open>\S)
    )""",
    re.VERBOSE,
)
_NAME = re.compile(r"[^\W\d][\w./@-]*")
_NUMBER = re.compile(r"(?P<sign>[-+−]?)(?P<digits>[0-9]+(?:\.[0-9]+)?|\.[0-9]+)")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_SIMPLE = rf"""(?:
    [A-Za-z][A-Za-z0-9_-]{{0,255}}+
  | "[^\s"”][^"”]*+"
  | {_DATE.pattern}
  | -?[0-9]{{1,29}}+(?:\.[0-9]{{1,29}}+)?
)"""
_CLEAN = re.compile(rf"{_SIMPLE}(?:[ ]{_SIMPLE})*+", re.VERBOSE)
"""A line of simple words, texts, dates and numbers, in which there is nothing to change."""
_STRAY_CLOSER = re.compile(r"[^“]*”")
_MAX_DIGITS = 60
_MAX_WORD = 256


@dataclass(slots=True)
class SourceLine:
    number: int
    indent: str
    written: str
    """As the author wrote it, without indentation or comment."""
    clean: str


@dataclass(slots=True)
class SourceBlock:
    """One statement: a line, and for `when` the lines indented under it."""

    head: SourceLine
    is_when: bool
    body: list[SourceLine] = field(default_factory=list)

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
    if not _is_readable(text):
        for number, line in enumerate(lines, start=1):
            if not _is_readable(line):
                raise ContractError("This line is not readable text.", number, "Save it as UTF-8.")
    text = "\n".join(lines).rstrip()
    if text[:1].isspace():
        return textwrap.dedent(text)
    return text


def _is_readable(text: str) -> bool:
    return "\0" not in text and writable(text) == text


def split(text: str) -> Iterator[SourceBlock]:
    block = None
    for number, raw in enumerate(text.split("\n"), start=1):
        line = clean(raw, number)
        if line is None:
            continue
        if block is not None:
            if block.is_when and _is_under(line, block):
                block.body.append(line)
                continue
            yield block
        block = SourceBlock(line, bool(_HEADER.match(line.clean)))
    if block is not None:
        yield block


def _is_under(line: SourceLine, block: SourceBlock) -> bool:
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


def clean(raw: str, number: int) -> SourceLine | None:
    """None for a line that is blank or only a comment."""
    written = raw.lstrip()
    if _CLEAN.fullmatch(written):
        return SourceLine(number, raw.removesuffix(written), written, written)
    pieces: list[str] = []
    end = 0
    for match in _PIECE.finditer(raw):
        kind = match.lastgroup or ""
        if kind == "comment":
            break
        if kind == "open" or (kind == "word" and match[kind][0] in "'‘’"):
            raise ContractError(
                "A quote is opened but not closed.", number, 'Write text as "this".'
            )
        if kind == "word":
            pieces.append(_word(match[kind], number))
        else:
            pieces.append(_text(match[kind], number))
        end = match.end()
    if not any(pieces):
        return None
    written = raw[:end].lstrip()
    return SourceLine(number, raw[: end - len(written)], written, " ".join(filter(None, pieces)))


def _text(content: str, number: int) -> str:
    if not content.strip():
        hint = "To require some text, write: forbid NAME is empty"
        raise ContractError("Empty text cannot be written in a contract.", number, hint)
    if '"' in content or _STRAY_CLOSER.match(content):
        raise ContractError(
            "The quotes on this line do not pair up.",
            number,
            "Use straight double quotes around text. Text itself cannot hold one.",
        )
    return f'"{content}"'


def _word(written: str, number: int) -> str:
    if len(written) > _MAX_WORD:
        raise ContractError(
            f"{written[:80]!r} is not a name, a number or a date.",
            number,
            f"A word has at most {_MAX_WORD} characters. Put text in double quotes.",
        )
    # The engine drops these marks on both sides, which turns `.5` into 5 and `!done` into `done`.
    word = written.rstrip(",.?!")
    if written == ":" or not written.strip(",."):
        return written.strip(",.")
    if _NAME.fullmatch(word) or _DATE.fullmatch(word):
        return word
    found = _NUMBER.fullmatch(word)
    if found:
        if len(word) > _MAX_DIGITS:
            raise ContractError(
                f"{written[:80]!r} is too long for a number.",
                number,
                f"A number has at most {_MAX_DIGITS} characters. Put an id in double quotes.",
            )
        digits = found["digits"]
        if digits.startswith("."):
            digits = "0" + digits
        if found["sign"] in ("-", "−"):
            return "-" + digits
        return digits
    # Many scripts write vowels and accents as combining marks, which `\w` leaves out.
    unmarked = "".join(char for char in word if not unicodedata.category(char).startswith("M"))
    if _NAME.fullmatch(unmarked):
        return word
    raise ContractError(
        f"{written[:80]!r} is not a name, a number or a date.", number, hint_for_word(written)
    )
