"""A state as text, in today's format. `_storage/checkpoints.py` also reads the older ones."""

import functools

from pydantic import ConfigDict, TypeAdapter

from .._models.checkpoints import FORMAT_VERSION, LazyText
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
    return LazyText(functools.partial(dump, state.copy()))
