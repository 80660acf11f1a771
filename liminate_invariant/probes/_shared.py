"""What the ready probes have in common."""

import os
from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from .._models.errors import OptionError
from .._models.validation import StrPath, Text, Wanted, where

PASS_OR_FAIL = ("pass", "fail")


def _not_for_a_shell(argv: object) -> object:
    if isinstance(argv, str | bytes | os.PathLike):
        words = os.fsdecode(argv).split()
        raise OptionError(
            "A command is a list of arguments, and never passes through a shell. "
            f"Write it like {words or ['pytest', '-q']!r}."
        )
    return argv


def _without_nul(argv: Sequence[StrPath]) -> Sequence[StrPath]:
    for place, word in enumerate(words_of(argv), 1):
        if "\0" in word:
            raise ValueError(f"argument {place} holds a NUL character, which no command can take.")
    return argv


Argv = Annotated[
    Sequence[StrPath],
    where(len),
    Wanted(
        "a list of one or more arguments, as text or paths, like ['pytest', '-q']", collection=True
    ),
    AfterValidator(_without_nul),
    BeforeValidator(_not_for_a_shell),
]
TextsByName = Annotated[
    Mapping[Text, Text], Wanted("a mapping of names to text", collection=True, secret=True)
]


def words_of(argv: Sequence[StrPath]) -> list[str]:
    return [os.fsdecode(word) for word in argv]
