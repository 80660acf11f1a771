"""Runs the baseline's tests on the present code, and finds the edits that they need to pass."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from ..._runners.results import Run, Test
from ..._support.calls import call
from ..._support.progress import announce
from ..._support.text import count
from .memory import CacheEntry, Memory, Name, has_passed
from .overlay import SetAside
from .reach import is_document, reach_of
from .runs import TestRuns, Versions
from .samples import Sampler


@dataclass(frozen=True)
class OldRun:
    run: Run
    replaces: Collection[str] | None = None
    """None after a whole run. Otherwise, the files whose present results must not be used.

    For every other file, `completed` takes the present results as the old tests' results.
    """

    def completed(self, present: Run) -> Run:
        if self.replaces is None:
            return self.run
        same = {}
        for key, test in present.tests.items():
            if test.file not in self.replaces:
                same[key] = replace(test)
        return Run(same | self.run.tests, present.runner)


@dataclass(frozen=True)
class OldTests:
    runs: TestRuns
    before: Run
    aside: SetAside
    memory: Memory
    sampler: Sampler

    async def run(self, *, whole: bool) -> list[OldRun]:
        """Run the old tests with every change outside the source undone.

        If both tests and other files changed, a second run may follow with only the tests undone.
        Unless `whole` is set, only the test files that the undone changes may affect are run.
        """
        aside = self.aside
        # A baseline whose runner found no test has nothing to judge with.
        had_tests = self.before.tests or not self.before.doubt
        if not (aside.old or self.runs.needs_copy) or not had_tests:
            return []
        old_runs = [await self._with(aside.old, whole=whole)]
        # The source alone may pass, though a changed data file has broken what the tests check.
        others = aside.old.keys() - aside.tests.keys()
        if aside.tests and others and await self._reach(others) != set():
            old_runs.append(await self._with(aside.tests, whole=whole))
        return old_runs

    async def _reach(self, paths: Collection[str]) -> set[str] | None:
        if self.runs.needs_copy or self.before.doubt or self.before.stopped:
            return None
        reached: set[str] | None = await call(reach_of, paths, self.runs, self.before)
        return reached

    async def _with(self, old: Versions, *, whole: bool) -> OldRun:
        versions = self.runs.todays_code(old)
        # If no source has changed, this is the baseline's own tree.
        name: Name = await call(self.memory.whole_run, versions)
        recalled = await self._recall(name, versions)
        if recalled:
            return OldRun(recalled)
        files = None if whole else await self._reach(old)
        if files is not None:
            run: Run | None = Run()
            if files:
                run = await self._run(versions, sorted(files))
            if run is not None:
                return OldRun(run, {*files, *old})
        run = await self._run(versions, None)
        assert run is not None
        return OldRun(run)

    async def _run(self, versions: Versions, files: list[str] | None) -> Run | None:
        """Run the old tests in `files`, or all of them if it is None.

        Return None if a run of only these files gives no sure result.
        """
        runs, memory = self.runs, self.memory
        name = ["old", await call(memory.tree, versions), files, runs.left_out]
        recalled = await self._recall(name, versions)
        if recalled:
            return recalled
        async with runs.copy(versions) as command:
            if files is None:
                announce("running the tests as they stood before the change")
                run: Run | None = await runs.whole(command)
            else:
                announce(f"running the old versions of {count(len(files), 'test file')}")
                run = await runs.try_some(command, whole_files(files), self.before)
            if run is None or (files and (run.doubt or run.stopped)):
                return None
            await self.sampler.add_to(run, command)
        await self._keep(name, CacheEntry(run))
        return run

    async def _recall(self, name: Name, versions: Versions) -> Run | None:
        """A remembered run that passed. If it has too few samples, the rest are taken now."""
        kept: CacheEntry | None = await call(self.memory.recall_for_a_pass, name)
        if kept is None or not has_passed(kept.run):
            return None
        if self.sampler.owed(kept.run):
            async with self.runs.copy(versions) as command:
                await self.sampler.add_to(kept.run, command)
            await self._keep(name, kept)
        return kept.run

    async def _keep(self, name: Name, kept: CacheEntry) -> None:
        if has_passed(kept.run):
            await call(self.memory.keep, name, kept)
        else:
            await call(self.memory.forget, name)

    async def needed_by(self, keys: Collection[str], present: Run) -> list[str] | None:
        """Return the changed files whose edits these old tests need in order to pass.

        It tries a few sets of files, starting with the tests' own, so the answer may not be the
        smallest. None if the tests pass with none of those sets.
        """
        old = self.aside.old
        listed = set(self.runs.layout.tests)
        passing = [key for key in keys if key in present.tests and present.tests[key].passed]
        own = set()
        for key in keys:
            test = self.before.tests.get(key) or present.tests.get(key)
            if test and test.file in old:
                own.add(test.file)
        if not passing and own:
            return sorted(own)
        helpers = self.aside.tests.keys() - listed
        undocumented = {path for path in old if not is_document(path, self.runs)}
        others = undocumented - self.aside.tests.keys()
        tried: list[set[str]] = [set()]
        for files in (own, own | helpers, own | others, undocumented, set(old)):
            if files in tried:
                continue
            tried.append(files)
            if not passing or await self._pass_with(files, passing, present):
                return sorted(files)
        return None

    async def _pass_with(self, files: set[str], keys: list[str], present: Run) -> bool:
        runs = self.runs
        rest = {path: version for path, version in self.aside.old.items() if path not in files}
        announce("finding the edits that the old tests need")
        tests = [present.tests[key] for key in keys]
        run = await runs.in_copy(runs.todays_code(rest), tests, present) or Run()
        # Only a few tests ran, so a missed coverage threshold is expected. Any other fault in the
        # run shows that these edits are not enough.
        if run.doubt and not run.coverage:
            return False
        return all(key in run.tests and run.tests[key].passed for key in keys)


def whole_files(paths: Collection[str]) -> list[Test]:
    return [Test(path, path, whole=True) for path in paths]


def worse_of(old_runs: list[Run], before: Run) -> Run | None:
    """Merge up to two runs of the same tests. A test passes only if it passed in both."""
    if len(old_runs) < 2:
        return old_runs[0] if old_runs else None
    first, second = old_runs
    tests = {}
    for key, test in first.tests.items():
        if not test.passed:
            tests[key] = test
        elif key in second.tests:
            tests[key] = second.tests[key]
    for key, test in second.tests.items():
        if test.failures or key not in before.tests:
            tests.setdefault(key, test)
    stopped = first.stopped or second.stopped
    doubt = first.doubt or second.doubt
    return replace(first, tests=tests, stopped=stopped, doubt=doubt)
