"""A state as text, in today's format. `_storage/checkpoints.py` also reads the older ones."""

import functools

from pydantic import ConfigDict, TypeAdapter

from .._models.checkpoints import FORMAT_VERSION, LazyText
from .state import State

_OPENING = f'{{"format_version":{FORMAT_VERSION},'


@functools.cache
def schema() -> TypeAdapter[State | None]:
    """It refuses an unknown key at any depth: that may be a later release's safeguard."""
    # A dataclass takes its configuration only from what holds it, hence the union.
    return TypeAdapter(State | None, config=ConfigDict(extra="forbid"))


def dump(state: State) -> str:
    return _OPENING + schema().dump_json(state).decode().removeprefix("{")


def dump_later(state: State) -> LazyText:
    """The state as it is now. Most are never read, so the text is made when it is asked for."""
    return LazyText(functools.partial(dump, state.copy()))
