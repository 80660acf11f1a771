"""Comparisons that could go either way, and a search through the ways in which they can go.

A comparison of texts asks a question where spelling alone decides it, as with "Done" and "done".
Every question is first answered as the texts are written. A claim that has passed and has asked any
is run again with the other answers. Each question is answered apart from the others, so a near miss
in an `unless` cannot excuse one in the rule itself.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterator

from .inputs import UnusableValue

MAX_READINGS = 64


class Questions:
    """Of one judging."""

    __slots__ = ("_answers", "_asked", "notes", "step", "steps")

    def __init__(self) -> None:
        self.step = -1
        """The step that is running."""
        self.steps: set[int] = set()
        """The steps that have asked anything."""
        self.notes: dict[Hashable, str] = {}
        """For the agent, a sentence on each question that this run has answered the other way."""
        self._answers: dict[Hashable, bool] = {}
        self._asked: dict[Hashable, None] = {}

    def reverses(self, question: Hashable, note: Callable[[], str]) -> bool:
        """Whether, in this run, the comparison goes the other way than it does as written."""
        self.steps.add(self.step)
        self._asked[question] = None
        reversed_now = self._answers.get(question, False)
        if reversed_now and question not in self.notes:
            self.notes[question] = note()
        return reversed_now

    def runs(self) -> Iterator[None]:
        """The caller runs its claim once at each yield. Raises `UnusableValue`.

        Runs with fewer reversals come first, so that a failure names no more than it must.
        """
        waiting: deque[dict[Hashable, bool]] = deque([{}])
        found = 1
        while waiting:
            self._answers = waiting.popleft()
            self._asked, self.notes = {}, {}
            yield
            settled = dict(self._answers)
            for question in self._asked:
                if question not in settled:
                    found += 1
                    if found <= MAX_READINGS:
                        waiting.append(settled | {question: True})
                    settled[question] = False
        if found > MAX_READINGS:
            notes = list(dict.fromkeys(self.notes.values()))
            raise too_many_readings(notes)


def too_many_readings(notes: list[str]) -> UnusableValue:
    return UnusableValue(" ".join(["The values can be read in too many ways.", *notes[:3]]))
