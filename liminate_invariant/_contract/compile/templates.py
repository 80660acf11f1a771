"""Lets lines that differ only in their names and literals share one parse.

A line's *form* is the line with a slot for each name and literal. The engine parses the form once,
with a stand-in in each slot. A `Template` copies that tree, with a line's own values in the places
where the stand-ins ended up. Whatever could steer the parser stays in the form as it is written.
"""

import re
from collections.abc import Callable, Container, Sequence
from dataclasses import fields
from datetime import date
from operator import itemgetter
from typing import Any

from liminate import parser as ast

Form = tuple[str, ...]
Maker = Callable[[Sequence[Any]], Any]
"""Makes one part of a tree from the values of a line's slots."""

# No contract holds this character, so nothing that an author wrote is taken for a slot.
_MARK = "\0"
_NAME, _TEXT, _NUMBER, _DATE = (_MARK + kind for kind in ("name", "text", "number", "date"))
# A longer decimal may not fit in a float, and `parsing` then keeps it exact.
_FLOAT_DIGITS = 15
_PIECE = re.compile(r'"[^"]*"|\S+')
_STAND_IN = re.compile(_MARK + r"\{(\d+)\}")


def form_of(clean_line: str, keywords: Container[str]) -> tuple[Form, list[Any]]:
    """The line's form, and the values of its slots. `keywords` are the words the parser knows."""
    form: list[str] = []
    values: list[Any] = []
    for piece in _PIECE.findall(clean_line):
        if piece not in keywords:
            slot, value = _slot_for(piece)
            if slot is not None and value not in keywords:
                values.append(value)
                piece = slot
        form.append(piece)
    return tuple(form), values


def _slot_for(piece: str) -> tuple[str | None, Any]:
    """The kind of slot that a piece fills, if any, and its value as the engine would read it."""
    if piece[0] == '"':
        if piece[1:5].isdigit():  # It may be a date or a time.
            return None, None
        return _TEXT, piece[1:-1]
    if piece[0] not in "-0123456789":
        return _NAME, piece.lower()
    if "." in piece:
        if len(piece) > _FLOAT_DIGITS:
            return None, None
        return _NUMBER, float(piece)
    if "-" not in piece[1:]:
        return _NUMBER, int(piece)
    try:
        return _DATE, date.fromisoformat(piece)
    except ValueError:
        return None, None


def with_stand_ins(form: Form) -> str:
    """A line of this form, in which each name and literal tells which slot it fills."""
    pieces = []
    slot = 0
    for piece in form:
        if piece.startswith(_MARK):
            piece = _stand_in(piece, slot)
            slot += 1
        pieces.append(piece)
    return " ".join(pieces)


def _stand_in(kind: str, slot: int) -> str:
    # Numbers and dates count from 1, since there is no day 0, and `exists` is rewritten with a 0.
    if kind == _NUMBER:
        return str(slot + 1)
    if kind == _DATE:
        return date.fromordinal(slot + 1).isoformat()
    if kind == _TEXT:
        return f'"{_MARK}{{{slot}}}"'
    return f"{_MARK}{{{slot}}}"


class Template:
    """The tree of a line `with_stand_ins`, from which `fill` makes that of any line of its form."""

    def __init__(self, tree: Any) -> None:
        self.slots: set[int] = set()
        """The slots that have a place in the tree."""
        maker = self._maker(tree)
        assert maker is not None
        self.fill = maker

    def _maker(self, part: Any) -> Maker | None:
        """None for a part that all lines can share. Nodes never are: each is known by its id."""
        if isinstance(part, str):
            return self._text_maker(part)
        if isinstance(part, ast.NumberLiteral) and type(part.value) is int and part.value > 0:
            return self._literal_maker(ast.NumberLiteral, part.value - 1)
        if isinstance(part, ast.DateLiteral) and isinstance(part.value, date):
            return self._literal_maker(ast.DateLiteral, part.value.toordinal() - 1)
        if isinstance(part, ast.ASTNode | ast.ChooseBranch):
            values = [getattr(part, field.name) for field in fields(part)]
            return self._holder_maker(type(part), values)
        if isinstance(part, list | tuple):
            return self._holder_maker(lambda *items: type(part)(items), list(part))
        if isinstance(part, dict):
            return self._holder_maker(lambda *pairs: dict(pairs), list(part.items()))
        return None

    def _text_maker(self, text: str) -> Maker | None:
        slots = [int(slot) for slot in _STAND_IN.findall(text)]
        if not slots:
            return None
        self.slots.update(slots)
        if _STAND_IN.fullmatch(text):
            return itemgetter(slots[0])
        # Several words have become one name, as in `city of address of user`.
        pattern = text.replace(_MARK, "")
        return lambda values: pattern.format(*values)

    def _literal_maker(self, kind: Callable[[Any], Any], slot: int) -> Maker:
        self.slots.add(slot)
        return lambda values: kind(values[slot])

    def _holder_maker(self, kind: Callable[..., Any], parts: list[Any]) -> Maker:
        makers = []
        for place, part in enumerate(parts):
            maker = self._maker(part)
            if maker is not None:
                makers.append((place, maker))

        def make(values: Sequence[Any]) -> Any:
            own = parts.copy()
            for place, maker in makers:
                own[place] = maker(values)
            return kind(*own)

        return make
