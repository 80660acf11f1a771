"""Finds an agent's text that is all but a text of the rule, such as "Done." for "done"."""

import string
from collections.abc import Iterable

from ..._support.text import loose_form
from ..compile.inference import Trait, ValueType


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


class WrittenTexts:
    """The texts of a contract, by the type of the values that they are compared with."""

    def __init__(self) -> None:
        self.loose_forms: set[str] = set()
        """The loose form of each noted text. A value with any other loose form is no near miss."""
        self.unused_initials = set(string.ascii_letters + string.digits)
        """The letters and digits that begin no loose form, to rule out an ASCII text quickly."""
        self._noted: set[ValueType] = set()
        self._spellings: dict[ValueType, Spellings] = {}

    def note(self, typ: ValueType) -> None:
        if typ not in self._noted:
            self._noted.add(typ)
            for text in _texts_met(typ):
                loose = loose_form(text)
                if loose not in self.loose_forms:
                    self.loose_forms.add(loose)
                    self.unused_initials -= {loose[:1], loose[:1].upper()}

    def get(self, typ: ValueType) -> Spellings | None:
        """Made when first asked for: most answers come near no text."""
        if typ in self._noted and typ not in self._spellings:
            self._spellings[typ] = Spellings(_texts_met(typ))
        return self._spellings.get(typ)


def _texts_met(typ: ValueType) -> list[str]:
    texts = [text for text, _ in typ.texts]
    if typ.traits & Trait.SIZED:
        texts += ["", "empty"]
    return texts
