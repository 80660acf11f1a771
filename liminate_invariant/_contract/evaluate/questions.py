"""Comparisons that could go either way, and a search through the ways in which they can go.

A "question" is a comparison that spelling alone decides, such as whether "Done" equals "done". At
first, every question is answered as the texts are written. If a claim passes and has raised any
questions, it is run again with each combination of answers, and must pass every time. So a near
miss in an `unless` cannot excuse one in the rule itself.

A long list can raise too many questions for that. Those about the same two fields are then answered
alike for all its items, which is enough to find any one item that fails.
"""

from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator

from ..compile.scope import Step
from .inputs import UnusableValue

_MAX_APART = 6
MAX_READINGS = 2**_MAX_APART


class Questions:
    """The questions that come up while one set of values is judged."""

    __slots__ = ("_answers", "_asked", "_grouped", "notes", "step", "steps")

    def __init__(self) -> None:
        self.step = -1
        """The step that is running."""
        self.steps: set[int] = set()
        """The steps that have asked anything."""
        self.notes: dict[Hashable, str] = {}
        """For the agent, a sentence on each question that this run has answered the other way."""
        self._answers: dict[Hashable, bool] = {}
        self._asked: dict[Hashable, None] = {}
        self._grouped = False

    def reverses(self, question: Hashable, note: Callable[[], str], group: Hashable = None) -> bool:
        """Whether, in this run, the comparison goes the other way than it does as written."""
        self.steps.add(self.step)
        if self._grouped and group is not None:
            question = group
        self._asked[question] = None
        reversed_now = self._answers.get(question, False)
        if reversed_now and question not in self.notes:
            self.notes[question] = note()
        return reversed_now

    def runs(self) -> Iterator[None]:
        """The caller runs its claim once at each yield. Raises `UnusableValue`."""
        for grouped in (False, True):
            self._grouped = grouped
            complete = yield from self._search()
            if complete:
                return
        raise too_many_readings(list(dict.fromkeys(self.notes.values())))

    def _search(self) -> Generator[None, None, bool]:
        """Runs with fewer reversals come first, so that a failure names no more than it must."""
        waiting: deque[dict[Hashable, bool]] = deque([{}])
        for _ in range(MAX_READINGS):
            self._answers = waiting.popleft()
            self._asked, self.notes = {}, {}
            yield
            if len(self._asked) > _MAX_APART and not self._grouped:
                return False
            settled = dict(self._answers)
            for question in self._asked:
                if question not in settled and len(waiting) < MAX_READINGS:
                    waiting.append(settled | {question: True})
                    settled[question] = False
            if not waiting:
                return True
        return False

    def affects(self, steps: Iterable[Step]) -> set[int]:
        """Those of a program's steps that have asked anything, or that rest on one that has."""
        found = set(self.steps)
        for step in steps:
            if step.needs and not found.isdisjoint(step.needs):
                found.add(step.index)
        return found


def too_many_readings(notes: list[str]) -> UnusableValue:
    return UnusableValue(" ".join(["The values can be read in too many ways.", *notes[:3]]))
