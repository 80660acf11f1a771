"""Decides which tests of a run are sampled again, and how often."""

from dataclasses import dataclass

from ..._core.confidence import SequentialTest
from ..._models.probe import ProbeContext
from ..._runners.command import Command
from ..._runners.results import Run
from ..._support.progress import announce
from ..._support.text import count
from .runs import TestRuns
from .state import SuiteState


@dataclass(frozen=True)
class Sampler:
    runs: TestRuns
    state: SuiteState
    context: ProbeContext

    async def add_to(self, run: Run, command: Command) -> None:
        """Take more samples of each test that failed, has flipped or is new."""
        owed = self.owed(run)
        if owed:
            announce(f"sampling {count(len(owed), 'test')} again")
            await self.runs.resample(command, run, owed, insist=bool(self.context.sequential))

    def owed(self, run: Run) -> dict[str, int]:
        """How many more samples each test needs, for those that need any."""
        owed = {}
        suspects = self.state.suspects
        promised = self.context.sequential
        least = SequentialTest(*promised).least if promised else 1
        for key, test in run.tests.items():
            before = self.state.before.tests.get(key)
            if test.failures:
                owed[key] = self.context.samples - 1
            elif test.passes and (key in suspects or before is None or not before.passed):
                flaked = suspects.get(key) or (before and before.flaky)
                usual = self.context.confirm if flaked else self.context.samples
                owed[key] = max(usual, least) - test.passes
        return {key: more for key, more in owed.items() if more > 0 and not run.tests[key].whole}
