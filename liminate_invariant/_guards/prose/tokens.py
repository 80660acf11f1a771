"""Splits a sentence into words, amounts of money and punctuation."""

import re
from decimal import Decimal
from typing import NamedTuple

_NUMBER = r"\d{1,15}(?:[.,]\d{1,3}){0,6}"
_SIGNS = "[$\u20ac\u00a3\u00a5\u20b9]"
_CODES = "USD|EUR|GBP|CAD|AUD|CHF|JPY|INR"
_TOKEN = re.compile(
    rf"(?:(?:US|CA|AU|[AC])?{_SIGNS}|\b(?:{_CODES})) ?-?(?P<after>{_NUMBER})"
    rf"|(?P<before>{_NUMBER}) ?(?:{_SIGNS}(?!\d)|(?:{_CODES}|dollars?|euros?)\b)"
    r"|(?i:once again|at once|once more(?! (?!(?:i|we|your|\w+ed)\b)\w))\b"
    r"|#?[^\W_]+(?:[-_'][^\W_]+)*|[,;:()\u2013\u2014]|(?<= )-(?= )"
)
_FRACTION = re.compile(r"[.,](\d{1,2})$")
_CONTRACTIONS = {"ve": "have", "ll": "will", "re": "are", "m": "am", "d": "would", "s": "'s"}
_NEGATED = {"can't": "can", "cannot": "can", "won't": "will"}
# In these phrases "once" begins no condition, so each is read as one adverb.
# The pattern above leaves out the "once more" of "once more details arrive".
_IDIOMS = {"once again": "again", "once more": "again", "at once": "immediately"}
_DASHES = ("-", "\u2013", "\u2014")


class Token(NamedTuple):
    word: str
    """In lower case. For an amount of money, in any currency, it is `$`."""
    written: str
    amount: Decimal | None = None


def tokens_of(text: str) -> list[Token]:
    tokens = []
    for match in _TOKEN.finditer(text):
        written = match.group()
        number = match["after"] or match["before"]
        if number:
            tokens.append(Token("$", written, number_of(number)))
        elif written.lower() in _IDIOMS:
            tokens.append(Token(_IDIOMS[written.lower()], written))
        else:
            tokens += _spelt_out(written)
    return tokens


def number_of(digits: str) -> Decimal:
    """Reads both 1,200.50 and 1.200,50: a comma or dot before three digits marks thousands."""
    fraction = _FRACTION.search(digits)
    if fraction is None:
        return Decimal(re.sub("[.,]", "", digits))
    whole = re.sub("[.,]", "", digits[: fraction.start()])
    return Decimal(f"{whole}.{fraction[1]}")


def _spelt_out(written: str) -> list[Token]:
    word = written.lower()
    if word in _DASHES:
        return [Token(",", written)]
    if word in _NEGATED or word.endswith("n't"):
        return [Token(_NEGATED.get(word, word[:-3]), ""), Token("not", "")]
    first, _, ending = written.rpartition("'")
    if first and ending.lower() in _CONTRACTIONS:
        return [Token(first.lower(), first), Token(_CONTRACTIONS[ending.lower()], "")]
    joined = word.replace("-", "")
    if joined.isalpha():  # As in "sign-up" and "re-booked".
        word = joined
    return [Token(word, written)]
