"""Judges claims on one set of values. It does no I/O, takes no lock and never raises."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..._models.values import copy_json, unreadable
from ..compile.program import Program
from ..compile.scope import Step
from .engine_values import SymbolTable, align_kinds, entry
from .execution import ENGINE_ERROR, TOO_MUCH, StepFailure, WorkBudget, any_bulky, run_step
from .explain import explain
from .inputs import Invalid, UnusableValue, describe_wanted, read, show

MISSING_VALUE = "MISSING_VALUE"
INVALID_VALUE = "INVALID_VALUE"
_MAX_NAMED = 6
# What a part, and a value's item, cost when they are prepared and run for one claim.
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
    program: Program,
    values: Mapping[str, Any],
    steps: Sequence[int],
    word_values: Mapping[str, Any],
) -> list[ClaimVerdict]:
    """`word_values` holds what the answer gives for words that the contract reads as text."""
    verdicts: dict[int, ClaimVerdict] = {}
    together = []
    bulky = program.bulky or any_bulky(values.values()) or any_bulky(word_values.values())
    budget = WorkBudget(bulky=bulky)
    usable = {name for name, value in values.items() if type(value) is not Invalid}
    usable.update(program.words)
    for index in steps:
        free = program.free_names[index]
        if not usable.issuperset(free):
            problems = [name for name in free if name not in usable]
            verdicts[index] = _unusable(program, budget, index, values, problems)
        elif program.open_inputs and not program.open_inputs.isdisjoint(free):
            verdicts[index] = _judge_alone(program, budget, index, values)
        else:
            together.append(index)
    verdicts |= _evaluate(program, budget, together, values, {})
    for index in steps if word_values else ():
        if verdicts[index].passed:
            verdicts[index] = _judge_with_word_values(program, budget, index, values, word_values)
    return [verdicts[index] for index in steps]


def _unusable(
    program: Program, budget: WorkBudget, index: int, values: Mapping[str, Any], problems: list[str]
) -> ClaimVerdict:
    sentences = [
        values[name].why
        if name in values
        else f"No value was given for {name}, "
        f"which must be {describe_wanted(program.inputs[name].type)}."
        for name in problems[:_MAX_NAMED]
    ]
    status = INVALID_VALUE if problems[0] in values else MISSING_VALUE
    return ClaimVerdict(
        False, status, " ".join(sentences), _given(program, budget, index, values), {}
    )


def _judge_alone(
    program: Program,
    budget: WorkBudget,
    index: int,
    values: Mapping[str, Any],
    words: SymbolTable | None = None,
) -> ClaimVerdict:
    """Judges one claim in a table of its own, since its values take their kind from each other."""
    if budget.spent:
        return ClaimVerdict(
            False, ENGINE_ERROR, f"The rule could not be checked: {TOO_MUCH}", {}, {}
        )
    names = [name for name in program.free_names[index] if name in program.inputs]
    # All that it rests on is converted and worked out anew.
    parts = sum(program.steps[needed].parts for needed in program.closure([index]))
    budget.spend(_PER_PART * parts + _PER_ITEM * sum(budget.weigh(values[n]) for n in names))
    try:
        aligned = align_kinds({name: program.inputs[name].type for name in names}, values)
    except UnusableValue as error:
        return ClaimVerdict(
            False, INVALID_VALUE, str(error), _given(program, budget, index, values), {}
        )
    return _evaluate(program, budget, [index], aligned, words or {})[index]


def _judge_with_word_values(
    program: Program,
    budget: WorkBudget,
    index: int,
    values: Mapping[str, Any],
    word_values: Mapping[str, Any],
) -> ClaimVerdict:
    """The author may have meant a name by each such word, so the claim must pass that way too."""
    held = [word for word in program.free_names[index] if word in word_values]
    readings = [[word] for word in held] + ([held] if len(held) > 1 else [])
    for words in readings:
        verdict = _judge_words_as_names(
            program, budget, index, values, {word: word_values[word] for word in words}
        )
        if not verdict.passed:
            given = {word: _quoted(budget, set(), word_values[word]) for word in words}
            note = (
                f" The answer gives {words[0]} as {show(given[words[0]])}, and the rule must "
                "hold with that value as well as with the word itself."
            )
            return verdict._replace(message=verdict.message + note, values=verdict.values | given)
    return PASSED


def _judge_words_as_names(
    program: Program,
    budget: WorkBudget,
    index: int,
    values: Mapping[str, Any],
    given: dict[str, Any],
) -> ClaimVerdict:
    entries = {}
    for word, value in given.items():
        typ = program.words[word].type
        value = value if isinstance(value, Invalid) else read(word, typ, value)
        if isinstance(value, Invalid):
            return ClaimVerdict(
                False, INVALID_VALUE, value.why, _given(program, budget, index, values), {}
            )
        entries[word] = entry(word, typ, value)
    return _judge_alone(program, budget, index, values, entries)


def _evaluate(
    program: Program,
    budget: WorkBudget,
    claims: Sequence[int],
    values: Mapping[str, Any],
    words: SymbolTable,
) -> dict[int, ClaimVerdict]:
    # A constant may be built from a word, so with another reading it is computed afresh.
    order = program.closure(claims, without=() if words else program.constant)
    table = program.table | words
    faults: dict[int, tuple[Step, StepFailure]] = {}
    verdicts = dict.fromkeys(claims, PASSED)
    for index in order:
        step = program.steps[index]
        spoiled = [faults[need] for need in sorted(step.needs) if need in faults] if faults else ()
        if spoiled:
            faults[index] = spoiled[0]
        elif budget.bulky and not budget.allows(step, _supply(program, step.reads, values, table)):
            faults[index] = step, StepFailure(ENGINE_ERROR, TOO_MUCH, {})
        elif fault := run_step(step, _supply(program, step.reads, values, table)):
            faults[index] = step, fault
        if index in faults and index in verdicts:
            given = _given(program, budget, index, values)
            verdicts[index] = _failure(program, *faults[index], given, table)
    return verdicts


def _supply(
    program: Program, names: Iterable[str], values: Mapping[str, Any], table: SymbolTable
) -> SymbolTable:
    for name in names:
        if name not in table and (symbol := program.inputs.get(name)):
            table[name] = entry(name, symbol.type, values[name], symbol.descriptor)
    return table


def _failure(
    program: Program, step: Step, fault: StepFailure, given: dict[str, Any], table: SymbolTable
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
    program: Program, budget: WorkBudget, index: int, values: Mapping[str, Any]
) -> dict[str, Any]:
    # Other fields, such as a duration, would make the same failure look new in every cycle.
    fields = program.field_names[index]
    names = (name for name in program.free_names[index] if name in values)
    return {name: _quoted(budget, fields, values[name]) for name in names}


def _quoted(budget: WorkBudget, fields: set[str], value: Any) -> Any:
    if budget.bulky and not budget.may_quote(value, fields):
        return unreadable("a value too long to repeat in every failure")
    return copy_json(value.given) if isinstance(value, Invalid) else _only(fields, value)


def _only(fields: set[str], value: Any) -> Any:
    if isinstance(value, list):
        return [_only(fields, item) for item in value]
    if isinstance(value, dict) and not fields.isdisjoint(value):
        return {key: copy_json(part) for key, part in value.items() if key in fields}
    return copy_json(value)
