"""The runners that we know, and which of them a command uses."""

from collections.abc import Sequence

from .base import Runner
from .cargo import Cargo
from .go import Go
from .jest import Jest
from .maven import Maven
from .mocha import Mocha
from .node import Node
from .pytest import Pytest
from .reports.tally import Tally
from .unittest import Unittest
from .vitest import Vitest

RUNNERS: tuple[Runner, ...] = (
    Pytest(),
    Unittest(),
    Vitest(),
    Jest(),
    Mocha(),
    Node(),
    Go(),
    Cargo(),
    Maven(),
)
OTHER = Runner()
"""Any other command that writes JUnit XML."""


def runner_of(name: str) -> Runner:
    for runner in RUNNERS:
        if runner.name == name:
            return runner
    return OTHER


def recognise_runner(report: Tally, argv: Sequence[str]) -> Runner:
    """Find the runner that the reports show or, failing that, the one that the command names."""
    for listing in report.listings:
        for runner in RUNNERS:
            if runner.wrote(listing):
                return runner
    return runner_named_in(argv)


def runner_named_in(argv: Sequence[str]) -> Runner:
    for runner in RUNNERS:
        if runner.is_named_in(argv):
            return runner
    return OTHER
