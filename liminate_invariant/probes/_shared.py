"""What the ready probes have in common."""

import os
from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from .._models.errors import InvariantError, OptionError
from .._models.validation import StrPath, Text, Wanted, where
from .._support.processes import Finished
from .._support.text import tail, uncoloured

MAX_DETAIL = 3_000
PASS_OR_FAIL = ("pass", "fail")


class ProbeError(InvariantError):
    """Nothing was measured, so there is neither a pass nor a fail."""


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


def ending(finished: Finished) -> str:
    """How a command ended, and the last of what it printed."""
    code = finished.returncode
    how = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"
    streams = [text for raw in (finished.stdout, finished.stderr) if (text := raw.strip())]
    tails = [tail(uncoloured(text), MAX_DETAIL // len(streams)) for text in streams]
    return "\n".join([f"The command {how}.", *tails])
