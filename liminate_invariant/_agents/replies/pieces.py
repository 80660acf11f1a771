"""Cuts a reply into prose, quoted code and JSON, and leaves out its reasoning.

Every pattern here is possessive or bounded, and no text is parsed twice, so the time is linear.
"""

import json
import re
from typing import Literal, NamedTuple

from ..._support.patterns import lazy_pattern
from .reasoning import CLOSING, OPENING, bare_answer, closing_of

CUT_OFF = "The JSON in the reply is cut off: a bracket or a quote is never closed."

# What was meant as JSON, valid or not. `{name}` and `[0, 100)` are prose.
_JSON = r"""\{\s*+(?:["'“‘}#]|/[/*]|[\w-]*+\s*+(?::|\Z))|\[\s*+(?:[{\["]|\Z)"""
# A block in a programming language. One that begins as JSON does is read like any other text.
_PROGRAM = (
    r"(?m:^)[ \t>]*+(?P<fence>`{3,}+|~{3,}+)[ \t]*+(?!json|te?xt|plain|markdown|md\b|output)\w++"
    r"[^\n`]*+\n(?!(?:\s*+(?://|#)[^\n]*+)*+\s*+[{\[])"
)
_SPAN = r"(?<!`)(?P<ticks>``?+)(?!`)(?P<span>[^\n]{1,500}?)(?<!`)(?P=ticks)(?!`)"
_START = lazy_pattern(
    f"(?P<opening>{OPENING})|(?P<closing>{CLOSING})|{_PROGRAM}|{_SPAN}|(?P<json>{_JSON})",
    re.IGNORECASE,
)
_DECODER = json.JSONDecoder(strict=False, parse_int=str)
_MOST_PIECES = 50_000
# The time that Python takes to report invalid JSON grows with the whole text.
_MOST_BROKEN = 1_000


class Unreadable(Exception):
    """Its text says why, as a sentence for the agent."""


class Piece(NamedTuple):
    kind: Literal["prose", "code", "json", "broken"]
    """A `broken` piece is JSON up to the place where it stops being valid."""
    text: str


def without_reasoning(text: str) -> str:
    """Removes the reasoning. A mark such as `<think>` stays if it is inside quoted code or JSON."""
    kept = joined(split(text))
    return bare_answer(kept, reasoned=kept != text)


def joined(pieces: list[Piece]) -> str:
    return "".join(piece.text for piece in pieces)


def split(text: str) -> list[Piece]:
    pieces: list[Piece] = []
    position = broken = 0
    while start := _START.search(text, position):
        pieces.append(Piece("prose", text[position : start.start()]))
        if start["opening"]:
            position = _end_of_reasoning(text, start)
        elif start["closing"]:
            # A chat template may put the opening mark in the prompt, so all so far was reasoning.
            pieces = []
            position = start.end()
        else:
            piece = _piece_at(text, start)
            pieces.append(piece)
            position = start.start() + len(piece.text)
            if piece.kind == "broken":
                broken += 1
            if broken > _MOST_BROKEN or len(pieces) > _MOST_PIECES:
                raise Unreadable("The reply holds too many pieces of JSON or code.")
    return [*pieces, Piece("prose", text[position:])]


def _end_of_reasoning(text: str, opening: re.Match[str]) -> int:
    closing = closing_of(opening[0]).search(text, opening.end())
    if closing is None:
        mark = opening[0].strip()
        raise Unreadable(f"The reply was cut off in its reasoning: {mark} is never closed.")
    return closing.end()


def _piece_at(text: str, start: re.Match[str]) -> Piece:
    if start["json"]:
        return _json_at(text, start.start())
    if start["ticks"]:
        if _json_at(start["span"], 0) == Piece("json", start["span"]):
            return Piece("prose", start["ticks"])  # The JSON inside is the next piece.
        return Piece("code", start[0])
    mark = start["fence"]
    closing = re.compile(rf"\n[ \t>]*+{mark[0]}{{{len(mark)},}}+").search(text, start.end() - 1)
    if closing is None:
        return Piece("prose", text[start.start() :])
    return Piece("code", text[start.start() : closing.end()])


def _json_at(text: str, start: int) -> Piece:
    if not text.startswith(("{", "["), start):
        return Piece("prose", "")
    try:
        return Piece("json", text[start : _DECODER.raw_decode(text, start)[1]])
    except json.JSONDecodeError as error:
        return Piece("broken", text[start : max(error.pos, start + 1)])
    except RecursionError:
        return Piece("broken", text[start:])
