"""What a value of a contract is to the solver."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from ..compile.inference import ValueType
from .script import FALSE, TRUE, ZERO


class SpellingMode(Enum):
    """One way to answer the judge's questions on spelling. A claim must pass in each."""

    AS_WRITTEN = 0
    REVERSED = 1
    """Every near miss is equal, and every loose search counts."""
    CHOSEN = 2
    """The solver answers each question, so it can find the reading in which a claim fails."""


@dataclass(eq=False, slots=True)
class Items:
    """A list: a few items in slots of their own, and a number of further ones."""

    slots: list[tuple[str, "Term"]]
    """Each item, with whether the list has it."""
    count: str
    further: str = ZERO
    source: "Items | None" = None
    """The input list that has the slots, if this one was kept from it."""
    unreserved: int = 0
    """How many of an input list's slots no fact has taken yet."""
    marked: str = FALSE
    """Whether it comes from an empty list of the agent's, which a walk may refuse."""
    totals: dict[Any, "Term"] = field(default_factory=dict)


class Term(NamedTuple):
    """Numbers, dates and times (as days) and texts (as serial numbers) are all reals."""

    smt: str
    shape: str
    value: Any = None
    """For a constant, what it is."""
    typ: ValueType | None = None
    """For an input or a part of one."""
    symbol: str = ""
    """The symbol that has its value in a model; for a list, its length."""
    place: tuple[str, ...] = ()
    """The input and the fields that lead to it, with `ITEM` for each list on the way."""
    any_case: bool = False
    whole: bool = False
    """It is a count."""
    absent: str = FALSE
    defined: str = TRUE
    """Whether the engine computes it without an error."""
    items: Items | None = None
    fields: dict[str, "Term"] | None = None
    """Of an input, only those that have been read so far."""


ITEM = "each"
"""A reserved word, so no field has this name."""
