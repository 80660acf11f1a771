"""Where schema 1 kept a total that now has another row.

A row's id is a digest, so no migration can find the row for a limit. Once its calls are pruned, the
row is all that is left of them, and it can be found only from a later call's values.
"""

import re
from collections.abc import Iterable

from .._guards.ledger import Meter
from .meters import Row

UPGRADED = "schema 1"
"""The id of a row in `tallies`, which the migration writes if the store had totals."""

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def former_rows(meter: Meter, lives: Iterable[str | None]) -> list[Row]:
    """`lives` are those of its session, each of which used to have totals of its own."""
    if meter.lapses:
        return []
    if meter.session is None or meter.window is not None:
        lives = [None]
    keys = _spellings(meter.key)
    rows = [Row.of(meter._replace(key=key), life) for life in lives for key in keys]
    return [row for row in rows if row != Row.of(meter, None)]


def _spellings(key: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Each of these values of `per` had a cap of its own."""
    match key:
        case (_, "total", _, _, value):
            values = [value]
            if _UUID.fullmatch(value):
                values += [value.replace("-", ""), f"{{{value}}}", f"urn:uuid:{value}"]
            return [(*key[:-1], mark + text) for text in values for mark in ("", "#")]
    return [key]
