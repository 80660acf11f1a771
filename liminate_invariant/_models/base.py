"""What all records have in common."""

from typing import Any

from pydantic import VERSION, BaseModel, ConfigDict

_PYDANTIC = tuple(int(part) for part in VERSION.split(".")[:2])
# Building a model on first use shortens the import. Before pydantic 2.14, threads race to do it.
_DEFER_BUILD = _PYDANTIC >= (2, 14)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=_DEFER_BUILD)


class Live:
    """Holds what lives in this process only. It takes no part in equality or pickling."""

    __slots__ = ("held",)

    def __init__(self, held: Any = None) -> None:
        self.held = held

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Live)

    def __deepcopy__(self, _: object) -> "Live":
        return self

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Live, ()


NOTHING = Live()
