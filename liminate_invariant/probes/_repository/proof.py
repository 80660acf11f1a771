"""Shows that the test command reads the tree that it is run in.

A command may test an installed copy, another checkout, a container or an old build, and its report
would look the same. So we spoil files in a scratch copy, and require the tests to notice.
"""

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

from ..._models.probing import ProbeError
from ..._runners.project import Package, Project
from ..._runners.results import Run, Test
from ..._support.calls import call
from ..._support.digests import long_digest
from ..._worktree.git import SYMLINK, Entry
from ..._worktree.paths import shown
from ..._worktree.scratch import CannotCopy
from ..._worktree.space import CannotWrite
from .protection import is_named_as_test
from .runs import TestRuns, Versions

_MARK = "invariant_spoiled_this_file"
# No language accepts this line, and compilers quote it in their errors.
_SPOILED = f"{_MARK} )\n".encode()
_FEW_FILES = 500
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH", "VIRTUAL_ENV")

_ELSEWHERE = (
    "The test command does not test the code in {}: with that code spoiled in a copy of the "
    "project, the tests still passed. They may load an installed copy, another checkout or an old "
    "build. Install the project from this folder in editable form, or let the command build it."
)
_NOT_BUILT = (
    "The test command does not build {}: with that source spoiled in a copy of the project, the "
    "tests still passed. Put the build step in the command."
)
_OTHER_FOLDER = (
    "The test command does not run the tests of the folder that it is started in: with those "
    "spoiled in a copy of the project, it still passed. It may run them in a container."
)


@dataclass(frozen=True)
class _Target:
    """Files that the tests must be seen to read."""

    files: list[str]
    witness: str | None
    """A test that should load one of them."""
    complaint: str


class Proof:
    def __init__(self, runs: TestRuns, versions: Versions, run: Run, settled: list[str]) -> None:
        """`run` holds the results for the tree with these `versions` of files.

        `settled` lists the files that earlier cycles have dealt with, and is added to.
        """
        self._runs = runs
        self._versions = versions
        self._settled = settled
        self._run = run
        self._overlay = runs.overlay
        self._prefix = runs.layout.prefix
        self._passed = [key for key, test in run.tests.items() if test.passed]
        self._unloaded: set[tuple[Package, bool]] = set()
        """The packages that no test should load, each with whether another tool compiles it."""

    async def require(self) -> None:
        """Raises `ProbeError` unless the tests read the changed source, and this tree's tests."""
        settled = set(self._settled)
        for path in filter(self._overlay.is_source, self._runs.tree.changes):
            # Each file is looked at, since modules that lie side by side may be installed apart.
            place = self._name(["place", path])
            if place not in settled and path.startswith(self._prefix):
                await self._require_for(path, place)
        if not await call(self._is_proved, "folder"):
            await self._prove(await call(self._tests), "folder")

    async def _require_for(self, path: str, place: str) -> None:
        built = path.endswith(self._overlay.runner.built_apart)
        near = path.removeprefix(self._prefix)
        package: Package | None = await call(self._overlay.runner.package_of, near, self._project)
        if package is not None:
            name = [package.folder, package.imported_by, built]
            if not await call(self._is_proved, name):
                if (package, built) in self._unloaded:
                    return
                target = await call(self._source_of, package, built=built)
                if target is None:
                    self._unloaded.add((package, built))
                    return
                await self._prove(target, name)
        self._settled.append(place)

    async def _prove(self, target: _Target, name: object) -> None:
        if not await self._is_noticed(target):
            raise ProbeError(target.complaint)
        await call(self._remember, name)

    async def _is_noticed(self, target: _Target) -> bool:
        # Spoiling all of a large package is slow, and its changed files are usually enough.
        changed = [path for path in target.files if path in self._runs.tree.changes]
        is_large = len(target.files) > _FEW_FILES
        if is_large and changed and await self._fails_without(changed, target.witness):
            return True
        return await self._fails_without(target.files, target.witness)

    async def _fails_without(self, files: list[str], witness: str | None) -> bool:
        runs = self._runs
        blob: str = await call(runs.baseline.store.write, _SPOILED)
        spoiled = {**self._versions}
        for path in files:
            spoiled[path] = Entry(self._files[path].mode, blob)
        only = [self._run.tests[witness]] if witness else []
        if only and self._overlay.runner.select(runs.command, only, self._run):
            failures = await self._failures(spoiled, only)
            if any(_MARK in why for why in failures.values()):
                return True
        failures = await self._failures(spoiled, [])
        if any(_MARK in why for why in failures.values()):
            return True
        if not failures:
            return False
        # A runner may not quote the compiler. Then the same copy must pass when it is unspoiled.
        unspoiled = await self._failures(self._versions, [])
        return bool(failures.keys() - unspoiled.keys())

    async def _failures(self, versions: Versions, only: list[Test]) -> dict[str, str]:
        """Run a copy, and map each test that no longer passes to all that the runner said."""
        runs = self._runs
        async with runs.copy(versions) as command:
            try:
                if only:
                    run = await runs.some(command, only, self._run) or Run()
                else:
                    run = await runs.whole(command)
            except (CannotCopy, CannotWrite):
                raise
            except ProbeError as error:
                return dict.fromkeys(self._passed, str(error))
        said = "\n".join([run.doubt, *(test.why for test in run.tests.values() if test.failures)])
        return {key: said for key in self._passed if not run.tests.get(key, Test("")).passed}

    def _source_of(self, package: Package, *, built: bool) -> _Target | None:
        """The package's files to spoil. None if no test is meant to load the package."""
        runner = self._overlay.runner
        folder = self._prefix + package.folder
        suffixes = runner.built_apart if built else runner.suffixes
        inside = [path for path in self._files if path.startswith(folder)]
        files = [path for path in inside if path.endswith(suffixes) and self._is_tested(path)]
        loaders = set(self._loaders(package))
        installed = posixpath.basename(package.folder[:-1]) in self._runs.dependencies.installed()
        if not files or not (loaders or built or installed):
            return None
        loaders.add("")  # A test whose file is not known may load it too.
        witness = self._first_test_in(loaders)
        if built:
            return _Target(files, witness, _NOT_BUILT.format(shown(files[0], self._prefix)))
        return _Target(files, witness, _ELSEWHERE.format(package.folder or "this folder"))

    def _first_test_in(self, files: set[str]) -> str | None:
        for key in self._passed:
            if self._run.tests[key].file in files:
                return key
        return None

    def _is_tested(self, path: str) -> bool:
        return self._overlay.is_source(path) and not self._runs.protection.covers(path)

    def _loaders(self, package: Package) -> Iterator[str]:
        """The tests and their helpers that load a package."""
        baseline = self._runs.baseline
        folder = self._prefix + package.folder
        for path in self._test_files:
            if package.imported_by is None:
                if path.startswith(folder) and (path in self._listed or not self._listed):
                    yield path
            else:
                if path in self._runs.tree.changes:
                    content = baseline.store.read(self._files[path])
                else:
                    content = (baseline.root / path).read_bytes()
                if re.search(package.imported_by, os.fsdecode(content), re.MULTILINE):
                    yield path

    def _tests(self) -> _Target:
        witness = self._passed[0]
        file = self._run.tests[witness].file
        if file in self._files:
            return _Target([file], witness, _OTHER_FOLDER)
        suffixes = self._overlay.runner.suffixes
        scripts = self._runs.layout.scripts
        files = [path for path in self._files if path.endswith(suffixes) and path not in scripts]
        return _Target(files, witness, _OTHER_FOLDER)

    @cached_property
    def _files(self) -> dict[str, Entry]:
        """The files of the tree that `run` was measured on, without its links."""
        baseline = self._runs.baseline
        entries = {**baseline.store.entries(baseline.index), **self._versions}
        return {path: one for path, one in entries.items() if one and one.mode != SYMLINK}

    @cached_property
    def _listed(self) -> set[str]:
        """The files of the tests that passed, as far as the report gives them."""
        return {self._run.tests[key].file for key in self._passed} - {""}

    @cached_property
    def _test_files(self) -> list[str]:
        """The files of tests and their helpers, except tests that this command does not run."""
        found = []
        for path in self._files:
            if not path.endswith(self._overlay.runner.suffixes):
                continue
            is_not_run = self._listed and is_named_as_test(path)
            if path in self._listed or (self._runs.protection.covers(path) and not is_not_run):
                found.append(path)
        return found

    @cached_property
    def _project(self) -> Project:
        @cache
        def read(path: str) -> bytes | None:
            entry = self._files.get(self._prefix + path)
            return entry and self._runs.baseline.store.read(entry)

        inside = (path for path in self._files if path.startswith(self._prefix))
        files = [path.removeprefix(self._prefix) for path in inside]
        return Project(self._runs.baseline.folder, files, read)

    # What has been proved is kept for later runs with the same command and environment.

    def _is_proved(self, name: object) -> bool:
        return (self._runs.baseline.store.folder / "proved" / self._name(name)).exists()

    def _remember(self, name: object) -> None:
        folder = self._runs.baseline.store.folder / "proved"
        folder.mkdir(exist_ok=True)
        # Whatever file of the copy was read, the command has worked in the copy.
        for one in (name, "folder"):
            (folder / self._name(one)).touch()

    def _name(self, name: object) -> str:
        return long_digest([self._set_up, name])

    @cached_property
    def _set_up(self) -> str:
        runs, command = self._runs, self._runs.command
        searched = [command.variable(name) for name in _SEARCH_PATHS]
        given = [list(command.argv), dict(command.env), command.prefix, runs.layout.set_up]
        return long_digest([given, searched, runs.dependencies.identity()])
