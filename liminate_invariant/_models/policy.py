"""The tuning options that every entry point shares."""

import sys
from dataclasses import dataclass
from typing import TypedDict

from .errors import OptionError


class PolicyOptions(TypedDict, total=False):
    """`Policy`'s fields as keyword arguments."""

    max_cycles: int
    stall_after: int
    stabilization_k: int
    confirm_samples: int
    flaky_threshold: float
    acquisition_budget: int | None
    token_budget: int | None
    agent_timeout: float | None
    timeout: float | None
    narratia_after: int
    narratia_timeout: float | None


@dataclass(frozen=True, slots=True)
class Policy:
    max_cycles: int = 5
    stall_after: int = 3
    stabilization_k: int = 3
    confirm_samples: int = 9
    flaky_threshold: float = 0.0
    acquisition_budget: int | None = None
    token_budget: int | None = None
    agent_timeout: float | None = None
    timeout: float | None = None
    narratia_after: int = 2
    narratia_timeout: float | None = None

    def __post_init__(self) -> None:
        for name in ("max_cycles", "stabilization_k", "confirm_samples", "narratia_after"):
            check_count(name, getattr(self, name), least=1)
        # One failure is no repetition: the agent would never hear any feedback.
        check_count("stall_after", self.stall_after, least=2)
        if self.acquisition_budget is not None:
            check_count("acquisition_budget", self.acquisition_budget, least=0)
        if self.token_budget is not None:
            check_count("token_budget", self.token_budget, least=1)
        for name in ("agent_timeout", "timeout", "narratia_timeout"):
            if getattr(self, name) is not None:
                check_seconds(name, getattr(self, name))
        if not _is_number(self.flaky_threshold) or not 0 <= self.flaky_threshold < 1:
            raise OptionError(
                "flaky_threshold is the share of failing samples that a pass tolerates: "
                f"at least 0 and below 1, not {self.flaky_threshold!r}."
            )


def check_count(name: str, value: int, *, least: int) -> int:
    if not _is_number(value) or not isinstance(value, int) or value < least:
        raise OptionError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return value


def check_seconds(name: str, value: float) -> float:
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        raise OptionError(f"{name} is too large a number of seconds. Leave it out for no limit.")
    if not _is_number(value) or not value > 0:
        raise OptionError(f"{name} must be a number of seconds above 0, not {value!r}.")
    return value


def check_flag(name: str, value: bool) -> bool:
    if not isinstance(value, bool):
        raise OptionError(f"{name} must be True or False, not {value!r}.")
    return value


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
