"""The errors that this package raises."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

from .._support.text import count, one_line

if TYPE_CHECKING:
    from pydantic import ValidationError


class InvariantError(Exception):
    """The base of every error that the loop raises."""


class ContractError(InvariantError):
    """A contract that cannot be read, or could be misread."""

    def __init__(self, message: str, line: int | None = None, hint: str | None = None) -> None:
        super().__init__(message, line, hint)
        self.message = message
        self.line = line
        self.hint = hint

    def __str__(self) -> str:
        text = f"{self.message}"
        if self.line is not None:
            text = f"line {self.line}: {text}"
        if self.hint:
            text += f"\nhint: {self.hint}"
        return text


class OptionError(InvariantError, ValueError):
    """An argument that makes no sense. It is raised before the agent is called."""


class CheckpointError(InvariantError, ValueError):
    """A checkpoint that cannot be read, or does not fit what it is resumed with."""


class NotConvergedError(InvariantError):
    """What `InvariantResult.raise_for_status()` raises when a claim did not pass."""


class EffectBlocked(InvariantError, RuntimeError):
    """A guarded call would have broken an invariant, so it did not run.

    It is a `RuntimeError` so that LangGraph's `RetryPolicy` does not take it for a passing fault.
    """

    def __init__(self, message: str, surface: str, invariant_ids: tuple[str, ...]) -> None:
        super().__init__(message, surface, invariant_ids)
        self.message = message
        self.surface = surface
        self.invariant_ids = invariant_ids

    def __str__(self) -> str:
        return self.message


class ApprovalNeeded(EffectBlocked):
    """A guarded call meets every other rule, and has not run because a person must approve it.

    Attributes:
        id: What `Guard.approve` and `Guard.deny` take.
    """

    def __init__(self, message: str, surface: str, invariant_ids: tuple[str, ...], id: str) -> None:
        super().__init__(message, surface, invariant_ids)
        self.args = (*self.args, id)
        self.id = id


class ApprovalError(InvariantError, LookupError):
    """An approval cannot be decided: it is unknown, has expired, or has been used or denied."""


class MissingExtraError(InvariantError, ImportError):
    """A feature needs a package that is not installed."""


def missing_extra(extra: str, feature: str) -> MissingExtraError:
    # It is installed by path, because this distribution's name on PyPI belongs to another project.
    return MissingExtraError(
        f'{feature} needs the "{extra}" extra. In the project\'s folder, run: '
        f'pip install ".[{extra}]"'
    )


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest known word; or nothing."""
    nearest = get_close_matches(word, sorted(known), n=1, cutoff=0.5)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


class InputError(InvariantError):
    """An argument or a file that cannot be used. Its text is shown without a traceback."""


def path_of(steps: tuple[int | str, ...]) -> str:
    """Writes the place of a fault that pydantic found as a path, such as `lines[0].amount`."""
    path = ""
    for step in steps:
        if isinstance(step, int):
            path += f"[{step}]"
        else:
            path += f".{step}"
    return path.removeprefix(".")


def first_fault(error: "ValidationError") -> str:
    """The place and cause of the first fault in stored data, as a clause."""
    first, *others = error.errors()
    text = first["msg"]
    if first["loc"]:
        text = f"{one_line(path_of(first['loc']))}: {text}"
    if others:
        text += f" (and {count(len(others), 'other fault')})"
    return text
