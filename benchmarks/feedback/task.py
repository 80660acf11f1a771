"""One job for the model, with a truth that the loop never sees."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Task:
    family: str
    contract: str
    options: dict[str, Any]
    """For `run`: the goal, and any checks and given values."""
    is_right: Callable[[dict[str, Any]], bool]
    """Judges an accepted answer."""
