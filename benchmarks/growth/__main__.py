"""Prints what each feature costs through each way in, and exits with 1 if one grows too fast."""

import argparse
import importlib
import os
import pkgutil
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from random import Random
from tempfile import TemporaryDirectory

from . import scenes
from .measuring import Cost, measure, rehearse
from .scene import SCENES, Scene

TARGET = 12
HEADINGS = ("Feature", "Way in", "Usual size", "Time", "Growth", "Memory", "Growth")


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("words", nargs="*", help="only the scenes whose name has all these words")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=3, help="the least time of these is taken")
    parser.add_argument("--check", action="store_true", help="only see that each scene works")
    return parser.parse_args()


def chosen(words: list[str]) -> list[int]:
    """Gives places in `SCENES`, because a scene cannot be pickled for another process."""
    for module in pkgutil.iter_modules(scenes.__path__):
        importlib.import_module(f"{scenes.__name__}.{module.name}")
    places = []
    for place, scene in enumerate(SCENES):
        name = f"{scene.prepare.__module__} {scene.feature} {scene.way}".lower()
        if all(word.lower() in name for word in words):
            places.append(place)
    return places


def measure_at(place: int, seed: int, rounds: int) -> tuple[Cost, Cost]:
    return measure(SCENES[place], seed, rounds)


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def ratio_cell(ratio: float) -> str:
    if ratio > TARGET:
        return f"**{ratio:.1f}**"
    return f"{ratio:.1f}"


def report(scene: Scene, usual: Cost, large: Cost) -> bool:
    """Prints the scene's row, and says whether it meets the target."""
    time_ratio = large.seconds / usual.seconds
    memory_ratio = large.memory / usual.memory
    print_row(
        scene.feature,
        scene.way,
        f"{scene.usual:,} {scene.unit}",
        f"{usual.seconds * 1e3:,.0f} ms",
        ratio_cell(time_ratio),
        f"{usual.memory / 1e6:,.1f} MB",
        ratio_cell(memory_ratio),
    )
    return max(time_ratio, memory_ratio) <= TARGET


def main() -> int:
    arguments = read_arguments()
    places = chosen(arguments.words)
    if not places:
        sys.exit("No scene has all those words in its name.")
    if arguments.check:
        for place in places:
            rehearse(SCENES[place], Random(arguments.seed))
        print(f"{len(places)} scenes work.")
        return 0

    print_row(*HEADINGS)
    print_row(*["---"] * len(HEADINGS))
    missed = False
    for place in places:
        # Each scene has its own process, so that none inherits another's heap or caches.
        with ProcessPoolExecutor(1, get_context("fork")) as process:
            costs = process.submit(measure_at, place, arguments.seed, arguments.rounds).result()
        if not report(SCENES[place], *costs):
            missed = True
    return int(missed)


if __name__ == "__main__":
    with TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
        sys.exit(main())
