"""The error that a store raises. It can hold a result, whose own file needs the other errors."""

from typing import TYPE_CHECKING, Literal

from .errors import InvariantError

if TYPE_CHECKING:
    from .result import InvariantResult

StoreFault = Literal[
    "exists",
    "leased",
    "missing",
    "pruned",
    "locked",
    "full",
    "read-only",
    "newer",
    "foreign",
    "damaged",
    "unreachable",
]


class StoreError(InvariantError):
    """A store cannot be used, or refuses what was asked of it.

    Attributes:
        code: Why, in a word.
        result: If it ended a run, that run as far as it got. It may not be in the store.
    """

    def __init__(self, message: str, code: StoreFault) -> None:
        super().__init__(message, code)
        self.code = code
        self.result: InvariantResult | None = None

    def __str__(self) -> str:
        return str(self.args[0])
