"""Finds an agent's text that is all but a text of the rule, such as "Done." for "done"."""

from collections.abc import Iterable

from ..._support.text import loose_form


class Spellings:
    """The texts that a value is compared with."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.exact = set(texts)
        self._by_fold: dict[str, list[str]] = {}
        for text in sorted(self.exact):
            self._by_fold.setdefault(loose_form(text), []).append(text)

    def missed_by(self, text: str) -> list[str]:
        """Those that the text nearly is, unless it is exactly one of them all."""
        return [] if text in self.exact else self.like(text)

    def like(self, text: str) -> list[str]:
        return self._by_fold.get(loose_form(text), [])
