"""Runs unittest, or a script such as Django's manage.py, and writes JUnit XML.

python -m invariant_unittest --report=FILE -m unittest discover
python -m invariant_unittest --report=FILE manage.py test

The script keeps its own runner and settings. A test has the id that pytest would give it.
"""

# unittest has no public way to wrap another runner's result, or to filter what it discovers.
# ruff: noqa: SLF001

from __future__ import annotations

import fnmatch
import os
import re
import runpy
import sys
import unittest
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

from invariant_request import SUBTESTS, VARIABLE, Request, dotted

# unittest reports a fault in a fixture under a name such as `setUpClass (module.Class)`.
_FIXTURE = re.compile(r"(setUp|tearDown)(?:Class|Module) \((.+)\)")
_SURROGATES = re.compile("[\ud800-\udfff]")


class ReportedTest:
    """One test of the report. The entry for a module that could not be loaded has no class."""

    def __init__(self, test: Any, folder: str) -> None:
        self.id: str = test.id()
        kind = type(test)
        if kind.__module__ == "unittest.loader":
            self.file = _file_on_path(test._testMethodName)
            self.classname = ""
            self.name = _spelled(self.file, folder) or test._testMethodName
        else:
            self.file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
            start = f"{kind.__module__}.{kind.__qualname__}."
            if self.id.startswith(start):
                module = _spelled(self.file, folder) or kind.__module__
                self.classname = f"{module}.{kind.__qualname__}"
                self.name = self.id[len(start) :]
            else:  # A doctest, or a plain function.
                self.file = ""
                if hasattr(test, "_dt_test"):
                    self.file = test._dt_test.filename or ""
                self.classname = _spelled(self.file, folder) or kind.__name__
                self.name = self.id
        self.owner = f"{kind.__module__}.{kind.__qualname__}"
        self.passed = False
        self.faults: list[tuple[str, str]] = []
        self.skips: list[dict[str, str]] = []
        self.passed_subtests = self.skipped_subtests = 0

    def write(self, suite: ElementTree.Element) -> None:
        names = {"classname": self.classname, "name": self.name}
        case = ElementTree.SubElement(suite, "testcase", names)
        for tag, trace in self.faults:
            ElementTree.SubElement(case, tag, message=_exception_in(trace)).text = trace
        if self.faults or self.passed:
            return
        reason = self.skips[0] if self.skips else {}
        ElementTree.SubElement(case, "skipped", reason)
        if self.skipped_subtests and not self.skips:
            counts = f"{self.passed_subtests} {self.skipped_subtests}"
            properties = ElementTree.SubElement(case, "properties")
            ElementTree.SubElement(properties, "property", name=SUBTESTS, value=counts)


class Recorder:
    """Listens to the result of one run. A test of which nothing is heard counts as skipped."""

    def __init__(self, request: Request | None) -> None:
        self._request = request
        self._folder = request.folder if request else os.path.realpath(".")
        self._by_id: dict[str, ReportedTest] = {}

    @property
    def entries(self) -> list[ReportedTest]:
        return list(self._by_id.values())

    def plan(self, test: Any) -> bool:
        """Takes the tests that are not wanted out of a suite. False if nothing is left."""
        if isinstance(test, unittest.BaseTestSuite):
            # Django keeps the parts of a parallel run in a list of its own.
            parts = getattr(test, "subsuites", test._tests)
            parts[:] = [part for part in parts if self.plan(part)]
            return bool(parts)
        entry = ReportedTest(test, self._folder)
        if self._request and entry.classname:
            wanted = self._request.wants(entry.file, entry.classname, entry.name)
        else:
            wanted = not self._request or not entry.file or self._request.needs(entry.file)
        if wanted:
            self._by_id.setdefault(entry.id, entry)
        return wanted

    def listen(self, result: Any) -> None:
        events = ("Success", "Failure", "Error", "Skip", "ExpectedFailure", "UnexpectedSuccess")
        for event in (*events, "SubTest"):
            original = getattr(result, f"add{event}")
            setattr(result, f"add{event}", self._listener(event, result, original))

    def _listener(self, event: str, result: Any, original: Any) -> Callable[..., None]:
        def heard(test: Any, *details: Any) -> None:
            for entry in self._concerned(test):
                _note(entry, event, result, test, details)
            original(test, *details)

        return heard

    def _concerned(self, test: Any) -> list[ReportedTest]:
        if _is_subtest(test):
            test = getattr(test, "test_case", test)
        fixture = _FIXTURE.fullmatch(test.id())
        if fixture:
            owner = fixture[2]
            held = []
            for entry in self.entries:
                module = entry.owner.rpartition(".")[0]
                if owner in (entry.owner, module):
                    held.append(entry)
            if held:
                return held
        if test.id() not in self._by_id:
            self._by_id[test.id()] = ReportedTest(test, self._folder)
        return [self._by_id[test.id()]]


def _is_subtest(test: Any) -> bool:
    return type(test).__name__ == "_SubTest"


def _note(entry: ReportedTest, event: str, result: Any, test: Any, details: Any) -> None:
    if event == "Success":
        entry.passed = True
    elif event in ("Failure", "Error"):
        entry.faults.append((event.lower(), result._exc_info_to_string(details[0], test)))
    elif event == "UnexpectedSuccess":
        entry.faults.append(("failure", "Unexpected success"))
    elif event == "ExpectedFailure":
        entry.skips.append({"type": "expected failure"})
    elif event == "Skip" and _is_subtest(test):
        entry.skipped_subtests += 1
    elif event == "Skip":
        entry.skips.append({"message": str(details[0])})
    elif details[1] is None:
        entry.passed_subtests += 1
    else:
        trace = result._exc_info_to_string(details[1], test)
        entry.faults.append(("failure", f"{details[0]}\n{trace}"))


def _exception_in(trace: str) -> str:
    """The line that follows the last frame."""
    lines = trace.rpartition('\n  File "')[2].splitlines()
    for line in lines[1:]:
        if line[:1].strip():
            return line
    return trace


def _file_on_path(module: str) -> str:
    for folder in sys.path:
        for ending in (".py", f"{os.sep}__init__.py"):
            file = os.path.join(folder, *module.split(".")) + ending
            if os.path.isfile(file):
                return file
    return ""


def _spelled(file: str, folder: str) -> str:
    """Return the file's path from the project's folder, or "" if it lies outside."""
    real = os.path.realpath(file)
    start = os.path.join(folder, "")
    if not file or not real.startswith(start):
        return ""
    return dotted(real[len(start) :])


def _write(entries: list[ReportedTest], report: str) -> None:
    root = ElementTree.Element("testsuites", name="unittest tests")
    suite = ElementTree.SubElement(root, "testsuite", name="unittest")
    for entry in entries:
        entry.write(suite)
    text = _SURROGATES.sub("?", ElementTree.tostring(root, encoding="unicode"))
    with open(report, "w", encoding="utf-8") as file:
        file.write(text)


def _record_runs(request: Request | None, report: str) -> None:
    runner_class: Any = unittest.TextTestRunner
    run = runner_class.run
    entries: list[ReportedTest] = []

    def recorded_run(runner: Any, test: Any) -> Any:
        recorder = Recorder(request)
        suite = test if isinstance(test, unittest.BaseTestSuite) else unittest.TestSuite([test])
        recorder.plan(suite)
        make_result = runner._makeResult

        def listened_result() -> Any:
            result = make_result()
            recorder.listen(result)
            return result

        runner._makeResult = listened_result
        # Every test must be tried, or one known failure would hide the rest.
        runner.failfast = suite.failfast = False  # type: ignore[attr-defined]
        # A test may load and run tests of its own, which are no part of the suite.
        runner_class.run = run
        _Loading.request = None
        try:
            result = run(runner, suite)
        finally:
            runner_class.run = recorded_run
            _Loading.request = request
            del runner._makeResult
        entries.extend(recorder.entries)
        _write(entries, report)
        return result

    runner_class.run = recorded_run


class _Loading:
    """Keeps files without a wanted test from being imported."""

    request: Request | None = None

    @classmethod
    def prune(cls, request: Request | None) -> None:
        cls.request = request
        loader_class: Any = unittest.TestLoader
        matches = loader_class._match_path

        def match_path(loader: Any, name: str, path: str, pattern: str) -> Any:
            files = cls.request.files if cls.request else ()
            # A test that is defined in another kind of file may be imported by any of them.
            known = all(fnmatch.fnmatch(os.path.basename(file), pattern) for file in files)
            if cls.request and known and not cls.request.needs(path):
                return False
            return matches(loader, name, path, pattern)

        loader_class._match_path = match_path


def main() -> None:
    if len(sys.argv) < 3 or not sys.argv[1].startswith("--report="):
        sys.exit(__doc__)
    report = os.path.abspath(sys.argv[1].partition("=")[2])
    text = os.environ.pop(VARIABLE, "")
    request = Request(text) if text else None
    _record_runs(request, report)
    _Loading.prune(request)
    if sys.argv[2] == "-m":
        sys.argv = sys.argv[3:]
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        sys.argv = sys.argv[2:]
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
