"""Records which lines of some files this Python runs, with a coverage.py that is lent to it.

Every Python of a test run starts this, so it does little until the tests or a measured file are
loaded. It must never raise, warn or print. The Python may be too old for coverage.py.
"""

# coverage.py has no public way to silence its warnings or to reach its collector and exit hook.
# ruff: noqa: SLF001

from __future__ import annotations

import atexit
import contextlib
import importlib.util
import json
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from invariant_shared_tracer import SharedTracer

_TEST_RUNNERS = ("_pytest", "unittest")
_MONITORING: Any = getattr(sys, "monitoring", None)
# Python reserves this id for no tool, so the project's own coverage.py finds its usual one free.
_TOOL_ID = 4


class Recorder:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        with open(os.path.join(folder, "request.json"), encoding="utf-8") as file:
            self._request = json.load(file)
        self._files: list[str] = self._request["files"]
        self._names = {os.path.basename(path) for path in self._files}
        self._loaded: set[str] = set()
        self._modules: dict[str, Any] = {}
        self._coverage: Any = None
        self._began = self._tracing = False
        self._fault = ""
        self._shared = SharedTracer(self._files, self._add_lines, self._pause, self._resume)

    def listen(self) -> None:
        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "exec":
                self._safely(self._executing, arguments[0])
            elif self._began:
                return
            elif event == "import" and arguments[0].partition(".")[0] in _TEST_RUNNERS:
                self._safely(self._begin)
            elif event == "_thread.start_new_thread" and not _MONITORING:
                # A tracer cannot join a thread that is already running.
                self._safely(self._begin)

        sys.addaudithook(audit)

    def _safely(self, step: Callable[..., None], *arguments: Any) -> None:
        try:
            step(*arguments)
        except Exception as error:
            self._fault = self._fault or f"coverage.py failed in the tests' Python: {error!r}."

    def _executing(self, code: Any) -> None:
        if not _MONITORING:
            self._shared.look_for_coverage()
        path = getattr(code, "co_filename", "")
        if os.path.basename(path) in self._names and os.path.realpath(path) in self._files:
            self._loaded.add(os.path.realpath(path))
            self._begin()

    def _begin(self) -> None:
        if self._began:
            return
        self._began = True
        atexit.register(self._end)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forked)
        self._start_coverage()

    def _start_coverage(self) -> None:
        oldest = tuple(self._request["oldest"])
        if sys.version_info < oldest:
            self._fault = self._request["too_old"]
            return
        with self._lent(), _own_settings():
            places = self._request["coverage"]
            spec: Any = importlib.util.spec_from_file_location(
                "coverage",
                os.path.join(places[-1], "__init__.py"),
                submodule_search_locations=places,
            )
            package = sys.modules["coverage"] = importlib.util.module_from_spec(spec)
            vars(package)["is_lent"] = True
            spec.loader.exec_module(package)
            patterns = [re.sub(r"[*\[\]]", "?", path) for path in self._files]
            self._coverage = package.Coverage(data_file=None, config_file=False, include=patterns)
            # It would print a warning that a tracer changed, or that no data was collected.
            self._coverage._warn = lambda *_, **__: None
        if not self._shared.in_use:
            self._resume()

    def _resume(self) -> None:
        if self._coverage and not self._tracing:
            with self._lent(), _own_settings():
                self._coverage.start()
            # It would stop itself at exit, before we can tell whether it traced to the end.
            atexit.unregister(self._coverage._atexit)
            self._tracing = True

    def _pause(self) -> None:
        if self._tracing:
            self._check_tracer()
            self._tracing = False
            self._coverage.stop()

    def _check_tracer(self) -> None:
        if not _MONITORING and sys.gettrace() not in self._tracers():
            self._fault = (
                "A test or a plugin replaced Python's tracer, so lines were missed. "
                "Restore it after `sys.settrace`, or run the tests with Python 3.12 or later."
            )

    def _tracers(self) -> list[Any]:
        """A tracer in C installs itself, and one in Python installs a method."""
        tracers = self._coverage._collector.tracers
        return [*tracers, *(one._trace for one in tracers if hasattr(one, "_trace"))]

    def _forked(self) -> None:
        """A forked worker leaves by `os._exit`, which runs no exit handlers."""
        leave = os._exit

        def end_and_leave(status: int) -> Any:
            try:
                self._end()
            finally:
                leave(status)

        os._exit = end_and_leave

    def _end(self) -> None:
        runs_tests = "_pytest.main" in sys.modules or "unittest.runner" in sys.modules
        if self._loaded:
            self._safely(self._save)
        if self._loaded or runs_tests:
            self._write({"tests": runs_tests, "fault": self._fault})

    def _save(self) -> None:
        if not self._coverage:
            return
        self._pause()
        self._shared.flush()
        with self._lent():
            data = self._coverage.get_data()
            for path in sorted(self._loaded):
                self._add_lines(path, data.lines(path) or [])
                self._describe(path)
            data.erase()

    def _describe(self, path: str) -> None:
        """Record the lines of each statement in the file, unless another process already has.

        This is done in the tests' Python, because our own may be too old to parse the file.
        """
        mark = os.path.join(self._folder, f"{self._files.index(path)}.described")
        if os.path.exists(mark):
            return
        parser = self._modules["coverage.parser"].PythonParser(filename=path)
        parser.parse_source()
        statements: dict[int, list[int]] = {first: [] for first in parser.statements}
        for number, line in enumerate(parser.text.split("\n"), start=1):
            first = parser.first_line(number)
            is_code = line.strip() and not line.lstrip().startswith("#")
            if first in statements and is_code:
                statements[first].append(number)
        self._write({"file": path, "statements": list(statements.values())})
        with open(mark, "wb"):
            pass

    def _add_lines(self, path: str, lines: list[int]) -> None:
        self._write({"file": path, "ran": lines})

    def _write(self, record: dict[str, Any]) -> None:
        # The folder is gone if this process has outlived the run.
        name = os.path.join(self._folder, f"{os.getpid()}.jsonl")
        with contextlib.suppress(OSError), open(name, "a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")

    @contextlib.contextmanager
    def _lent(self) -> Iterator[None]:
        """Make `import coverage` give our copy inside this block only, hidden from the project."""
        theirs = _take_coverage_modules()
        sys.modules.update(self._modules)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                yield
        finally:
            self._modules = _take_coverage_modules()
            sys.modules.update(theirs)


def _take_coverage_modules() -> dict[str, Any]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] == "coverage"]
    return {name: sys.modules.pop(name) for name in names}


@contextlib.contextmanager
def _own_settings() -> Iterator[None]:
    """Hides the variables that are meant for the project's own coverage.py."""
    names = [name for name in os.environ if name.startswith("COVERAGE_")]
    hidden = {name: os.environ.pop(name) for name in names}
    if _MONITORING:
        os.environ["COVERAGE_CORE"] = "sysmon"
        usual_id, _MONITORING.COVERAGE_ID = _MONITORING.COVERAGE_ID, _TOOL_ID
    try:
        yield
    finally:
        if _MONITORING:
            del os.environ["COVERAGE_CORE"]
            _MONITORING.COVERAGE_ID = usual_id
        os.environ.update(hidden)
