"""Runs the present, old and hidden tests of one tree, each in the place where it belongs."""

import contextlib
import os
import posixpath
import time
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ..._models.probing import ProbeError
from ..._runners.base import MAX_SELECTED
from ..._runners.command import Command
from ..._runners.execution import execute
from ..._runners.known import runner_of
from ..._runners.results import Run, Test
from ..._support.calls import call
from ..._support.processes import unfinished_output
from ..._support.text import count
from ..._support.timeouts import restart_timeout
from ..._syntax.records import FileEdit
from ..._worktree.dependencies import Dependencies, program
from ..._worktree.git import Entry
from ..._worktree.paths import CACHES, CODE, shown
from ..._worktree.scratch import CannotCopy, Scratch, scratch_copy
from ..._worktree.space import CannotWrite
from ..._worktree.trees import Baseline, Tree
from .masked_ids import is_masked_id, with_masked_ids
from .overlay import Overlay
from .pinned import changed_files, digests
from .protection import Layout, Protection, is_code

Versions = Mapping[str, Entry | None]


@dataclass
class TestRuns:
    """The work tree as it stands, and the means to run tests on it or on a copy."""

    baseline: Baseline
    tree: Tree
    layout: Layout
    protection: Protection
    overlay: Overlay
    dependencies: Dependencies
    command: Command
    """The test command, as it is run in the work tree."""
    done: Counter[str] = field(default_factory=Counter)
    """How many runs there were of each kind."""
    longest: float = 0
    """How many seconds the longest run took."""
    _edits: dict[str, FileEdit] = field(default_factory=dict)

    def edit_of(self, path: str) -> FileEdit:
        """The contents of a changed file."""
        if path not in self._edits:
            before, after = self.tree.changes[path]
            old = self.baseline.store.read(before) if before else b""
            new = self.baseline.store.read(after) if after else b""
            self._edits[path] = FileEdit(path, old, new)
        return self._edits[path]

    @cached_property
    def outside_scripts(self) -> list[Path]:
        return outside_scripts(self.command, self.tree.dependencies)

    async def whole(self, command: Command) -> Run:
        self.done["whole"] += 1
        return await self._timed(command)

    async def some(self, command: Command, tests: Sequence[Test], like: Run) -> Run | None:
        """Run only these tests. Return None if the runner cannot select them."""
        if any(is_masked_id(test.name) for test in tests):
            return None
        selective = runner_of(like.runner).select(command, tests, like)
        if selective is None:
            return None
        self.done["selected"] += 1
        return await self._timed(selective)

    async def try_some(self, command: Command, tests: Sequence[Test], like: Run) -> Run | None:
        """Like `some`, but return None on a `ProbeError` other than `CannotWrite`."""
        try:
            return await self.some(command, tests, like)
        except CannotWrite:
            raise
        except ProbeError:
            return None

    async def in_copy(self, versions: Versions, tests: Sequence[Test], like: Run) -> Run | None:
        """Run at least these tests in a copy. None if the code stopped the runner."""
        async with self.copy(versions) as command:
            try:
                return await self.some(command, tests, like) or await self.whole(command)
            except (CannotCopy, CannotWrite):
                raise
            except ProbeError:
                return None

    async def _timed(self, command: Command) -> Run:
        restart_timeout("One run of the tests")
        began = time.monotonic()
        run = with_masked_ids(await execute(command))
        run.seconds = time.monotonic() - began
        self.longest = max(self.longest, run.seconds)
        restart_timeout("The probe")
        return run

    async def resample(
        self, command: Command, run: Run, owed: Mapping[str, int], *, insist: bool = False
    ) -> None:
        """Take the samples that each test is `owed`, stopping early for one that proves flaky.

        With `insist`, the whole suite is run for any sample that a passing test still lacks.
        """
        passing_first = sorted(owed, key=lambda key: not run.tests[key].passed)
        tests = {key: run.tests[key] for key in passing_first}
        passed = [key for key, test in tests.items() if test.passed]
        sampled = passing_first[: max(len(passed), MAX_SELECTED)]
        fresh = {key: Test(tests[key].name) for key in sampled}
        for taken in range(max(owed.values(), default=0)):
            due = [key for key, test in fresh.items() if owed[key] > taken and not test.flaky]
            if not due:
                break
            try:
                again = await self.some(command, [tests[key] for key in due], run)
            except ProbeError:  # Whole runs will show whether the tests or the selection did it.
                again = Run({key: Test("", failures=1) for key in due if key in passed})
            if again is None:
                break
            for key in again.tests.keys() & due:
                fresh[key].absorb(again.tests[key])
        # A test that needs another to run first fails whenever it is selected alone.
        lonely = [key for key in passed if fresh[key].failures and not fresh[key].passes]
        for key in lonely:
            fresh[key] = Test(tests[key].name)
        short = passed if insist else lonely
        while True:
            unfailed = [key for key in short if not fresh[key].failures]
            due = [key for key in unfailed if fresh[key].passes < owed[key]]
            if not due:
                break
            again = await self.whole(command)
            for key in due:
                sample = again.tests.get(key)
                if sample is None or not sample.ran:
                    sample = Test("", failures=1)
                fresh[key].absorb(sample)
        for key, test in fresh.items():
            tests[key].absorb(test)

    @property
    def shared(self) -> list[str]:
        """The folders of dependencies that a copy links to."""
        folders = self.tree.dependencies
        return [folder for folder in folders if self.protection.shares(self.baseline, folder)]

    @cached_property
    def left_out(self) -> list[str]:
        """The git-ignored files that no copy gets."""
        return self.overlay.left_out()

    @property
    def needs_copy(self) -> bool:
        """Whether the work tree holds something, besides its changes, that a copy would not."""
        return bool(self.left_out) or self.shared != self.tree.dependencies

    def todays_code(self, old: Versions) -> dict[str, Entry | None]:
        return {path: change.after for path, change in self.tree.changes.items()} | dict(old)

    def present(self) -> contextlib.AbstractAsyncContextManager[Command]:
        """Give the command that runs the present tests.

        They run in a copy if there is a nested work tree, since the runner would find its tests
        too.
        """
        if self.tree.nested:
            return self.copy(self.todays_code({}))
        return contextlib.nullcontext(self.command)

    @contextlib.asynccontextmanager
    async def copy(
        self, versions: Versions, *, laid: Mapping[str, Path] | None = None
    ) -> AsyncIterator[Command]:
        """Copy the baseline with these `versions` and the `laid` files, and yield its command."""
        ignored = self.tree.ignored.keys() - self.left_out
        async with scratch_copy(
            self.baseline, self.tree, versions, self.shared, ignored
        ) as scratch:
            await call(self._lay, scratch, laid or {})
            judges = {*self.layout.tests, *filter(self.protection.covers, versions)}
            judges = set(filter(CODE.match, judges)) - {*self.layout.outputs}
            digested = await call(digests, [scratch.root / path for path in judges])
            pinned = {file: digest for file, digest in digested.items() if digest}
            differing = []
            for path, change in self.tree.changes.items():
                if versions.get(path, change.before) != change.after:
                    differing.append(path)
            yield await call(self._moved, scratch)
            rewritten = await call(changed_files, pinned)
            if rewritten:
                path = Path(rewritten[0]).relative_to(scratch.root).as_posix()
                raise _rewritten(path, self.layout)
            if not scratch.turned_imports:
                self._refuse_editable_install(differing)

    def _lay(self, scratch: Scratch, laid: Mapping[str, Path]) -> None:
        for path, source in laid.items():
            scratch.lay(source, path)
        for file in self.outside_scripts:
            if not file.is_relative_to(self.baseline.root) and scratch.mentioned_in(_text(file)):
                raise CannotCopy(
                    f"{file} names the project by its absolute path, so it cannot test a copy of "
                    "it. Let it work in the folder that it is started in."
                )

    def _moved(self, scratch: Scratch) -> Command:
        given = self.command
        return Command(
            [scratch.moved(word) for word in given.argv],
            scratch.variables(given.env),
            given.report and scratch.moved(given.report),
            scratch.root,
            given.prefix,
            given.origin,
        )

    def _refuse_editable_install(self, differing: list[str]) -> None:
        for path in differing:
            name = posixpath.basename(path)
            # pytest loads these by their paths, and stops if it gets another file.
            by_path = name.startswith("test_") or name == "conftest.py" or path in self.layout.tests
            if by_path or not name.endswith(".py"):
                continue
            module = self.baseline.root / path.removesuffix(".py")
            if any(module.is_relative_to(folder) for folder in self.dependencies.linked):
                raise CannotCopy(
                    f"An editable install would make a copy of the project import {path} from the "
                    "work tree. Let the test command keep PYTHONPATH, and use neither -I nor -E."
                )

    async def hidden(self, folder: Path, old: Versions, judge: Run) -> dict[str, Test]:
        """The hidden tests' results. None of the runner's output may leave: it quotes them."""
        laid = await call(self._placed, folder)
        names = [Test(path, path, whole=True) for path in laid if _is_test_file(path)]
        try:
            with unfinished_output():  # Otherwise a timeout's error would quote the output.
                async with self.copy(self.todays_code(old), laid=laid) as command:
                    run = None
                    if names:
                        run = await self.some(command, names, judge)
                    run = run or await self.whole(command)
        except (CannotCopy, CannotWrite):
            raise
        except ProbeError:
            raise ProbeError("The hidden tests could not be run on this code.") from None
        found = {}
        for key, test in run.tests.items():
            is_hidden = test.file in laid or key not in judge.tests
            if is_hidden or (judge.tests[key].passed and test.failures):
                found[key] = test
        files = {test.file for test in found.values()}
        missed = []
        if "" not in files:
            missed = [test for test in names if test.file not in files]
        if missed or (names and not found) or run.stopped:
            raise ProbeError(
                f"The test command did not run {count(len(missed) or len(names), 'hidden file')}. "
                "The folder `hidden` must be laid out like the project."
            )
        # Results are saved, perhaps where the agent works, and a trace quotes its test.
        return {key: replace(test, why="") for key, test in found.items()}

    def _placed(self, folder: Path) -> dict[str, Path]:
        """Map each hidden file's path in the copy to the file.

        A flat folder of Python tests goes beside the project's own, where the runner will find it.
        """
        files = hidden_files(folder)
        homes = [posixpath.dirname(path) for path in self.layout.tests if path.endswith(".py")]
        at_top = [path for path in files if "/" not in path and path.endswith(".py")]
        prefix = start = self.layout.prefix
        if homes and any(map(_is_test_file, at_top)):
            home = posixpath.commonpath(homes)
            if home and home.startswith(prefix):
                start = f"{home}/"
        placed = {}
        for path, file in files.items():
            if (prefix + path).startswith(start):
                placed[prefix + path] = file
            else:
                placed[start + path] = file
        return placed

    def refuse_another_tree(self, after: Tree) -> None:
        """Raise if code or tests changed while the tests ran, since a verdict is for one tree."""
        for path in altered(self.tree, after):
            if path in self.layout.outputs:
                continue
            had = (after.changes.get(path) or self.tree.changes[path]).before
            is_test = had and CODE.match(path) and self.protection.covers(path)
            if is_test or (is_code(path) and self.overlay.is_source(path)):
                raise _rewritten(path, self.layout)


def _rewritten(path: str, layout: Layout) -> ProbeError:
    return ProbeError(f"{shown(path, layout.prefix)} changed while the tests ran.")


def altered(first: Tree, second: Tree) -> list[str]:
    paths = first.changes.keys() | second.changes.keys()
    return sorted(path for path in paths if first.changes.get(path) != second.changes.get(path))


def _is_test_file(path: str) -> bool:
    name = posixpath.basename(path)
    if not CODE.match(name):
        return False
    return name.startswith("test_") or any(mark in name for mark in ("_test.", ".test.", ".spec."))


def hidden_files(folder: Path) -> dict[str, Path]:
    files = {}
    for file in sorted(folder.rglob("*")):
        path = file.relative_to(folder).as_posix()
        if file.is_file() and CACHES.isdisjoint(path.split("/")):
            files[path] = file
    return files


def outside_scripts(command: Command, dependencies: Sequence[str]) -> list[Path]:
    """The scripts that the command names and the baseline does not hold."""
    first = program(command.argv[0], command.folder, {**os.environ, **command.env})
    files = [first]
    for word in command.argv[1:]:
        named = Path(os.path.abspath(command.folder / word))
        if CODE.match(named.name) or named.suffix == ".sh":
            files.append(named)
    scripts = []
    for file in files:
        if file is None or not os.path.isfile(file):
            continue
        is_outside = not file.parent.resolve().is_relative_to(command.root)
        is_installed = any(file.is_relative_to(command.root / folder) for folder in dependencies)
        if (is_outside or is_installed) and _text(file):
            scripts.append(file)
    return scripts


def _text(file: Path) -> str:
    """Read the start of a file. A binary file gives an empty text."""
    with file.open("rb") as stream:
        start = stream.read(100_000)
    return "" if b"\0" in start else os.fsdecode(start)
