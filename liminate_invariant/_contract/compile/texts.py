"""The texts that a contract spells out, by the type of the values that they are compared with."""

import string
from typing import NamedTuple

from ..._support.text import near_form, same_form
from .inference import Trait, ValueType


class Forms(NamedTuple):
    same: frozenset[str]
    loose: frozenset[str]


class WrittenTexts:
    def __init__(self) -> None:
        self.loose_forms: set[str] = set()
        """The loose form of each noted text. A value with any other is no near miss of one."""
        self.unused_initials = set(string.ascii_letters + string.digits)
        """The letters and digits that begin no loose form, to rule out an ASCII text quickly."""
        self._noted: set[ValueType] = set()
        self._texts: set[str] = set()
        self._forms: dict[ValueType, Forms] = {}

    def note(self, typ: ValueType) -> None:
        if typ in self._noted:
            return
        self._noted.add(typ)
        for text in _texts_met(typ):
            if text not in self._texts:
                self._texts.add(text)
                loose = near_form(text)
                self.loose_forms.add(loose)
                self.unused_initials -= {loose[:1], loose[:1].upper()}
                if loose[:1].isdigit():  # As a numeral, it may be spelled with any first digit.
                    self.unused_initials -= set(string.digits)

    def of(self, typ: ValueType) -> Forms:
        """A type's forms are made when first asked for, since most values come near no text."""
        if typ not in self._forms:
            texts = _texts_met(typ)
            same = frozenset(map(same_form, texts))
            loose = frozenset(map(near_form, texts))
            self._forms[typ] = Forms(same, loose)
        return self._forms[typ]


def _texts_met(typ: ValueType) -> list[str]:
    texts = [text for text, _ in typ.texts]
    if typ.traits & Trait.SIZED:
        texts.append("")
    return texts
