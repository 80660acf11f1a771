"""Measures the lines that the tests run, usually during the run of the whole suite.

Where that would slow a long suite severalfold, the suite runs without it. The tests that are
likeliest to run the changed functions are then measured alone, and usually suffice.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from ..._runners.base import MAX_SELECTED
from ..._runners.command import Command
from ..._runners.results import Run
from ..._support.calls import call
from ..._support.progress import announce
from ..._syntax.languages import parse
from ..._syntax.one_liners import spread_out
from ..._syntax.records import ChangedFunction
from ..._worktree.git import Entry
from .memory import CacheEntry, Memory
from .runs import TestRuns, Versions

_LONG_SUITE = 5
"""If a suite takes this many seconds or more, it is cheaper to measure only a few of its tests."""


async def run_measured(
    runs: TestRuns, command: Command, before: Run, functions: Sequence[ChangedFunction]
) -> Run:
    """Run all tests, and find the lines of these functions that none of them runs."""
    functions = [function for function in functions if function.must_run]
    measuring = replace(command, measured=sorted({function.path for function in functions}))
    is_long = bool(functions) and before.seconds >= _LONG_SUITE
    announce("running the tests")
    if not (is_long and await call(runs.overlay.runner.measures_slowly, command)):
        return await runs.whole(measuring)
    present = await runs.whole(command)
    run = await _measure_apart(runs, measuring, present, before, functions)
    present.unrun, present.unmeasured = run.unrun, run.unmeasured
    return present


async def unrun_one_liners(
    runs: TestRuns, memory: Memory, present: Run, before: Run, functions: Sequence[ChangedFunction]
) -> dict[ChangedFunction, list[int]]:
    """Find each function's lines, such as `if x: return`, whose body no test runs."""
    functions = [function for function in functions if function.one_liners]
    if not functions:
        return {}
    paths = sorted({function.path for function in functions})
    versions, moved = await call(_spread_out, runs, paths)
    spread = []
    for function in functions:
        lines = frozenset(moved[function.path][line] for line in function.one_liners)
        spread.append(replace(function, must_run=lines))
    wanted = [[function.path, *sorted(function.must_run)] for function in spread]
    name = ["one-liners", await call(memory.tree, versions), wanted]
    if await call(memory.recall_for_a_pass, name):
        return {}
    async with runs.copy(versions) as command:
        measuring = replace(command, measured=paths)
        run = await _measure_apart(runs, measuring, present, before, spread)
    unrun = {path: set(lines) for path, lines in (run.unrun or {}).items()}
    found: dict[ChangedFunction, list[int]] = {}
    for function in functions:
        for line in sorted(function.one_liners):
            if function.path not in unrun or moved[function.path][line] in unrun[function.path]:
                found.setdefault(function, []).append(line)
    if not found:
        await call(memory.keep, name, CacheEntry())
    return found


def _spread_out(runs: TestRuns, paths: list[str]) -> tuple[Versions, dict[str, dict[int, int]]]:
    """Put the body of each one-line statement in these files on a line of its own.

    Return today's code with those edits, and the line to which each body has moved.
    """
    versions, moved = {}, {}
    for path in paths:
        after = runs.tree.changes[path].after
        assert after is not None
        content, moved[path] = spread_out(parse(path, runs.edit_of(path).new))
        versions[path] = Entry(after.mode, runs.baseline.store.write(content))
    return runs.todays_code(versions), moved


async def _measure_apart(
    runs: TestRuns, command: Command, present: Run, before: Run, functions: list[ChangedFunction]
) -> Run:
    passing = {key: test for key, test in present.tests.items() if test.passed}
    names: set[str] = set()
    for function in functions:
        names.update(map(_letters, function.name.split(".")))
    names.discard("")
    named = []
    for key in passing:
        letters = _letters(key)
        if any(name in letters for name in names):
            named.append(key)
    added = [key for key in passing if key not in before.tests]
    likely = [passing[key] for key in dict.fromkeys([*added, *named])][:MAX_SELECTED]
    announce("measuring the lines that the tests run")
    run = None
    if likely:
        run = await runs.try_some(command, likely, present)
    if run is None or not all(_has_run(function, run) for function in functions):
        run = await runs.whole(command)
    return run


def _has_run(function: ChangedFunction, run: Run) -> bool:
    if run.unrun is None or function.path not in run.unrun:
        return False
    return function.must_run.isdisjoint(run.unrun[function.path])


def _letters(name: str) -> str:
    """Drop case and separators, so that `take_last` matches `TakeLast` in a test's name."""
    return re.sub(r"[\W_]", "", name).lower()
