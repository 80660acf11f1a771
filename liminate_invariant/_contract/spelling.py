"""Brings a line as people type it into the form that the engine reads rightly, or refuses it."""

import re
import unicodedata
from typing import NamedTuple

from .._models.errors import ContractError
from .hints import hint_for_word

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
_STRAY_CLOSER = re.compile(r"[^“]*”")
_MAX_DIGITS = 60
_MAX_WORD = 256


class Line(NamedTuple):
    number: int
    indent: str
    written: str
    """As the author wrote it, without indentation or comment."""
    clean: str


def clean(raw: str, number: int) -> Line | None:
    """None for a line that is blank or only a comment."""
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
        pieces.append(_word(match[kind], number) if kind == "word" else _text(match[kind], number))
        end = match.end()
    if not any(pieces):
        return None
    written = raw[:end].lstrip()
    return Line(number, raw[: end - len(written)], written, " ".join(filter(None, pieces)))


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
    if (found := _NUMBER.fullmatch(word)) and len(word) <= _MAX_DIGITS:
        sign = "-" if found["sign"] in ("-", "−") else ""
        return sign + ("0" if found["digits"][0] == "." else "") + found["digits"]
    # Many scripts write vowels and accents as combining marks, which `\w` leaves out.
    if _NAME.fullmatch("".join(c for c in word if not unicodedata.category(c).startswith("M"))):
        return word
    raise ContractError(
        f"{written[:80]!r} is not a name, a number or a date.", number, hint_for_word(written)
    )
