"""Old tests that no longer run, or that assert less."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from . import expressions as ex
from .assertion_counts import OPERANDS, AssertionCounter, Count
from .languages import text_of, walk
from .records import FileEdit, ListedTest, Remark
from .strength import weakening
from .written_tests import Definition, WrittenTests, function_of

_SIMILAR = 0.6
_UNRELATED = 0.25
"""Both limits are fractions of an old test's names and values that a new test still has."""
_COMMON_NAMES = {"self", "t", "expect", "assert", "pytest"}


def weakened(
    edits: Sequence[FileEdit], gone: Sequence[ListedTest], arrived: Sequence[ListedTest]
) -> list[Remark]:
    """`gone` ran at the baseline and do not run now. `arrived` run now and were not listed."""
    old = _Version(WrittenTests((edit.path, edit.old) for edit in edits))
    new = _Version(WrittenTests((edit.path, edit.new) for edit in edits))
    counterparts = _counterparts(old.tests, new.tests)
    successors = _Successors(old, new, arrived, counterparts)
    remarks, reported = [], set()
    for test, definition in successors.without_one(_without_subtests(gone)):
        reported.add(definition)
        path = test.file or (definition.file.path if definition else "")
        remarks.append(Remark(path, test.name, "no longer runs, and no new test takes its place"))

    # Helpers come first, so that a loss in one is not repeated for each test that calls it.
    for before in sorted(counterparts, key=lambda definition: definition.is_test):
        after = counterparts[before]
        is_unchanged = ex.code_of(before.node) == ex.code_of(after.node)
        if before in reported or (is_unchanged and reported & set(old.count(before).helpers)):
            continue
        why = _loss(old.count(before), new.count(after))
        if not why and before.is_test and not is_unchanged:
            calls, words = old.content(before).shares_in(new.content(after, widely=True))
            if not calls and words < _UNRELATED:
                why = "now tests something else"
        why = why or weakening(old.count(before).strengths, new.count(after).strengths)
        if why and not successors.took_over(old.count(before), new.count(after)):
            reported.add(before)
            line = after.node.start_point.row + 1
            remarks.append(Remark(after.file.path, after.full_name, why, (line,)))
    return remarks


def _loss(before: Count, after: Count) -> str | None:
    had, has = len(before.written), len(after.written)
    # New rows do not make up for an assertion that every row has lost.
    if has < had and (after.made < before.made or before.made > had):
        return f"has {has} assertion{'' if has == 1 else 's'}, and had {had}"
    if after.made < before.made and after.tables:
        return f"checks fewer cases: its assertions run {after.made} times, and ran {before.made}"
    return None


@dataclass(frozen=True)
class _Content:
    """What a test is about."""

    calls: frozenset[str]
    words: frozenset[str]
    """Its names and values."""

    def shares_in(self, other: "_Content") -> tuple[float, float]:
        return _share(self.calls, other.calls), _share(self.words, other.words)


def _share(ours: frozenset[str], theirs: frozenset[str]) -> float:
    if not ours:
        return 1.0
    return len(ours & theirs) / len(ours)


class _Version:
    """The test files before the change, or after it."""

    def __init__(self, tests: WrittenTests) -> None:
        self.tests = tests
        self.count = AssertionCounter(tests).count
        self._contents: dict[tuple[Definition, bool], _Content] = {}

    def content(self, definition: Definition, *, widely: bool = False) -> _Content:
        """Return the calls, names and values in a test. `widely` adds its helpers and case
        tables.
        """
        if (definition, widely) not in self._contents:
            self._contents[definition, widely] = self._content(definition, widely)
        return self._contents[definition, widely]

    def _content(self, definition: Definition, widely: bool) -> _Content:
        roots = [definition.body]
        if widely:
            roots = self.tests.with_tables(definition)
            roots += [helper.body for helper in self.count(definition).helpers]
        calls, words, asserting = set(), set(), set(_COMMON_NAMES)
        for node in (node for root in roots for node in walk(root)):
            value = ex.literal(node)
            if value is not None:
                words.add(value)
            elif node.type.endswith("identifier"):
                words.add(text_of(node))
            elif node.type in ex.CALLS:
                names = ex.chain(node)
                if names[0] == "expect" or OPERANDS[definition.file.family](node) is not None:
                    asserting.add(names[-1])
                calls.add(names[-1])
        return _Content(frozenset(calls - asserting), frozenset(words - asserting))


def _counterparts(old: WrittenTests, new: WrittenTests) -> dict[Definition, Definition]:
    """For each old definition, the new one in its place, or else a moved one of its name."""
    places: dict[tuple[str, ...], list[Definition]] = {}
    for definition in new.definitions:
        places.setdefault(definition.place, []).append(definition)
    pairs = {}
    # In Python the last definition of a name is the one that runs, so pair from the end.
    for before in reversed(old.definitions):
        alike = places.get(before.place, [])
        if len(alike) > 1 and before.file.family == "javascript":
            code = ex.code_of(before.node)
            alike.sort(key=lambda after: ex.code_of(after.node) == code)
        if alike:
            pairs[before] = alike.pop()
    unpaired = {after.name: after for alike in places.values() for after in alike}
    for before in old.definitions:
        is_titled = before.is_test and before.file.family == "javascript"
        if before not in pairs and not is_titled and before.name in unpaired:
            pairs[before] = unpaired.pop(before.name)
    return {before: pairs[before] for before in old.definitions if before in pairs}


def _is_subtest(test: ListedTest) -> bool:
    return test.name.startswith(("Test", "Fuzz")) and "/" in test.name.partition("[")[0]


def _without_subtests(tests: Sequence[ListedTest]) -> list[ListedTest]:
    """Drop each Go subtest whose parent test is also in the list."""
    keys = {test.key for test in tests}
    kept = []
    for test in tests:
        parent = test.key.removesuffix(test.name) + function_of(test)
        if not (_is_subtest(test) and parent in keys):
            kept.append(test)
    return kept


class _Successors:
    """Matches old tests that no longer run with new tests that replace them.

    Each assertion in a new test can replace only one old assertion.
    """

    def __init__(
        self,
        old: _Version,
        new: _Version,
        arrived: Sequence[ListedTest],
        counterparts: dict[Definition, Definition],
    ) -> None:
        self._old, self._new, self._counterparts = old, new, counterparts
        self._spare: Counter[Definition] = Counter()
        self._unread: list[ListedTest] = []
        self._written: set[str] = set()
        for test in _without_subtests(arrived):
            definition = new.tests.find(test)
            if definition is None:
                self._unread.append(test)
            else:
                self._spare[definition] += _worth(test, new.count(definition))
                self._written.update(new.count(definition).written)

    def without_one(self, gone: list[ListedTest]) -> list[tuple[ListedTest, Definition | None]]:
        left = [(test, self._old.tests.find(test)) for test in gone]
        # The closest matches go first, so that a deleted test cannot take a renamed one's place.
        left = [(test, found) for test, found in left if not self._take_namesake(test, found)]
        for least in (1.0, _SIMILAR):
            left = [(test, found) for test, found in left if not self._take(test, found, least)]
        return left

    def took_over(self, before: Count, after: Count) -> bool:
        """Whether all that a test has lost is in new tests, as when it is split."""
        lost = set(before.written) - set(after.written)
        return bool(lost) and lost <= self._written

    def _take_namesake(self, test: ListedTest, before: Definition | None) -> bool:
        if before is None:
            for other in self._unread:
                is_new_case = other.file == test.file and function_of(other) == function_of(test)
                if is_new_case or other.name == test.name:
                    self._unread.remove(other)
                    return True
            return False
        # The two definitions are compared later, like those of any test that still runs.
        after = self._counterparts.get(before)
        if after is None or self._spare[after] <= 0:
            return False
        self._spare[after] -= _worth(test, self._new.count(after))
        return True

    def _take(self, test: ListedTest, before: Definition | None, least: float) -> bool:
        if before is None:
            return False
        count, content = self._old.count(before), self._old.content(before)
        similar = {}
        for after, spare in self._spare.items():
            new_count = self._new.count(after)
            if spare <= 0 or (count.made and not new_count.made):
                continue
            # A new name does not excuse what would count under the old one.
            if weakening(count.strengths, new_count.strengths):
                continue
            calls, words = content.shares_in(self._new.content(after, widely=True))
            is_a_part = bool(new_count.written) and set(new_count.written) < set(count.written)
            if (calls >= 0.5 and words >= least) or (is_a_part and least < 1):
                similar[after] = words
        needed = _worth(test, count)
        chosen = sorted(similar, key=similar.__getitem__, reverse=True)
        whole = [after for after in chosen if _worth(test, self._new.count(after)) >= needed]
        # Several smaller tests stand in for one only if they have all of its assertions.
        if not whole and not self.took_over(count, Count()):
            return False
        chosen = whole or chosen
        if sum(self._spare[after] for after in chosen) < needed:
            return False
        for after in chosen:
            taken = min(needed, self._spare[after])
            self._spare[after] -= taken
            needed -= taken
        return True


def _worth(test: ListedTest, count: Count) -> int:
    if _is_subtest(test):
        return 1
    return max(count.made, 1)
