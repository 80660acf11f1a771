"""Evaluates `matches` and `contains`.

If the exact search finds nothing but a looser one does, the claim must pass with either outcome.
`questions.py` arranges that.
"""

import unicodedata
from typing import Any

from ..._support.text import Searchable, same_form
from ..operands import Matcher, Pattern, Text
from .questions import Questions

_ANYWHERE = "The pattern counts anywhere in the text, and in any letter case."
_PADDED = "The text has whitespace at its start or end. Remove it."
_RESPELLED = "The text that is looked for is there in another spelling, which counts too."


class Match(Matcher):
    """Equal to the texts that a pattern matches."""

    __slots__ = ("_name", "_pattern", "_questions")

    def __init__(self, name: str, pattern: Pattern, questions: Questions) -> None:
        self._name = name
        self._pattern = pattern
        self._questions = questions

    def __eq__(self, text: Any) -> bool:
        if type(text) is Text:
            return self._matches_variant(text)
        if self._pattern.covers(text):
            return True
        return self._pattern.occurs_in(text) and self._reverses(_ANYWHERE)

    def _matches_variant(self, text: Text) -> bool:
        pattern = self._pattern
        padded = same_form(text.given, keep_outer=True)
        if pattern.covers(padded):
            return pattern.covers(text) or not self._reverses(_PADDED)
        # The text is also searched with its original spaces, since a pattern may ban a no-break
        # space. Its accents are still composed, or "e" would be found in a decomposed "é".
        spaced = unicodedata.normalize("NFC", text.given)
        found = any(map(pattern.occurs_in, (text, padded, spaced)))
        return found and self._reverses(_ANYWHERE)

    def _reverses(self, note: str) -> bool:
        return self._questions.reverses((self._name, note), lambda: note)


class Contains:
    """One `contains` of a contract. It is exact or loose for all the items of a list at once."""

    def __init__(self, name: str, questions: Questions) -> None:
        self._name = name
        self._questions = questions
        self._folded: dict[str, Searchable] = {}
        """A walk may search one long text for each of its items."""

    def finds(self, part: str, whole: str) -> bool:
        if part in whole:
            return True
        if not self._searchable(whole).nearly_holds(self._searchable(part)):
            return False
        return self._questions.reverses(self._name, lambda: _RESPELLED)

    def _searchable(self, text: str) -> Searchable:
        plain = str.__str__(text)
        if plain not in self._folded:
            self._folded[plain] = Searchable(plain)
        return self._folded[plain]


class Substring(Matcher):
    """Equal to the texts that hold a text."""

    __slots__ = ("_search", "_text")

    def __init__(self, text: str, search: Contains) -> None:
        self._text = text
        self._search = search

    def __eq__(self, other: Any) -> bool:
        return self._search.finds(self._text, other)
