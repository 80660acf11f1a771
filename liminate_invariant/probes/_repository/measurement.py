"""One sample of `suite`: which tests to run, and which to recall."""

import re
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..._core.confidence import SequentialTest
from ..._models.probe import ProbeContext, Reading
from ..._models.probing import ProbeError
from ..._runners.command import Command
from ..._runners.results import Run, Test
from ..._support.calls import call
from ..._worktree.bytecode import forget_bytecode
from ..._worktree.paths import Matcher
from ..._worktree.refusals import forget_refusals, remember_refusals
from ..._worktree.scratch import CannotCopy
from .fates import Comparison, Fate, picker
from .overlay import SetAside
from .proof import Proof
from .report import Report
from .state import Seen, SuiteState, identity_of, reads, trust_ignored
from .trials import Trials, Versions

if TYPE_CHECKING:
    from .suite import _Suite

_REMEMBERED = 3
# The project's own code stopped the runner, which may be just what the agent is to mend.
CODE_FAULT = re.compile(r"while loading conftest|Traceback \(most recent|Fatal Python error")


def _worse_of(first: Run, second: Run, before: Run) -> Run:
    """Two runs of the same tests as one, in which a test passes only if it did in both."""
    tests = {}
    for key, test in first.tests.items():
        if not test.passed:
            tests[key] = test
        elif key in second.tests:
            tests[key] = second.tests[key]
    for key, test in second.tests.items():
        if test.failures or key not in before.tests:
            tests.setdefault(key, test)
    stopped, doubt = first.stopped or second.stopped, first.doubt or second.doubt
    return replace(first, tests=tests, stopped=stopped, doubt=doubt)


class Measurement:
    """One sample of the probe."""

    def __init__(
        self, probe: "_Suite", state: SuiteState, trials: Trials, context: ProbeContext
    ) -> None:
        self.probe, self.state, self.trials, self.context = probe, state, trials, context
        self.prefix = state.layout.prefix
        self.may_edit = trials.overlay.editable
        self.aside = SetAside()

    def reads(self, name: str) -> bool:
        return reads(self.context, name)

    async def reading(self) -> Reading:
        state, trials = self.state, self.trials
        self.aside = await call(trials.overlay.set_aside, with_base=self.reads("broken"))
        await call(forget_bytecode, trials.baseline.root, trials.tree.dependencies)
        identity: str = await call(identity_of, trials)
        seen = await self._recall(state.seen.pop(identity, None))
        remembered = seen is not None and not trials.done["whole"]
        seen = seen or await self._run_all()
        await self._find_fleeting_ids(seen)
        await self._retry_at_baseline(await call(self._fates, seen))
        fates: list[Fate] = await call(self._fates, seen)
        if self.probe.hidden and seen.hidden is None:
            seen.hidden = await self._run_hidden(self.probe.hidden, seen.old or self._present(seen))
        if self.reads("proving") and seen.proving is None:
            seen.proving = await self._proving(seen, fates)
        await self._remember(seen, identity, fates)
        await call(self._note_refusals, seen, fates)
        await self._require_proof(seen)
        report = Report(state, trials, self.context, self.aside, self.probe.editable)
        reading: Reading = await call(report.reading, seen, fates, remembered=remembered)
        return reading

    async def _require_proof(self, seen: Seen) -> None:
        trials = self.trials
        if not trials.tree.changes:
            return
        for run, old in ((seen.old, self.aside.old), (self._present(seen), {})):
            if run and any(test.passed for test in run.tests.values()):
                await Proof(trials, trials.todays_code(old), run, self.state.proved).require()
                return

    def _note_refusals(self, seen: Seen, fates: list[Fate]) -> None:
        """So that the next run does not take the refused edits for its baseline."""
        baseline, changes = self.trials.baseline, self.trials.tree.changes
        if self._is_refused(seen, fates):
            if baseline.as_found:
                remember_refusals(baseline.store, {path: changes[path] for path in self.aside.old})
        elif self.probe.editable and not any(fate.broken for fate in fates):
            forget_refusals(baseline.store, self.aside.with_editable)

    def _is_refused(self, seen: Seen, fates: list[Fate]) -> bool:
        """Whether a test fails as it stood, and the present tests do not show that."""
        present = self._present(seen).tests
        counted = self.reads("failed") or not self.reads("broken")
        for fate in fates:
            fails = fate.failed if counted else fate.broken
            if fails and not (fate.key in present and present[fate.key].failures):
                return True
        return False

    def _present(self, seen: Seen) -> Run:
        return seen.present or self.state.before

    async def _recall(self, seen: Seen | None) -> Seen | None:
        """What is known of this very tree, with new samples of the tests that are in doubt."""
        if seen is None:
            return None
        present, trials = self._present(seen), self.trials
        if self.state.cycle == self.context.cycle:
            # The run asks for a further sample, and a remembered one would not be that.
            again = await self._run_all()
            for new, known in ((self._present(again), present), (again.old, seen.old)):
                if new and known:
                    for key in new.tests.keys() & known.tests.keys():
                        new.tests[key].absorb(known.tests[key])
            return again
        was = {key: (test.passes, test.failures) for key, test in present.tests.items()}
        async with trials.present() as command:
            await self._resample(command, present)
        flipped = any(test.flaky and not all(was[key]) for key, test in present.tests.items())
        may_pass = self.reads("broken") or not any(failures for _, failures in was.values())
        if (flipped or may_pass) and await call(trials.dependencies.edited_since, seen.at):
            for key, test in present.tests.items():
                test.passes, test.failures = was[key]
            return None
        return seen

    async def _run_all(self) -> Seen:
        trials, old = self.trials, None
        # The old tests go first, before anything that the agent added to them has run.
        if (self.aside.old or trials.needs_copy) and await call(self._had_tests):
            old = await self._run_old(self.aside.old)
            # The source alone may pass, though a changed data file has broken what the tests check.
            if self.aside.tests and self.aside.tests != self.aside.old:
                old = _worse_of(old, await self._run_old(self.aside.tests), self.state.before)
        try:
            async with trials.present() as command:
                present = await trials.whole(command)
                await self._resample(command, present)
        except ProbeError as error:
            if old is None or not any(test.failures for test in old.tests.values()):
                raise
            # Both are the agent's to mend, and the old tests say more.
            stand_in = Test("(the present tests)", failures=1, why=str(error))
            return Seen(Run({stand_in.name: stand_in}, old.runner), old)
        return Seen(present, old)

    async def _run_old(self, old: Versions) -> Run:
        async with self.trials.copy(self.trials.todays_code(old)) as command:
            run = await self.trials.whole(command)
            await self._resample(command, run)
        return run

    async def _run_hidden(self, folder: Path, judge: Run) -> dict[str, Test]:
        hidden = await self.trials.hidden(folder, self.aside.old, judge)
        if self.aside.tests != self.aside.old:
            on_all = await self.trials.hidden(folder, self.aside.tests, judge)
            hidden |= {key: test for key, test in on_all.items() if not test.passed}
        return hidden

    def _had_tests(self) -> bool:
        """A baseline whose runner found no test has nothing to judge with."""
        before = self.state.before
        return bool(before.tests) or not before.doubt

    async def _resample(self, command: Command, run: Run) -> None:
        """Take more samples of each test that failed, has flipped or is new."""
        owed, suspects, promised = {}, self.state.suspects, self.context.sequential
        least = SequentialTest(*promised).least if promised else 1
        for key, test in run.tests.items():
            before = self.state.before.tests.get(key)
            if test.failures:
                owed[key] = self.context.samples - 1
            elif test.passes and (key in suspects or before is None or not before.passed):
                flaked = suspects.get(key) or (before and before.flaky)
                usual = self.context.confirm if flaked else self.context.samples
                owed[key] = max(usual, least) - test.passes
        owed = {key: more for key, more in owed.items() if more > 0 and not run.tests[key].whole}
        await self.trials.resample(command, run, owed, insist=bool(promised))

    async def _find_fleeting_ids(self, seen: Seen) -> None:
        """When an old test's id is gone, run the baseline again to see whether that id differs in
        every run.

        If it does not, the change has removed or replaced the test.
        """
        if self.state.fleeting is not None:
            return
        comparison: Comparison = await call(self._comparison, seen)
        if comparison.renamed:
            async with self.trials.copy({}) as command:
                again = await self.trials.whole(command)
            gone = self.state.before.tests.keys() - again.tests.keys()
            new = again.tests.keys() - self.state.before.tests.keys()
            self.state.fleeting = sorted(comparison.families(gone) & comparison.families(new))

    async def _retry_at_baseline(self, fates: list[Fate]) -> None:
        """One pass at the baseline does not show that a test was not flaky then."""
        state, before = self.state, self.state.before
        keys = [f.key for f in fates if f.broken and f.by_chance and f.key in before.tests]
        keys = [key for key in keys if key not in state.retried]
        if keys and self.reads("broken"):
            async with self.trials.copy({}) as command:
                await self.trials.resample(
                    command, before, dict.fromkeys(keys, self.context.confirm)
                )
            state.retried += keys

    async def _proving(self, seen: Seen, fates: list[Fate]) -> list[str]:
        trials, present = self.trials, self._present(seen)
        added = [fate.key for fate in fates if fate.added and present.tests[fate.key].passed]
        changes = trials.tree.changes
        tests = {
            p: changes[p].after
            for p, old in self.aside.with_editable.items()
            if old == changes[p].before
        }
        if not added or tests.keys() >= changes.keys() - set(self.state.layout.outputs):
            return []
        async with trials.copy(tests) as command:
            try:
                run = await trials.some(command, [present.tests[key] for key in added], present)
                run = run or await trials.whole(command)
            except ProbeError as error:
                if isinstance(error, CannotCopy) or not CODE_FAULT.search(str(error)):
                    raise
                return added
        unloaded = {test.file for test in run.tests.values() if test.whole and test.failures}

        def fails(key: str) -> bool:
            if key in run.tests:
                return bool(run.tests[key].failures)
            return bool(unloaded) and present.tests[key].file in {"", *unloaded}

        return list(filter(fails, added))

    async def _remember(self, seen: Seen, identity: str, fates: list[Fate]) -> None:
        """By the tree as the tests leave it, which is how an idle agent will leave it too."""
        state, trials = self.state, self.trials
        if trials.done:
            after: Trials = await call(self.probe.open, state)
            trials.refuse_another_tree(after.tree)
            identity = await call(identity_of, after)
            if not trials.left_out:
                trust_ignored(state.layout, after)
            seen.at = time.time_ns() if trials.done["whole"] else seen.at
        state.seen = dict([*state.seen.items(), (identity, seen)][-_REMEMBERED:])
        for fate in fates:
            if fate.why or fate.flaky:
                state.suspects[fate.key] = fate.flaky or state.suspects.get(fate.key, False)
        state.cycle = self.context.cycle

    def _fates(self, seen: Seen) -> list[Fate]:
        return self._comparison(seen).fates()

    def _comparison(self, seen: Seen) -> Comparison:
        trials, probe, present = self.trials, self.probe, self._present(seen)
        changes = trials.tree.changes
        # Some reports do not say which file a test is in.
        edited = [
            changes[path].before for path in self.aside.with_editable.keys() - self.aside.old.keys()
        ]
        text = b"\n".join(map(trials.baseline.store.read, filter(None, edited))).decode(
            errors="replace"
        )

        def in_editable_file(test: Test) -> bool:
            if test.file:
                return bool(self.may_edit(test.file))
            name = re.escape(test.name)
            return bool(re.search(rf"""['"`]{name}['"`]|func {name.partition("/")[0]}\(""", text))

        excused = Matcher(probe.quarantine, trials.baseline.root, self.prefix)
        return Comparison(
            self.state.before,
            seen.old or present,
            present,
            picker(probe.editable, self.prefix, in_editable_file),
            picker(
                probe.quarantine, self.prefix, lambda test: bool(test.file and excused(test.file))
            ),
            changes,
            self.prefix,
            trials.baseline.as_found,
            excuses=not self.aside.unlike_base,
            tests_changed=bool(self.aside.tests),
            fleeting=set(self.state.fleeting or ()),
        )
