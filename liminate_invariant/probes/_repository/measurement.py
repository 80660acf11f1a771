"""Takes one sample of `suite`, and decides which tests to run and which results to reuse."""

import re
import time
from collections.abc import Collection
from pathlib import Path
from typing import Protocol

from ..._models.probe import ProbeContext, Reading
from ..._models.probing import ProbeError
from ..._runners.results import Run, Test
from ..._support.calls import call
from ..._support.progress import announce
from ..._syntax.records import ChangedFunction, Remark
from ..._worktree.bytecode import forget_bytecode
from ..._worktree.paths import Matcher
from ..._worktree.refusals import forget_refusals, remember_refusals
from .lines import run_measured, unrun_one_liners
from .memory import CacheEntry, Memory, Name, has_passed
from .noticing import Noticing
from .old_tests import OldTests, worse_of
from .outcomes import RunComparison, TestOutcome, picker
from .overlay import SetAside
from .proof import Proof
from .remarks import ChangedCode, about, about_one_liners
from .report import SampleReport
from .runs import TestRuns, altered
from .samples import Sampler
from .state import SuiteState, TreeResults, identity_of, reads, trust_ignored

_REMEMBERED = 3
# The project's own code stopped the runner, which may be just what the agent is to mend.
CODE_FAULT = re.compile(r"while loading conftest|Traceback \(most recent|Fatal Python error")


class MeasuredSuite(Protocol):
    """What a sample needs of its probe."""

    @property
    def editable(self) -> list[str]: ...

    @property
    def quarantine(self) -> list[str]: ...

    @property
    def hidden(self) -> Path | None: ...

    @property
    def fresh(self) -> bool: ...

    def open(self, state: SuiteState) -> TestRuns: ...


class Measurement:
    """One sample of the probe."""

    def __init__(
        self, probe: MeasuredSuite, state: SuiteState, runs: TestRuns, context: ProbeContext
    ) -> None:
        self.probe = probe
        self.state = state
        self.runs = runs
        self.context = context
        self.prefix = state.layout.prefix
        self.may_edit = runs.overlay.editable
        self.aside = SetAside()
        self.code = ChangedCode(runs, self.aside)
        self.sampler = Sampler(runs, state, context)
        # A promised pass rate needs new samples, as does a second sample in one cycle.
        is_fresh = probe.fresh or bool(context.sequential) or state.cycle == context.cycle
        self.memory = Memory(runs, fresh=is_fresh)
        self.kept: CacheEntry | None = None
        """The present run, once it has been made or recalled."""

    def reads(self, name: str) -> bool:
        return reads(self.context, name)

    @property
    def old_tests(self) -> OldTests:
        return OldTests(self.runs, self.state.before, self.aside, self.memory, self.sampler)

    async def reading(self) -> Reading:
        state, runs = self.state, self.runs
        self.aside = await call(runs.overlay.set_aside, with_base=self.reads("broken"))
        self.code = ChangedCode(runs, self.aside)
        await call(forget_bytecode, runs.baseline.root, runs.tree.dependencies)
        identity: str = await call(identity_of, runs)
        results = await self._recall(state.seen.pop(identity, None)) or await self._run_all()
        remembered = not runs.done["whole"]
        await self._find_fleeting_ids(results)
        await self._find_needed_edits(results)
        if self.reads("broken"):
            # Each of these may rerun the baseline, so the outcomes are worked out anew after it.
            await self._confirm_known_failures(await call(self._outcomes, results))
            await self._retry_at_baseline(await call(self._outcomes, results))
        outcomes: list[TestOutcome] = await call(self._outcomes, results)
        if self.probe.hidden and results.hidden is None:
            results.hidden = await self._run_hidden(
                self.probe.hidden, results.old or self._present(results)
            )
        await self._try_the_new_code(results, outcomes)
        await self._remember(results, identity, outcomes)
        remarks: dict[str, list[Remark]] = await call(self._remarks, results, outcomes)
        await call(self._note_refusals, results, outcomes, remarks.get("weakened", []))
        await self._require_proof(results, outcomes)
        idle = self.context.has_goal and await call(self.code.is_only_comments)
        report = SampleReport(
            state, runs, self.context, self.aside, self.probe.editable, remembered
        )
        refused = {outcome.key for outcome in outcomes if outcome.reviewable}
        approved = outcomes
        if refused:
            approved = await call(self._comparison(results, refused).outcomes)
        reading: Reading = await call(
            report.reading, results, outcomes, approved, remarks, idle=idle
        )
        return reading

    def _remarks(
        self, results: TreeResults, outcomes: list[TestOutcome]
    ) -> dict[str, list[Remark]]:
        """Find the remarks for those of `untested`, `weakened` and `fitted` that a rule reads."""
        present = self._present(results)
        remarks = {}
        if self.reads("untested"):
            remarks["untested"] = results.untested or []
        if self.reads("weakened"):
            remarks["weakened"] = self.code.weakened(outcomes, self.state.before, present)
        if self.reads("fitted"):
            remarks["fitted"] = self.code.fitted(outcomes, present)
        return remarks

    async def _try_the_new_code(self, results: TreeResults, outcomes: list[TestOutcome]) -> None:
        """Find `untested` and `proving`, which share the runs with a function emptied."""
        if not (self.reads("untested") or self.reads("proving")) or results.proving is not None:
            return
        present = self._present(results)
        new = [outcome.key for outcome in outcomes if outcome.added]
        added = [key for key in new if present.tests[key].passed]
        mentions = await call(self.code.mentions, added, present)
        noticing = Noticing(self.runs, self.aside, self.memory, present, added, mentions)
        untested = await call(self.code.unreadable, present)
        proving: set[str] = set()
        functions: list[ChangedFunction] = await call(lambda: self.code.functions)
        unrun = {}
        if self.reads("untested"):
            unrun = await self._unrun(functions, present)
        for function in functions:
            remark = unrun.get(function)
            if remark is None and function.emptied is not None and not function.is_stub:
                among_added = not self.reads("untested")
                noticed = await noticing.of_emptying(function, among_added=among_added)
                proving.update(set(noticed) & set(added))
                if not noticed and function in noticing.stops_loading:
                    remark = about(function, "is needed to load the code, and may have no test")
                elif not noticed:
                    remark = about(function, "can be emptied, and no test fails")
            if remark:
                untested.append(remark)
        # An emptied function returns None, so a test that only asserts `is not None` fails on it.
        # That does not show that the function returns the right value.
        proving -= await call(self.code.only_ask_for_presence, proving, present)
        # Without a rule on `proving`, one such test is enough for the verdict's last line.
        if self.reads("proving") or not (proving or any(outcome.fixed for outcome in outcomes)):
            proving.update(await noticing.of_the_change())
        results.untested, results.proving = untested, sorted(proving)

    async def _unrun(
        self, functions: list[ChangedFunction], present: Run
    ) -> dict[ChangedFunction, Remark]:
        """The functions that are stubs, or have changed code that no test runs."""
        remarks = {}
        for function in functions:
            remark = self.code.unrun(function, present)
            if remark:
                remarks[function] = remark
        rest = [function for function in functions if function not in remarks]
        found = await unrun_one_liners(self.runs, self.memory, present, self.state.before, rest)
        for function, lines in found.items():
            remarks[function] = about_one_liners(function, lines)
        return remarks

    async def _find_needed_edits(self, results: TreeResults) -> None:
        if results.needed is not None:
            return
        outcomes = await call(self._outcomes, results)
        refused = [outcome.key for outcome in outcomes if outcome.reviewable]
        if not refused:
            return
        present = self._present(results)
        results.needed = await self.old_tests.needed_by(refused, present)
        if results.needed is None and results.partly_old:
            # These tests fail whenever their files are run alone.
            old_runs = await self.old_tests.run(whole=True)
            results.old = worse_of([one.run for one in old_runs], self.state.before)
            results.partly_old = False
        if results.needed is None:
            results.needed = [*self.aside.old, *self.runs.left_out]

    async def _confirm_known_failures(self, outcomes: list[TestOutcome]) -> None:
        """Rerun the baseline's remembered failures before they excuse a test from `broken`.

        They may have come from a temporary fault in the environment. If any does not fail again,
        the whole baseline is run again.
        """
        state, runs = self.state, self.runs
        known = []
        for outcome in outcomes:
            if outcome.failed and not outcome.broken and outcome.key in state.before.tests:
                known.append(outcome.key)
        if not (state.recalled and known):
            return
        announce("running the baseline's failing tests")
        async with runs.copy({}) as command:
            tests = [state.before.tests[key] for key in known]
            again = await runs.try_some(command, tests, state.before) or Run()
            if not all(again.tests.get(key, Test("")).failures for key in known):
                state.before = await runs.whole(command)
                state.recalled = False

    async def _require_proof(self, results: TreeResults, outcomes: list[TestOutcome]) -> None:
        runs = self.runs
        if not runs.tree.changes:
            return
        judging = results.old
        # Where most old tests fail, those that are left may be just the ones that load no source.
        if 2 * sum(outcome.reviewable for outcome in outcomes) > len(self.state.before.tests):
            judging = None
        for run, old in ((judging, self.aside.old), (self._present(results), {})):
            if run and any(test.passed for test in run.tests.values()):
                await Proof(runs, runs.todays_code(old), run, self.state.proved).require()
                return

    def _note_refusals(
        self, results: TreeResults, outcomes: list[TestOutcome], weakened: list[Remark]
    ) -> None:
        """Record refused edits, so that the next run does not take them for its baseline."""
        baseline, changes = self.runs.baseline, self.runs.tree.changes
        if weakened or self._is_refused(results, outcomes):
            if baseline.as_found:
                remember_refusals(baseline.store, {path: changes[path] for path in self.aside.old})
        elif self.probe.editable and not any(outcome.broken for outcome in outcomes):
            forget_refusals(baseline.store, self.aside.with_editable)

    def _is_refused(self, results: TreeResults, outcomes: list[TestOutcome]) -> bool:
        """Whether a test fails as it stood, and the present tests do not show that."""
        present = self._present(results).tests
        counted = self.reads("failed") or not self.reads("broken")
        for outcome in outcomes:
            fails = outcome.failed if counted else outcome.broken
            if fails and not (outcome.key in present and present[outcome.key].failures):
                return True
        return False

    def _present(self, results: TreeResults) -> Run:
        return results.present or self.state.before

    async def _recall(self, results: TreeResults | None) -> TreeResults | None:
        """Reuse this tree's earlier results, with new samples of the tests that are in doubt.

        Return None if the tests must all be run again.
        """
        if results is None:
            return None
        present = self._present(results)
        if self.state.cycle == self.context.cycle:
            # The run asks for a further sample, and a remembered one would not be that.
            again = await self._run_all()
            _add_samples(self._present(again), present)
            if again.old and results.old:
                _add_samples(again.old, results.old)
            return again
        was = {key: (test.passes, test.failures) for key, test in present.tests.items()}
        async with self.runs.present() as command:
            await self.sampler.add_to(present, command)
        flipped = any(test.flaky and not all(was[key]) for key, test in present.tests.items())
        may_pass = self.reads("broken") or not any(failures for _, failures in was.values())
        if (flipped or may_pass) and await call(self.runs.dependencies.edited_since, results.at):
            for key, test in present.tests.items():
                test.passes, test.failures = was[key]
            return None
        return results

    async def _run_all(self) -> TreeResults:
        # The old tests go first, before anything that the agent added to them has run.
        old_runs = await self.old_tests.run(whole=False)
        try:
            present = await self._run_present()
        except ProbeError as error:
            if not any(one.run.has_failures for one in old_runs):
                raise
            if any(one.replaces is not None for one in old_runs):
                old_runs = await self.old_tests.run(whole=True)
            # The agent must mend both runs, and the old tests' failures tell it more than the
            # error.
            stand_in = Test("(the present tests)", failures=1, why=str(error))
            present = Run({stand_in.name: stand_in}, old_runs[0].run.runner)
        old = worse_of([one.completed(present) for one in old_runs], self.state.before)
        return TreeResults(
            present, old, partly_old=any(one.replaces is not None for one in old_runs)
        )

    async def _run_present(self) -> Run:
        runs = self.runs
        functions = []
        if self.reads("untested"):
            functions = await call(lambda: self.code.functions)
        lines = []
        for function in functions:
            lines += [f"{function.path}:{line}" for line in sorted(function.must_run)]
        name: Name = await call(self._present_name)
        kept: CacheEntry | None = await call(self.memory.recall_for_a_pass, name)
        async with runs.present() as command:
            if not (kept and kept.in_place and set(lines) <= set(kept.names)):
                run = await run_measured(runs, command, self.state.before, functions)
                kept = CacheEntry(run, lines, in_place=True)
            await self.sampler.add_to(kept.run, command)
        self.kept = kept
        return kept.run

    def _present_name(self) -> Name:
        """The cache key for the present run.

        It has the same form as a baseline's key, since this tree may be the next change's baseline.
        """
        return self.memory.whole_run(self.runs.todays_code({}))

    async def _run_hidden(self, folder: Path, judge: Run) -> dict[str, Test]:
        name = ["hidden", await call(self._present_name), self.state.pinned, self.aside.old]
        kept: CacheEntry | None = await call(self.memory.recall_for_a_pass, name)
        if kept:
            return kept.run.tests
        announce("running the hidden tests")
        hidden = await self.runs.hidden(folder, self.aside.old, judge)
        if self.aside.tests != self.aside.old:
            on_all = await self.runs.hidden(folder, self.aside.tests, judge)
            hidden |= {key: test for key, test in on_all.items() if not test.passed}
        if all(test.passed for test in hidden.values()):
            await call(self.memory.keep, name, CacheEntry(Run(hidden)))
        else:
            await call(self.memory.forget, name)
        return hidden

    async def _find_fleeting_ids(self, results: TreeResults) -> None:
        """When an old test's id is gone, run the baseline again to see whether that id differs in
        every run.

        If it does not, the change has removed or replaced the test.
        """
        if self.state.fleeting is not None:
            return
        comparison: RunComparison = await call(self._comparison, results)
        if comparison.renamed:
            async with self.runs.copy({}) as command:
                again = await self.runs.whole(command)
            gone = self.state.before.tests.keys() - again.tests.keys()
            new = again.tests.keys() - self.state.before.tests.keys()
            self.state.fleeting = sorted(comparison.families(gone) & comparison.families(new))

    async def _retry_at_baseline(self, outcomes: list[TestOutcome]) -> None:
        """Sample flaky tests again on the baseline, where they may have passed only by chance."""
        state, before = self.state, self.state.before
        flaky = [outcome.key for outcome in outcomes if outcome.broken and outcome.by_chance]
        keys = [key for key in flaky if key in before.tests and key not in state.retried]
        if keys:
            async with self.runs.copy({}) as command:
                await self.runs.resample(command, before, dict.fromkeys(keys, self.context.confirm))
            state.retried += keys

    async def _remember(
        self, results: TreeResults, identity: str, outcomes: list[TestOutcome]
    ) -> None:
        """Store the results under the identity that the tree has after the tests ran.

        The next sample finds that same tree if the agent changes nothing.
        """
        state, runs = self.state, self.runs
        if runs.done:
            after: TestRuns = await call(self.probe.open, state)
            runs.refuse_another_tree(after.tree)
            identity = await call(identity_of, after)
            await call(self._keep_present, results, after)
            if not runs.left_out:
                trust_ignored(state.layout, after)
            if runs.done["whole"]:
                results.at = time.time_ns()
        elif self.kept:
            results.at = self.kept.at
        state.seen = dict([*state.seen.items(), (identity, results)][-_REMEMBERED:])
        for outcome in outcomes:
            if outcome.why or outcome.flaky:
                state.suspects[outcome.key] = outcome.flaky or state.suspects.get(
                    outcome.key, False
                )
        state.cycle = self.context.cycle

    def _keep_present(self, results: TreeResults, after: TestRuns) -> None:
        self.memory.note_outputs(after)
        if not has_passed(self._present(results)):
            self.memory.forget(self._present_name())
        elif self.kept and not altered(self.runs.tree, after.tree):
            self.memory.keep(self._present_name(), self.kept)

    def _outcomes(self, results: TreeResults) -> list[TestOutcome]:
        return self._comparison(results).outcomes()

    def _comparison(self, results: TreeResults, approved: Collection[str] = ()) -> RunComparison:
        """Compare the three runs. The `approved` tests are treated as editable."""
        runs, probe = self.runs, self.probe
        present = self._present(results)
        changes = runs.tree.changes
        # Some reports do not say which file a test is in.
        edited = self.aside.with_editable.keys() - self.aside.old.keys()
        text = b"\n".join(runs.edit_of(path).old for path in edited).decode(errors="replace")

        def in_editable_file(test: Test) -> bool:
            if test.file:
                return bool(self.may_edit(test.file))
            name = re.escape(test.name)
            return bool(re.search(rf"""['"`]{name}['"`]|func {name.partition("/")[0]}\(""", text))

        excused = Matcher(probe.quarantine, runs.baseline.root, self.prefix)

        def in_quarantined_file(test: Test) -> bool:
            return bool(test.file and excused(test.file))

        editable = picker(probe.editable, self.prefix, in_editable_file)
        return RunComparison(
            self.state.before,
            results.old or present,
            present,
            editable,
            picker(probe.quarantine, self.prefix, in_quarantined_file),
            changes,
            self.prefix,
            runs.baseline.as_found,
            excuses=not self.aside.unlike_base,
            tests_changed=bool(self.aside.tests),
            fleeting=set(self.state.fleeting or ()),
            approved=approved,
        )


def _add_samples(run: Run, earlier: Run) -> None:
    for key in run.tests.keys() & earlier.tests.keys():
        run.tests[key].absorb(earlier.tests[key])
