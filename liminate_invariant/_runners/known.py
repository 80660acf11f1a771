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


def runner_of(name: str, argv: Sequence[str] = ()) -> Runner:
    """Find a runner by the name that its report shows or, failing that, by the command."""
    for runner in RUNNERS:
        if runner.name == name:
            return runner
    for runner in RUNNERS:
        if runner.is_named_in(argv):
            return runner
    return OTHER
