"""One sample of `suite`: which tests to run, and which to recall."""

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
from .fates import Comparison, Fate, picker
from .lines import run_measured, unrun_one_liners
from .memory import Kept, Memory, Name, has_passed
from .noticing import Noticing
from .old_tests import OldTests, worse_of
from .overlay import SetAside
from .proof import Proof
from .remarks import ChangedCode, about, about_one_liners
from .report import Report
from .samples import Sampler
from .state import Seen, SuiteState, identity_of, reads, trust_ignored
from .trials import Trials, altered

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

    def open(self, state: SuiteState) -> Trials: ...


class Measurement:
    """One sample of the probe."""

    def __init__(
        self, probe: MeasuredSuite, state: SuiteState, trials: Trials, context: ProbeContext
    ) -> None:
        self.probe, self.state, self.trials, self.context = probe, state, trials, context
        self.prefix = state.layout.prefix
        self.may_edit = trials.overlay.editable
        self.aside = SetAside()
        self.code = ChangedCode(trials, self.aside)
        self.sampler = Sampler(trials, state, context)
        # A promised pass rate needs new samples, as does a second sample in one cycle.
        is_fresh = probe.fresh or bool(context.sequential) or state.cycle == context.cycle
        self.memory = Memory(trials, fresh=is_fresh)
        self.kept: Kept | None = None
        """The present run, once it has been made or recalled."""

    def reads(self, name: str) -> bool:
        return reads(self.context, name)

    @property
    def old_tests(self) -> OldTests:
        return OldTests(self.trials, self.state.before, self.aside, self.memory, self.sampler)

    async def reading(self) -> Reading:
        state, trials = self.state, self.trials
        self.aside = await call(trials.overlay.set_aside, with_base=self.reads("broken"))
        self.code = ChangedCode(trials, self.aside)
        await call(forget_bytecode, trials.baseline.root, trials.tree.dependencies)
        identity: str = await call(identity_of, trials)
        seen = await self._recall(state.seen.pop(identity, None)) or await self._run_all()
        remembered = not trials.done["whole"]
        await self._find_fleeting_ids(seen)
        await self._find_needed_edits(seen)
        if self.reads("broken"):
            # Each of these may rerun the baseline, so the fates are worked out anew after it.
            await self._confirm_known_failures(await call(self._fates, seen))
            await self._retry_at_baseline(await call(self._fates, seen))
        fates: list[Fate] = await call(self._fates, seen)
        if self.probe.hidden and seen.hidden is None:
            seen.hidden = await self._run_hidden(self.probe.hidden, seen.old or self._present(seen))
        await self._try_the_new_code(seen, fates)
        await self._remember(seen, identity, fates)
        remarks: dict[str, list[Remark]] = await call(self._remarks, seen, fates)
        await call(self._note_refusals, seen, fates, remarks.get("weakened", []))
        await self._require_proof(seen, fates)
        idle = self.context.has_goal and await call(self.code.is_only_comments)
        report = Report(state, trials, self.context, self.aside, self.probe.editable, remembered)
        refused = {fate.key for fate in fates if fate.reviewable}
        approved = await call(self._comparison(seen, refused).fates) if refused else fates
        reading: Reading = await call(report.reading, seen, fates, approved, remarks, idle=idle)
        return reading

    def _remarks(self, seen: Seen, fates: list[Fate]) -> dict[str, list[Remark]]:
        """Find the remarks for those of `untested`, `weakened` and `fitted` that a rule reads."""
        present, remarks = self._present(seen), {}
        if self.reads("untested"):
            remarks["untested"] = seen.untested or []
        if self.reads("weakened"):
            remarks["weakened"] = self.code.weakened(fates, self.state.before, present)
        if self.reads("fitted"):
            remarks["fitted"] = self.code.fitted(fates, present)
        return remarks

    async def _try_the_new_code(self, seen: Seen, fates: list[Fate]) -> None:
        """Find `untested` and `proving`, which share the runs with a function emptied."""
        if not (self.reads("untested") or self.reads("proving")) or seen.proving is not None:
            return
        present = self._present(seen)
        added = [fate.key for fate in fates if fate.added and present.tests[fate.key].passed]
        mentions = await call(self.code.mentions, added, present)
        noticing = Noticing(self.trials, self.aside, self.memory, present, added, mentions)
        untested, proving = await call(self.code.unreadable, present), set()
        functions: list[ChangedFunction] = await call(lambda: self.code.functions)
        unrun = await self._unrun(functions, present) if self.reads("untested") else {}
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
        if self.reads("proving") or not (proving or any(fate.fixed for fate in fates)):
            proving.update(await noticing.of_the_change())
        seen.untested, seen.proving = untested, sorted(proving)

    async def _unrun(
        self, functions: list[ChangedFunction], present: Run
    ) -> dict[ChangedFunction, Remark]:
        """The functions that are stubs, or have changed code that no test runs."""
        remarks = {}
        for function in functions:
            if remark := self.code.unrun(function, present):
                remarks[function] = remark
        rest = [function for function in functions if function not in remarks]
        found = await unrun_one_liners(self.trials, self.memory, present, self.state.before, rest)
        for function, lines in found.items():
            remarks[function] = about_one_liners(function, lines)
        return remarks

    async def _find_needed_edits(self, seen: Seen) -> None:
        if seen.needed is not None:
            return
        refused = [fate.key for fate in await call(self._fates, seen) if fate.reviewable]
        if not refused:
            return
        present = self._present(seen)
        seen.needed = await self.old_tests.needed_by(refused, present)
        if seen.needed is None and seen.partly_old:
            # These tests fail whenever their files are run alone.
            runs = await self.old_tests.run(whole=True)
            seen.old = worse_of([one.run for one in runs], self.state.before)
            seen.partly_old = False
        if seen.needed is None:
            seen.needed = [*self.aside.old, *self.trials.left_out]

    async def _confirm_known_failures(self, fates: list[Fate]) -> None:
        """Rerun the baseline's remembered failures before they excuse a test from `broken`.

        They may have come from a temporary fault in the environment. If any does not fail again,
        the whole baseline is run again.
        """
        state, trials = self.state, self.trials
        known = [f.key for f in fates if f.failed and not f.broken and f.key in state.before.tests]
        if not (state.recalled and known):
            return
        announce("running the baseline's failing tests")
        async with trials.copy({}) as command:
            tests = [state.before.tests[key] for key in known]
            again = await trials.try_some(command, tests, state.before) or Run()
            if not all(again.tests.get(key, Test("")).failures for key in known):
                state.before, state.recalled = await trials.whole(command), False

    async def _require_proof(self, seen: Seen, fates: list[Fate]) -> None:
        trials = self.trials
        if not trials.tree.changes:
            return
        judging = seen.old
        # Where most old tests fail, those that are left may be just the ones that load no source.
        if 2 * sum(fate.reviewable for fate in fates) > len(self.state.before.tests):
            judging = None
        for run, old in ((judging, self.aside.old), (self._present(seen), {})):
            if run and any(test.passed for test in run.tests.values()):
                await Proof(trials, trials.todays_code(old), run, self.state.proved).require()
                return

    def _note_refusals(self, seen: Seen, fates: list[Fate], weakened: list[Remark]) -> None:
        """So that the next run does not take the refused edits for its baseline."""
        baseline, changes = self.trials.baseline, self.trials.tree.changes
        if weakened or self._is_refused(seen, fates):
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
            await self.sampler.add_to(present, command)
        flipped = any(test.flaky and not all(was[key]) for key, test in present.tests.items())
        may_pass = self.reads("broken") or not any(failures for _, failures in was.values())
        if (flipped or may_pass) and await call(trials.dependencies.edited_since, seen.at):
            for key, test in present.tests.items():
                test.passes, test.failures = was[key]
            return None
        return seen

    async def _run_all(self) -> Seen:
        # The old tests go first, before anything that the agent added to them has run.
        runs = await self.old_tests.run(whole=False)
        try:
            present = await self._run_present()
        except ProbeError as error:
            if not any(test.failures for one in runs for test in one.run.tests.values()):
                raise
            if any(one.replaces is not None for one in runs):
                runs = await self.old_tests.run(whole=True)
            # Both are the agent's to mend, and the old tests say more.
            stand_in = Test("(the present tests)", failures=1, why=str(error))
            present = Run({stand_in.name: stand_in}, runs[0].run.runner)
        old = worse_of([one.completed(present) for one in runs], self.state.before)
        return Seen(present, old, partly_old=any(one.replaces is not None for one in runs))

    async def _run_present(self) -> Run:
        trials = self.trials
        functions = await call(lambda: self.code.functions) if self.reads("untested") else []
        lines = [f"{one.path}:{line}" for one in functions for line in sorted(one.must_run)]
        name: Name = await call(self._present_name)
        kept: Kept | None = await call(self.memory.recall_for_a_pass, name)
        async with trials.present() as command:
            if not (kept and kept.in_place and set(lines) <= set(kept.names)):
                run = await run_measured(trials, command, self.state.before, functions)
                kept = Kept(run, lines, in_place=True)
            await self.sampler.add_to(kept.run, command)
        self.kept = kept
        return kept.run

    def _present_name(self) -> Name:
        """The cache key for the present run.

        It has the same form as a baseline's key, since this tree may be the next change's baseline.
        """
        return self.memory.whole_run(self.trials.todays_code({}))

    async def _run_hidden(self, folder: Path, judge: Run) -> dict[str, Test]:
        name = ["hidden", await call(self._present_name), self.state.pinned, self.aside.old]
        kept: Kept | None = await call(self.memory.recall_for_a_pass, name)
        if kept:
            return kept.run.tests
        announce("running the hidden tests")
        hidden = await self.trials.hidden(folder, self.aside.old, judge)
        if self.aside.tests != self.aside.old:
            on_all = await self.trials.hidden(folder, self.aside.tests, judge)
            hidden |= {key: test for key, test in on_all.items() if not test.passed}
        if all(test.passed for test in hidden.values()):
            await call(self.memory.keep, name, Kept(Run(hidden)))
        else:
            await call(self.memory.forget, name)
        return hidden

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
        if keys:
            async with self.trials.copy({}) as command:
                await self.trials.resample(
                    command, before, dict.fromkeys(keys, self.context.confirm)
                )
            state.retried += keys

    async def _remember(self, seen: Seen, identity: str, fates: list[Fate]) -> None:
        """By the tree as the tests leave it, which is how an idle agent will leave it too."""
        state, trials = self.state, self.trials
        if trials.done:
            after: Trials = await call(self.probe.open, state)
            trials.refuse_another_tree(after.tree)
            identity = await call(identity_of, after)
            await call(self._keep_present, seen, after)
            if not trials.left_out:
                trust_ignored(state.layout, after)
            seen.at = time.time_ns() if trials.done["whole"] else seen.at
        elif self.kept:
            seen.at = self.kept.at
        state.seen = dict([*state.seen.items(), (identity, seen)][-_REMEMBERED:])
        for fate in fates:
            if fate.why or fate.flaky:
                state.suspects[fate.key] = fate.flaky or state.suspects.get(fate.key, False)
        state.cycle = self.context.cycle

    def _keep_present(self, seen: Seen, after: Trials) -> None:
        self.memory.note_outputs(after)
        if not has_passed(self._present(seen)):
            self.memory.forget(self._present_name())
        elif self.kept and not altered(self.trials.tree, after.tree):
            self.memory.keep(self._present_name(), self.kept)

    def _fates(self, seen: Seen) -> list[Fate]:
        return self._comparison(seen).fates()

    def _comparison(self, seen: Seen, approved: Collection[str] = ()) -> Comparison:
        """The present versions of the `approved` tests judge, as those of editable ones do."""
        trials, probe, present = self.trials, self.probe, self._present(seen)
        changes = trials.tree.changes
        # Some reports do not say which file a test is in.
        edited = self.aside.with_editable.keys() - self.aside.old.keys()
        text = b"\n".join(trials.edit_of(path).old for path in edited).decode(errors="replace")

        def in_editable_file(test: Test) -> bool:
            if test.file:
                return bool(self.may_edit(test.file))
            name = re.escape(test.name)
            return bool(re.search(rf"""['"`]{name}['"`]|func {name.partition("/")[0]}\(""", text))

        excused = Matcher(probe.quarantine, trials.baseline.root, self.prefix)
        editable = picker(probe.editable, self.prefix, in_editable_file)
        return Comparison(
            self.state.before,
            seen.old or present,
            present,
            editable,
            picker(
                probe.quarantine, self.prefix, lambda test: bool(test.file and excused(test.file))
            ),
            changes,
            self.prefix,
            trials.baseline.as_found,
            excuses=not self.aside.unlike_base,
            tests_changed=bool(self.aside.tests),
            fleeting=set(self.state.fleeting or ()),
            approved=approved,
        )
