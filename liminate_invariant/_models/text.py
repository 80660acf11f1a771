"""Other people's text, made safe to show. A terminal or a format adds its own escaping."""

import json
import re
import unicodedata
from typing import Any

from .values import why_unreadable

# Controls, format characters (bidi among them), surrogates, and line and paragraph separators.
_ACTIVE = {"Cc", "Cf", "Cs", "Zl", "Zp"}
_JOINERS = "\u200c\u200d"  # Ordinary spelling in Persian, Indic scripts and emoji.
_NOT_IN_XML = "\ufffe\uffff"
_UNUSUAL = re.compile(r"[^\n -~]")


def inert(text: str) -> str:
    """The text with whatever is invisible, or acts on what surrounds it, spelled out."""
    return _UNUSUAL.sub(_spelled, text.replace("\r\n", "\n").expandtabs(4))


def inert_line(text: str) -> str:
    return inert(text).replace("\n", "\\n")


def _spelled(match: re.Match[str]) -> str:
    character = match[0]
    active = unicodedata.category(character) in _ACTIVE and character not in _JOINERS
    if active or character in _NOT_IN_XML:
        return character.encode("unicode_escape").decode()
    return character


def written(value: Any) -> str:
    return why_unreadable(value) or json.dumps(value, ensure_ascii=False, sort_keys=True)


def clip(text: str, limit: int = 300) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
