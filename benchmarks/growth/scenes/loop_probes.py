"""Runs of the loop, as their probes and samples grow."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from pathlib import Path
from random import Random
from typing import Any

import liminate_invariant as invariant

from ..scene import Way, Work, command, scene


def gauges(size: int, draw: Random) -> tuple[str, dict[str, int]]:
    """A contract with a claim for each probe, and the readings that pass it."""
    readings = {f"gauge-{number}": draw.randrange(1000) for number in range(size)}
    contract = "\n".join(f"require {name} is {value}" for name, value in readings.items())
    return contract, readings


def reading(value: int) -> Callable[[], Awaitable[int]]:
    async def probe() -> int:
        return value

    return probe


def measuring(contract: str, probes: Mapping[str, Any], samples: int) -> Work:
    def work() -> None:
        result = invariant.run_sync(contract, lambda task: {}, probes=probes)
        assert result.converged and result.history[0].probe_runs == samples

    return work


@scene("a run, with a claim for each probe", Way.PYTHON, 50, "probes")
def many_probes(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    contract, readings = gauges(size, draw)
    probes = {name: lambda value=value: value for name, value in readings.items()}
    yield measuring(contract, probes, 3 * size)


@scene("a run, with a claim for each probe", Way.COMMAND_LINE, 40, "probes")
def many_probes_by_command(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    contract, readings = gauges(size, draw)
    (folder / "rules.limn").write_text(contract)
    flags = [f"--probe-json={name}=echo {value}" for name, value in readings.items()]
    yield lambda: command(folder, "run", "rules.limn", "--agent-cmd", "echo done", *flags)


@scene("a run, with probes that wait for others", Way.PYTHON, 50, "probes")
def ordered_probes(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    contract, readings = gauges(size, draw)
    probes: dict[str, invariant.Probe] = {}
    for name, value in readings.items():
        latest = list(probes)[-5:]
        after = draw.sample(latest, min(2, len(latest)))
        probes[name] = invariant.Probe(reading(value), after=after)
    yield measuring(contract, probes, 3 * size)


@scene("a run, with probes that take turns in a folder", Way.PYTHON, 50, "probes")
def probes_in_a_folder(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    contract, readings = gauges(size, draw)
    probes = {
        name: invariant.Probe(reading(value), samples=1, folder=folder)
        for name, value in readings.items()
    }
    yield measuring(contract, probes, size)


@scene("a run, with probes that are compared with one", Way.PYTHON, 50, "probes")
def paired_probes(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    _, readings = gauges(size, draw)
    contract = "\n".join(f"require {name} is below ceiling" for name in readings)
    probes = {name: reading(value) for name, value in readings.items()}
    probes["ceiling"] = reading(1000)
    yield measuring(contract, probes, 3 * len(probes))


@scene("a run, with a baseline for each probe", Way.PYTHON, 30, "probes")
def baselines(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    _, readings = gauges(size, draw)
    contract = "\n".join(f"require {name} is not above {name}-before" for name in readings)
    probes = {
        name: invariant.Probe(reading(value), baseline=True) for name, value in readings.items()
    }
    yield measuring(contract, probes, 3 * size)


@scene("a run, with a probe whose value varies", Way.PYTHON, 200, "samples")
def many_samples(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    async def latency() -> float:
        return draw.uniform(1, 200)

    probes = {"latency": invariant.Probe(latency, samples=size)}
    yield measuring("require latency is below 250", probes, size)


@scene("a run, with a probe that must show a pass rate", Way.PYTHON, 200, "samples")
def pass_rate(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    async def latency() -> float:
        return draw.uniform(1, 200)

    # If a tenth as many samples may fail, it takes ten times as many to show the rate.
    probes = {"latency": invariant.Probe(latency, pass_rate=1 - 4 / max(size, 8))}

    def work() -> None:
        result = invariant.run_sync("require latency is below 250", lambda task: {}, probes=probes)
        assert result.converged and result.history[0].probe_runs > size / 2

    yield work
