"""How each test of a run did."""

import re
from dataclasses import dataclass, field

STOPPED = "The test run stopped at a failure, so other tests were not tried."
_NO_TESTS = re.compile(r"outside any test|vitest unhandled errors|\"(?:before|after) \w+\" hook")


@dataclass(slots=True)
class Test:
    """One test on one tree, over all its samples there."""

    name: str
    file: str = ""
    """The path from the top of the work tree. It is empty if the report does not show it."""
    passes: int = 0
    failures: int = 0
    expected_to_fail: bool = False
    whole: bool = False
    """Whether it stands for a file or package, whose tests the runner did not list."""
    why: str = ""
    ambiguous: bool = False
    """Whether it failed while another test of the same name did not.

    The report cannot tell the two apart, so this does not count as a known failure later.
    """

    @property
    def ran(self) -> bool:
        return bool(self.passes or self.failures)

    @property
    def passed(self) -> bool:
        return bool(self.passes) and not self.failures

    @property
    def flaky(self) -> bool:
        return bool(self.passes and self.failures)

    def absorb(self, sample: "Test") -> None:
        self.passes += sample.passes
        self.failures += sample.failures
        self.why = self.why or sample.why


@dataclass(slots=True)
class Run:
    """The tests of one tree."""

    tests: dict[str, Test] = field(default_factory=dict)
    runner: str = ""
    doubt: str = ""
    """Why this run cannot count as a pass even if no test failed. Empty if it can."""
    stopped: bool = False
    """Whether the runner gave up at a failure, and left other tests untried."""
    coverage: bool = False
    """Whether the runner measured coverage, or complained of it."""
    seconds: float = 0
    unrun: dict[str, list[int]] | None = None
    """For each measured file that the tests loaded, its lines that hold code and never ran.

    They are in order. None if lines were not asked for, or could not be measured.
    """
    unmeasured: str = ""
    """Why they could not be measured, in a sentence."""

    @property
    def has_failures(self) -> bool:
        return any(test.failures for test in self.tests.values())


def is_no_test(name: str) -> bool:
    """Whether a report's entry is an error beside the tests, which goes away when it is mended."""
    return bool(_NO_TESTS.search(name))
