"""Turns what became of the tests into the counts, feedback and findings of one sample."""

import os
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..._models.probe import Finding, ProbeContext, Reading
from ..._models.probing import ProbeError
from ..._runners.results import STOPPED, Run
from ..._support.diffs import as_text, hunks
from ..._support.text import count, excerpt, inert_line
from ..._syntax.records import Remark
from ..._worktree.paths import Matcher, shown
from ..._worktree.space import changed_at
from .edits import Edits
from .feedback import feedback, findings
from .outcomes import TestOutcome, picker
from .overlay import SetAside
from .protection import is_setting
from .runs import TestRuns
from .state import STATES, SuiteState, TreeResults, reads
from .usage import named_in

_MAX_OF_A_KIND = 200
_MAX_REMARKS = 30
_IDLE = "Only comments have changed, so the code does just what it did before."
_FOR_A_PERSON = "Mend what you can. If the task needs such an edit, keep it: a person will decide."

Remarks = dict[str, list[Remark]]
"""Remarks, keyed by the field of the probe's record that counts them."""


@dataclass(frozen=True)
class SampleReport:
    """Builds the `Reading` of one sample of the `suite` probe.

    The *old* tests are the baseline's, run on today's code. The *present* tests are today's.
    """

    state: SuiteState
    runs: TestRuns
    context: ProbeContext
    aside: SetAside
    """The changed files that were kept out of the old tests' run."""
    editable: list[str]
    remembered: bool
    """Whether an earlier run of the whole suite was reused for this sample."""

    @property
    def prefix(self) -> str:
        return self.state.layout.prefix

    def reading(
        self,
        results: TreeResults,
        outcomes: list[TestOutcome],
        approved: list[TestOutcome],
        remarks: Remarks,
        *,
        idle: bool,
    ) -> Reading:
        """Build the probe's reading, with any edits that a person must decide on.

        `approved` is what `outcomes` would be if the edits to old tests were accepted. `idle` says
        that the agent had a goal, and changed only comments.
        """
        reading = self._reading(results, outcomes, remarks)
        doubt = _doubt(results, self.state.before)
        if doubt and not _shows_failures(reading.value, self.context):
            raise ProbeError(doubt)
        self._refuse_unproven_data(outcomes)
        edits = Edits(self.runs)
        objection = self._objection_of_old_tests(results)
        reviewable = [outcome.key for outcome in outcomes if outcome.reviewable]
        if reviewable:
            self._add_reviewable(edits, results.needed or [], reviewable)
        if objection:
            # Approval lets the old tests' failed run through. Any edit that was kept out of that
            # run may have caused the failure, so the person is shown them all.
            for path in [*self.aside.old, *self.runs.left_out]:
                edits.add_file(path, "The old tests' run fails, and may need this edit.", [])
        for kind, found in remarks.items():
            for remark in found:
                edits.add_remark(kind, remark)
        if idle:
            objection = objection or _IDLE
            for path in self.runs.tree.changes:
                edits.add_file(path, "Only comments have changed.", [])
        reading = replace(
            reading,
            veto=reading.veto or objection,
            state=STATES.dump_python(self.state, mode="json"),
        )
        listed = edits.all()
        if not listed:
            return reading
        if reading.detail:
            reading = replace(reading, detail=f"{reading.detail}\n{_FOR_A_PERSON}")
        accepted = self._reading(results, approved, {kind: [] for kind in remarks})
        return replace(reading, edits=listed, if_approved=accepted)

    def _reading(
        self, results: TreeResults, outcomes: list[TestOutcome], remarks: Remarks
    ) -> Reading:
        present = results.present or self.state.before
        hidden = results.hidden or {}
        missed = [key for key, test in hidden.items() if not test.passed]
        counted = ("failed", "broken", "removed", "fixed", "added", "flaky")
        value = {}
        for name in counted:
            value[name] = sum(getattr(outcome, name) for outcome in outcomes)
        value["failed"] += len(missed)
        value["broken"] += len(missed)
        value["tests"] = len(present.tests)
        value["passed"] = sum(test.passed for test in present.tests.values())
        value["skipped"] = sum(not test.ran for test in present.tests.values())
        if reads(self.context, "proving"):
            value["proving"] = len(results.proving or ())
        value |= {kind: len(found) for kind, found in remarks.items()}
        chance = [outcome for outcome in outcomes if outcome.by_chance]
        # The counts as they would be if the flaky tests had passed.
        steady = None
        if chance:
            steady = value | {"flaky": 0, "passed": value["passed"] + len(chance)}
            steady["failed"] -= sum(outcome.failed for outcome in chance)
            steady["broken"] -= sum(outcome.broken for outcome in chance)
        remarked = []
        for kind, found in remarks.items():
            remarked += [self._finding(kind, remark) for remark in found]
        detail = self._detail(outcomes, value, len(missed))
        detail += [inert_line(f"{one.subject}: {one.note}") for one in remarked[:_MAX_REMARKS]]
        return Reading(
            value,
            "\n".join(detail) or None,
            failing=[excerpt(outcome.key, 300) for outcome in outcomes if outcome.failed],
            flaky=[excerpt(outcome.key, 300) for outcome in outcomes if outcome.flaky],
            findings=_bounded(self._findings(results, outcomes, missed) + remarked),
            if_steady=steady,
            veto=self._veto(results) or _doubt(results, self.state.before),
        )

    def _finding(self, kind: str, remark: Remark) -> Finding:
        place = shown(remark.path, self.prefix) if remark.path else "(tests)"
        if remark.lines:
            place += f":{remark.lines[0]}"
        return Finding(subject=place, kind=kind, note=f"{excerpt(remark.name, 300)} {remark.why}.")

    def _add_reviewable(self, edits: Edits, needed: list[str], keys: list[str]) -> None:
        """`keys` are old tests that do not pass as they stood, and that do not fail now."""
        tests = self.state.before.tests
        by_file: dict[str, list[str]] = {}
        for key in keys:
            if key in tests:
                by_file.setdefault(tests[key].file, []).append(key)
        for path in needed:
            names = excerpt(", ".join(by_file.get(path, keys)), 600)
            reason = f"Without this edit, these old tests do not pass: {names}"
            if path not in self.runs.tree.changes:
                reason = f"Git ignores it, so a clone lacks it. These tests may need it: {names}"
            edits.add_file(path, reason, keys)
        if not needed:
            edits.add_file("", f"These are no longer run: {excerpt(', '.join(keys), 600)}", keys)

    def _veto(self, results: TreeResults) -> str | None:
        """Why no rule may pass, whatever the counts are."""
        if not any(test.passes for test in (results.present or self.state.before).tests.values()):
            return "No test passed."
        baseline, layout = self.runs.baseline, self.state.layout
        since = baseline.taken_at if layout.base_made_at is None else layout.base_made_at
        edited = self.runs.dependencies.edited_by_hand(since)
        if edited:
            name = inert_line(os.path.relpath(edited[0], baseline.folder))
            return (
                f"{name} is part of an installed dependency, and was edited in place. A fresh "
                "install would not have that edit. Install the dependency again."
            )
        return None

    def _objection_of_old_tests(self, results: TreeResults) -> str | None:
        """Say why the old tests' run fails whatever its counts, as when coverage is too low."""
        old = results.old
        if old is None or not (old.doubt or old.stopped):
            return None
        if old.stopped:
            return STOPPED
        # The old tests need not cover new code, and need not have run if they were all skipped.
        tried = any(test.ran for test in old.tests.values()) or not self.state.before.tests
        # So their coverage failure is excused, unless the change edits settings and may have
        # lowered the threshold.
        excused = old.coverage and not any(map(is_setting, self.aside.old))
        if tried and not excused:
            return f"With the tests as they stood before you started: {old.doubt}"
        return None

    def _refuse_unproven_data(self, outcomes: list[TestOutcome]) -> None:
        """Raise if a test that seems fixed names a git-ignored file that is newer than the base.

        A git revision holds no ignored files, so an edit to one would pass for a fix to the code.
        """
        baseline, tests = self.runs.baseline, self.state.before.tests
        # A file that has changed since the baseline was taken was written by the tests themselves.
        unproven = []
        for path, at in self.state.layout.unproven.items():
            if not self.runs.overlay.editable(path) and changed_at(baseline.root / path) == at:
                unproven.append(path)
        fixed = set()
        for outcome in outcomes:
            if unproven and outcome.fixed and outcome.key in tests:
                fixed.add(tests[outcome.key].file)
        for file, entry in baseline.find(sorted(fixed - {""})).items():
            named = named_in(baseline.store.read(entry).decode(errors="replace"))
            for path in unproven:
                *folders, name = path.split("/")
                spellings = {name}
                if folders and folders[-1] not in file.split("/"):
                    spellings.add(f"{folders[-1]}/")
                if named & spellings:
                    raise _unproven(shown(file, self.prefix), shown(path, self.prefix))

    def _detail(self, outcomes: list[TestOutcome], value: dict[str, int], missed: int) -> list[str]:
        # A known failure is a test that failed at the baseline too. A contract that reads `broken`
        # and not `failed` excuses those, so the agent hears of them only if there is nothing else.
        only_known = not (value["passed"] or value["broken"])
        known = reads(self.context, "failed") or not reads(self.context, "broken") or only_known
        lines = feedback(
            outcomes,
            known_failures=known,
            removals=reads(self.context, "removed"),
            tests_changed=bool(self.aside.tests),
        )
        if any(outcome.permit for outcome in outcomes):
            if self.aside.old:
                lines.append(
                    f"Your changes to these files were set aside: {self._names(self.aside.old)}"
                )
            left_out = self.runs.left_out
            if left_out:
                lines.append(f"Git ignores these, so they were left out: {self._names(left_out)}")
        if self.aside.unlike_base and value["broken"]:
            lines.append(
                "Tests that failed before count too. They were run then with your changes to "
                f"these files, which may be why they failed: {self._names(self.aside.unlike_base)}"
            )
        if missed:
            lines.append(f"{count(missed, 'hidden test')} failed. Mend the code for every input.")
        if value.get("proving") == 0:
            lines.append("No test that you added passes now, and fails without your change.")
        return lines

    def _names(self, paths: Iterable[str]) -> str:
        return excerpt(", ".join(inert_line(shown(path, self.prefix)) for path in paths), 600)

    def _findings(
        self, results: TreeResults, outcomes: list[TestOutcome], missed: list[str]
    ) -> list[Finding]:
        done = self.runs.done
        note = f"{count(done['whole'], 'run')} of the whole suite, and "
        note += f"{count(done['selected'], 'run')} of selected tests."
        if self.remembered:
            note += " The tree had not changed, so other results are remembered."
        found = [Finding(subject="test runs", kind="sampled", note=note)]
        refused = any(outcome.permit for outcome in outcomes)
        tests = self.state.before.tests
        editable = [outcome.key for outcome in outcomes if outcome.editable]
        allowed = {tests[key].file for key in editable if key in tests}
        for path in self.aside.with_editable:
            # A changed README is set aside too, which is only worth saying if a test needs it.
            if refused or path not in self.aside.old or self.runs.protection.covers(path):
                found.append(self._edit_finding(path, allowed))
        if refused:
            note = "It is given as editable, but names no test and no changed file."
            for name in filter(self._names_nothing, self.editable):
                found.append(Finding(subject=name, kind="unmatched", note=note))
            note = "Git ignores it. The old tests were run without it."
            for path in self.runs.left_out:
                found.append(Finding(subject=shown(path, self.prefix), kind="protected", note=note))
        found += [Finding(subject=key, kind="hidden", note="It does not pass.") for key in missed]
        note = "It fails without the change."
        found += [Finding(subject=key, kind="proving", note=note) for key in results.proving or ()]
        return found + findings(outcomes, self._permits(outcomes))

    def _permits(self, outcomes: list[TestOutcome]) -> set[str]:
        """What `editable` would have to name for the change to pass."""
        tests = {outcome.permit for outcome in outcomes if outcome.permit and outcome.failed}
        files = [*self.aside.old, *self.runs.left_out]
        if self.aside.tests or not (tests and files):
            return tests
        return {shown(path, self.prefix) for path in files}

    def _names_nothing(self, editable: str) -> bool:
        files = Matcher([editable], self.runs.baseline.root, self.prefix)
        picks = picker([editable], self.prefix, lambda test: bool(test.file and files(test.file)))
        if any(picks(key, test) for key, test in self.state.before.tests.items()):
            return False
        return not any(map(files, self.runs.tree.changes))

    def _edit_finding(self, path: str, allowed: set[str]) -> Finding:
        """`allowed` are the files of the editable tests."""
        name = shown(path, self.prefix)
        change = self.runs.tree.changes[path]
        if path in self.aside.old and allowed.isdisjoint((path, "")):
            note = f"It was {change.kind}. The old tests were run without that change."
            return Finding(subject=name, kind="protected", note=note)
        edit = self.runs.edit_of(path)
        diff = as_text(hunks(edit.old, edit.new))
        return Finding(subject=name, kind="edited", note=excerpt(diff, 3_000))


def _shows_failures(value: dict[str, int], context: ProbeContext) -> bool:
    return bool(value["broken"] or (value["failed"] and not reads(context, "broken")))


def _doubt(results: TreeResults, before: Run) -> str | None:
    """Why the present run cannot support a pass, such as that it stopped early. None if it can."""
    present = results.present or before
    if present.stopped:
        return STOPPED
    return present.doubt or None


def _unproven(test: str, path: str) -> ProbeError:
    return ProbeError(
        f"A test in {test} fails on the base's code with {path}, which git ignores and which is "
        f"newer than the base. The change may have rewritten it. If not: --editable "
        f"{shlex.quote(path)}"
    )


def _bounded(found: list[Finding]) -> list[Finding]:
    """Limit each kind of finding separately, so that many new tests do not hide one that broke."""
    kinds: dict[str, list[Finding]] = {}
    for finding in found:
        kinds.setdefault(finding.kind, []).append(finding)
    kept = []
    for kind, alike in kinds.items():
        kept += alike[:_MAX_OF_A_KIND]
        more = len(alike[_MAX_OF_A_KIND:])
        if more:
            kept.append(Finding(subject=kind, kind="left out", note=str(more)))
    return kept
