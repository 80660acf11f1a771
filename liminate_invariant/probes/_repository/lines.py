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
from ..._syntax.records import ChangedFunction
from .trials import Trials

_LONG_SUITE = 5
"""If a suite takes this many seconds or more, it is cheaper to measure only a few of its tests."""


async def run_measured(
    trials: Trials, command: Command, before: Run, functions: Sequence[ChangedFunction]
) -> Run:
    """Run all tests, and find the lines of these functions that none of them runs."""
    functions = [function for function in functions if function.must_run]
    measuring = replace(command, measured=sorted({function.path for function in functions}))
    is_long = bool(functions) and before.seconds >= _LONG_SUITE
    announce("running the tests")
    if not (is_long and await call(trials.overlay.runner.measures_slowly, command)):
        return await trials.whole(measuring)
    present = await trials.whole(command)
    await _measure_apart(trials, measuring, present, before, functions)
    return present


async def _measure_apart(
    trials: Trials, command: Command, present: Run, before: Run, functions: list[ChangedFunction]
) -> None:
    passing = {key: test for key, test in present.tests.items() if test.passed}
    names = {_letters(part) for function in functions for part in function.name.split(".")}
    named = [key for key in passing if any(name in _letters(key) for name in names if name)]
    added = [key for key in passing if key not in before.tests]
    likely = [passing[key] for key in dict.fromkeys([*added, *named])][:MAX_SELECTED]
    announce("measuring the lines that the tests run")
    run = await trials.try_some(command, likely, present) if likely else None
    if run is None or not all(_has_run(function, run) for function in functions):
        run = await trials.whole(command)
    present.unrun, present.unmeasured = run.unrun, run.unmeasured


def _has_run(function: ChangedFunction, run: Run) -> bool:
    if run.unrun is None or function.path not in run.unrun:
        return False
    return function.must_run.isdisjoint(run.unrun[function.path])


def _letters(name: str) -> str:
    """The same for `take_last` and the `TakeLast` in a test's name."""
    return re.sub(r"[\W_]", "", name).lower()
