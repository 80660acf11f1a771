"""What all records have in common."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    # No `defer_build`: in older versions of pydantic, threads race to build a model on first use.
    model_config = ConfigDict(frozen=True, extra="forbid")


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
