"""A probe's settings, and what it may return."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from .errors import OptionError
from .policy import check_count, check_flag, check_seconds

DEFAULT_TIMEOUT = 600.0


class _Signal(Enum):
    PENDING = "pending"

    def __repr__(self) -> str:
        return self.name


PENDING = _Signal.PENDING
"""What a probe returns, bare or as a `Reading`'s value, while its ground is not there yet."""


@dataclass(frozen=True, slots=True)
class Reading:
    """A measured value with context for the agent. Only `value` decides anything.

    Args:
        value: What the contract judges.
        detail: Text for the agent if a claim fails, such as the end of a log.
        failing: Names of the parts, such as tests, that failed. Feedback names those that flip.
    """

    value: Any
    detail: str | None = None
    failing: Sequence[str] = ()


@dataclass(frozen=True, slots=True, init=False)
class Probe:
    """A function that measures the world, with its sampling settings.

    Args:
        fn: A function, sync or async, of no argument or of the agent's answer. It returns a value,
            a `Reading` or `PENDING`. Given a `Probe`, the settings not given again are kept.
        samples: Samples for a verdict, in place of both `stabilization_k` and `confirm_samples`.
        timeout: Seconds for one sample. Default: 600.
        independent: A promise that the agent cannot change what is measured, so that it can be
            sampled while the agent works.
        outcomes: Every text that it can give, so that a rule on any other is refused.
    """

    fn: Callable[..., Any]
    samples: int | None
    timeout: float
    independent: bool
    outcomes: tuple[str, ...]

    def __init__(
        self,
        fn: "Callable[..., Any] | Probe",
        samples: int | None = None,
        timeout: float | None = None,
        independent: bool | None = None,
        *,
        outcomes: Sequence[str] | None = None,
    ) -> None:
        settings: dict[str, Any] = {"samples": None, "timeout": DEFAULT_TIMEOUT}
        settings |= {"independent": False, "outcomes": ()}
        if isinstance(fn, Probe):
            settings = {name: getattr(fn, name) for name in settings}
            fn = fn.fn
        if not callable(fn):
            raise OptionError(f"A probe must be a function, not {type(fn).__name__}.")
        if samples is not None:
            settings["samples"] = check_count("samples", samples, least=1)
        if timeout is not None:
            settings["timeout"] = check_seconds("timeout", timeout)
        if independent is not None:
            settings["independent"] = check_flag("independent", independent)
        if outcomes is not None:
            if not isinstance(outcomes, list | tuple) or not all(type(o) is str for o in outcomes):
                raise OptionError('outcomes must be a list of texts, such as ["up", "down"].')
            settings["outcomes"] = tuple(outcomes)
        for name, value in {"fn": fn, **settings}.items():
            object.__setattr__(self, name, value)
