"""A scene is one feature, used through one way in, on input of any size."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from random import Random

Work = Callable[[], object]
Setup = Callable[[int, Random, Path], Iterator[Work]]

COMMAND = (sys.executable, "-m", "liminate_invariant")


class Way(StrEnum):
    PYTHON = "Python"
    COMMAND_LINE = "command line"
    HOOK = "hook"
    PROXY = "proxy"
    HTTP = "HTTP"


@dataclass(frozen=True)
class Scene:
    feature: str
    way: Way
    usual: int
    unit: str
    prepare: Callable[[int, Random, Path], AbstractContextManager[Work]]


SCENES: list[Scene] = []


def scene(feature: str, way: Way, usual: int, unit: str) -> Callable[[Setup], Setup]:
    """Registers a generator that takes a size, a seeded `Random` and an empty folder.

    The generator builds its input and yields the work, which is called once. Only that call is
    measured. The work must assert its outcome, so that a quick failure is not taken for speed.
    """

    def register(setup: Setup) -> Setup:
        SCENES.append(Scene(feature, way, usual, unit, contextmanager(setup)))
        return setup

    return register


def command(folder: Path, *args: str | Path, status: int = 0, stdin: str = "") -> str:
    """Runs our command line in `folder`, checks its exit status, and returns what it printed."""
    done = subprocess.run(
        [*COMMAND, *args], cwd=folder, input=stdin, text=True, capture_output=True
    )
    if done.returncode != status:
        output = done.stdout[-2000:] + done.stderr[-2000:]
        raise AssertionError(f"The command exited with {done.returncode}:\n{output}")
    return done.stdout
