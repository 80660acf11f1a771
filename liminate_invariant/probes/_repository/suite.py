"""A probe in which the tests as they stood before the agent started judge the code as it stands."""

import contextlib
import os
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..._models.errors import OptionError
from ..._models.probe import Probe, ProbeContext, Reading, StatefulProbe
from ..._models.probing import ProbeError
from ..._models.validation import (
    Flag,
    Seconds,
    StrPath,
    validated,
)
from ..._runners.command import Command
from ..._runners.known import runner_named_in, runner_of
from ..._runners.project import Project
from ..._runners.reports.running import check_report
from ..._runners.results import Run
from ..._support.calls import call
from ..._support.digests import long_digest
from ..._support.progress import announce
from ..._worktree.bytecode import forget_bytecode
from ..._worktree.dependencies import Dependencies
from ..._worktree.paths import Matcher, Patterns, shown
from ..._worktree.revisions import made_at
from ..._worktree.trees import Baseline, Listing, Revision, newer_than, take
from .._digests import settings_of
from .._shared import Argv, TextsByName, words_of
from .masked_ids import with_masked_ids
from .measurement import CODE_FAULT, Measurement
from .memory import CacheEntry, Memory, Name, has_passed
from .overlay import Overlay
from .pinned import changed_files, digests, unknown_content
from .protection import (
    Layout,
    Protection,
    TestFileKind,
    is_built,
    note_links,
    note_tests,
    survey_layout,
)
from .runs import TestRuns, altered, hidden_files, outside_scripts
from .state import STATES, SuiteState, TreeResults, identity_of, trust_ignored


@validated
def suite(
    argv: Argv,
    *,
    cwd: StrPath | None = None,
    env: TextsByName | None = None,
    report: StrPath | None = None,
    base: Revision | None = None,
    source: Patterns | None = None,
    protect: Patterns | None = None,
    editable: Patterns | None = None,
    hidden: StrPath | None = None,
    quarantine: Patterns | None = None,
    timeout: Seconds | None = None,
    fresh: Flag = False,
) -> Probe:
    """A probe that runs a repository's tests as they stood at the baseline on its present code.

    Its record has `failed`, `broken`, `removed`, `fixed`, `added`, `passed`, `skipped`, `tests`
    and `flaky`. It has `proving`, `untested`, `weakened` and `fitted` if a rule reads them.
    Deleting, skipping or weakening a test does not lower `failed`.

    unittest and Django write no report, so run them through the module that this probe provides:
    `python3 -m invariant_unittest --report={report}`, followed by `-m unittest discover` or by a
    script and its arguments. A test runner class of your own must use
    `unittest.TextTestRunner.run`.

    Python's tests run with the project's `.venv` or `venv` first on the `PATH`. If there is neither
    and no environment is active, Poetry's is used. A linked work tree that still has none uses the
    main checkout's. The command must not call `uv sync` or `pip install`, and `uv run` is kept from
    syncing.

    Every Python test runs, whatever `-x`, `--failfast`, `--lf` or `--sw` say, but `-k` and `-m`
    stay in force. A test that skips only some of its subtests counts as passed.
    `invariant_unittest` and the plugin that selects pytest's tests are found through `PYTHONPATH`,
    so a wrapper script should add to that variable. If it replaces it, each sample runs the whole
    suite, and `--lf` and `--sw` must be off.

    These are the exact rules for its fields:

    - A test is known by its id, without any memory address, random UUID, temporary name or
      timestamp in it.
    - `failed` includes an old test that its old file no longer produces. It leaves out a test that
      was skipped at the baseline too.
    - `broken` leaves out a test that is flaky on the baseline's code too. With a `base`, it counts
      every failure if the change touches the dependencies or a Git LFS file, since the base cannot
      then be run as it was.
    - `removed` includes a test that is now skipped, deselected or expected to fail.
    - For `proving`, an import error or a missing name is no failure. Emptying a function proves
      nothing of a test that only asserts that a result is not `None`.
    - `untested` includes new functions that do nothing, and source that does not parse. It leaves
      out moved or reformatted code, code outside functions, abstract methods, lines that only
      raise, branches on typing, versions or platforms, and what a `pragma: no cover` or `istanbul
      ignore` of the baseline covers.
    - `weakened` includes an assertion that is loosened, cannot fail or can be bypassed, a deleted
      doctest example, a new npm `pretest` or `posttest`, and a new pytest hook that can alter
      results. It leaves out a test that is renamed, moved, `editable` or given more cases.
    - `fitted` includes code that makes an object equal to everything, inspects its caller, or
      detects or alters the runner. It leaves out comparisons with edge values such as 0.

    Lines are measured during the normal test run, in threads and child processes too, unless those
    are killed. Nothing is installed in the project. Lines cannot be measured in these cases:

    - Python is older than 3.11, or the command drops `PYTHONPATH` or uses `-I`, `-E` or `-S`.
    - A JavaScript command drops `NODE_OPTIONS`, its tests load a build or run in a browser, or its
      code is transpiled without inline source maps.
    - A Go command has its own `-coverprofile` or `-coverpkg`.

    Measuring slows Python 3.11 severalfold. There, a suite that takes 5 seconds or more runs
    unmeasured, and the likeliest tests are then measured alone. The whole suite is measured only if
    those leave a line unrun.

    A test that is new, has failed or has changed its outcome gets `stabilization_k` samples, and
    one that has been flaky gets `confirm_samples`. Whole runs give the samples of a test that never
    passes alone, and with a `pass_rate` those of a test that cannot be selected.

    The old tests need a second whole run if a helper, a setting or a data file changes, or a test
    file that alters shared state. With Go, and with a command that cannot select files, any changed
    test file has that cost. New files that git ignores never reach the old tests, but installed
    dependencies and `.env` do.

    Results are reused for the same tree, command, variables, installed dependencies and git-ignored
    files. A test that failed on the changed code is always run again. Cargo and Maven can miss an
    edit to a file with an old modification time, so their records of what is up to date are deleted
    from `target/`.

    From 5,000 files on, the scratch copy of the project is kept in the user's cache folder, and
    only the files that differ are written. After each use, it holds only tracked files of the
    baseline. Runs that overlap have a copy each.

    Args:
        argv: The test command. `{report}` in an argument becomes a fresh path for JUnit XML.
        cwd: The folder that it runs in, in a git repository. Patterns are relative to it.
        env: Variables to add to its environment. `{report}` is replaced in these too.
        report: Or where the command writes its report, as for `junit`.
        base: The git revision that is the baseline. Default: the work tree as the run finds it.
        source: Patterns, as in a .gitignore, of the code under test. Only changes to these files
            reach the old tests. Default: what the runner makes of the project's packaging.
        protect: Patterns of files among the source that judge it. One that starts with `!` makes
            files part of the source, whatever they look like.
        editable: Tests, or patterns of files, that the agent may change. Their present version
            judges.
        hidden: A folder of tests, outside the repository, that is laid over a copy of `cwd`. The
            agent learns only how many of them fail.
        quarantine: Tests, or patterns of files, that count as neither `failed` nor `broken`.
        timeout: Seconds for one run of the tests. Default: 600.
        fresh: Whether to run every test, even where an earlier run's pass on this tree is known.
    """
    words, variables = words_of(argv), dict(env or {})
    check_report("suite", words, variables, report)
    report_path = None if report is None else os.fspath(report)
    hidden_folder = None if hidden is None else Path(hidden).resolve()
    measured = _Suite(
        words,
        cwd,
        variables,
        report_path,
        base,
        list(protect or ()),
        list(editable or ()),
        hidden_folder,
        list(quarantine or ()),
        list(source or ()),
        fresh,
    )
    settings = settings_of(
        suite,
        argv=words,
        env=variables,
        report=report,
        base=base,
        source=measured.source,
        protect=measured.protect,
        editable=measured.editable,
        hidden=measured.hidden,
        quarantine=measured.quarantine,
    )
    return Probe(measured, samples=1, timeout=timeout, folder=cwd or ".").with_settings(settings)


@dataclass(frozen=True)
class _Suite(StatefulProbe):
    guards_judge = True

    argv: list[str] = field(hash=False)
    cwd: StrPath | None
    env: dict[str, str] = field(hash=False)
    report: str | None
    base: str | None
    protect: list[str] = field(hash=False)
    editable: list[str] = field(hash=False)
    hidden: Path | None
    quarantine: list[str] = field(hash=False)
    source: list[str] = field(hash=False)
    fresh: bool = False

    async def begin(self, fields: frozenset[str] | None) -> Any:
        return await self._run_baseline(await call(self.take_baseline), untouched=True)

    async def begin_again(self, state: Any, fields: frozenset[str] | None) -> Any:
        old: SuiteState = await call(STATES.validate_python, state)
        return await self._run_baseline(await call(self._take_baseline_again, old), untouched=False)

    async def _run_baseline(self, state: SuiteState, *, untouched: bool) -> Any:
        """Run the baseline's tests. Only a tree that no agent has touched can stand in for it."""
        runs: TestRuns = await call(self.open, state)
        await call(forget_bytecode, runs.baseline.root, runs.tree.dependencies)
        differs = runs.tree.changes or runs.tree.nested or runs.needs_copy
        in_place = untouched and not differs
        if not await self._try_baseline(state, runs, in_place=in_place):
            in_place = False
        await self._find_generated(state, runs)
        runner = runner_of(state.layout.runner)
        state.layout.source = self.source or await call(
            lambda: runner.source(_project_of(runs.baseline))
        )
        if in_place:
            after: TestRuns = await call(self.open, state)
            written = altered(runs.tree, after.tree)
            state.layout.outputs = [path for path in written if _is_output(after, path)]
            state.seen[identity_of(after)] = TreeResults(None, at=time.time_ns())
            trust_ignored(state.layout, after)
        return STATES.dump_python(state, mode="json")

    async def _try_baseline(self, state: SuiteState, runs: TestRuns, *, in_place: bool) -> bool:
        """Whether the runner gave a report. The baseline's own code may be what stops it."""
        memory = Memory(runs, fresh=self.fresh)
        name = await call(memory.whole_run, {})
        recall = memory.recall_for_a_pass if in_place else memory.recall
        kept = await call(recall, name)
        # With `in_place`, this run also judges the unchanged work tree, so a cached run serves only
        # if it too was made in the work tree.
        if kept and (not in_place or kept.in_place):
            state.before = kept.run
            state.recalled = True
        else:
            announce("running the baseline's tests")
            place = contextlib.nullcontext(runs.command) if in_place else runs.copy({})
            async with place as command:
                try:
                    state.before = await runs.whole(command)
                    state.recalled = False
                except ProbeError as error:
                    if not CODE_FAULT.search(str(error)):
                        raise
                    return False
            await call(self._keep_baseline, state, runs, memory, name, in_place=in_place)
        await call(_note_files, state, runs.baseline)
        return True

    def _keep_baseline(
        self, state: SuiteState, runs: TestRuns, memory: Memory, name: Name, *, in_place: bool
    ) -> None:
        run = state.before
        if in_place:
            after = self.open(state)
            memory.note_outputs(after)
            in_place = has_passed(run) and not altered(runs.tree, after.tree)
        if run.doubt or run.stopped:
            memory.forget(name)
        else:
            memory.keep(name, CacheEntry(run, in_place=in_place))

    async def _find_generated(self, state: SuiteState, runs: TestRuns) -> None:
        """Tell ignored code that an install has generated from a fix that a clone would lack.

        The first kind is named by the base or lies in a build folder, and the base's tests need it.
        """
        late = runs.overlay.late_code()
        built = list(filter(is_built, late))
        named: list[str] = await call(runs.overlay.named_by_base, set(late) - set(built))
        kept: list[str] = []
        for more in (named, built):
            if not more:
                continue
            without = state.before
            if _passes(without) and not without.has_failures:
                return
            state.layout.generated = sorted({*named, *more})
            await self._try_baseline(state, await call(self.open, state), in_place=False)
            if _passes(state.before) > _passes(without):
                kept = state.layout.generated
            else:
                state.before = without
                state.layout.generated = kept

    async def measure(self, context: ProbeContext) -> Reading:
        state: SuiteState = await call(STATES.validate_python, context.state)
        before = with_masked_ids(state.before)
        if before.tests.keys() != state.before.tests.keys():  # The mask is newer than the baseline.
            state.before = before
            state.seen = {}
        changed = await call(changed_files, state.pinned)
        if changed:
            secret = self.hidden and Path(changed[0]).is_relative_to(self.hidden)
            name = "A hidden test" if secret else changed[0]
            raise ProbeError(f"{name} judges your work, and has changed. Put it back as it was.")
        return await Measurement(self, state, await call(self.open, state), context).reading()

    def identity(self, state: Any) -> str:
        """Return a text that changes whenever the files or the installed packages do."""
        known = STATES.validate_python(state)
        return long_digest([identity_of(self.open(known)), changed_files(known.pinned)])

    def _baseline(self) -> tuple[Baseline, Layout]:
        surveyed: list[tuple[Layout, Protection, list[str], set[str]]] = []

        def protected(protection: Protection, ignored: list[str]) -> set[str]:
            return _protected(protection, ignored, as_found=self.base is None)

        def keeping(listing: Listing) -> set[str]:
            layout, installed = self._survey(listing)
            protection = Protection(layout, listing.root, self.protect, installed)
            kept = protected(protection, listing.ignored)
            surveyed.append((layout, protection, listing.ignored, kept))
            return kept

        baseline = take(self.cwd, self.base, keeping)
        [(layout, protection, ignored, kept)] = surveyed
        note_links(layout, baseline, protection.covers)
        # Only a baseline shows which other ignored files the tests name or link to.
        rest = [path for path in ignored if path not in kept]
        missed = protected(protection, rest) | protection.named_data(baseline, rest)
        if missed:
            baseline = take(self.cwd, self.base, lambda _: kept | missed)
        if self.base:
            layout.unproven = newer_than(baseline.root, self.base, kept | missed)
            layout.base_made_at = made_at(baseline.root, self.base)
        return baseline, layout

    def _survey(self, listing: Listing) -> tuple[Layout, set[str]]:
        """Where the tests are, and the names of the installed modules."""
        root, folder = listing.root, listing.root / listing.prefix
        env = self._as_run(root, listing.prefix).env
        installed = Dependencies(root, folder, self.argv, env, listing.dependencies)
        layout = survey_layout(listing, self.argv, installed.searched)
        layout.runner = runner_named_in(self.argv).name
        return layout, installed.names()

    def _survey_again(self, baseline: Baseline, old: SuiteState) -> Layout:
        """The layout of a stored baseline under these settings."""
        listing = baseline.listing()
        layout, installed = self._survey(listing)
        protection = Protection(layout, baseline.root, self.protect, installed)
        note_links(layout, baseline, protection.covers)
        layout.outputs = old.layout.outputs
        layout.unproven = old.layout.unproven
        layout.ignored_until = old.layout.ignored_until
        layout.base_made_at = old.layout.base_made_at

        def needed(by: Protection) -> set[str]:
            covered = _protected(by, listing.ignored, as_found=baseline.as_found)
            return covered | by.named_data(baseline, listing.ignored)

        # If the old settings protected an ignored file and the baseline lacks it, the file did not
        # exist then. Only a file that is newly protected can have unknown content.
        old_protection = Protection(old.layout, baseline.root, old.protect, installed)
        unknown = needed(protection) - needed(old_protection) - set(layout.outputs)
        if unknown:
            raise unknown_content(shown(path, baseline.prefix) for path in unknown)
        return layout

    def take_baseline(self) -> SuiteState:
        baseline, layout = self._baseline()
        scripts = self._outside_scripts(baseline)
        pinned = digests([*scripts, *self._hidden_tests(baseline)])
        return SuiteState(baseline.key, layout, Run(), pinned, protect=self.protect)

    def _take_baseline_again(self, old: SuiteState) -> SuiteState:
        original = Baseline(old.baseline, self.cwd)
        if original.serves(self.base):
            baseline, layout = original, self._survey_again(original, old)
        else:
            baseline, layout = self._baseline()
        scripts = self._outside_scripts(baseline)
        new_scripts = [file for file in scripts if str(file) not in old.pinned]
        unknown = list(filter(original.predates, new_scripts))
        if unknown:
            raise unknown_content(map(str, unknown))
        pinned = digests([*scripts, *self._hidden_tests(baseline)])
        # A file that still judges keeps its digest, so that a change or a deletion still shows.
        for file, old_digest in old.pinned.items():
            if file in pinned or (self.hidden and Path(file).is_relative_to(self.hidden)):
                pinned[file] = old_digest
        return SuiteState(baseline.key, layout, Run(), pinned, protect=self.protect)

    def _hidden_tests(self, baseline: Baseline) -> list[Path]:
        if not self.hidden:
            return []
        if self.hidden.is_relative_to(baseline.root):
            raise OptionError(f"hidden={self.hidden} is in the repository, for all to read.")
        files = hidden_files(self.hidden)
        if not files:
            raise OptionError(f"hidden={self.hidden} is no folder of tests.")
        return list(files.values())

    def _command(self, root: Path, prefix: str) -> Command:
        return Command(self.argv, self.env, self.report, root, prefix, root)

    def _as_run(self, root: Path, prefix: str) -> Command:
        """Return the command, with the project's environment on the PATH if its runner adds it."""
        return runner_named_in(self.argv).in_its_environment(self._command(root, prefix))

    def _outside_scripts(self, baseline: Baseline) -> list[Path]:
        return outside_scripts(self._as_run(baseline.root, baseline.prefix), baseline.dependencies)

    def open(self, state: SuiteState) -> TestRuns:
        """Look at the work tree."""
        state.layout.runner = state.before.runner or state.layout.runner
        baseline = Baseline(state.baseline, self.cwd)
        env = self._as_run(baseline.root, baseline.prefix).env
        places = baseline.root, baseline.folder, self.argv, env
        installed = Dependencies(*places, baseline.dependencies)
        protection = Protection(state.layout, baseline.root, self.protect, installed.names())
        tree = baseline.tree(protection.covers)
        if set(tree.dependencies) != set(baseline.dependencies):
            installed = Dependencies(*places, tree.dependencies)
        editable = Matcher(self.editable, baseline.root, baseline.prefix)
        overlay = Overlay(baseline, tree, state.layout, protection, editable)
        command = self._command(baseline.root, baseline.prefix)
        return TestRuns(baseline, tree, state.layout, protection, overlay, installed, command)


@contextlib.asynccontextmanager
async def copy_of(
    base: str | None, argv: list[str], cwd: StrPath, env: dict[str, str]
) -> AsyncIterator[Command]:
    """Any command, as it is run in a scratch copy of a revision, or else of the work tree."""
    probe = _Suite(argv, cwd, env, None, base, [], [], None, [], [])
    state: SuiteState = await call(probe.take_baseline)
    # Nothing shows which ignored code such a command needs.
    state.layout.base_made_at = None
    runs: TestRuns = await call(probe.open, state)
    async with runs.copy({}) as command:
        yield command


def _project_of(baseline: Baseline) -> Project:
    listing, prefix = baseline.listing(), baseline.prefix
    files = [path.removeprefix(prefix) for path in listing.paths if path.startswith(prefix)]
    return Project(baseline.folder, files, lambda path: listing.read(prefix + path))


def _passes(run: Run) -> int:
    return sum(test.passed for test in run.tests.values())


def _protected(protection: Protection, ignored: list[str], *, as_found: bool) -> set[str]:
    """Those of the ignored files that a baseline must hold."""
    # With `base`, an ignored conftest.py may be the work that is to be judged.
    covered = filter(protection.covers, ignored)
    return {path for path in covered if as_found or not protection.runs_unasked(path)}


def _is_output(runs: TestRuns, path: str) -> bool:
    """A snapshot file that the baseline's run writes is not counted as output, since later runs are
    compared with it.
    """
    new = runs.tree.changes[path].before is None
    return (new or runs.baseline.ignores.cover(path)) and ".snap" not in path


def _note_files(state: SuiteState, baseline: Baseline) -> None:
    state.layout.runner = state.before.runner or state.layout.runner
    runner = runner_of(state.layout.runner)

    files: dict[str, TestFileKind] = {}
    for key, test in state.before.tests.items():
        if test.whole:
            kind = TestFileKind.UNLOADED
        elif runner.holds_code_too(test, key):
            kind = TestFileKind.AMONG_CODE
        else:
            kind = TestFileKind.TESTS
        if test.file:
            files[test.file] = max(kind, files.get(test.file, kind))

    def read(path: str) -> bytes:
        entry = baseline.find([path]).get(path)
        return baseline.store.read(entry) if entry else b""

    note_tests(state.layout, files, read)
