"""Likely mends for lines that do not parse."""

import re
from difflib import get_close_matches

from liminate.vocabulary import ALL_RESERVED

_MAX_SEARCHED = 2_000
_SYMBOLS = {
    ">=": "is not below",
    "=>": "is not below",
    "≥": "is not below",
    "<=": "is not above",
    "≤": "is not above",
    "!=": "is not equal to",
    "<>": "is not equal to",
    "≠": "is not equal to",
    "==": "is equal to",
    ">": "is above",
    "<": "is below",
    "=": "is equal to",
    "&&": "and",
    "||": "or",
    "*": "multiplied by",
}
_LONE_SYMBOLS = {"+": "plus", "-": "minus", "/": "divided by"}
_PHRASES = {
    r"at least|(?:no|not) less than|(?:greater|more) than or equal": "Write 'is not below'.",
    r"at most|(?:no|not) more than|less than or equal": "Write 'is not above'.",
    r"(?:greater|more|higher) than|exceeds|is over|is after": "Write 'is above'.",
    r"(?:less|fewer|lower) than|is under|is before": "Write 'is below'.",
    r"is between": "Write 'X is not below LOW and X is not above HIGH'.",
    r"is (?:not )?(?:in|one of)": "Put the list first: 'LIST includes NAME'.",
    r"contain|include": "Write 'LIST includes ITEM', or 'TEXT contains PART'.",
    r"equals": "Write 'is equal to'.",
    r"must|should": "Start with the verb, as in: require amount is not above 100",
    r"is not blank": "Write 'forbid NAME is empty'.",
    r"a list called .* with": "Join a list's items with 'and', and put text in quotes.",
    r'(?:and|or) (?:(?:is |not )*(?:above|below)|""(?! is))': (
        "Repeat the name in each part: x is above 1 and x is below 9."
    ),
    r"forbid each": "Write 'each LIST forbid FIELD is ...', or 'require each ITEM in LIST ...'.",
    r"is not (?!above|below|equal)": "Write 'is not equal to'.",
}
_RESERVED_AS_NAME = re.compile(r"(?:require|forbid|when|if|called) (\w+) (?:is|includes|with|from)")
_FILE_NAME = re.compile(r"\S+\.\w{2,8}")


def hint_for_word(word: str) -> str:
    if not word.isprintable():
        return "It holds an invisible character. Type the word again."
    if word in _LONE_SYMBOLS:
        return f"Write '{_LONE_SYMBOLS[word]}' for '{word}'."
    for symbol, words in _SYMBOLS.items():
        if symbol in word:
            return f"Write '{words}' for '{symbol}'."
    if re.fullmatch(r"-?[\d.]+(,\d+)+[.\d]*", word):
        return "Write numbers without thousands separators and with a decimal point: 1000, 0.5."
    if word.startswith(("//", "—", "–", ";")):
        return "Start a comment with -- or #. A negative number starts with a plain hyphen."
    if "(" in word or ")" in word:
        return "There are no brackets: 'and' binds tighter than 'or', and 'define' names a group."
    if _FILE_NAME.fullmatch(word) and ("/" in word or "\\" in word):
        return "To read a contract from a file, pass a pathlib.Path."
    if any(character.isdigit() for character in word):
        return "Write a number plainly, as 85 or 0.5, a date as 2026-12-31, and text in quotes."
    return "Put text in double quotes."


def hint_for_line(line: str) -> str:
    words = re.sub(r'"[^"]*"', '""', line).lower()[:_MAX_SEARCHED]
    if _FILE_NAME.fullmatch(words):
        return "To read a contract from a file, pass a pathlib.Path."
    for pattern, hint in _PHRASES.items():
        if re.search(rf"\b(?:{pattern})(?:\b|(?=\")|(?<=\"))", words):
            return hint
    found = _RESERVED_AS_NAME.search(words)
    if found and found[1] in ALL_RESERVED:
        return f"'{found[1]}' is a word of the language. Choose another name."
    for word in words.split()[:40]:
        near = get_close_matches(word, ALL_RESERVED, n=1, cutoff=0.8)
        if len(word) > 3 and near and near[0] != word:
            return f"Did you mean '{near[0]}' for '{word}'?"
    return 'A rule is one line, with its text in quotes, such as: require build is equal to "green"'
