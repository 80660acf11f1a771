"""Judges claims on one set of values. It does no I/O, takes no lock and never raises."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .._models.values import copy_json
from .entries import Table, bring_together, entry
from .execution import Fault, run_step
from .explain import explain
from .program import Program
from .reading import Invalid, Unusable, read, show, wanted
from .scope import Step

MISSING_VALUE = "MISSING_VALUE"
INVALID_VALUE = "INVALID_VALUE"
_MAX_NAMED = 6


class Verdict(NamedTuple):
    passed: bool
    status: str
    message: str
    values: dict[str, Any]
    """For a failure, the inputs that the claim reads; of a record, only the fields it reads."""
    engine: dict[str, str]


PASSED = Verdict(True, "SUCCESS", "", {}, {})


def judge(
    program: Program, values: Mapping[str, Any], steps: Sequence[int], shadows: Mapping[str, Any]
) -> list[Verdict]:
    """`shadows` holds what the answer gives for words that the contract reads as text."""
    verdicts: dict[int, Verdict] = {}
    together = []
    usable = {name for name, value in values.items() if type(value) is not Invalid}
    usable.update(program.words)
    for index in steps:
        free = program.free_of[index]
        if not usable.issuperset(free):
            verdicts[index] = _unusable(
                program, index, values, [n for n in free if n not in usable]
            )
        elif program.open and not program.open.isdisjoint(free):
            verdicts[index] = _alone(program, index, values)
        else:
            together.append(index)
    verdicts |= _evaluate(program, together, values, {})
    for index in steps if shadows else ():
        if verdicts[index].passed:
            verdicts[index] = _under_shadows(program, index, values, shadows)
    return [verdicts[index] for index in steps]


def _unusable(
    program: Program, index: int, values: Mapping[str, Any], problems: list[str]
) -> Verdict:
    sentences = [
        values[name].why
        if name in values
        else f"No value was given for {name}, which must be {wanted(program.inputs[name].form)}."
        for name in problems[:_MAX_NAMED]
    ]
    status = INVALID_VALUE if problems[0] in values else MISSING_VALUE
    return Verdict(False, status, " ".join(sentences), _given(program, index, values), {})


def _alone(
    program: Program, index: int, values: Mapping[str, Any], words: Table | None = None
) -> Verdict:
    """Judges one claim in a table of its own, since its values take their kind from each other."""
    names = [name for name in program.free_of[index] if name in program.inputs]
    try:
        brought = bring_together({name: program.inputs[name].form for name in names}, values)
    except Unusable as error:
        return Verdict(False, INVALID_VALUE, str(error), _given(program, index, values), {})
    return _evaluate(program, [index], brought, words or {})[index]


def _under_shadows(
    program: Program, index: int, values: Mapping[str, Any], shadows: Mapping[str, Any]
) -> Verdict:
    """The author may have meant a name by each such word, so the claim must pass that way too."""
    held = [word for word in program.free_of[index] if word in shadows]
    readings = [[word] for word in held] + ([held] if len(held) > 1 else [])
    for words in readings:
        verdict = _as_names(program, index, values, {word: shadows[word] for word in words})
        if not verdict.passed:
            given = {word: _as_given(shadows[word]) for word in words}
            note = (
                f" The answer gives {words[0]} as {show(given[words[0]])}, and the rule must "
                "hold with that value as well as with the word itself."
            )
            return verdict._replace(message=verdict.message + note, values=verdict.values | given)
    return PASSED


def _as_names(
    program: Program, index: int, values: Mapping[str, Any], given: dict[str, Any]
) -> Verdict:
    entries = {}
    for word, value in given.items():
        form = program.words[word].form
        value = value if isinstance(value, Invalid) else read(word, form, value)
        if isinstance(value, Invalid):
            return Verdict(False, INVALID_VALUE, value.why, _given(program, index, values), {})
        entries[word] = entry(word, form, value)
    return _alone(program, index, values, entries)


def _evaluate(
    program: Program, claims: Sequence[int], values: Mapping[str, Any], words: Table
) -> dict[int, Verdict]:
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
        elif fault := run_step(step, _supply(program, step.reads, values, table)):
            faults[index] = step, fault
        if index in faults and index in verdicts:
            verdicts[index] = _failure(program, index, *faults[index], values, table)
    return verdicts


def _supply(
    program: Program, names: Iterable[str], values: Mapping[str, Any], table: Table
) -> Table:
    for name in names:
        if name not in table and (symbol := program.inputs.get(name)):
            table[name] = entry(name, symbol.form, values[name], symbol.descriptor)
    return table


def _failure(
    program: Program, index: int, step: Step, fault: Fault, values: Mapping[str, Any], table: Table
) -> Verdict:
    given = _given(program, index, values)
    engine: dict[str, str] = {
        key: str(fault.metadata[key])[:500]
        for key in ("verb", "condition", "actual")
        if key in fault.metadata
    }
    return Verdict(False, fault.status, explain(program, step, fault, given, table), given, engine)


def _given(program: Program, index: int, values: Mapping[str, Any]) -> dict[str, Any]:
    # Other fields, such as a duration, would make the same failure look new in every cycle.
    fields = program.fields_of(index)
    names = (name for name in program.free_of[index] if name in values)
    return {
        name: _as_given(values[name])
        if isinstance(values[name], Invalid)
        else _only(fields, values[name])
        for name in names
    }


def _as_given(value: Any) -> Any:
    return copy_json(value.given if isinstance(value, Invalid) else value)


def _only(fields: set[str], value: Any) -> Any:
    if isinstance(value, list):
        return [_only(fields, item) for item in value]
    if isinstance(value, dict) and not fields.isdisjoint(value):
        return {key: copy_json(part) for key, part in value.items() if key in fields}
    return copy_json(value)
