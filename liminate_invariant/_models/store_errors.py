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

    Its `code` is one of these:

    - `exists`, `missing` or `pruned`: the run's id is taken, is not there, or belongs to a pruned
      run.
    - `leased`: another worker holds the run.
    - `locked`: another connection held a lock for longer than the store's `timeout`.
    - `unreachable`: there is no connection, SQLite is too old, or no other code covers the error.
    - `full`: the disk is full, or the database reports another I/O error. A run then ends at once.
    - `read-only` or `damaged`: the database cannot be written, or cannot be read.
    - `newer` or `foreign`: a later release or another program made the database. It is left as it
      is.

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
