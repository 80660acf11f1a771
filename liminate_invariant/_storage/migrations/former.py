"""Finds the rows in which schema 1 kept a total that schema 2 keeps in another row.

A row's id is a digest, so the migration cannot tell which limit a row belongs to, and its calls may
have been pruned. The old id is therefore computed from the values of each new call.
"""

import re
from collections.abc import Iterable

from ..._guards.ledger import Meter, Respelled
from ..meters import MeterRow

UPGRADED = "schema 1"
"""The id of a row in `tallies`, which the migration writes if the store had totals."""

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def former_rows(meter: Meter, lives: Iterable[str | None]) -> list[MeterRow]:
    """The rows in which schema 1 may have kept this meter's total.

    A session began a new life each time it expired, and each of its `lives` had its own totals.
    """
    if meter.lapses:
        return []
    if meter.session is None or meter.window is not None:
        lives = [None]
    current = MeterRow.of(meter, None)
    keys = _spellings(meter.key)
    rows = []
    for life in lives:
        for key in keys:
            row = MeterRow.of(meter._replace(key=key), life)
            if row != current:
                rows.append(row)
    return rows


def _spellings(key: tuple[str, ...]) -> list[tuple[str, ...]]:
    """The meter's key with each spelling of its `per` value that schema 1 counted separately."""
    match key:
        case (_, "total", _, _, value):
            values = [value]
            if isinstance(value, Respelled):
                values.append(value.written)
            if _UUID.fullmatch(value):
                values += [value.replace("-", ""), f"{{{value}}}", f"urn:uuid:{value}"]
            keys = []
            for text in values:
                keys += [(*key[:-1], text), (*key[:-1], "#" + text)]
            return keys
    return [key]
