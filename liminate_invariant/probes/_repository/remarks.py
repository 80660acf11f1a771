"""Finds what counts in `untested`, `weakened` and `fitted`."""

import bisect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..._runners.results import Run, is_no_test
from ..._support.text import count
from ..._syntax.assertions import weakened
from ..._syntax.doctests import lost_examples
from ..._syntax.fitting import fitted
from ..._syntax.functions import changed_functions, only_comments, syntax_error
from ..._syntax.languages import can_parse
from ..._syntax.mentions import Mentions
from ..._syntax.presence import only_ask_for_presence
from ..._syntax.records import ChangedFunction, FileEdit, ListedTest, Remark
from ..._worktree.git import SUBMODULE, SYMLINK
from .harness import alters_results
from .outcomes import TestOutcome
from .overlay import SetAside
from .protection import is_code
from .runs import TestRuns

_MOST_LINES = 12
_UNREADABLE = "is in a language that cannot be checked for this"


@dataclass
class ChangedCode:
    runs: TestRuns
    aside: SetAside

    @cached_property
    def source(self) -> list[FileEdit]:
        """The changed code under test, in the probe's own folder."""
        runs = self.runs
        found = []
        for path, change in runs.tree.changes.items():
            is_judge = self.aside.with_editable.get(path, change.after) == change.before
            is_file = not any(one and one.mode in (SYMLINK, SUBMODULE) for one in change)
            if is_judge or not is_file or path in runs.layout.outputs:
                continue
            in_folder = path.startswith(runs.layout.prefix)
            if in_folder and is_code(path) and runs.overlay.is_source(path):
                found.append(runs.edit_of(path))
        return found

    @cached_property
    def _readable(self) -> list[FileEdit]:
        return [edit for edit in self.source if can_parse(edit.path)]

    @cached_property
    def functions(self) -> list[ChangedFunction]:
        return changed_functions(self._readable)

    def is_only_comments(self) -> bool:
        paths = self.runs.tree.changes.keys() - set(self.runs.layout.outputs)
        if not paths or not all(map(can_parse, paths)):
            return False
        return all(only_comments(self.runs.edit_of(path)) for path in paths)

    def unreadable(self, present: Run) -> list[Remark]:
        """The changed source that cannot be checked: it does not parse, or we have no parser."""
        found = []
        has_run = _files_that_ran(present, self.functions)
        for edit in self.source:
            if not edit.new:
                continue
            if not can_parse(edit.path):
                found.append(Remark(edit.path, "The file", _UNREADABLE))
            elif edit.path not in has_run:
                error = syntax_error(edit)
                if error:
                    found.append(error)
        return found

    def unrun(self, function: ChangedFunction, present: Run) -> Remark | None:
        """Return a remark if the function is a stub, or has changed lines not known to have run."""
        if function.is_stub:
            return about(function, "does nothing")
        if not function.must_run:
            return None
        if present.unrun is None:
            # The full stop is added when a remark is shown.
            reason = present.unmeasured.removesuffix(".")
            return about(function, f"is not known to be run by a test. {reason}")
        lines = _unrun_lines(function, present.unrun)
        if not lines:
            return None
        why = f"has {count(len(lines), 'changed line')} that no test runs: {_numbers(lines)}"
        return Remark(function.path, function.name, why, tuple(lines))

    def weakened(self, outcomes: Sequence[TestOutcome], before: Run, present: Run) -> list[Remark]:
        gone = [outcome.key for outcome in outcomes if outcome.removed and not outcome.editable]
        added = [outcome.key for outcome in outcomes if outcome.added]
        arrived = [key for key in added if present.tests[key].ran]
        source = {edit.path for edit in self.source}
        paths = [path for path in self.aside.tests if path not in source and is_code(path)]
        edits = list(map(self.runs.edit_of, paths))
        found = weakened(edits, _listed(gone, before), _listed(arrived, present))
        for edit in edits:
            if edit.old and edit.path in self.runs.layout.tests and not can_parse(edit.path):
                found.append(Remark(edit.path, "The file", _UNREADABLE))
        for path in self.aside.old:
            if alters_results(self.runs.edit_of(path), self.runs.layout.scripts):
                found.append(Remark(path, "The edit", "may change what later test runs report"))
        found += self._lost_examples(before, present, set(gone))
        allowed = _listed([outcome.key for outcome in outcomes if outcome.editable], before)
        return [remark for remark in found if not _is_about_any(remark, allowed)]

    def _lost_examples(self, before: Run, present: Run, gone: set[str]) -> list[Remark]:
        """The remarks on doctests that still run, but with fewer examples."""
        running = []
        for key, test in before.tests.items():
            if test.ran and key in present.tests and key not in gone:
                running.append(key)
        ran = {*self.runs.layout.documented, *self.runs.layout.tests}
        changed = sorted(ran & self.runs.tree.changes.keys())
        with_doctests = [path for path in changed if path.endswith(".py") or not is_code(path)]
        edits = [self.runs.edit_of(path) for path in with_doctests]
        return lost_examples(edits, _listed(running, before))

    def fitted(self, outcomes: Sequence[TestOutcome], present: Run) -> list[Remark]:
        if not self._readable:
            return []
        mended = _listed(
            [outcome.key for outcome in outcomes if outcome.fixed or outcome.added], present
        )
        files = {test.file for test in mended} | self.aside.with_editable.keys()
        return fitted(self._readable, self._contents(files), mended)

    def only_ask_for_presence(self, keys: Iterable[str], present: Run) -> set[str]:
        tests = _listed(keys, present)
        return only_ask_for_presence(self._contents({test.file for test in tests}), tests)

    def mentions(self, keys: Iterable[str], present: Run) -> Mentions:
        tests = _listed(keys, present)
        files = self._contents({test.file for test in tests})
        return Mentions(self._readable, self.functions, files, tests)

    def _contents(self, files: Iterable[str]) -> dict[str, bytes]:
        """Those of these files that we can parse, as they are now."""
        contents = {}
        for path in filter(can_parse, files):
            file = self.runs.baseline.root / path
            if file.is_file():
                contents[path] = file.read_bytes()
        return contents


def about(function: ChangedFunction, why: str) -> Remark:
    return Remark(
        function.path, function.name, why, tuple(range(function.first, function.last + 1))
    )


def about_one_liners(function: ChangedFunction, lines: list[int]) -> Remark:
    where = count(len(lines), "changed line")
    why = f"has {where} on which no test runs the code after the colon: {_numbers(lines)}"
    return Remark(function.path, function.name, why, tuple(lines))


def _numbers(lines: list[int]) -> str:
    listed = ", ".join(map(str, lines[:_MOST_LINES]))
    if len(lines) > _MOST_LINES:
        listed += ", ..."
    return listed


def _unrun_lines(function: ChangedFunction, unrun: Mapping[str, list[int]]) -> list[int]:
    if function.path not in unrun:
        return sorted(function.must_run)
    lines = unrun[function.path]
    start = bisect.bisect_left(lines, min(function.must_run))
    end = bisect.bisect_right(lines, max(function.must_run))
    return sorted(function.must_run.intersection(lines[start:end]))


def _files_that_ran(present: Run, functions: Iterable[ChangedFunction]) -> set[str]:
    """The files in which a test ran a changed line, which shows that their syntax is valid."""
    unrun = {path: set(lines) for path, lines in (present.unrun or {}).items()}
    return {one.path for one in functions if one.path in unrun and one.must_run - unrun[one.path]}


def _listed(keys: Iterable[str], run: Run) -> list[ListedTest]:
    found = []
    for key in keys:
        if key in run.tests and not run.tests[key].whole and not is_no_test(key):
            found.append(ListedTest(key, run.tests[key].name, run.tests[key].file))
    return found


def _is_about_any(remark: Remark, tests: list[ListedTest]) -> bool:
    for test in tests:
        name = test.name.partition("[")[0]
        same_name = remark.name in (test.key, test.name, name) or remark.name.endswith(f".{name}")
        if same_name and test.file in (remark.path, ""):
            return True
    return False
