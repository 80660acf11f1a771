"""Keeps test results from one command to the next, for a tree, a test command and an environment.

A verdict rests only on remembered results that passed. The baseline's failures are kept too, but
they excuse nothing until they have been seen again.
"""

import contextlib
import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from pydantic import TypeAdapter

from ..._runners.results import Run
from ..._support.digests import long_digest
from ..._support.files import write_atomically
from ..._support.masking import MASK
from ..._worktree.dependencies import program
from ..._worktree.git import is_old, joined, spare_index
from ..._worktree.space import version_of
from .runs import TestRuns, Versions

# A test may depend on the date, so a pass does not stand for long.
_PASS_LASTS = 86_400 * 10**9
_SET_BY_THE_SHELL = frozenset(("_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES"))
_OF_ONE_CI_STEP = ("GITHUB_ACTION", "GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_ST")
_TOOLCHAINS = ("python", "python3", "node", "go", "cargo", "java")


Name = Sequence[object]
"""A cache key, as JSON data. It includes the `Memory.tree` id of the files that were tested."""


@dataclass
class CacheEntry:
    run: Run = field(default_factory=Run)
    names: list[str] = field(default_factory=list)
    """For a whole run, the measured lines as `path:line`. For `Noticing`, the tests that failed."""
    in_place: bool = False
    """Whether the run was made in the work tree, and changed none of its files."""
    at: int = 0


_ENTRIES = TypeAdapter(CacheEntry)


def has_passed(run: Run) -> bool:
    if run.doubt or run.stopped:
        return False
    return bool(run.tests) and not run.has_failures


class Memory:
    def __init__(self, runs: TestRuns, *, fresh: bool) -> None:
        self._runs = runs
        self._fresh = fresh
        self._folder = runs.baseline.store.folder / "results"
        self._trees: dict[str, str] = {}
        self._unedited_since: int | None = None

    def tree(self, versions: Versions) -> str:
        """Git's id for the baseline with these versions of files, whatever the baseline is."""
        key = long_digest(sorted(versions.items()))
        if key not in self._trees:
            baseline = self._runs.baseline
            with spare_index() as index:
                shutil.copyfile(baseline.index, index)
                if versions:
                    removal = ("update-index", "--force-remove", "-z", "--stdin")
                    baseline.store.git(index, *removal, stdin=joined(versions))
                    baseline.store.put(index, versions)
                self._trees[key] = baseline.store.git(index, "write-tree", "--missing-ok").hex()
        return self._trees[key]

    def whole_run(self, versions: Versions) -> Name:
        """The cache key for a run of all tests on the baseline with these versions of files."""
        return ["all", self.tree(versions), self._runs.left_out]

    def recall(self, name: Name) -> CacheEntry | None:
        """Return a cached entry without checking its age or the dependencies.

        Use `recall_for_a_pass` instead if the entry could make a rule pass.
        """
        if self._fresh:
            return None
        try:
            return _ENTRIES.validate_json(self._file(name).read_bytes())
        except (OSError, ValueError):
            return None

    def recall_for_a_pass(self, name: Name) -> CacheEntry | None:
        kept = self.recall(name)
        if kept is None or time.time_ns() - kept.at > _PASS_LASTS:
            return None
        if self._unedited_since is None or kept.at < self._unedited_since:
            if self._runs.dependencies.edited_since(kept.at):
                return None
            self._unedited_since = kept.at
        return kept

    def keep(self, name: Name, kept: CacheEntry) -> None:
        # Failure messages may quote a secret, so they are not stored.
        tests = {key: replace(test, why="") for key, test in kept.run.tests.items()}
        kept = replace(kept, run=replace(kept.run, tests=tests), at=kept.at or time.time_ns())
        self._write(self._file(name), _ENTRIES.dump_json(kept))

    def forget(self, name: Name) -> None:
        with contextlib.suppress(OSError):
            self._file(name).unlink()

    def note_outputs(self, after: TestRuns) -> None:
        """Keep the cache keys the same after the tests write git-ignored files.

        This also deletes old entries.
        """
        if _surroundings(after) != _surroundings(self._runs):
            self._write(self._folder / _surroundings(after), self._first_surroundings.encode())
        with contextlib.suppress(OSError):
            for file in filter(is_old, self._folder.iterdir()):
                file.unlink()

    def _write(self, file: Path, content: bytes) -> None:
        # Without the entry, the tests are only run again.
        with contextlib.suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            write_atomically(file, content)

    def _file(self, name: Name) -> Path:
        return self._folder / f"{long_digest([self._environment, name])}.json"

    @cached_property
    def _first_surroundings(self) -> str:
        now = _surroundings(self._runs)
        try:
            return (self._folder / now).read_text()
        except OSError:
            return now

    @cached_property
    def _environment(self) -> str:
        command = self._runs.command
        variables = {**os.environ, **command.env}
        lasting = []
        for name, text in sorted(variables.items()):
            if name not in _SET_BY_THE_SHELL and not name.startswith(_OF_ONE_CI_STEP):
                lasting.append((name, text))
        programs = []
        for name in (command.argv[0], *_TOOLCHAINS):
            found = program(name, command.folder, variables)
            # A script of the project's own is part of the tree.
            if found and not found.resolve().is_relative_to(command.root):
                programs.append(version_of(found.resolve()))
        outside = [version_of(file) for file in self._runs.outside_scripts]
        given = [list(command.argv), command.report, command.prefix]
        mask = MASK.get()
        if mask:  # A mask changes the ids of tests, so it is part of the key.
            given.append(mask.digest())
        return long_digest([given, lasting, programs, outside, self._first_surroundings])


def _surroundings(runs: TestRuns) -> str:
    return long_digest([sorted(runs.tree.ignored.items()), runs.dependencies.identity()])
