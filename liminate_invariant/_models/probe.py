"""A probe's settings, and what it may return."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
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
        flaky: Names of the parts that passed only when tried again. The result names them.
    """

    value: Any
    detail: str | None = None
    failing: Sequence[str] = ()
    flaky: Sequence[str] = ()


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
        after: The names of probes that must have all their samples before this one begins.
        folder: The folder that it measures and the agent works in, as a command probe's `cwd`. A
            timeout or an unusable value is then the agent's to mend. Probes of one folder that take
            one sample each run in the order given.
    """

    fn: Callable[..., Any]
    samples: int | None
    timeout: float
    independent: bool
    outcomes: tuple[str, ...]
    after: tuple[str, ...]
    folder: str | os.PathLike[str] | None

    def __init__(
        self,
        fn: "Callable[..., Any] | Probe",
        samples: int | None = None,
        timeout: float | None = None,
        independent: bool | None = None,
        *,
        outcomes: Sequence[str] | None = None,
        after: Sequence[str] | None = None,
        folder: str | os.PathLike[str] | None = None,
    ) -> None:
        settings: dict[str, Any] = {"samples": None, "timeout": DEFAULT_TIMEOUT}
        settings |= {"independent": False, "outcomes": (), "after": (), "folder": None}
        if isinstance(fn, Probe):
            settings = {name: getattr(fn, name) for name in settings}
            fn = fn.fn
        if not callable(fn):
            raise OptionError(f"A probe must be a function, not {type(fn).__name__}.")
        given: dict[str, Any] = {"samples": samples, "timeout": timeout, "independent": independent}
        given |= {"outcomes": outcomes, "after": after, "folder": folder}
        for name, value in given.items():
            if value is not None:
                settings[name] = _CHECKS[name](name, value)
        for name, value in {"fn": fn, **settings}.items():
            object.__setattr__(self, name, value)


def _texts(name: str, given: Sequence[str], example: str) -> tuple[str, ...]:
    if not isinstance(given, list | tuple) or not all(type(text) is str for text in given):
        raise OptionError(f"{name} must be a list of texts, such as {example}.")
    return tuple(given)


def check_path(name: str, path: object) -> object:
    if path is not None and not isinstance(path, str | os.PathLike):
        raise OptionError(f"{name} must be a path, not {type(path).__name__}.")
    return path


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "samples": partial(check_count, least=1),
    "timeout": check_seconds,
    "independent": check_flag,
    "outcomes": partial(_texts, example='["up", "down"]'),
    "after": partial(_texts, example='["tests"]'),
    "folder": check_path,
}
