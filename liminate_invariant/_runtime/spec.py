"""`RunSpec`: the one description of a run.

Python, flags, settings, `verify`, hooks, batches and Temporal each build one, and `prepare` takes
it. Each option is declared once, by a type that pydantic checks.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING, Annotated, Any, Generic

from pydantic import InstanceOf, StrictStr
from typing_extensions import TypedDict, TypeForm

from .._contract import ContractSource
from .._core.state import Snapshot
from .._coverage.tracker import CoverageTracker
from .._guards.guard import Guard
from .._models.checks import Check
from .._models.effects import Call
from .._models.errors import OptionError
from .._models.events import ChatEvent
from .._models.exchange import Agent, Message
from .._models.labels import RunId, SessionName, Tags
from .._models.masks import MaskItems
from .._models.policy import PolicyOptions
from .._models.probe import Probe
from .._models.reports import CycleReport, Sample
from .._models.result import InvariantResult, JudgedChange, OutputT
from .._models.review import TOKEN_LENGTH
from .._models.validation import Count, Flag, ReadAs, StrPath, Text, Wanted, checked, where
from .._narratia.proposer import Narratia
from .._storage.run_store import RunStore
from .._storage.store import BaseStore

if TYPE_CHECKING:
    from .chat.carried import Carried

_OWN_ARGUMENTS = {"goal", "probes"}
_UNCHECKED = ReadAs(Any)
"""Skips validation of an option that is checked where it is used, such as a type or a pack."""


def _names_to(what: str) -> Wanted:
    return Wanted(f"names to {what}", verb="map", collection=True)


Words = Annotated[Text, where(str.strip), Wanted("some text")]
Given = Annotated[Mapping[StrictStr, Any], _names_to('values, as in {"order": order}')]
Checks = Annotated[
    Mapping[Words, InstanceOf[Check] | Callable[[Any], Any]],
    _names_to('functions, as in {"the query runs": runs}'),
]
Probes = Annotated[
    Mapping[StrictStr, InstanceOf[Probe] | Callable[..., Any]],
    _names_to('functions, each without calling it, as in {"tests": run_tests}'),
]
_Token = Annotated[
    Text,
    where(re.compile(f"[0-9a-f]{{{TOKEN_LENGTH}}}").fullmatch),
    Wanted(f"the token of a review, which has {TOKEN_LENGTH} hexadecimal digits"),
]
Proposer = Annotated[
    Narratia,
    _UNCHECKED,
    where(lambda narratia: callable(getattr(narratia, "generalize", None))),
    Wanted("an object with a generalize method, such as NarratiaReference(function)"),
]
_Tracker = Annotated[
    CoverageTracker, Wanted("a CoverageTracker, such as CoverageTracker.from_contract(...)")
]


class Options(PolicyOptions, Generic[OutputT], total=False):
    """The keyword arguments of every entry point. `run` says what each is for."""

    output: Annotated[TypeForm[OutputT] | None, _UNCHECKED]
    given: Given | None
    checks: Checks | None
    domain_packs: Annotated[Iterable[Any] | None, _UNCHECKED]
    narratia: Proposer | None
    coverage: _Tracker | None
    guard: Annotated[Guard, Wanted("a Guard")] | None
    session: SessionName | None
    mask: MaskItems | None
    on_cycle: Annotated[Callable[[CycleReport], object], Wanted("a function")] | None
    log_values: Flag
    store: Annotated[BaseStore, Wanted('a Store, such as Store("runs.db")')] | None
    save: StrPath | None
    tags: Tags | None
    run_id: RunId | None
    approve: _Token | None


@dataclass(frozen=True, slots=True)
class Resume:
    """What a person says in going on with a stored run."""

    checkpoint: object
    """A checkpoint, or the result that holds it."""
    hint: str | None = None
    more_cycles: int | None = None
    accept_changes: bool = False


@dataclass(frozen=True, slots=True)
class Baseline:
    """What an earlier run measured before its first cycle, for a new run to begin from."""

    samples: dict[str, list[Sample]]
    probe_states: dict[str, Any]
    watched_tree: Mapping[str, str]


@dataclass(slots=True)
class TurnSpec:
    """What a run needs in order to be a turn of a chat, and what it leaves for that chat."""

    history: list[Message]
    earlier_calls: Sequence[Call]
    carried: "Carried"
    listener: Callable[[ChatEvent], None] | None
    inherited: Sequence[Call] = ()
    """Those of the earlier calls that this turn must not make again."""
    reply: str | None = None
    """The agent's last reply, which no mask has changed."""
    result: InvariantResult | None = None
    """The run as far as it got, even if it was cancelled."""


@dataclass(slots=True)
class RunSpec:
    contract: ContractSource | None
    """In a resume, None stands for the stored run's."""
    agent: Agent
    goal: str | None = None
    probes: Probes | None = None
    options: Options = field(default_factory=Options)
    """Only those that were given, so that a resumed run keeps its own values of the rest."""
    resume: Resume | None = None
    stores: Sequence[RunStore] = ()
    """Where it is kept, besides the options `store` and `save`."""
    rule_files: Sequence[str | os.PathLike[str]] | None = None
    """The files that the contract and its packs came from, if they do not show that."""
    pinned: Mapping[str, str] | None = None
    """In place of `rule_files`: by path, the digests that files must have."""
    earlier: Mapping[str, bytes | None] = field(default_factory=dict)
    """By path, what files of the rules held before they were edited. None if there was no file."""
    snapshot: Snapshot | None = None
    """A snapshot of the probes' files, in place of one that the run would take itself.

    A snapshot that is given here is part of the run's fingerprint.
    """
    how_to_accept: str = (
        'If that file may change, whoever set up the run must give the probe protect=["!{path}"].'
    )
    """What to say of a probe's file that has changed. It depends on how the run was started."""
    mask_patterns: Sequence[str] = ()
    """Patterns that are no secret themselves, so that the run can store them."""
    mask_variables: Sequence[str] = ()
    """The environment variables whose values are masked, beside the option `mask`."""
    baseline: Baseline | None = None
    change: JudgedChange | None = None
    """What the command `verify` judges, for the result to carry."""
    run_date: date | None = None
    """For a run that several processes prepare, which must all have the rules of one day."""
    turn: TurnSpec | None = None
    ends_process: bool = False
    """Whether the process ends with the run, so that only a store could keep a request."""


class _Arguments(TypedDict, total=False):
    agent: Annotated[Agent, Wanted("a function")]
    goal: Text | None
    probes: Probes | None
    hint: Words | None
    more_cycles: Count | None
    accept_changes: Flag


def check_options(options: Mapping[str, Any]) -> Options:
    """The options as a run uses them."""
    if not options:
        return Options()
    for name in options.keys() & _OWN_ARGUMENTS:
        raise OptionError(f"{name} belongs to one run, and is given where that run begins.")
    given: Options = checked(Options, options, beside=_OWN_ARGUMENTS)
    if given.get("session") is not None and given.get("guard") is None:
        raise OptionError("session belongs to a guard. Give guard= too.")
    return given


def check_arguments(spec: RunSpec) -> None:
    """Check the arguments that are not options, such as the agent, the goal and the probes."""
    arguments: dict[str, object] = {"agent": spec.agent, "goal": spec.goal, "probes": spec.probes}
    resume = spec.resume
    if resume:
        arguments["hint"] = resume.hint
        arguments["more_cycles"] = resume.more_cycles
        arguments["accept_changes"] = resume.accept_changes
        if resume.more_cycles is not None and "max_cycles" in spec.options:
            raise OptionError("Give more_cycles or max_cycles, not both.")
    checked(_Arguments, arguments)
