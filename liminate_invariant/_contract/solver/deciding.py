"""Decides whether any values give some claims the verdicts that a question asks for.

The answer is no only if the solver proves it. It is yes only if the judge confirms some values, or
if the formulas are exact, so that any model of them is such values.
"""

import contextlib
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple

from ..compile.parsing import Node
from ..compile.program import Program
from ..evaluate.samples import Samples, VariedSamples
from .encoding import Encoder
from .script import BUILDABLE, ORDINARY, SHORT, Model, all_of, any_of, negation
from .search import OutOfResources, Solver
from .witnesses import Witness

# Most questions need only a few items of each list, and each slot makes the formulas larger.
_SLOTS = (3, 6, 20)
_MODELS = 12
_SAMPLES_FOR_A_MODEL = 8


class Inconclusive(Exception):
    """There is no proof, and no values were found."""


class Goal(NamedTuple):
    """That some statements of a step all pass, or that they do not."""

    step: int
    parts: Sequence[Node]
    passes: bool = True


Judge = Callable[[dict[str, Any]], set[str]]
"""Gives the names of the goals that these values meet, with "claims" if all of those pass."""


class Problem:
    """Claims, and named goals to ask about. At most one goal may have `passes=False`."""

    def __init__(
        self,
        program: Program,
        trusted: Container[str],
        claims: Sequence[int],
        goals: Mapping[str, Goal],
    ) -> None:
        self._program = program
        self._trusted = trusted
        self._claims = claims
        self._goals = goals
        self._encoded: dict[int, tuple[Encoder, Solver]] = {}
        self._proofs: dict[tuple[str, ...], Solver] = {}
        self._witnessed: list[set[str]] = []

    def possible(self, names: tuple[str, ...], judge: Judge | None) -> bool:
        """Whether any values meet all these goals. Raises `Inconclusive` or `OutOfResources`.

        Without a `judge` no values are built, so yes means only that there is no proof of a no.
        """
        if any(seen.issuperset(names) for seen in self._witnessed):
            return True
        for slots in _SLOTS:
            encoder, solver = self._with_slots(slots)
            found = self._search(encoder, solver, names, judge)
            if found is False:
                self._proofs[names] = solver
            if found is not None:
                return found
            if not encoder.inputs.has_lists:
                break
        raise Inconclusive

    def lines_against(self, names: tuple[str, ...]) -> list[int]:
        """The lines in the proof, once `possible` has said no. The first name must be "claims"."""
        return self._proofs[names].lines_against(*names[1:])

    def _with_slots(self, slots: int) -> tuple[Encoder, Solver]:
        if slots not in self._encoded:
            encoder = Encoder(self._program, self._trusted, slots)
            named = {}
            claims = {}
            for name, goal in self._goals.items():
                passes = encoder.passes(goal.parts, goal.step)
                named[name] = passes if goal.passes else negation(passes)
            for index in self._claims:
                statement = self._program.steps[index].statement
                claims[statement.line] = encoder.passes([statement.node], index)
            preamble = encoder.preamble()
            for switch, wishes in encoder.script.wishes.items():
                named[switch] = all_of(*wishes)
            self._encoded[slots] = encoder, Solver(preamble, claims, named)
        return self._encoded[slots]

    def _search(
        self, encoder: Encoder, solver: Solver, names: tuple[str, ...], judge: Judge | None
    ) -> bool | None:
        """None if more slots may decide it."""
        if not solver.possible(*names):
            return False
        if encoder.exact:
            self._witnessed.append(set(names))
            return True
        samples = [Samples()]
        if encoder.opaque:
            samples += [VariedSamples(encoder.constants)] * _SAMPLES_FOR_A_MODEL
        tried: list[str] = []
        for _ in range(_MODELS):
            wanted = (*names, *tried, BUILDABLE)
            model = _simplest_model(solver, wanted)
            buildable = model is not None
            if model is None:
                if not solver.possible(*names):
                    return False
                model = solver.model()
            corrections = encoder.arithmetic.corrections(model)
            if corrections:
                solver.add_fact(all_of(*corrections))
                pinned = solver.switch(encoder.arithmetic.pinned(model))
                model = _simplest_model(solver, (*wanted, pinned))
            elif not buildable:
                break
            if model is None:
                continue
            if judge is None:
                return True
            for source in samples:
                witness = Witness(encoder, model, source)
                if self._confirmed(witness, names, judge):
                    return True
            if witness.dead_ends:
                dead_end = any_of(*witness.dead_ends)
            else:
                dead_end = encoder.inputs.at(model)
            tried.append(solver.switch(negation(dead_end)))
        if tried:  # Values could be built, so more slots would not help.
            raise Inconclusive
        return None

    def _confirmed(self, witness: Witness, names: tuple[str, ...], judge: Judge) -> bool:
        program = self._program
        inputs: dict[str, None] = {}
        for index in (*self._claims, *(goal.step for goal in self._goals.values())):
            for name in program.free_names[index]:
                if name in program.inputs:
                    inputs[name] = None
        try:
            values = witness.values(program, inputs)
        except (OverflowError, ValueError, RecursionError):
            return False
        self._witnessed.append(judge(values))
        return self._witnessed[-1].issuperset(names)


def _simplest_model(solver: Solver, names: tuple[str, ...]) -> Model | None:
    for wishes in (ORDINARY, SHORT), (ORDINARY,), (SHORT,), ():
        with contextlib.suppress(OutOfResources):  # Too few slots can make a hard question.
            if solver.possible(*names, *wishes):
                return solver.model()
    return None
