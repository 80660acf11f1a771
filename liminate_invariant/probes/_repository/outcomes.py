"""What became of each test, from three runs of the suite.

before    the baseline's tests on the baseline's code
old       the baseline's tests on today's code
present   today's tests on today's code; the same run as `old` if only the source changed
"""

import fnmatch
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..._runners.known import runner_of
from ..._runners.results import Run, Test, is_no_test
from ..._support.text import count

_UNEXPECTED_PASS = ("[XPASS(strict)]", "Unexpected success")

Picker = Callable[[str, Test], bool]


def picker(names: Sequence[str], prefix: str, in_file: Callable[[Test], bool]) -> Picker:
    """Make a function that says whether `names` select a test.

    Each is a test's id, its name or its pytest node id, in which `*` matches any text.
    """
    globs = [name.removeprefix("/").replace("[", "[[]").replace("?", "[?]") for name in names]

    def picks(key: str, test: Test) -> bool:
        if not names:
            return False
        for spelling in _spellings(key, test, prefix):
            if any(fnmatch.fnmatchcase(spelling, glob) for glob in globs):
                return True
        return in_file(test)

    return picks


def _spellings(key: str, test: Test, prefix: str) -> set[str]:
    """The ways in which a user may name a test."""
    file = test.file.removeprefix(prefix)
    classes = []
    if file:
        module = file.removesuffix(".py").replace("/", ".")
        dotted = key.rpartition("::")[0].partition(f"{module}.")[2]
        classes = [name for name in dotted.split(".") if name]
    parts = [file, *classes, test.name]
    forms = {key, "::".join(parts), "::".join(parts[:-1]), "::".join(parts[1:]), test.name}
    if file.endswith(".py"):
        forms |= {form.partition("[")[0] for form in forms}
    return forms - {""}


@dataclass(slots=True)
class Description:
    """What happened to a test. The agent is told what it did, and a person what was done."""

    template: str

    @property
    def for_agent(self) -> str:
        return self.template.format(deleted="you deleted it", changes="your changes")

    @property
    def for_person(self) -> str:
        return self.template.format(deleted="it was deleted", changes="the changes")


@dataclass(slots=True)
class TestOutcome:
    """How one test compares with the baseline, and so which counts it adds to."""

    key: str
    description: Description
    why: str
    failed: bool
    broken: bool
    removed: bool
    fixed: bool
    added: bool
    flaky: bool
    by_chance: bool
    """Whether it fails only because it is flaky."""
    unloadable: bool
    """Whether it stands for a file that cannot be loaded, as it is or as it stood."""
    quarantined: bool
    editable: bool
    permit: str
    """The entry to add to `editable` so that the test's present version is the one that counts."""
    samples: str
    reviewable: bool
    """Whether it does not pass as it stood, and does not fail now, so a person could accept it."""


class _ByFile:
    """Holds tests' ids, so that a search can begin with the file that most likely has a match."""

    def __init__(self, tests: Mapping[str, Test]) -> None:
        self.keys = list(tests)
        self._in_file: dict[str, list[str]] = {}
        for key, test in tests.items():
            self._in_file.setdefault(test.file, []).append(key)

    def starting_with(self, file: str) -> Iterable[str]:
        return itertools.chain(self._in_file.get(file, ()), self.keys)


@dataclass(frozen=True)
class RunComparison:
    before: Run
    old: Run
    present: Run
    editable: Picker
    quarantined: Picker
    changed: Collection[str]
    """The paths that differ from the baseline."""
    prefix: str
    as_found: bool
    """Whether `before` ran in the work tree. A copy may fail to load a file by our own fault."""
    excuses: bool
    """Whether failures in `before` count as known ones. False if that run needed part of the
    change, such as its dependencies."""
    tests_changed: bool
    """Whether `old` differs from `present` in tests, and not only in other files."""
    fleeting: Collection[str]
    """The families of tests whose ids differ between two runs of one tree."""
    approved: Collection[str] = ()
    """The old tests whose edit, removal or skipping a person accepts."""

    def outcomes(self) -> list[TestOutcome]:
        keys = dict.fromkeys([*self.before.tests, *self.old.tests, *self.present.tests])
        outcomes = {key: self._outcome(key) for key in keys}
        failing = {key: test for key, test in self.before.tests.items() if outcomes[key].failed}
        failed = _ByFile(failing)
        for whole, test in (_wholes(self.old) | _wholes(self.present)).items():
            if whole in self.before.tests:
                continue
            if any(self._holds(whole, key) for key in failed.starting_with(test.file)):
                outcomes[whole].failed = outcomes[whole].broken = False  # Its tests already count.
        return list(outcomes.values())

    def families(self, keys: Iterable[str]) -> set[str]:
        return set(map(self._family, keys))

    def _outcome(self, key: str) -> TestOutcome:
        before = self.before.tests.get(key)
        old = self.old.tests.get(key)
        present = self.present.tests.get(key)
        test = before or old or present
        assert test is not None
        editable = key in self.approved or self.editable(key, test)
        judge = present if editable else old
        unlisted = bool(not before and old and self._is_among(self._unloaded_then, key, test))
        if before:
            was_failing = bool(before.failures)
            # Of two tests with one name, we cannot tell which it was that failed.
            is_known_failure = was_failing and not before.ambiguous
            was_run = before.ran
        else:
            was_failing = unlisted
            is_known_failure = unlisted and self.as_found
            was_run = bool(old and old.ran and not editable)
        if key in self.approved:
            fault = False
        elif editable:
            fault = bool(before and before.ran and present and not present.ran)
        else:
            fault = self._old_fault(key, before, old, present)
        faulty = []
        if fault and old and old.failures:
            faulty.append(old)
        if present and present.failures:
            faulty.append(present)
        failed = fault or bool(faulty)
        quarantined = self.quarantined(key, test)
        if present:
            dropped = not present.ran
        else:
            dropped = not (
                self._was_replaced_by_its_tests(key, test, self.present) or key in self._shifted
            )
        is_new = not (before or unlisted) and self._family(key) not in self.fleeting
        now = self._now(key, test, judge, present)
        only_flaky = bool(faulty) and all(one.flaky for one in faulty)
        why, sampled = "", judge or present
        if faulty:
            why, sampled = faulty[0].why, faulty[0]
        permit = ""
        if fault and not editable:
            permit = self._permit(key, test, old, present)
        return TestOutcome(
            key,
            description=Description(f"{_past(before, unlisted)}; {now}"),
            why=why,
            failed=failed and not quarantined,
            broken=failed and not quarantined and not (is_known_failure and self.excuses),
            removed=was_run and dropped,
            fixed=bool(was_failing and judge and judge.passed and not failed),
            added=bool(present and is_new and not (test.whole or is_no_test(key))),
            flaky=any(one.flaky for one in (judge, present) if one),
            by_chance=only_flaky and bool(not fault or (old and old.flaky)),
            unloadable=any(one.whole for one in faulty),
            quarantined=quarantined,
            editable=editable,
            permit=permit,
            samples=_samples(sampled),
            reviewable=fault and not quarantined and not (present and present.failures),
        )

    def _old_fault(
        self, key: str, before: Test | None, old: Test | None, present: Test | None
    ) -> bool:
        if old is None:
            if key in self.renamed and self._family(key) in self.fleeting:
                return False
            return bool(
                before and before.ran and not self._was_replaced_by_its_tests(key, before, self.old)
            )
        if not old.ran:
            return before is None or before.ran
        # Mending the code makes a strict `xfail` fail, until its mark is taken off.
        passes_unexpectedly = any(mark in old.why for mark in _UNEXPECTED_PASS)
        mended = before and before.expected_to_fail and passes_unexpectedly
        return bool(old.failures) and not (mended and present and present.passed)

    @cached_property
    def renamed(self) -> set[str]:
        """The baseline's tests that the old tests no longer list, but perhaps by another id."""
        return self._made_up_for(self.old)

    @cached_property
    def _shifted(self) -> set[str]:
        """The baseline's tests that the present run may list under another id.

        This happens when a new row in a table of cases shifts the later ids.
        """
        return self._made_up_for(self.present)

    def _made_up_for(self, run: Run) -> set[str]:
        """The baseline's tests that a run lacks, each matched by a new test of the same family.

        A family is a test's id without its parameters.
        """
        before = self.before.tests
        new = (key for key, test in run.tests.items() if test.ran and key not in before)
        spare = Counter(map(self._family, new))
        found = set()
        for key, test in before.items():
            if test.ran and key not in run.tests and spare[self._family(key)]:
                spare[self._family(key)] -= 1
                found.add(key)
        return found

    def _family(self, key: str) -> str:
        return runner_of(self.old.runner).family_of(key)

    def _holds(self, whole: str, key: str) -> bool:
        """Whether a test is one of those that an entry for a file or package stands for."""
        held = runner_of(self.old.runner).stands_for(whole, key)
        if held is not None:
            return held
        return key != whole and key not in self.before.tests

    @cached_property
    def _unloaded_then(self) -> _ByFile:
        return _ByFile(_wholes(self.before))

    @cached_property
    def _unloaded_now(self) -> _ByFile:
        return _ByFile(_wholes(self.old))

    def _is_among(self, wholes: _ByFile, key: str, test: Test) -> bool:
        return any(self._holds(whole, key) for whole in wholes.starting_with(test.file))

    def _was_replaced_by_its_tests(self, key: str, test: Test, run: Run) -> bool:
        """Whether an entry is gone because the tests that it stood for are now listed."""
        if is_no_test(key):
            return True
        if not (test.failures and runner_of(run.runner).may_stand_for_others(test)):
            return False
        return any(self._holds(key, other) for other in run.tests)

    def _now(self, key: str, test: Test, judge: Test | None, present: Test | None) -> str:
        """The end of a `Description`'s template."""
        if any(one.flaky for one in (judge, present) if one):
            return "it is flaky: it both failed and passed on the same code"
        if present and present.failures:
            return "it cannot be loaded" if present.whole else "it fails now"
        if not self.tests_changed and judge and judge.failures and present and present.passed:
            return "it passes only with {changes} outside the source"
        if present is None and judge and judge.whole and judge.failures:
            return "it cannot be loaded as it stood"
        if present is None and self._is_among(self._unloaded_now, key, test):
            return "its file cannot be loaded"
        done = self._present_state(test, judge, present)
        passes_now = present is not None and present.passed
        if judge is None and passes_now and self._is_among(self._unloaded_now, key, test):
            if not self.tests_changed:
                return "it cannot be loaded without {changes} outside the source"
            return "it passes only with {changes} to the tests, and cannot be loaded as it stood"
        if judge is None or judge is present or not judge.failures:
            return done
        if passes_now:
            return "it passes only with {changes} to the tests, and fails as it stood"
        return f"{done}, and it fails as it stood"

    def _present_state(self, test: Test, judge: Test | None, present: Test | None) -> str:
        """Describe a test that does not fail now."""
        if present is None:
            edited = test.file in self.changed or (judge and not test.file and self.present.tests)
            return "{deleted}" if edited else "it is no longer run"
        if present.ran:
            return "it passes now"
        if present.expected_to_fail:
            return "it is now marked as expected to fail"
        return "it is now skipped"

    def _permit(self, key: str, test: Test, old: Test | None, present: Test | None) -> str:
        if present and not present.passed:
            return ""
        file = test.file.removeprefix(self.prefix) or key
        if old is None and self._unloaded_now.keys:
            # A file that cannot be loaded, and was not edited to suit, is simply broken.
            edited = test.file in self.changed or (present and not test.file)
            return file if edited else ""
        return file if test.whole else key


def _wholes(run: Run) -> dict[str, Test]:
    return {key: test for key, test in run.tests.items() if test.whole and test.failures}


def _past(before: Test | None, unlisted: bool) -> str:
    if before is None:
        return "could not be loaded before" if unlisted else "was not listed before"
    if before.flaky:
        return "was flaky before"
    if before.passed:
        return "passed before"
    if before.ran:
        return "failed before"
    return "was skipped before"


def _samples(test: Test | None) -> str:
    if test is None or not test.ran:
        return ""
    return f"It passed {test.passes} of {count(test.passes + test.failures, 'sample')}."
