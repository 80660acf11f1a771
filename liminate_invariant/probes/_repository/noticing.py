"""Shows that tests notice the change: they fail without it, or with a new function emptied."""

import hashlib
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import anyio

from ..._runners.base import MAX_SELECTED
from ..._runners.results import Run, Test
from ..._support.calls import call
from ..._support.progress import announce
from ..._syntax.mentions import Mentions
from ..._syntax.records import ChangedFunction
from ..._worktree.git import Entry
from .memory import CacheEntry, Memory, Name
from .old_tests import whole_files
from .overlay import SetAside
from .runs import TestRuns, Versions

# Any test of a new name fails like this on the old code, even one that asserts nothing.
_LACKS_A_NAME = re.compile(
    r"ImportError|ModuleNotFoundError|(?<!'NoneType' object) has no attribute"
    r"|unexpected keyword argument|is not a (?:function|constructor)|Cannot find module"
    r"|does not provide an export"
)
_LEAST_PATIENCE = 30
_WORD = re.compile(r"\w+")


@dataclass
class Noticing:
    runs: TestRuns
    aside: SetAside
    memory: Memory
    present: Run
    added: list[str]
    """The new tests that pass."""
    mentions: Mentions
    """Says which of the new tests are meant for which function."""
    stops_loading: list[ChangedFunction] = field(default_factory=list)
    """The functions that, once emptied, kept tests from being run at all."""
    _passed_control: set[str] = field(default_factory=set)
    """The tests that have passed in a copy with nothing emptied."""
    _stands_alone: dict[tuple[str, ...], bool] = field(default_factory=dict)
    """Maps a selection of tests to whether they pass in such a copy when run alone."""

    async def of_the_change(self) -> list[str]:
        """The new tests that fail on the baseline's code, other than by using a name it lacks."""
        changes = self.runs.tree.changes
        tests = {}
        for path, old in self.aside.with_editable.items():
            if old == changes[path].before:
                tests[path] = changes[path].after
        if not self.added or tests.keys() >= changes.keys() - set(self.runs.layout.outputs):
            return []
        name = await self._name("proving", await call(self.memory.tree, tests), self.added)
        kept = await self._recall(name)
        if kept:
            return kept.names
        announce("running the new tests on the old code")
        run = await self._run(tests, self.added) or Run()
        proving = []
        for key in self.added:
            test = run.tests.get(key)
            if test and test.failures and not _LACKS_A_NAME.search(test.why.partition("\n")[0]):
                proving.append(key)
        await call(self.memory.keep, name, CacheEntry(names=proving))
        return proving

    async def of_emptying(self, function: ChangedFunction, *, among_added: bool) -> list[str]:
        """Tests that fail once the function is emptied. The likeliest ones are tried first.

        A test file that uses the function while it loads is listed in place of its tests.
        """
        after = self.runs.tree.changes[function.path].after
        assert after is not None and function.emptied is not None
        # Two functions can share a line or a name, so the key holds the code that is run.
        emptied = function.emptied.applied()
        digest = hashlib.sha256(emptied).hexdigest()
        name = await self._name("emptied", function.path, digest, among_added)
        kept = await self._recall(name)
        if kept:
            return kept.names
        blob: str = await call(self.runs.baseline.store.write, emptied)
        versions = self.runs.todays_code({function.path: Entry(after.mode, blob)})
        groups = [await self._own_tests(function), self.added]
        if not among_added:
            passing = [key for key, test in self.present.tests.items() if test.passed]
            groups += [self._related_to(function, passing), passing]
        tried: set[str] = set()
        for keys in groups:
            if tried.issuperset(keys):
                continue
            tried.update(keys)
            announce(f"running tests with {function.name} emptied")
            noticed = await self._failing(function, versions, keys)
            if noticed:
                await call(self.memory.keep, name, CacheEntry(names=noticed))
                return noticed
        return []

    async def _own_tests(self, function: ChangedFunction) -> list[str]:
        """The new tests that seem to be for this function. Empty if they cannot be tried alone."""
        keys = sorted(self.mentions.tests_for(function))
        if not keys or len(keys) == len(self.added):
            return []
        # A test that needs one of the others would fail here whatever was emptied.
        selection = tuple(keys)
        if selection not in self._stands_alone:
            announce(f"running the tests of {function.name}")
            control = await self._run(self.runs.todays_code({}), keys) or Run()
            passed = {key for key, test in control.tests.items() if test.passed}
            self._stands_alone[selection] = passed.issuperset(keys)
        if not self._stands_alone[selection]:
            return []
        self._passed_control.update(keys)
        return keys

    def _related_to(self, function: ChangedFunction, keys: list[str]) -> list[str]:
        """Select the tests that are most likely to fail when the function is emptied.

        They are in changed files or files named after its module, or have already passed in a copy
        with nothing emptied.
        """
        module = posixpath.basename(function.path).partition(".")[0].strip("_").lower()
        related = []
        for key in keys:
            file = self.present.tests[key].file
            if (
                key in self._passed_control
                or file in self.runs.tree.changes
                or module in file.lower()
            ):
                related.append(key)
        return related

    async def _failing(
        self, function: ChangedFunction, versions: Versions, keys: list[str]
    ) -> list[str]:
        """Return the tests that pass in a copy of the present code, but not with `versions`."""
        run = await self._run_unless_it_hangs(versions, keys)
        if run is None:
            self.stops_loading.append(function)
            return []
        failed = [test for test in run.tests.values() if test.failures]
        if not failed:
            return []
        failing = [key for key in keys if not run.tests.get(key, Test("")).passed]
        if not all(test.whole for test in failed):
            failing.sort(key=lambda key: not run.tests.get(key, Test("")).failures)
            return await self._passing_in_control(failing)
        # Code that cannot be imported fails every test, whatever that test checks.
        self.stops_loading.append(function)
        files = {self.present.tests[key].file for key in failing}
        users = await call(self._files_that_name, function, files)
        in_users = [key for key in failing if self.present.tests[key].file in users]
        passing = await self._passing_in_control(in_users)
        return sorted({self.present.tests[key].file for key in passing})

    def _files_that_name(self, function: ChangedFunction, files: set[str]) -> set[str]:
        names = set(_WORD.findall(function.name))
        found = set()
        for file in files:
            path = self.runs.baseline.root / file
            if path.is_file() and names.intersection(_WORD.findall(path.read_text("latin-1"))):
                found.add(file)
        return found

    async def _passing_in_control(self, failing: list[str]) -> list[str]:
        """Those of these tests that pass in a copy with nothing emptied."""
        if not failing:
            return []
        failing = failing[:MAX_SELECTED]
        if self._passed_control.isdisjoint(failing):
            control = await self._run(self.runs.todays_code({}), failing) or Run()
            self._passed_control.update(key for key, test in control.tests.items() if test.passed)
        return [key for key in failing if key in self._passed_control]

    async def _run(self, versions: Versions, keys: Sequence[str]) -> Run | None:
        """Run these tests in a copy. Return None if the code stopped the runner."""
        tests = [self.present.tests[key] for key in keys]
        files = {test.file for test in tests}
        if len(tests) > MAX_SELECTED and "" not in files:
            tests = whole_files(sorted(files))
        return await self.runs.in_copy(versions, tests, self.present)

    async def _run_unless_it_hangs(self, versions: Versions, keys: list[str]) -> Run | None:
        """Run the tests, and count them as failed if they hang.

        A loop may wait for ever on an emptied function, which shows that the tests need it.
        """
        patience = self._patience()
        with anyio.move_on_after(patience):
            return await self._run(versions, keys)
        # The tests may only be slow, so they are also timed on the present code.
        await self._run(self.runs.todays_code({}), keys)
        if self._patience() > patience:
            with anyio.move_on_after(self._patience()):
                return await self._run(versions, keys)
        return Run({key: Test(key, failures=1) for key in keys})

    def _patience(self) -> float:
        return max(_LEAST_PATIENCE, 3 * self.runs.longest)

    async def _name(self, *parts: object) -> Name:
        return [await call(self.memory.tree, self.runs.todays_code({})), *parts]

    async def _recall(self, name: Name) -> CacheEntry | None:
        kept: CacheEntry | None = await call(self.memory.recall_for_a_pass, name)
        return kept
