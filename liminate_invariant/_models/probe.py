"""A probe's settings, and what it may return."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Annotated, Any, Literal

from pydantic import Field
from typing_extensions import TypedDict

from .base import Record
from .errors import OptionError
from .review import Edit
from .validation import Count, Flag, Function, Seconds, StrPath, Text, Wanted, checked

DEFAULT_TIMEOUT = 600.0
DEFAULT_CONFIDENCE = 0.95
_MAX_CHANCE = 0.9999


class _Signal(Enum):
    PENDING = "pending"

    def __repr__(self) -> str:
        return self.name


PENDING = _Signal.PENDING
"""What a probe returns, bare or as a `Reading`'s value, while its ground is not there yet."""


class Finding(Record):
    """Something that a probe saw, for the person who reads the result. The agent is not told.

    Attributes:
        subject: What it is about, such as a test or a path.
        kind: What happened to it, in a word, such as `removed`.
        note: The same in a sentence, where there is more to say.
    """

    subject: str
    kind: str
    note: str = ""


@dataclass(frozen=True, slots=True)
class Reading:
    """A measured value with context for the agent. Only `value` can make a claim pass.

    Args:
        value: What the contract judges.
        detail: Text for the agent if a claim fails, such as the end of a log.
        failing: Names of the parts, such as tests, that failed. Feedback names those that flip.
        flaky: Names of the parts that passed only when tried again. The result names them.
        findings: What the result and its reports show a person, whether or not a claim fails.
        state: What `suite` and `changes` keep for their next sample. Other probes' is ignored.
        if_steady: What `value` would be if the flaky parts had passed. A claim that fails on
            `value` and would pass on this is flaky.
        veto: Why no claim may pass on `value`. One that would pass fails with this message.
        edits: Edits that count against `value`, and that a person may accept.
        if_approved: The reading that holds once a person has approved `edits`. If it would let
            every claim pass, the run ends as pending, with a review.
    """

    value: Any
    detail: str | None = None
    failing: Sequence[str] = ()
    flaky: Sequence[str] = ()
    findings: Sequence[Finding] = ()
    state: Any = None
    if_steady: Any = None
    veto: str | None = None
    edits: Sequence[Edit] = ()
    if_approved: "Reading | None" = None


@dataclass(frozen=True, slots=True)
class ProbeContext:
    """What the run tells a `StatefulProbe`."""

    cycle: int
    """0 in the baseline phase."""
    state: Any
    """What `begin` gave, or since then the last `Reading.state` that was not None."""
    fields: frozenset[str] | None
    """The fields of its record that claims read. None if they read it whole."""
    samples: int
    """The run's `stabilization_k`."""
    sequential: tuple[float, float, int] | None = None
    """With a `pass_rate`, the arguments of this attempt's `SequentialTest`."""
    confirm: int = 1
    """How many samples the run takes of what has been flaky."""
    has_goal: bool = False
    """Whether the agent was asked for something, beyond making the claims pass."""


@dataclass(frozen=True, slots=True)
class JudgeFiles:
    """Files that a probe judges with. A run does not converge while one of them differs."""

    kind: Literal["protect", "scripts", "linters", "modules", "imports", "checks"]
    names: tuple[str, ...]
    """What identifies the files, which depends on `kind`.

    For `protect` these are patterns, for `scripts` and `imports` the words of a command, for
    `linters` the linters' names, and for `modules` and `checks` references such as `MODULE:NAME`.
    """
    folder: str | os.PathLike[str]
    protect: tuple[str, ...] = ()
    """The probe's patterns, of which those with `!` take files out."""
    editable: tuple[str, ...] = ()
    """Patterns of the files that a person allows to change."""
    identity: str = ""
    """What a run stores in place of a digest of `names`, if those may hold a credential."""
    required: bool = False
    """Whether it is an error if there is no such file."""


class StatefulProbe(ABC):
    """A probe's function that compares with how things stood before the agent started.

    What it knows of a run is JSON data that the run stores, so one object can serve many runs, and
    a run can be resumed in another process.
    """

    guards_judge = False
    """Whether a run with this probe fails if its contract's or packs' files change."""

    @abstractmethod
    async def begin(self, fields: frozenset[str] | None) -> Any:
        """Take the baseline, and give the first state. An exception ends the run."""

    @abstractmethod
    async def begin_again(self, state: Any, fields: frozenset[str] | None) -> Any:
        """Give a first state for these settings, after the agent has worked under other ones.

        `state` was kept by a probe of the same kind and folder. The new state rests on the same
        baseline, never on what the agent has left, and recalls nothing that was measured before.

        Raises:
            OptionError: These settings need something of the baseline that was not kept.
        """

    @abstractmethod
    async def measure(self, context: ProbeContext) -> Reading:
        """Take one sample."""

    async def __call__(self) -> Reading:
        raise OptionError("This probe needs a baseline. Give it to run() or verify(), unwrapped.")


_Chance = Annotated[
    float,
    Field(strict=True, gt=0, le=_MAX_CHANCE),
    Wanted(f"above 0 and at most {_MAX_CHANCE}, such as 0.9"),
]


class _Options(TypedDict, total=False):
    samples: Count
    timeout: Seconds
    independent: Flag
    outcomes: Annotated[
        tuple[Text, ...], Wanted('a list of texts, such as ["up", "down"]', collection=True)
    ]
    after: Annotated[
        tuple[Text, ...], Wanted('a list of texts, such as ["tests"]', collection=True)
    ]
    folder: StrPath
    baseline: Flag
    pass_rate: _Chance
    confidence: _Chance


@dataclass(frozen=True, slots=True, init=False)
class Probe:
    """A function that measures the world, with its sampling settings.

    A function that takes the answer gets it as the rules see it: validated by any `output` type,
    and with a `Decimal` for a number that no float holds. If it returns a dataclass, a pydantic
    model or a `TypedDict`, a field's `Literal`, `Enum` or `bool` type acts as `outcomes` does. The
    samples of one probe are taken one after another.

    Args:
        fn: A function, sync or async, of no argument or of the agent's answer. It returns a value,
            a `Reading` or `PENDING`. Given a `Probe`, the settings not given again are kept.
        samples: Samples for a verdict, in place of both `stabilization_k` and `confirm_samples`.
        timeout: Seconds for one sample. Default: 600.
        independent: A promise that the agent cannot change what is measured, so that it can be
            sampled while the agent works.
        outcomes: Every text that it can give, so that a rule on any other is refused. Default:
            those that `fn`'s return type lists, if it is a `Literal`, an `Enum` or `bool`.
        after: The names of probes that must have all their samples before this one begins.
        folder: The folder that it measures and the agent works in, as a command probe's `cwd`. A
            timeout or an unusable value is then the agent's to mend. Probes of one folder that take
            one sample each run in the order given.
        baseline: Whether it is also sampled before the agent is first asked. The contract reads
            that value as `NAME-before`.
        pass_rate: In place of a count of samples: how often it must pass, such as 0.9. It is
            sampled until that is shown or is unlikely, so a pass may include failing samples.
        confidence: With `pass_rate`, the share of runs that refuse a probe which passes less often,
            however many cycles and resumes they take. Default: 0.95.
    """

    fn: Callable[..., Any]
    samples: int | None
    timeout: float
    independent: bool
    outcomes: tuple[str, ...]
    after: tuple[str, ...]
    folder: str | os.PathLike[str] | None
    baseline: bool
    pass_rate: float | None
    confidence: float | None
    settings: Mapping[str, str] = field(init=False, repr=False, hash=False)
    """A ready probe's `kind`, and a digest of each argument that decides what a pass means.

    Arguments that are at their defaults are left out. It is empty for a Python function.
    """
    files: tuple[JudgeFiles, ...] = field(init=False, repr=False, hash=False)
    """The files that a ready probe judges with, which the run protects."""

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
        baseline: bool | None = None,
        pass_rate: float | None = None,
        confidence: float | None = None,
    ) -> None:
        values: dict[str, Any] = {
            "samples": None,
            "timeout": DEFAULT_TIMEOUT,
            "independent": False,
            "outcomes": (),
            "after": (),
            "folder": None,
            "baseline": False,
            "pass_rate": None,
            "confidence": None,
            "settings": {},
            "files": (),
        }
        if isinstance(fn, Probe):
            values = {name: getattr(fn, name) for name in values}
            fn = fn.fn
        values["fn"] = checked(Function, fn, "A probe")
        options: dict[str, Any] = {
            "samples": samples,
            "timeout": timeout,
            "folder": folder,
            "independent": independent,
            "outcomes": outcomes,
            "after": after,
            "baseline": baseline,
            "pass_rate": pass_rate,
            "confidence": confidence,
        }
        given = {name: value for name, value in options.items() if value is not None}
        if given:
            values |= checked(_Options, given)
        _settle_confidence(values, fn)
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def with_settings(self, settings: Mapping[str, str]) -> "Probe":
        """A copy of this probe that has other `settings`.

        Args:
            settings: What decides the meaning of a pass, as texts by name. A run stores them, so
                they must hold no secret.

        Returns:
            The copy.
        """
        probe = copy.copy(self)
        object.__setattr__(probe, "settings", dict(settings))
        return probe


def with_files(probe: Probe, files: Sequence[JudgeFiles]) -> Probe:
    """A copy of the probe that judges with these files."""
    other = copy.copy(probe)
    object.__setattr__(other, "files", tuple(files))
    return other


def _settle_confidence(values: dict[str, Any], fn: object) -> None:
    if values["pass_rate"] is None:
        if values["confidence"] is not None:
            raise OptionError("confidence needs a pass_rate, such as pass_rate=0.9.")
        return
    # A stateful probe gives one sample, and repeats its parts by itself.
    if values["samples"] is not None and not isinstance(fn, StatefulProbe):
        raise OptionError("Give samples or pass_rate, not both: pass_rate decides the count.")
    values["confidence"] = values["confidence"] or DEFAULT_CONFIDENCE
