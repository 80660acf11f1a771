"""Decides which of the probes that owe a sample may begin one now.

Probes overlap, but one may write what another reads, as a test run writes its coverage. A pass must
not rest only on what was there before, so three rules hold a probe back:

1. It waits until the probes named in its `after` have all their samples.
2. If it takes one sample, it waits for the like probes that were given before it in its folder.
3. Its last sample waits until every other probe has its first. Two that take one sample each cannot
   both wait for the other, so there only rules 1 and 2 apply.

Paired probes also keep in step, so that which samples are taken does not depend on timing.

A probe that is held back is filed under one probe that it waits for, and is looked at again only
when that one moves on. Of several, it is filed under the one that is likely to be last. So the work
that a sample causes does not grow with the number of probes.
"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePath

from .plan import ProbePlan
from .sampling import ClaimEvaluator
from .state import State

_Names = dict[str, None]
"""A set that keeps its order."""


class Schedule:
    """Serves one evaluator in one phase. It is derived from the state, and is never stored."""

    def __init__(self, plan: ProbePlan, state: State, evaluator: ClaimEvaluator) -> None:
        self._plan = plan
        self._evaluator = evaluator
        self._specs = state.sampling.probes
        self._names = list(self._specs)
        self._places = {name: place for place, name in enumerate(self._names)}
        self._folders: dict[str, tuple[str, ...]] = {}
        for name, spec in self._specs.items():
            if spec.folder is not None:
                self._folders[name] = PurePath(spec.folder).parts
        self._unfinished: set[str] = set()
        """The probes that owe a sample, or are taking one."""
        self._unsampled_single: _Names = {}
        """The unfinished probes that have no sample yet, and take one."""
        self._unsampled_repeated: _Names = {}
        """The same, for those that take several."""
        self._in_flight: dict[str, int] = {}
        """For each probe that is taking a sample, how many it has already."""
        self._rounds: dict[str, dict[int, _Names]] = defaultdict(dict)
        """The same probes, by their family and then by that number."""
        self._waiting_for: dict[str, set[str]] = defaultdict(set)
        self._held_back: set[str] = set()
        """The probes that rule 2 or rule 3 holds back."""
        self._candidates: set[str] = set()
        for name in state.cycle.in_flight:
            self._note_begun(name)
        for name in self._names:
            self._update(name)

    def note_sample(self, probe: str) -> None:
        """Call it once the evaluator has the sample."""
        rounds = self._rounds[self._plan.families[probe]]
        taken = self._in_flight.pop(probe)
        del rounds[taken][probe]
        if not rounds[taken]:
            del rounds[taken]
        self._wake_those_behind(probe)
        for name in self._plan.partners[probe]:
            self._update(name)

    def begin(self, at_most: int | None) -> list[str]:
        """The probes to measure now. From here on, each counts as taking a sample."""
        begun: list[str] = []
        # Fewest samples first: a probe that is behind must be under way before its pair is asked.
        candidates = sorted(self._candidates, key=self._rank)
        self._candidates.clear()
        for name in candidates:
            if len(begun) == at_most:
                break
            if self._may_begin(name):
                self._note_begun(name)
                begun.append(name)
        if not self._in_flight and at_most != 0:
            # With `after`, rules 2 and 3 can make a circle of waiting. The user's order wins.
            for name in sorted(self._held_back, key=self._places.__getitem__):
                if self._named_in_after(name) is None:
                    self._note_begun(name)
                    return [name]
        return begun

    def _rank(self, name: str) -> tuple[int, int]:
        return self._taken(name), self._places[name]

    def _taken(self, name: str) -> int:
        return len(self._evaluator.series[name])

    def _note_begun(self, name: str) -> None:
        taken = self._in_flight[name] = self._taken(name)
        self._rounds[self._plan.families[name]].setdefault(taken, {})[name] = None
        self._held_back.discard(name)

    def _update(self, name: str) -> None:
        if name in self._in_flight:
            self._unfinished.add(name)
        elif self._evaluator.owes(name):
            self._unfinished.add(name)
            self._candidates.add(name)
        else:
            self._unfinished.discard(name)
            self._candidates.discard(name)
            self._held_back.discard(name)
            self._wake_those_behind(name)

        is_single = self._evaluator.quota(name) == 1
        unsampled = self._unsampled_single if is_single else self._unsampled_repeated
        if name in self._unfinished and not self._taken(name):
            unsampled[name] = None
        else:
            unsampled.pop(name, None)

    def _wake_those_behind(self, name: str) -> None:
        self._candidates.update(self._waiting_for.pop(name, ()))

    def _may_begin(self, name: str) -> bool:
        """If the probe must wait, it is filed under the one that it waits for."""
        if name in self._in_flight or name not in self._unfinished:
            return False
        awaited = self._named_in_after(name)
        if awaited is None:
            awaited = self._due_earlier(name)
            if awaited is not None:
                self._held_back.add(name)
        if awaited is None:
            awaited = self._lagging_pair(name)
        if awaited is not None:
            self._waiting_for[awaited].add(name)
        return awaited is None

    def _named_in_after(self, name: str) -> str | None:
        """An unfinished probe that holds this one back by rule 1."""
        for other in reversed(self._specs[name].after):
            if other in self._unfinished:
                return other
        return None

    def _due_earlier(self, name: str) -> str | None:
        """A probe without a sample that holds this one back by rule 2 or rule 3."""
        quota = self._evaluator.quota(name)
        if self._taken(name) + 1 < quota or self._specs[name].independent:
            return None
        singles: Iterable[str] = reversed(self._unsampled_single)
        if quota == 1:
            singles = self._earlier_in_folder(name)
        for others in (reversed(self._unsampled_repeated), singles):
            for other in others:
                if name not in self._specs[other].after:
                    return other
        return None

    def _earlier_in_folder(self, name: str) -> Iterable[str]:
        """The one-sample probes that rule 2 puts before this one, the nearest first."""
        if name not in self._folders or next(iter(self._unsampled_single), None) == name:
            return
        for other in reversed(self._names[: self._places[name]]):
            is_like = other in self._unsampled_single and other in self._folders
            if is_like and _overlap(self._folders[name], self._folders[other]):
                yield other

    def _lagging_pair(self, name: str) -> str | None:
        for taken, names in self._rounds[self._plan.families[name]].items():
            if taken < self._taken(name):
                return next(reversed(names))
        return None


def _overlap(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    """Whether one folder is the other, or lies inside it."""
    return first[: len(second)] == second[: len(first)]
