"""A pytest plugin that runs all the tests, or exactly those that are asked for.

pytest finds it by the entry point beside it. Unlike `-p`, that breaks nothing where a wrapper
script replaces PYTHONPATH.
"""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path
from typing import Any

import pytest
from invariant_request import SUBTESTS, VARIABLE, Request, dotted

# With these options, what an earlier run or git remembers decides which tests are run.
_WITHOUT_MEMORY = {
    "lf": False,
    "failedfirst": False,
    "newfirst": False,
    "stepwise": False,
    "stepwise_skip": False,
    "stepwise_reset": False,
    "testmon": False,
    "picked": None,
}


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    text = os.environ.get(VARIABLE)
    if not text:
        return
    for option, value in _WITHOUT_MEMORY.items():
        if hasattr(config.option, option):
            setattr(config.option, option, value)
    request = Request(text)
    config.pluginmanager.register(OuterRun(text))
    config.pluginmanager.register(Subtests())
    if request.selects:
        config.pluginmanager.register(Selection(request))
    # Before pytest 7, these hooks had other arguments.
    if request.files and hasattr(pytest, "CollectReport"):
        config.pluginmanager.register(Pruning(request))


class OuterRun:
    """A test may start a pytest of its own, for which the request is not meant."""

    def __init__(self, text: str) -> None:
        self._text = text

    def pytest_collection_finish(self) -> None:
        os.environ.pop(VARIABLE, None)

    def pytest_unconfigure(self) -> None:
        os.environ[VARIABLE] = self._text


class Selection:
    def __init__(self, request: Request) -> None:
        self._request = request

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[Any]) -> None:
        prefix = getattr(config.option, "junitprefix", None)
        kept, dropped = [], []
        for item in items:
            address, bracket, parameters = item.nodeid.partition("[")
            path, *names = address.split("::")
            groups = [dotted(path), *names]
            name = groups.pop()
            if prefix:
                groups.insert(0, prefix)
            classname = ".".join(groups)
            file = item.path if hasattr(item, "path") else item.fspath
            if self._request.wants(str(file), classname, name + bracket + parameters):
                kept.append(item)
            else:
                dropped.append(item)
        config.hook.pytest_deselected(items=dropped)
        items[:] = kept


class Pruning:
    """Keeps files without a wanted test from being imported."""

    def __init__(self, request: Request) -> None:
        self._request = request

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        if collection_path.name == "__init__.py" or self._request.needs(str(collection_path)):
            return None
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> pytest.CollectReport | None:
        """Leave out an unwanted file that the command names, since pytest never ignores those."""
        if not isinstance(collector, pytest.File) or isinstance(collector, pytest.Package):
            return None
        # pytest gives up if it cannot find a test that the command names.
        named = any(f"{collector.path.name}::" in word for word in collector.config.args)
        if named or self._request.needs(str(collector.path)):
            return None
        return pytest.CollectReport(collector.nodeid, "passed", None, [])


class Subtests:
    """The report lists a test as skipped whether one of its subtests skipped or all did."""

    def __init__(self) -> None:
        self._item: Any = None
        self._outcomes: Counter[str] = Counter()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._item = item
        self._outcomes.clear()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._item is None or report.when != "call":
            return
        if hasattr(report, "context"):
            self._outcomes[report.outcome] += 1
        elif report.passed and self._outcomes["skipped"]:
            counts = f"{self._outcomes['passed']} {self._outcomes['skipped']}"
            self._item.user_properties.append((SUBTESTS, counts))
