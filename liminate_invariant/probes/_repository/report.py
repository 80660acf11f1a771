"""Turns what became of the tests into the counts, feedback and findings of one sample."""

import difflib
import os
import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from ..._models.probe import Finding, ProbeContext, Reading
from ..._models.probing import ProbeError
from ..._support.text import count, excerpt, inert_line
from ..._worktree.paths import Matcher, shown
from ..._worktree.trees import changed_at
from .fates import Fate, feedback, findings, picker
from .overlay import SetAside
from .protection import is_setting
from .state import STATES, Seen, SuiteState, reads
from .trials import Trials
from .usage import named_in

_MAX_OF_A_KIND = 200


@dataclass(frozen=True)
class Report:
    state: SuiteState
    trials: Trials
    context: ProbeContext
    aside: SetAside
    editable: list[str]

    @property
    def prefix(self) -> str:
        return self.state.layout.prefix

    def reading(self, seen: Seen, fates: list[Fate], *, remembered: bool) -> Reading:
        present, hidden = seen.present or self.state.before, seen.hidden or {}
        missed = [key for key, test in hidden.items() if not test.passed]
        counted = ("failed", "broken", "removed", "fixed", "added", "flaky")
        value = {name: sum(getattr(fate, name) for fate in fates) for name in counted}
        value["failed"] += len(missed)
        value["broken"] += len(missed)
        value["tests"] = len(present.tests)
        value["passed"] = sum(test.passed for test in present.tests.values())
        value["skipped"] = sum(not test.ran for test in present.tests.values())
        if reads(self.context, "proving"):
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

    def _veto(self, seen: Seen) -> str | None:
        """Why no rule may pass, whatever the counts are."""
        if not any(test.passes for test in (seen.present or self.state.before).tests.values()):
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

    def _refuse_doubts(self, seen: Seen, value: dict[str, int]) -> None:
        """A run that proves nothing may show failures, but may not show that there are none."""
        present, old = seen.present or self.state.before, seen.old
        if value["broken"] or (value["failed"] and not reads(self.context, "broken")):
            return
        if present.stopped or (old and old.stopped):
            raise ProbeError("The test run stopped at a failure, so other tests were not tried.")
        if present.doubt:
            raise ProbeError(present.doubt)
        # The old tests need not cover new code, and need not have run if they were all skipped.
        tried = old and (any(t.ran for t in old.tests.values()) or not self.state.before.tests)
        # So their coverage failure is excused, unless the change edits settings and may have
        # lowered the threshold.
        excused = old and old.coverage and not any(map(is_setting, self.aside.old))
        if old and old.doubt and tried and not excused:
            raise ProbeError(f"With the tests as they stood before you started: {old.doubt}")

    def _refuse_unproven_data(self, fates: list[Fate]) -> None:
        """A revision has no ignored files. An edit to one looks like a test that was fixed."""
        baseline, tests = self.trials.baseline, self.state.before.tests
        # A file that has changed since the baseline was taken was written by the tests themselves.
        unproven = [
            path
            for path, at in self.state.layout.unproven.items()
            if not self.trials.overlay.editable(path) and changed_at(baseline.root / path) == at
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
        known = reads(self.context, "failed") or not reads(self.context, "broken") or only_known
        lines = feedback(
            fates,
            known_failures=known,
            removals=reads(self.context, "removed"),
            tests_changed=bool(self.aside.tests),
        )
        if any(fate.permit for fate in fates):
            if self.aside.old:
                lines.append(
                    f"Your changes to these files were set aside: {self._names(self.aside.old)}"
                )
            if left_out := self.trials.left_out:
                lines.append(f"Git ignores these, so they were left out: {self._names(left_out)}")
        if self.aside.unlike_base and value["broken"]:
            lines.append(
                "Tests that failed before count too. They were run then with your changes to "
                f"these files, which may be why they failed: {self._names(self.aside.unlike_base)}"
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
        for path in self.aside.with_editable:
            # A changed README is set aside too, which is only worth saying if a test needs it.
            if refused or path not in self.aside.old or self.trials.protection.covers(path):
                found.append(self._edit(path, fates))
        if refused:
            note = "It is given as editable, but names no test and no changed file."
            for name in filter(self._names_nothing, self.editable):
                found.append(Finding(subject=name, kind="unmatched", note=note))
            note = "Git ignores it. The old tests were run without it."
            for path in self.trials.left_out:
                found.append(Finding(subject=shown(path, self.prefix), kind="protected", note=note))
        found += [Finding(subject=key, kind="hidden", note="It does not pass.") for key in missed]
        note = "It fails on the baseline's code."
        found += [Finding(subject=key, kind="proving", note=note) for key in seen.proving or ()]
        return _bounded(found + findings(fates, self._permits(fates)))

    def _permits(self, fates: list[Fate]) -> set[str]:
        """What `editable` would have to name for the change to pass."""
        tests = {fate.permit for fate in fates if fate.permit and fate.failed}
        files = [*self.aside.old, *self.trials.left_out]
        if self.aside.tests or not (tests and files):
            return tests
        return {shown(path, self.prefix) for path in files}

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
        if path in self.aside.old and not {path, ""} & set(allowed):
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
