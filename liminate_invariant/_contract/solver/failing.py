"""Finds the claims that no value can fail.

Nearly every claim shows by its form that it can fail, and most others fail on some sample values.
Z3 is slow to import, so it is asked only about the rest. A claim is named only on its proof.

A value that is missing or of the wrong kind fails any claim, so such values do not count here.
"""

from collections.abc import Iterable, Iterator

from ..compile.program import Program
from ..evaluate.inputs import read
from ..evaluate.judging import INVALID_VALUE, MISSING_VALUE, failures
from ..evaluate.samples import Samples, VariedSamples
from .encoding import Encoder
from .forms import compares_input_with_literal, fails_by_form
from .script import negation
from .search import OutOfResources, Solver

_SLOTS = 3
# Each contract is checked, and a long list that many comparisons read would fill the memory.
_ROOM = 30_000
_TRIES = 60
# Beyond this size, the solver is quicker than the tries.
_MAX_PARTS = 200


def claims_that_cannot_fail(program: Program, claims: Iterable[int]) -> Iterator[int]:
    """Those of these steps that pass on all values."""
    for index in claims:
        try:
            if _cannot_fail(program, index):
                yield index
        except (OutOfResources, RecursionError):
            continue


def _cannot_fail(program: Program, index: int) -> bool:
    node = program.steps[index].statement.node
    if compares_input_with_literal(program, index) or fails_by_form(program, node):
        return False
    encoder = Encoder(program, (), _SLOTS, own_terms=True, room=_ROOM)
    passes = encoder.passes([node], index)
    if encoder.opaque or _fails_on_a_sample(program, index, VariedSamples(encoder.constants)):
        return False
    return not Solver(encoder.preamble(), {}, {"broken": negation(passes)}).possible("broken")


def _fails_on_a_sample(program: Program, index: int, samples: Samples) -> bool:
    if program.steps[index].parts > _MAX_PARTS:
        return False
    inputs = [name for name in program.free_names[index] if name in program.inputs]
    for _ in range(_TRIES):
        values = {}
        for name in inputs:
            typ = program.inputs[name].type
            values[name] = read(name, typ, samples.of(typ))
        verdict = failures(program, values, [index], {}, inputs).get(index)
        if verdict is not None and verdict.status not in (MISSING_VALUE, INVALID_VALUE):
            return True
    return False
