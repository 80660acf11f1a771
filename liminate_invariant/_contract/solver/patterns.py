"""Makes up texts that a pattern may match. RE2 cannot, so Python's own parser reads the pattern.

The two dialects differ in places. That costs at most a sample, since RE2 checks each one.
"""

import importlib
import random
import re
import string
from typing import Any

_PARSER = importlib.import_module("re._parser")
_ALPHABET = string.ascii_lowercase + string.digits + string.ascii_uppercase + " _-.,/@"
_MAX_LENGTH = 2_000
_CATEGORIES = {"DIGIT": string.digits, "SPACE": " ", "WORD": _ALPHABET[:62] + "_"}
_RE2_ONLY = {
    r"\[:alpha:\]": "a-zA-Z",
    r"\[:digit:\]": "0-9",
    r"\[:upper:\]": "A-Z",
    r"\[:(lower|alnum|word):\]": "a-z",
    r"\\p\{?Lu\}?": "A",
    r"\\p(L|\{Ll?\})": "a",
    r"\\p(N|\{Nd?\})": "1",
    r"\\z|\(\?[imsU-]+\)": "",
}
# Python warns of these in brackets, where they may one day be operations on sets.
_WARNED_OF = re.compile(r"\[\^?\]?(?:\\.|[^\]\\])*?(?:\[|--|&&|~~|\|\|)")


def samples_of(pattern: str, count: int) -> list[str]:
    """The first is a shortest one. There are none if Python cannot read the pattern."""
    for theirs, ours in _RE2_ONLY.items():
        pattern = re.sub(theirs, ours, pattern)
    if _WARNED_OF.search(pattern):
        return []
    try:
        tree = _PARSER.parse(pattern)
        samples = [_sample(tree, random.Random(seed), min(seed, 4)) for seed in range(count)]
    except (re.error, RecursionError, OverflowError):
        return []
    return list(dict.fromkeys(samples))


def _sample(tree: Any, chance: random.Random, spare: int) -> str:
    """A repetition takes up to `spare` more turns than it must."""
    text = ""
    for op, argument in tree:
        match op.name:
            case "LITERAL":
                text += chr(argument)
            case "NOT_LITERAL":
                text += chance.choice(_ALPHABET[:36].replace(chr(argument), ""))
            case "ANY":
                text += chance.choice(_ALPHABET[:36])
            case "IN":
                text += chance.choice(_members(argument) or "?")
            case "BRANCH":
                text += _sample(chance.choice(argument[1]), chance, spare)
            case "SUBPATTERN":
                text += _sample(argument[-1], chance, spare)
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, inner = argument
                inner_spare = spare if most == 1 else spare // 2
                for _ in range(chance.randint(least, min(most, least + spare))):
                    text += _sample(inner, chance, inner_spare)
                    if len(text) > _MAX_LENGTH:
                        raise OverflowError
    return text


def _members(parts: Any) -> str:
    members = ""
    for op, argument in parts:
        if op.name == "LITERAL":
            members += chr(argument)
        elif op.name == "RANGE":
            first, last = argument
            members += "".join(map(chr, range(first, min(last, first + 100) + 1)))
        elif op.name == "CATEGORY":
            named = _CATEGORIES[argument.name.rpartition("_")[2]]
            if "_NOT_" in argument.name:
                named = _others(named)
            members += named
    first_op, _ = parts[0]
    if first_op.name == "NEGATE":
        return _others(members)
    return members


def _others(members: str) -> str:
    return "".join(character for character in _ALPHABET if character not in members)
