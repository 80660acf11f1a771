"""Separates a reply's reasoning, prose and JSON in one pass.

Every pattern here is possessive or consumes what it looks at, so the time is linear.
"""

import re
from dataclasses import dataclass

_NAMES = "think|thinking|reasoning"
_TAG = rf"<(?P<closing>/)?(?P<tag>{_NAMES})>"
# What was meant as data, valid or not. `{name}` and `[0, 100)` are prose.
_OBJECT = r"""\{\s*+(?:["'“‘}#]|/[/*]|[\w-]*+\s*+(?::|\Z))"""
_LIST = r"""\[(?:[\s\d,.-]|true|false|null)*+(?:[{\["]|\Z)"""
_TAGS = re.compile(_TAG, re.IGNORECASE)
_TAGS_AND_DATA = re.compile(f"{_TAG}|{_OBJECT}|{_LIST}", re.IGNORECASE)
_TOKEN = re.compile(
    rf'"(?:[^"\\]++|\\.)*+"?|(?P<open>[{{\[])|(?P<close>[}}\]])|(?P<tag></(?:{_NAMES})>)',
    re.IGNORECASE | re.DOTALL,
)


class Unreadable(Exception):
    """Its text says why, as a sentence for the agent."""


@dataclass(frozen=True, slots=True)
class Scanned:
    text: str
    """The reply without its reasoning."""
    data: list[str]
    """Each outermost bracketed stretch of that text that looks like JSON."""


def scan(text: str, *, data: bool) -> Scanned:
    """With `data`, a tag inside a JSON string is part of the string."""
    pattern = _TAGS_AND_DATA if data else _TAGS
    kept: list[str] = []
    found: list[str] = []
    position = 0
    while match := pattern.search(text, position):
        kept.append(text[position : match.start()])
        if not match["tag"]:
            position = _end_of_data(text, match.start())
            found.append(text[match.start() : position])
            kept.append(found[-1])
        elif match["closing"]:
            # Some chat templates put the opening tag in the prompt: all so far was reasoning.
            kept, found, position = [], [], match.end()
        else:
            position = _end_of_reasoning(text, match)
    return Scanned("".join(kept) + text[position:], found)


def _end_of_reasoning(text: str, opening: re.Match[str]) -> int:
    closing = re.compile(f"</{opening['tag']}>", re.IGNORECASE).search(text, opening.end())
    if closing is None:
        raise Unreadable(f"The reply was cut off in its reasoning: {opening[0]} is never closed.")
    return closing.end()


def _end_of_data(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if token.lastgroup == "tag":  # It was a draft, left unfinished.
            return token.start()
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
        if depth == 0:
            return token.end()
    raise Unreadable("The JSON in the reply is cut off: a bracket or a quote is never closed.")
