"""What `suite` keeps from one sample to the next."""

from dataclasses import dataclass, field

from pydantic import TypeAdapter

from ..._models.probe import ProbeContext
from ..._models.values import normalize_key
from ..._runners.results import Run, Test
from ..._syntax.records import Remark
from .protection import Layout
from .runs import TestRuns


@dataclass
class TreeResults:
    """All that was measured on one tree."""

    present: Run | None
    """It is None if the tree is the baseline, whose run is in `SuiteState.before`."""
    old: Run | None = None
    hidden: dict[str, Test] | None = None
    proving: list[str] | None = None
    at: int = 0
    partly_old: bool = False
    """Whether only some old tests were run, with the rest of `old` copied from the present run."""
    needed: list[str] | None = None
    """The changed files outside the source that the old tests need in order to pass."""
    untested: list[Remark] | None = None


@dataclass
class SuiteState:
    baseline: dict[str, str]
    layout: Layout
    before: Run
    pinned: dict[str, str]
    """Digests of the judge's files that lie outside the baseline, and so cannot be put back."""
    seen: dict[str, TreeResults] = field(default_factory=dict)
    suspects: dict[str, bool] = field(default_factory=dict)
    """The tests that have failed on some tree, and whether each was flaky there."""
    retried: list[str] = field(default_factory=list)
    """The tests that were sampled again on the baseline's code."""
    cycle: int = 0
    protect: list[str] = field(default_factory=list)
    """The probe's patterns, which decided the ignored files that the baseline holds."""
    proved: list[str] = field(default_factory=list)
    """Digests of the files of the source that the command has been seen to read."""
    fleeting: list[str] | None = None
    """The families of tests whose ids differ in each run. None until that has mattered."""
    recalled: bool = False
    """Whether `before` is from an earlier command, so that its failures excuse nothing yet."""


STATES = TypeAdapter(SuiteState)


def identity_of(runs: TestRuns) -> str:
    return runs.tree.identity() + runs.dependencies.identity()


def trust_ignored(layout: Layout, after: TestRuns) -> None:
    """Let copies have the git-ignored files that exist now, since only the tests wrote the new
    ones.

    Call this only after a run in the work tree that began with no ignored file of the agent's.
    """
    times = (version[-1] for version in after.tree.ignored.values())
    layout.ignored_until = max([layout.ignored_until or after.baseline.taken_at, *times])


def reads(context: ProbeContext, name: str) -> bool:
    """Whether some rule reads this field of the probe's record."""
    return context.fields is None or name in map(normalize_key, context.fields)
