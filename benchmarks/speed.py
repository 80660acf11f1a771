"""Is the loop faster than its peers, linear in claims, quick to import and fair to other tasks?

The first run installs each peer into `.tools/`. Exits 1 if a target is missed, or cannot be judged
because a peer could not be installed.
"""

import argparse
import os
import platform
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from peers.contenders import OLD, OURS, PEERS, python_for, started

from tools.install import Unavailable

PEER_TARGET = 4
OLD_TARGETS = {"seen text": 30, "new text": 20}
GROWTH_TARGET = 12
IMPORT_TARGET = 2
LATE_TARGET = 0.05

TURN = 0.1
"""The least seconds of work that a contender does in its turn."""
TEXTS = {"seen text": False, "new text": True}
IMPORTS = {
    OURS: "from liminate_invariant import run",
    "base": "import liminate, anyio, structlog; from pydantic import BaseModel",
}

Figures = dict[str, list[float]]


class Row(NamedTuple):
    work: str
    measured: str
    figure: str = ""
    target: str = ""
    verdict: str = ""


def verdict(met: bool) -> str:
    return "ok" if met else "MISSED"


def ms(seconds: float) -> str:
    places = 2 if seconds < 0.1 else 0
    return f"{seconds * 1e3:,.{places}f} ms"


def large(new_text: bool, claims: int = 1_000) -> dict[str, int]:
    return {"claims": claims, "probes": 3, "new_text": new_text}


def interleaved(turns: dict[str, Callable[[], float]], rounds: int) -> Figures:
    """Each round starts with another contender. One more round comes first, to warm up."""
    names = list(turns)
    figures: Figures = {name: [] for name in names}
    for n in range(rounds + 1):
        first = n % len(names)
        for name in names[first:] + names[:first]:
            figures[name].append(turns[name]())
    return {name: taken[1:] for name, taken in figures.items()}


def race(names: list[str], shape: dict[str, int], rounds: int) -> Figures:
    with ExitStack() as stack:
        workers = {name: stack.enter_context(started(name)) for name in names}
        turns = {name: partial(one.ask, "seconds", shape, TURN) for name, one in workers.items()}
        return interleaved(turns, rounds)


def compared(
    work: str, over: list[float], under: list[float], unit: Callable[[float], str] = ms
) -> tuple[Row, float]:
    """Ratios are taken within a round, so that a busy moment slows both sides."""
    ratios = [top / bottom for top, bottom in zip(over, under, strict=True)]
    figure = f"{median(ratios):.2f} ({min(ratios):.1f} to {max(ratios):.1f})"
    return Row(work, f"{unit(median(over))} / {unit(median(under))}", figure), median(ratios)


def at_least(target: float, row: Row, ratio: float) -> Row:
    return row._replace(target=f">= {target}", verdict=verdict(ratio >= target))


def at_most(target: float, row: Row, ratio: float) -> Row:
    return row._replace(target=f"<= {target}", verdict=verdict(ratio <= target))


def absent(work: str, peer: str, target: int) -> Row:
    return Row(work, f"{peer} not installed", "", f">= {target}", "NOT JUDGED")


def small_job(peers: list[str], rounds: int) -> Iterator[Row]:
    """The fastest peer meets the target only if each of them does."""
    times = race([OURS, *peers], {}, 5 * rounds)
    for peer in PEERS:
        work = f"ten checks: {peer} / ours"
        if peer in peers:
            yield at_least(PEER_TARGET, *compared(work, times[peer], times[OURS]))
        else:
            yield absent(work, peer, PEER_TARGET)


def large_job(peers: list[str], rounds: int) -> Iterator[Row]:
    for text, new in TEXTS.items():
        work = f"1,000 claims, {text}: {OLD} / ours"
        if OLD in peers:
            times = race([OURS, OLD], large(new), rounds)
            yield at_least(OLD_TARGETS[text], *compared(work, times[OLD], times[OURS]))
        else:
            yield absent(work, OLD, OLD_TARGETS[text])


def growth(rounds: int) -> Iterator[Row]:
    # A worker each, so that neither size pays for collecting the other's garbage.
    with started(OURS) as many, started(OURS) as few:

        def sizes(measure: str, rounds: int, *args: float) -> list[list[float]]:
            turns = {
                "many": partial(many.ask, measure, large(True), *args),
                "few": partial(few.ask, measure, large(True, 100), *args),
            }
            return list(interleaved(turns, rounds).values())

        work = "1,000 claims / 100, new text: "
        yield at_most(GROWTH_TARGET, *compared(work + "time", *sizes("seconds", 3 * rounds, TURN)))
        peaks = sizes("peak_bytes", min(rounds, 3))
        memory = compared(work + "memory", *peaks, lambda peak: f"{peak / 1e6:.2f} MB")
        yield at_most(GROWTH_TARGET, *memory)


def import_seconds(statement: str) -> float:
    code = f"from time import perf_counter as now; t = now(); {statement}; print(now() - t)"
    return float(subprocess.check_output([sys.executable, "-I", "-c", code]))


def importing(rounds: int) -> Iterator[Row]:
    turns = {name: partial(import_seconds, statement) for name, statement in IMPORTS.items()}
    times = interleaved(turns, 3 * rounds)
    work = "import: ours / four dependencies"
    yield at_most(IMPORT_TARGET, *compared(work, times[OURS], times["base"]))


def heartbeat(rounds: int) -> Iterator[Row]:
    cases = [(text, new, "lateness") for text, new in TEXTS.items()]
    for text, new, measure in (*cases, ("new text, collector off", True, "own_lateness")):
        with started(OURS) as ours:
            late = interleaved({OURS: partial(ours.ask, measure, large(new))}, 3 * rounds)[OURS]
        cells = f"median {ms(median(late))}", f"worst {ms(max(late))}", f"<= {LATE_TARGET * 1e3:g}"
        yield Row(f"heartbeat late, {text}", *cells, verdict(max(late) <= LATE_TARGET))


def installed_peers() -> Iterator[str]:
    for name, pins in PEERS.items():
        try:
            python_for(name)
        except Unavailable as error:
            print(f"{name}: NOT INSTALLED. {error}")
        else:
            print(f"{name}: {' '.join(pins)}")
            yield name


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text("utf-8").splitlines() if info.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return (
        f"{next(models, platform.machine())}, {os.cpu_count()} cores, {platform.system()}, "
        f"Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="quick rows take several times more")
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error("give at least 1 round")
    peers = list(installed_peers())
    print(hardware())
    line = "{:<38} {:>22} {:>24} {:>7}  {}".format
    print(line("work", "measured", "median (range)", "target", ""), flush=True)
    against_peers = small_job(peers, rounds), large_job(peers, rounds)
    missed = False
    for rows in (*against_peers, growth(rounds), importing(rounds), heartbeat(rounds)):
        for row in rows:
            print(line(*row), flush=True)
            missed |= row.verdict != "ok"
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
