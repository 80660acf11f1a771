"""Runs of the loop."""

from collections.abc import Iterator
from pathlib import Path
from random import Random

import liminate_invariant as invariant

from ..scene import Way, Work, scene


@scene("a run, with a claim for each probe", Way.PYTHON, 50, "probes")
def many_probes(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    readings = {f"gauge-{number}": draw.randrange(1000) for number in range(size)}
    contract = "\n".join(f"require {name} is {value}" for name, value in readings.items())
    probes = {name: lambda value=value: value for name, value in readings.items()}

    def work() -> None:
        assert invariant.run_sync(contract, lambda task: {}, probes=probes).converged

    yield work
