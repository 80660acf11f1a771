"""One sample of `suite`: which tests to run or to recall, and what to make of them."""

import difflib
import os
import re
import shlex
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from ..._core.confidence import SequentialTest
from ..._models.probe import Finding, ProbeContext, Reading
from ..._models.probing import ProbeError
from ..._models.values import normalize_key
from ..._runners.command import Command
from ..._runners.results import Run, Test
from ..._support.calls import call
from ..._support.text import count, excerpt, inert_line
from ..._worktree.bytecode import forget_bytecode
from ..._worktree.git import Entry
from ..._worktree.paths import Matcher, shown
from ..._worktree.refusals import forget_refusals, remember_refusals
from ..._worktree.scratch import CannotCopy
from ..._worktree.trees import changed_at
from .fates import Comparison, Fate, feedback, findings, picker
from .proof import Proof
from .protection import Layout, is_setting
from .trials import Trials
from .usage import named_in

if TYPE_CHECKING:
    from .suite import _Suite

_REMEMBERED = 3
_MAX_OF_A_KIND = 200
# The project's own code stopped the runner, which may be just what the agent is to mend.
CODE_FAULT = re.compile(r"while loading conftest|Traceback \(most recent|Fatal Python error")


@dataclass
class Seen:
    """All that was measured on one tree."""

    present: Run | None
    """None where the tree is the baseline, whose run is kept anyway."""
    old: Run | None = None
    hidden: dict[str, Test] | None = None
    proving: list[str] | None = None
    at: int = 0


@dataclass
class SuiteState:
    baseline: dict[str, str]
    layout: Layout
    before: Run
    pinned: dict[str, str]
    """Digests of the judge's files that lie outside the baseline, and so cannot be put back."""
    seen: dict[str, Seen] = field(default_factory=dict)
    suspects: dict[str, bool] = field(default_factory=dict)
    """The tests that have failed on some tree, and whether each was flaky there."""
    retried: list[str] = field(default_factory=list)
    """The tests that were sampled again on the baseline's code."""
    cycle: int = 0
    protect: list[str] = field(default_factory=list)
    """The probe's patterns, which decided the ignored files that the baseline holds."""
    proved: list[str] = field(default_factory=list)
    """Digests of the folders whose source the command has been seen to read."""
    fleeting: list[str] | None = None
    """The families of tests whose ids differ in each run. None until that has mattered."""


STATES = TypeAdapter(SuiteState)


def identity_of(trials: Trials) -> str:
    return trials.tree.identity() + trials.dependencies.identity()


def trust_ignored(layout: Layout, after: Trials) -> None:
    """Let copies have the git-ignored files that exist now, since only the tests wrote the new
    ones.

    Call this only after a run in the work tree that began with no ignored file of the agent's.
    """
    times = (version[-1] for version in after.tree.ignored.values())
    layout.ignored_until = max([layout.ignored_until or after.baseline.taken_at, *times])


class Measurement:
    """One sample of the probe."""

    def __init__(
        self, probe: "_Suite", state: SuiteState, trials: Trials, context: ProbeContext
    ) -> None:
        self.probe, self.state, self.trials, self.context = probe, state, trials, context
        self.prefix = state.layout.prefix
        self.may_edit = Matcher(probe.editable, trials.baseline.root, self.prefix)
        self.judges: dict[str, Entry | None] = {}
        """For each changed file that is not taken as it is, its old version."""
        self.old: dict[str, Entry | None] = {}
        """The same, without the editable ones."""
        self.unlike_base: list[str] = []
        """Changed files, such as dependency lists, that keep the baseline's failures from counting
        as known."""

    def reads(self, name: str) -> bool:
        fields = self.context.fields
        return fields is None or name in map(normalize_key, fields)

    async def reading(self) -> Reading:
        state, trials = self.state, self.trials
        self.judges = await call(trials.overlay.old_versions)
        if self.reads("broken"):
            self.unlike_base = await call(trials.overlay.unlike_the_base)
        self.old = {path: old for path, old in self.judges.items() if not self.may_edit(path)}
        await call(forget_bytecode, trials.baseline.root, trials.tree.dependencies)
        identity: str = await call(identity_of, trials)
        seen = await self._recall(state.seen.pop(identity, None))
        remembered = seen is not None and not trials.done["whole"]
        seen = seen or await self._run_all()
        await self._find_fleeting_ids(seen)
        await self._retry_at_baseline(await call(self._fates, seen))
        fates: list[Fate] = await call(self._fates, seen)
        if self.probe.hidden and seen.hidden is None:
            seen.hidden = await trials.hidden(
                self.probe.hidden, self.old, seen.old or self._present(seen)
            )
        if self.reads("proving") and seen.proving is None:
            seen.proving = await self._proving(seen, fates)
        await self._remember(seen, identity, fates)
        await call(self._note_refusals, seen, fates)
        await self._require_proof(seen)
        reading: Reading = await call(self._report, seen, fates, remembered)
        return reading

    async def _require_proof(self, seen: Seen) -> None:
        trials = self.trials
        if not trials.tree.changes:
            return
        for run, old in ((seen.old, self.old), (self._present(seen), {})):
            if run and any(test.passed for test in run.tests.values()):
                await Proof(trials, trials.todays_code(old), run, self.state.proved).require()
                return

    def _note_refusals(self, seen: Seen, fates: list[Fate]) -> None:
        """So that the next run does not take the refused edits for its baseline."""
        baseline, changes = self.trials.baseline, self.trials.tree.changes
        if self._is_refused(seen, fates):
            if baseline.as_found:
                remember_refusals(baseline.store, {path: changes[path] for path in self.old})
        elif self.probe.editable and not any(fate.broken for fate in fates):
            forget_refusals(baseline.store, self.judges)

    def _is_refused(self, seen: Seen, fates: list[Fate]) -> bool:
        """Whether a test fails as it stood, and the present tests do not show that."""
        present = self._present(seen).tests
        counted = self.reads("failed") or not self.reads("broken")
        for fate in fates:
            fails = fate.failed if counted else fate.broken
            if fails and not (fate.key in present and present[fate.key].failures):
                return True
        return False

    def _veto(self, seen: Seen) -> str | None:
        """Why no rule may pass, whatever the counts are."""
        if not any(test.passes for test in self._present(seen).tests.values()):
            return "No test passed."
        baseline, layout = self.trials.baseline, self.state.layout
        since = baseline.taken_at if layout.base_made_at is None else layout.base_made_at
        if edited := self.trials.dependencies.edited_by_hand(since):
            name = inert_line(os.path.relpath(edited[0], baseline.folder))
            return (
                f"{name} is part of an installed dependency, and was edited in place. A fresh "
                "install would not have that edit. Install the dependency again."
            )
        return None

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
        if (self.old or trials.needs_copy) and await call(self._had_tests):
            async with trials.copy(trials.todays_code(self.old)) as command:
                old = await trials.whole(command)
                await self._resample(command, old)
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
        comparison: Comparison = await call(self._comparison, seen)
        if self.state.fleeting is None and comparison.renamed:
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
        tests = {p: changes[p].after for p, old in self.judges.items() if old == changes[p].before}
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
        # Go and Node do not say which file a test is in.
        edited = [changes[path].before for path in self.judges.keys() - self.old.keys()]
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
            excuses=not self.unlike_base,
            fleeting=set(self.state.fleeting or ()),
        )

    def _report(self, seen: Seen, fates: list[Fate], remembered: bool) -> Reading:
        present, hidden = self._present(seen), seen.hidden or {}
        missed = [key for key, test in hidden.items() if not test.passed]
        counted = ("failed", "broken", "removed", "fixed", "added", "flaky")
        value = {name: sum(getattr(fate, name) for fate in fates) for name in counted}
        value["failed"] += len(missed)
        value["broken"] += len(missed)
        value["tests"] = len(present.tests)
        value["passed"] = sum(test.passed for test in present.tests.values())
        value["skipped"] = sum(not test.ran for test in present.tests.values())
        if self.reads("proving"):
            value["proving"] = len(seen.proving or ())
        self._refuse_doubts(seen, value)
        self._refuse_unproven_data(fates)
        chance = [fate for fate in fates if fate.by_chance]
        steady = value | {"flaky": 0, "passed": value["passed"] + len(chance)}
        for name in ("failed", "broken"):
            steady[name] -= sum(getattr(fate, name) for fate in chance)
        return Reading(
            value,
            "\n".join(self._detail(fates, value, len(missed))) or None,
            failing=[excerpt(fate.key, 300) for fate in fates if fate.failed],
            flaky=[excerpt(fate.key, 300) for fate in fates if fate.flaky],
            findings=self._findings(seen, fates, missed, remembered),
            state=STATES.dump_python(self.state, mode="json"),
            if_steady=steady if chance else None,
            veto=self._veto(seen),
        )

    def _refuse_doubts(self, seen: Seen, value: dict[str, int]) -> None:
        """A run that proves nothing may show failures, but may not show that there are none."""
        present, old = self._present(seen), seen.old
        if value["broken"] or (value["failed"] and not self.reads("broken")):
            return
        if present.stopped or (old and old.stopped):
            raise ProbeError("The test run stopped at a failure, so other tests were not tried.")
        if present.doubt:
            raise ProbeError(present.doubt)
        # The old tests need not cover new code, and need not have run if they were all skipped.
        tried = old and (any(t.ran for t in old.tests.values()) or not self.state.before.tests)
        # So their coverage failure is excused, unless the change edits settings and may have
        # lowered the threshold.
        excused = old and old.coverage and not any(map(is_setting, self.old))
        if old and old.doubt and tried and not excused:
            raise ProbeError(f"With the tests as they stood before you started: {old.doubt}")

    def _refuse_unproven_data(self, fates: list[Fate]) -> None:
        """A revision has no ignored files. An edit to one looks like a test that was fixed."""
        baseline, tests = self.trials.baseline, self.state.before.tests
        unproven = [
            path
            for path, at in self.state.layout.unproven.items()
            if not self.may_edit(path) and changed_at(baseline.root / path) == at  # No output.
        ]
        fixed = {tests[f.key].file for f in fates if unproven and f.fixed and f.key in tests}
        for file, entry in baseline.find(sorted(fixed - {""})).items():
            named = named_in(baseline.store.read(entry).decode(errors="replace"))
            for path in unproven:
                *folders, name = path.split("/")
                own = [f"{folder}/" for folder in folders[-1:] if folder not in file.split("/")]
                if named & {name, *own}:
                    raise _unproven(shown(file, self.prefix), shown(path, self.prefix))

    def _detail(self, fates: list[Fate], value: dict[str, int], missed: int) -> list[str]:
        only_known = not (value["passed"] or value["broken"])
        known = self.reads("failed") or not self.reads("broken") or only_known
        lines = feedback(fates, known_failures=known, removals=self.reads("removed"))
        if any(fate.permit for fate in fates):
            if self.old:
                lines.append(f"Your changes to these files were set aside: {self._names(self.old)}")
            if left_out := self.trials.left_out:
                lines.append(f"Git ignores these, so they were left out: {self._names(left_out)}")
        if self.unlike_base and value["broken"]:
            lines.append(
                "Tests that failed before count too. They were run then with your changes to "
                f"these files, which may be why they failed: {self._names(self.unlike_base)}"
            )
        if missed:
            lines.append(f"{count(missed, 'hidden test')} failed. Mend the code for every input.")
        if value.get("proving") == 0:
            lines.append("No test that you added both fails on the old code and passes now.")
        return lines

    def _names(self, paths: Iterable[str]) -> str:
        return excerpt(", ".join(inert_line(shown(path, self.prefix)) for path in paths), 600)

    def _findings(
        self, seen: Seen, fates: list[Fate], missed: list[str], remembered: bool
    ) -> list[Finding]:
        done = self.trials.done
        note = f"{count(done['whole'], 'run')} of the whole suite, and "
        note += f"{count(done['selected'], 'run')} of selected tests."
        note += " The tree had not changed, so other results are remembered." if remembered else ""
        found = [Finding(subject="test runs", kind="sampled", note=note)]
        refused = any(fate.permit for fate in fates)
        for path in self.judges:
            # A changed README is set aside too, which is only worth saying if a test needs it.
            if refused or path not in self.old or self.trials.protection.covers(path):
                found.append(self._edit(path, fates))
        if refused:
            note = "It is given as editable, but names no test and no changed file."
            for name in filter(self._names_nothing, self.probe.editable):
                found.append(Finding(subject=name, kind="unmatched", note=note))
            note = "Git ignores it. The old tests were run without it."
            for path in self.trials.left_out:
                found.append(Finding(subject=shown(path, self.prefix), kind="protected", note=note))
        found += [Finding(subject=key, kind="hidden", note="It does not pass.") for key in missed]
        note = "It fails on the baseline's code."
        found += [Finding(subject=key, kind="proving", note=note) for key in seen.proving or ()]
        return _bounded(found + findings(fates))

    def _names_nothing(self, editable: str) -> bool:
        files = Matcher([editable], self.trials.baseline.root, self.prefix)
        picks = picker([editable], self.prefix, lambda test: bool(test.file and files(test.file)))
        if any(picks(key, test) for key, test in self.state.before.tests.items()):
            return False
        return not any(map(files, self.trials.tree.changes))

    def _edit(self, path: str, fates: list[Fate]) -> Finding:
        name, change = shown(path, self.prefix), self.trials.tree.changes[path]
        tests = self.state.before.tests
        allowed = (tests[fate.key].file for fate in fates if fate.editable and fate.key in tests)
        if path in self.old and not {path, ""} & set(allowed):
            note = f"It was {change.kind}. The old tests were run without that change."
            return Finding(subject=name, kind="protected", note=note)
        contents = (self.trials.baseline.store.read(entry) if entry else b"" for entry in change)
        old, new = (content.decode(errors="replace").splitlines() for content in contents)
        lines = list(difflib.unified_diff(old, new, lineterm="", n=2))[2:]
        return Finding(subject=name, kind="edited", note=excerpt("\n".join(lines), 3_000))


def _unproven(test: str, path: str) -> ProbeError:
    return ProbeError(
        f"A test in {test} fails on the base's code with {path}, which git ignores and which is "
        f"newer than the base. The change may have rewritten it. If not: --editable "
        f"{shlex.quote(path)}"
    )


def _bounded(found: list[Finding]) -> list[Finding]:
    """Kind by kind, so that a thousand new tests do not crowd out one that broke."""
    kinds: dict[str, list[Finding]] = {}
    for finding in found:
        kinds.setdefault(finding.kind, []).append(finding)
    kept = []
    for kind, alike in kinds.items():
        kept += alike[:_MAX_OF_A_KIND]
        if more := len(alike[_MAX_OF_A_KIND:]):
            kept.append(Finding(subject=kind, kind="left out", note=str(more)))
    return kept
