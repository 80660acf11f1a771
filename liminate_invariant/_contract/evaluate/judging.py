"""Judges claims on one set of values. It does no I/O, takes no lock and never raises."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..._models.values import copy_json, unreadable
from ..compile.program import Program
from ..compile.scope import Step
from .engine_values import Table, bring_together, entry
from .execution import ENGINE_ERROR, TOO_MUCH, Effort, Fault, any_bulky, run_step
from .explain import explain
from .inputs import Invalid, Unusable, read, show, wanted

MISSING_VALUE = "MISSING_VALUE"
INVALID_VALUE = "INVALID_VALUE"
_MAX_NAMED = 6
# What a part, and a value's item, cost in visits when they are prepared and run for one claim.
_PER_PART = 40
_PER_ITEM = 4


class ClaimVerdict(NamedTuple):
    passed: bool
    status: str
    message: str
    values: dict[str, Any]
    """For a failure, the inputs that the claim reads; of a record, only the fields it reads."""
    engine: dict[str, str]


PASSED = ClaimVerdict(True, "SUCCESS", "", {}, {})


def judge(
    program: Program, values: Mapping[str, Any], steps: Sequence[int], shadows: Mapping[str, Any]
) -> list[ClaimVerdict]:
    """`shadows` holds what the answer gives for words that the contract reads as text."""
    verdicts: dict[int, ClaimVerdict] = {}
    together = []
    bulky = program.bulky or any_bulky(values.values()) or any_bulky(shadows.values())
    effort = Effort(bulky=bulky)
    usable = {name for name, value in values.items() if type(value) is not Invalid}
    usable.update(program.words)
    for index in steps:
        free = program.free_of[index]
        if not usable.issuperset(free):
            problems = [name for name in free if name not in usable]
            verdicts[index] = _unusable(program, effort, index, values, problems)
        elif program.open and not program.open.isdisjoint(free):
            verdicts[index] = _alone(program, effort, index, values)
        else:
            together.append(index)
    verdicts |= _evaluate(program, effort, together, values, {})
    for index in steps if shadows else ():
        if verdicts[index].passed:
            verdicts[index] = _under_shadows(program, effort, index, values, shadows)
    return [verdicts[index] for index in steps]


def _unusable(
    program: Program, effort: Effort, index: int, values: Mapping[str, Any], problems: list[str]
) -> ClaimVerdict:
    sentences = [
        values[name].why
        if name in values
        else f"No value was given for {name}, which must be {wanted(program.inputs[name].form)}."
        for name in problems[:_MAX_NAMED]
    ]
    status = INVALID_VALUE if problems[0] in values else MISSING_VALUE
    return ClaimVerdict(
        False, status, " ".join(sentences), _given(program, effort, index, values), {}
    )


def _alone(
    program: Program,
    effort: Effort,
    index: int,
    values: Mapping[str, Any],
    words: Table | None = None,
) -> ClaimVerdict:
    """Judges one claim in a table of its own, since its values take their kind from each other."""
    if effort.spent:
        return ClaimVerdict(
            False, ENGINE_ERROR, f"The rule could not be checked: {TOO_MUCH}", {}, {}
        )
    names = [name for name in program.free_of[index] if name in program.inputs]
    # All that it rests on is converted and worked out anew.
    parts = sum(program.steps[needed].parts for needed in program.closure([index]))
    effort.spend(_PER_PART * parts + _PER_ITEM * sum(effort.weigh(values[n]) for n in names))
    try:
        brought = bring_together({name: program.inputs[name].form for name in names}, values)
    except Unusable as error:
        return ClaimVerdict(
            False, INVALID_VALUE, str(error), _given(program, effort, index, values), {}
        )
    return _evaluate(program, effort, [index], brought, words or {})[index]


def _under_shadows(
    program: Program,
    effort: Effort,
    index: int,
    values: Mapping[str, Any],
    shadows: Mapping[str, Any],
) -> ClaimVerdict:
    """The author may have meant a name by each such word, so the claim must pass that way too."""
    held = [word for word in program.free_of[index] if word in shadows]
    readings = [[word] for word in held] + ([held] if len(held) > 1 else [])
    for words in readings:
        verdict = _as_names(program, effort, index, values, {word: shadows[word] for word in words})
        if not verdict.passed:
            given = {word: _quoted(effort, set(), shadows[word]) for word in words}
            note = (
                f" The answer gives {words[0]} as {show(given[words[0]])}, and the rule must "
                "hold with that value as well as with the word itself."
            )
            return verdict._replace(message=verdict.message + note, values=verdict.values | given)
    return PASSED


def _as_names(
    program: Program, effort: Effort, index: int, values: Mapping[str, Any], given: dict[str, Any]
) -> ClaimVerdict:
    entries = {}
    for word, value in given.items():
        form = program.words[word].form
        value = value if isinstance(value, Invalid) else read(word, form, value)
        if isinstance(value, Invalid):
            return ClaimVerdict(
                False, INVALID_VALUE, value.why, _given(program, effort, index, values), {}
            )
        entries[word] = entry(word, form, value)
    return _alone(program, effort, index, values, entries)


def _evaluate(
    program: Program, effort: Effort, claims: Sequence[int], values: Mapping[str, Any], words: Table
) -> dict[int, ClaimVerdict]:
    # A constant may be built from a word, so with another reading it is computed afresh.
    order = program.closure(claims, without=() if words else program.constant)
    table = program.table | words
    faults: dict[int, tuple[Step, Fault]] = {}
    verdicts = dict.fromkeys(claims, PASSED)
    for index in order:
        step = program.steps[index]
        spoiled = [faults[need] for need in sorted(step.needs) if need in faults] if faults else ()
        if spoiled:
            faults[index] = spoiled[0]
        elif effort.bulky and not effort.allows(step, _supply(program, step.reads, values, table)):
            faults[index] = step, Fault(ENGINE_ERROR, TOO_MUCH, {})
        elif fault := run_step(step, _supply(program, step.reads, values, table)):
            faults[index] = step, fault
        if index in faults and index in verdicts:
            given = _given(program, effort, index, values)
            verdicts[index] = _failure(program, *faults[index], given, table)
    return verdicts


def _supply(
    program: Program, names: Iterable[str], values: Mapping[str, Any], table: Table
) -> Table:
    for name in names:
        if name not in table and (symbol := program.inputs.get(name)):
            table[name] = entry(name, symbol.form, values[name], symbol.descriptor)
    return table


def _failure(
    program: Program, step: Step, fault: Fault, given: dict[str, Any], table: Table
) -> ClaimVerdict:
    engine: dict[str, str] = {
        key: str(fault.metadata[key])[:500]
        for key in ("verb", "condition", "actual")
        if key in fault.metadata
    }
    return ClaimVerdict(
        False, fault.status, explain(program, step, fault, given, table), given, engine
    )


def _given(
    program: Program, effort: Effort, index: int, values: Mapping[str, Any]
) -> dict[str, Any]:
    # Other fields, such as a duration, would make the same failure look new in every cycle.
    fields = program.fields_of[index]
    names = (name for name in program.free_of[index] if name in values)
    return {name: _quoted(effort, fields, values[name]) for name in names}


def _quoted(effort: Effort, fields: set[str], value: Any) -> Any:
    if effort.bulky and not effort.may_quote(value, fields):
        return unreadable("a value too long to repeat in every failure")
    return copy_json(value.given) if isinstance(value, Invalid) else _only(fields, value)


def _only(fields: set[str], value: Any) -> Any:
    if isinstance(value, list):
        return [_only(fields, item) for item in value]
    if isinstance(value, dict) and not fields.isdisjoint(value):
        return {key: copy_json(part) for key, part in value.items() if key in fields}
    return copy_json(value)
