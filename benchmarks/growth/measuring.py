"""Measures a scene's processor time and memory.

Through Python, the work happens in this process. Through any other way in, it happens in child
processes, so only those are counted and the benchmark's own client is not.
"""

import gc
import resource
import threading
import time
import tracemalloc
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import psutil

from .scene import Scene, Way, Work

GROWTH = 10
SAMPLE_SECONDS = 0.02


@dataclass(frozen=True)
class Cost:
    seconds: float
    memory: int


def measure(scene: Scene, seed: int, rounds: int) -> tuple[Cost, Cost]:
    """The cost at the usual size, and at ten times that. The sizes take turns."""
    draw = Random(seed)
    sizes = (scene.usual, scene.usual * GROWTH)
    if scene.way is Way.PYTHON:
        rehearse(scene, draw)  # The first use imports modules and fills caches.

    times: dict[int, list[float]] = {size: [] for size in sizes}
    memory = dict.fromkeys(sizes, 0)
    for _ in range(rounds):
        for size in sizes:
            with _prepared(scene, size, draw) as work:
                if scene.way is Way.PYTHON:
                    times[size].append(_own_time(work))
                else:
                    cost = _cost_in_children(work)
                    times[size].append(cost.seconds)
                    memory[size] = max(memory[size], cost.memory)

    # Tracing allocations slows the work, so it gets a round of its own.
    if scene.way is Way.PYTHON:
        for size in sizes:
            with _prepared(scene, size, draw) as work:
                memory[size] = _own_memory(work)

    usual, large = (Cost(min(times[size]), memory[size]) for size in sizes)
    return usual, large


def rehearse(scene: Scene, draw: Random) -> None:
    """Does the work once, on a small input."""
    with _prepared(scene, max(2, scene.usual // GROWTH), draw) as work:
        work()


@contextmanager
def _prepared(scene: Scene, size: int, draw: Random) -> Iterator[Work]:
    with TemporaryDirectory() as folder, scene.prepare(size, draw, Path(folder)) as work:
        # The benchmark has imported every framework. A full collection walks all of that, and only
        # the large size would meet one. So the collector is left just what the work itself makes.
        gc.collect()
        gc.freeze()
        gc.collect()
        try:
            yield work
        finally:
            gc.unfreeze()


def _own_time(work: Work) -> float:
    """A probe's commands count too. Listing the children takes time, which is left out."""
    children_began = _children_seconds()
    began = time.process_time()
    work()
    own = time.process_time() - began
    return own + _children_seconds() - children_began


def _own_memory(work: Work) -> int:
    tracemalloc.start()
    try:
        work()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return peak


def _cost_in_children(work: Work) -> Cost:
    done = threading.Event()
    sizes = [0]

    def watch() -> None:
        while not done.wait(SAMPLE_SECONDS):
            sizes.append(_largest_descendant())

    watcher = threading.Thread(target=watch)
    began = _children_seconds()
    watcher.start()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    return Cost(_children_seconds() - began, max(*sizes, _largest_descendant()))


def _children_seconds() -> float:
    """Counts the children that have ended, and those that still run, such as a server."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = ended.ru_utime + ended.ru_stime
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            used = child.cpu_times()
            seconds += used.user + used.system + used.children_user + used.children_system
    return seconds


def _largest_descendant() -> int:
    """A hook judges in a process of its own, so direct children are not enough."""
    largest = 0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            largest = max(largest, child.memory_info().rss)
    return largest
