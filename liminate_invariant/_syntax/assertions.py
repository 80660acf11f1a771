"""Old tests that no longer run, or that assert less."""

import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from . import expressions as ex
from .assertion_counts import OPERANDS, AssertionCounter, Count
from .languages import text_of, walk
from .records import FileEdit, ListedTest, Remark
from .replaced_assertions import replaced_assertions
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
    remarks = []
    reported = set()
    for test, definition in successors.without_one(_without_subtests(gone)):
        reported.add(definition)
        path = test.file
        if not path and definition:
            path = definition.file.path
        remarks.append(Remark(path, test.name, "no longer runs, and no new test takes its place"))

    # Helpers come first, so that a loss in one is not repeated for each test that calls it.
    for before in sorted(counterparts, key=lambda definition: definition.is_test):
        after = counterparts[before]
        is_unchanged = ex.code_of(before.node) == ex.code_of(after.node)
        if before in reported:
            continue
        if is_unchanged and reported.intersection(old.count(before).helpers):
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
    return remarks + replaced_assertions(old.tests, new.tests)


def _loss(before: Count, after: Count) -> str | None:
    had = len(before.written)
    has = len(after.written)
    # New rows do not make up for an assertion that every row has lost.
    if has < had and (after.made < before.made or before.made > had):
        noun = "assertion" if has == 1 else "assertions"
        return f"has {has} {noun}, and had {had}"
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
        calls = set()
        words = set()
        asserting = set(_COMMON_NAMES)
        for node in itertools.chain.from_iterable(map(walk, roots)):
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
    unpaired = {}
    for alike in places.values():
        for after in alike:
            unpaired[after.name] = after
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
        self._old = old
        self._new = new
        self._counterparts = counterparts
        self._spare: Counter[Definition] = Counter()
        self._unread = _Unread()
        self._with_assertion: dict[str, list[Definition]] = {}
        for test in _without_subtests(arrived):
            definition = new.tests.find(test)
            if definition is None:
                self._unread.add(test)
            else:
                self._spare[definition] += _worth(test, new.count(definition))
        self._order = {definition: index for index, definition in enumerate(self._spare)}
        for definition in self._spare:
            for assertion in new.count(definition).written:
                self._with_assertion.setdefault(assertion, []).append(definition)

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
        return bool(lost) and lost <= self._with_assertion.keys()

    def _take_namesake(self, test: ListedTest, before: Definition | None) -> bool:
        if before is None:
            return self._unread.take(test)
        # The two definitions are compared later, like those of any test that still runs.
        after = self._counterparts.get(before)
        if after is None or self._spare[after] <= 0:
            return False
        self._spare[after] -= _worth(test, self._new.count(after))
        return True

    def _take(self, test: ListedTest, before: Definition | None, least: float) -> bool:
        if before is None:
            return False
        count = self._old.count(before)
        content = self._old.content(before)
        similar = {}
        for after in self._candidates(before, least):
            new_count = self._new.count(after)
            if count.made and not new_count.made:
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

    def _candidates(self, before: Definition, least: float) -> list[Definition]:
        """The new tests that may have that share of an old test's words, or be a part of it."""
        words = self._old.content(before).words
        found: set[Definition] = set()
        if not words:
            found.update(self._spare)
        # A match lacks at most `may_lack` words, so it has one of the `may_lack + 1` rarest.
        may_lack = len(words) - int(least * len(words))
        users = sorted((self._with_word.get(word, []) for word in words), key=len)
        found.update(*users[: may_lack + 1])
        if least < 1:
            for assertion in self._old.count(before).written:
                found.update(self._with_assertion.get(assertion, ()))
        unused = [after for after in found if self._spare[after] > 0]
        return sorted(unused, key=self._order.__getitem__)

    @cached_property
    def _with_word(self) -> dict[str, list[Definition]]:
        found: dict[str, list[Definition]] = {}
        for definition in self._spare:
            for word in self._new.content(definition, widely=True).words:
                found.setdefault(word, []).append(definition)
        return found


class _Unread:
    """The new tests whose code was not found. Each can take the place of one old test."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._alike: dict[tuple[str, ...], deque[int]] = defaultdict(deque)
        self._taken: set[int] = set()

    def add(self, test: ListedTest) -> None:
        number = next(self._numbers)
        for numbers in self._like(test):
            numbers.append(number)

    def take(self, test: ListedTest) -> bool:
        """Use up the first that has this test's name, or is another case of its function."""
        firsts = []
        for numbers in self._like(test):
            while numbers and numbers[0] in self._taken:
                numbers.popleft()
            if numbers:
                firsts.append(numbers[0])
        if firsts:
            self._taken.add(min(firsts))
        return bool(firsts)

    def _like(self, test: ListedTest) -> list[deque[int]]:
        return [self._alike[(test.name,)], self._alike[(test.file, function_of(test))]]


def _worth(test: ListedTest, count: Count) -> int:
    if _is_subtest(test):
        return 1
    return max(count.made, 1)
