"""Gets executed lines from the project's own coverage.py while that is running.

Before Python 3.12, only one tracer can be active. So the project's tracer is made to trace our
files too. Files that the project did not ask for are removed before its data is stored.
"""

# coverage.py has no public way to reach the collectors that are running.
# ruff: noqa: SLF001

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Callable
from typing import Any


class SharedTracer:
    def __init__(
        self,
        files: list[str],
        add_lines: Callable[[str, list[int]], None],
        on_taken: Callable[[], None],
        on_freed: Callable[[], None],
    ) -> None:
        self._files, self._add_lines = files, add_lines
        self._on_taken, self._on_freed = on_taken, on_freed
        self._collector_class: Any = None

    @property
    def in_use(self) -> bool:
        return bool(self._collector_class and self._collector_class._collectors)

    def look_for_coverage(self) -> None:
        """Joins the project's coverage.py, if that has been imported by now."""
        if self._collector_class:
            return
        found = getattr(sys.modules.get("coverage.collector"), "Collector", None)
        if not found or getattr(sys.modules.get("coverage"), "is_lent", False):
            return
        self._collector_class = found
        start, stop = found.start, found.stop

        def shared_start(collector: Any) -> None:
            # Whatever goes wrong on our side, the project's own measurement must go on.
            with contextlib.suppress(Exception):
                self._on_taken()
                self._join(collector)
            start(collector)

        def shared_stop(collector: Any) -> None:
            stop(collector)
            if not self.in_use:
                with contextlib.suppress(Exception):
                    self._on_freed()

        found.start, found.stop = shared_start, shared_stop
        for collector in found._collectors:
            self._join(collector)

    def flush(self) -> None:
        if self.in_use:
            for collector in self._collector_class._collectors:
                collector.flush_data()

    def _join(self, collector: Any) -> None:
        if isinstance(collector.covdata, _Store):
            return
        names = {collector.file_mapper(path): path for path in self._files}
        store = _Store(collector.covdata, names, self._add_lines)
        usual = collector.should_trace

        def should_trace(filename: str, frame: Any) -> Any:
            decision = usual(filename, frame)
            if not decision.trace and decision.canonical_filename in self._files:
                decision.trace = True
                decision.source_filename = decision.canonical_filename
                store.unwanted.add(collector.file_mapper(decision.source_filename))
            return decision

        collector.covdata = store
        for user in [collector, *collector.tracers]:
            user.should_trace = should_trace


class _Store:
    """Stands between the project's collector and its data file."""

    def __init__(
        self, data: Any, names: dict[str, str], add_lines: Callable[[str, list[int]], None]
    ) -> None:
        self._data, self._names, self._add_lines = data, names, add_lines
        self.unwanted: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._data, name)

    def add_lines(self, lines: dict[str, Any]) -> None:
        for name in self._names.keys() & lines.keys():
            self._add_lines(self._names[name], list(lines[name]))
        self._data.add_lines(self._wanted(lines))

    def add_arcs(self, arcs: dict[str, Any]) -> None:
        for name in self._names.keys() & arcs.keys():
            # A negative number stands for entering or leaving a function.
            ends = itertools.chain.from_iterable(arcs[name])
            lines = {line for line in ends if line > 0}
            self._add_lines(self._names[name], list(lines))
        self._data.add_arcs(self._wanted(arcs))

    def _wanted(self, by_file: dict[str, Any]) -> dict[str, Any]:
        return {name: found for name, found in by_file.items() if name not in self.unwanted}
