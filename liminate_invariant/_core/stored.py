"""A state as text, in today's format. `_storage/checkpoints.py` also reads the older ones."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pydantic import ConfigDict, TypeAdapter

from .._models.checkpoints import FORMAT_VERSION, LazyText
from .._models.reports import CycleReport
from .state import State

_OPENING = f'{{"format_version":{FORMAT_VERSION},'


@functools.cache
def schema() -> TypeAdapter[State | None]:
    """The state's schema. It refuses unknown keys at any depth: one may be a newer safeguard."""
    # Pydantic takes a `config` only for a type that holds the dataclass, hence the union.
    return TypeAdapter(State | None, config=ConfigDict(extra="forbid"))


def dump(state: State) -> str:
    return _OPENING + schema().dump_json(state).decode().removeprefix("{")


def dump_later(state: State) -> LazyText:
    """The state as it is now, as text that is made on first use, since most is never read."""
    kept = state.copy()
    # The text has no history, and a list for each cycle would waste memory.
    kept.history = []
    return LazyText(functools.partial(dump, kept))


@dataclass(slots=True)
class Reports:
    """The reports up to some cycle. It shares all but the last with the cycle before."""

    earlier: Iterable[CycleReport]
    last: CycleReport

    def __iter__(self) -> Iterator[CycleReport]:
        later: list[CycleReport] = []
        reports: Iterable[CycleReport] = self
        while isinstance(reports, Reports):
            later.append(reports.last)
            reports = reports.earlier
        yield from reports
        yield from reversed(later)
