"""One job for the model, with a truth that the loop never sees."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from liminate_invariant import Guard

Half = Literal["tuning", "reported"]
Answer = dict[str, Any]


@dataclass(frozen=True)
class Task:
    family: str
    contract: str
    options: dict[str, Any]
    """For `run`: the goal, and any checks and given values."""
    is_right: Callable[[Answer], bool]
    """Judges an accepted answer."""
    guarded: Callable[[Guard], Callable[..., Any]] | None = None
    """Puts the task's tool behind a guard. The answer then holds the arguments of its call."""


def every_other(tasks: list[Task], half: Half) -> list[Task]:
    if half == "tuning":
        return tasks[0::2]
    return tasks[1::2]
