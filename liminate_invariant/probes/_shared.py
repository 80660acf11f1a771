"""What the ready probes have in common."""

import os
from collections.abc import Mapping, Sequence

from .._models.errors import InvariantError, OptionError
from .._support.processes import Finished, StrPath
from .._support.text import tail, uncoloured

MAX_DETAIL = 3_000
PASS_OR_FAIL = ("pass", "fail")


class ProbeError(InvariantError):
    """Nothing was measured, so there is neither a pass nor a fail."""


def check_argv(argv: Sequence[StrPath]) -> list[str]:
    if isinstance(argv, str | bytes | os.PathLike):
        words = os.fsdecode(argv).split()
        raise OptionError(
            "A command is a list of arguments, and never passes through a shell. "
            f"Write it like {words or ['pytest', '-q']!r}."
        )
    if not isinstance(argv, Sequence) or not argv:
        raise OptionError("A command is a list of one or more arguments, like ['pytest', '-q'].")
    for word in argv:
        if not isinstance(word, str | os.PathLike):
            raise OptionError(f"A command's arguments are text or paths, not {word!r}.")
        if "\0" in os.fsdecode(word):
            raise OptionError(f"A command's arguments cannot hold a NUL character: {word!r}.")
    return [os.fsdecode(word) for word in argv]


def check_texts(option: str, given: Mapping[str, str] | None) -> dict[str, str] | None:
    if given is None:
        return None
    if not isinstance(given, Mapping) or not all(
        isinstance(text, str) for pair in given.items() for text in pair
    ):
        raise OptionError(f"{option} must map names to text.")
    return dict(given)


def ending(finished: Finished) -> str:
    """How a command ended, and the last of what it printed."""
    code = finished.returncode
    how = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"
    streams = [text for raw in (finished.stdout, finished.stderr) if (text := raw.strip())]
    tails = [tail(uncoloured(text), MAX_DETAIL // len(streams)) for text in streams]
    return "\n".join([f"The command {how}.", *tails])
