"""Judges claims on one set of values. It does no I/O, takes no lock and never raises."""

from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from liminate import SymbolEntry
from liminate.parser import RequireNode

from ..._models.values import copy_json, unreadable
from ..._support.masking import masked_start
from ..compile.lowering import MADE_UP
from ..compile.program import Program
from ..compile.scope import Step
from ..empty_lists import mark_empty_lists, pass_on_marks
from ..engine import evaluate_condition
from ..omissions import Path, mark_unknown
from ..operands import Absent
from .engine_values import SymbolTable, align_kinds, gaps_in
from .execution import ENGINE_ERROR, TOO_MUCH_WORK, StepFailure, WorkBudget, any_bulky, run_step
from .explain import explain, missing, stopped_at
from .inputs import Invalid, UnusableValue, place, read
from .membership import indexed_lists
from .readings import Doubt, Doubts
from .spelling import Spelling
from .views import add_searches, add_views
from .walks import Walks

MISSING_VALUE = "MISSING_VALUE"
INVALID_VALUE = "INVALID_VALUE"
_MAX_NAMED = 6
_ENGINE_KEYS: tuple[str, ...] = ("verb", "condition", "actual")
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
    past_limit: bool = False
    """Whether the claim was too much work to judge. Its values may be right or wrong."""


PASSED = ClaimVerdict(True, "SUCCESS", "", {}, {})


def failures(
    program: Program,
    values: Mapping[str, Any],
    steps: Sequence[int],
    word_values: Mapping[str, Any],
    trusted: Container[str],
    unknown: Sequence[Path] = (),
) -> dict[int, ClaimVerdict]:
    """By step, the verdicts of those that do not pass.

    `word_values` holds what the answer gives for words that the contract reads as text. `unknown`
    has the paths of the absent values that the agent may have given under another name.
    """
    return _Judging(program, values, word_values, trusted, unknown).failures(steps)


def table_after(
    program: Program, values: Mapping[str, Any], step: int, trusted: Container[str]
) -> SymbolTable:
    """The engine's table once it has judged one claim, whose inputs must all be valid.

    Raises `UnusableValue` if their kinds do not go together.
    """
    judging = _Judging(program, values, {}, trusted, ())
    return judging.table_after(step)


class _Judging:
    def __init__(
        self,
        program: Program,
        values: Mapping[str, Any],
        word_values: Mapping[str, Any],
        trusted: Container[str],
        unknown: Sequence[Path],
    ) -> None:
        self._unknown = unknown
        self._program = program
        self._values = values
        self._word_values = word_values
        self._trusted = trusted
        bulky = program.bulky or any_bulky(values.values()) or any_bulky(word_values.values())
        self._budget = WorkBudget(bulky=bulky)
        self._spelling = Spelling(program, trusted)

    def failures(self, steps: Sequence[int]) -> dict[int, ClaimVerdict]:
        program, values = self._program, self._values
        self._spelling.survey(values, steps)
        unusable = program.inputs.keys() - values.keys()
        if Invalid in map(type, values.values()):
            unusable.update(name for name, value in values.items() if type(value) is Invalid)
        verdicts: dict[int, ClaimVerdict] = {}
        together = steps
        if unusable or program.open_inputs:
            together = []
            for index in steps:
                free = program.free_names[index]
                if not unusable.isdisjoint(free):
                    problems = [name for name in free if name in unusable]
                    verdicts[index] = self._unusable(index, problems)
                elif not program.open_inputs.isdisjoint(free):
                    verdicts[index] = self._alone(index, values)
                else:
                    together.append(index)
        if not self._budget.bulky:
            together = self._judge_plain(together, verdicts)
        if together:
            verdicts |= self._evaluate(together, values)
        if self._spelling.questions.steps or self._word_values or program.maybe_fields:
            doubts = Doubts(program, values, self._word_values)
            asked = self._spelling.questions.affects(program.steps)
            for index in steps:
                if verdicts.get(index, PASSED).passed:
                    verdicts[index] = self._in_other_readings(index, doubts, asked=index in asked)
        return {index: verdict for index, verdict in verdicts.items() if not verdict.passed}

    def table_after(self, index: int) -> SymbolTable:
        program = self._program
        self._spelling.survey(self._values, [index])
        names = [name for name in program.free_names[index] if name in program.inputs]
        types = {name: program.inputs[name].type for name in names}
        table = self._new_table()
        self._evaluate([index], align_kinds(types, self._values, self._trusted), table=table)
        return table

    def _judge_plain(self, steps: Sequence[int], verdicts: dict[int, ClaimVerdict]) -> list[int]:
        """Most rules are one condition, which needs none of the records that `_evaluate` keeps.

        Their failures are added to `verdicts`, and the other steps are given back.
        """
        program, values = self._program, self._values
        table = self._new_table()
        spelling = self._spelling
        others = []
        for index in steps:
            if not program.plain[index]:
                others.append(index)
                continue
            for name in program.free_names[index]:
                if name not in table:
                    table[name] = spelling.entry(name, values[name])
            spelling.questions.step = index
            step = program.steps[index]
            passing = type(step.lowered) is RequireNode
            try:
                if evaluate_condition(step.lowered.condition, None, table) is passing:
                    continue
            except Exception:  # `run_step` below hits the same error, and puts it in words.
                pass
            fault = run_step(step, table)
            if fault:
                verdicts[index] = self._failure(index, step, fault, values, table)
        return others

    def _new_table(self) -> SymbolTable:
        table = self._program.table.copy()
        lowering = self._program.lowering
        if lowering.phrases:
            add_views(table, lowering.phrases)
        if lowering.searches:
            add_searches(table, lowering.searches, self._spelling.questions)
        return table

    def _unusable(self, index: int, problems: list[str]) -> ClaimVerdict:
        sentences = []
        for name in problems[:_MAX_NAMED]:
            if name in self._values:
                sentences.append(self._values[name].why)
            else:
                sentences.append(missing(self._program, index, name))
        status = INVALID_VALUE if problems[0] in self._values else MISSING_VALUE
        return self._refusal(index, " ".join(sentences), status)

    def _refusal(self, index: int, why: str, status: str = INVALID_VALUE) -> ClaimVerdict:
        return ClaimVerdict(False, status, why, self._given(index, self._values), {})

    def _in_other_readings(self, index: int, doubts: Doubts, *, asked: bool) -> ClaimVerdict:
        """`asked` says whether the claim raised a question with its names read as usual."""
        questions = self._spelling.questions
        readings: Iterable[Sequence[Doubt]] = doubts.readings(index)
        if asked:
            readings = chain([()], readings)
        try:
            for reading in readings:
                for _ in questions.runs():
                    verdict = self._alone(index, self._values, reading)
                    if verdict.past_limit:
                        return verdict
                    if not verdict.passed:
                        return self._with_notes(index, verdict, reading)
        except UnusableValue as error:
            return self._refusal(index, str(error))
        return PASSED

    def _with_notes(
        self, index: int, verdict: ClaimVerdict, reading: Sequence[Doubt]
    ) -> ClaimVerdict:
        notes = [doubt.note for doubt in reading]
        notes += dict.fromkeys(self._spelling.questions.notes.values())
        values = self._given(index, self._values)
        for doubt in reading:
            if doubt.word:
                values[doubt.word] = self._quoted(set(), self._word_values[doubt.word])
        return verdict._replace(message=" ".join([verdict.message, *notes]), values=values)

    def _alone(
        self, index: int, values: Mapping[str, Any], reading: Sequence[Doubt] = ()
    ) -> ClaimVerdict:
        """Judges one claim in a table of its own: its values take their kind from each other."""
        program, budget = self._program, self._budget
        if budget.spent:
            return _past_limit(TOO_MUCH_WORK)
        names = [name for name in program.free_names[index] if name in program.inputs]
        # All that it rests on is converted and worked out anew.
        parts = sum(program.steps[needed].parts for needed in program.closure([index]))
        items = sum(budget.weigh(values[name]) for name in names)
        budget.spend(_PER_PART * parts + _PER_ITEM * items)
        types = {name: program.inputs[name].type for name in names}
        try:
            aligned = align_kinds(types, values, self._trusted)
            return self._evaluate([index], aligned, reading)[index]
        except UnusableValue as error:
            return self._refusal(index, str(error))

    def _word_entry(self, word: str) -> Any:
        typ = self._program.words[word].type
        value = self._word_values[word]
        if not isinstance(value, Invalid):
            value = read(word, typ, value)
        if isinstance(value, Invalid):
            raise UnusableValue(value.why)
        return self._spelling.stray_entry(word, typ, value, word)

    def _input_entry(self, name: str, value: Any) -> Any:
        made = self._spelling.entry(name, value)
        if name not in self._trusted:
            made.value = mark_empty_lists(made.value, name)
        for path in self._unknown:
            if path[0] == name:
                mark_unknown(made.value, path[1:])
        return made

    def _evaluate(
        self,
        claims: Sequence[int],
        values: Mapping[str, Any],
        reading: Sequence[Doubt] = (),
        table: SymbolTable | None = None,
    ) -> dict[int, ClaimVerdict]:
        program, budget = self._program, self._budget
        # A constant may be built from a word, so with another reading it is computed afresh.
        computed_already = () if reading else program.constant
        order = program.closure(claims, without=computed_already)
        if table is None:
            table = self._new_table()
        spelling = self._spelling
        fields = []
        for doubt in reading:
            if doubt.word:
                table[doubt.word] = self._word_entry(doubt.word)
            if doubt.field:
                fields.append(doubt.field)
        inputs = program.inputs
        faults: dict[int, tuple[Step, StepFailure]] = {}
        verdicts = dict.fromkeys(claims, PASSED)
        for index in order:
            step = program.steps[index]
            for name in step.reads:
                if name not in table and name in inputs:
                    table[name] = self._input_entry(name, values[name])
            spelling.questions.step = index
            inherited = None
            if step.needs:
                inherited = _first_fault(step.needs, faults)
            if inherited:
                faults[index] = inherited
            elif budget.bulky and not budget.allows(step, table):
                faults[index] = step, TOO_MUCH_WORK
            elif step.whole and step.gaps and self._gaps(step, values):
                faults[index] = step, StepFailure(ENGINE_ERROR, "", {})
            else:
                if fields or step.walked or step.indexed:
                    fault = self._run_walks(step, table, fields)
                else:
                    fault = run_step(step, table)
                if fault:
                    faults[index] = step, fault
            if step.writes:
                sources = [table[name] for name in step.reads if name in table]
                pass_on_marks(sources, [table[name] for name in step.writes if name in table])
            if step.resized:  # Totals are remembered, and their lists may have changed.
                add_views(table, program.lowering.phrases)
            if index not in faults:
                continue
            if index in verdicts:
                verdicts[index] = self._failure(index, *faults[index], values, table)
            elif not step.checks and not inherited and step.gaps and self._gaps(step, values):
                # What rests on an absent value is unknown too, and a rule may hold all the same.
                for name in step.writes:
                    table[name] = SymbolEntry(name, Absent(), "number")
                del faults[index]
        return verdicts

    def _gaps(self, step: Step, values: Mapping[str, Any], at: Mapping[str, int] = {}) -> list[str]:
        """The first few absent values that the step rests on; of a list in `at`, in that item."""
        program = self._program
        gaps = []
        for name in program.free_names[step.index]:
            if name not in program.gapped:
                continue
            for path in gaps_in(program.inputs[name].type.root, values[name]):
                if name in at and path[:1] != (at[name],):
                    continue
                if step.whole or not path or path[-1] in program.field_names[step.index]:
                    gaps.append(place(name, *path))
                if len(gaps) == _MAX_NAMED:
                    return gaps
        return gaps

    def _failure(
        self,
        index: int,
        step: Step,
        fault: StepFailure,
        values: Mapping[str, Any],
        table: SymbolTable,
    ) -> ClaimVerdict:
        if fault.past_limit:
            return _past_limit(fault)
        given = self._given(index, values)
        at = stopped_at(fault)
        gaps = self._gaps(step, values, at) if step.gaps else []
        absent = f"No value was given for {', '.join(gaps)}."
        if gaps and fault.status == ENGINE_ERROR:
            return ClaimVerdict(False, MISSING_VALUE, f"{absent} The rule needs it.", given, {})
        message = explain(self._program, step, fault, given, table)
        engine = {}
        for key in _ENGINE_KEYS:
            if key in fault.metadata:
                text = masked_start(str(fault.metadata[key]), 500)
                if MADE_UP not in text:
                    engine[key] = text
        if gaps:
            return ClaimVerdict(False, MISSING_VALUE, f"{absent} {message}", given, engine)
        return ClaimVerdict(False, fault.status, message, given, engine)

    def _given(self, index: int, values: Mapping[str, Any]) -> dict[str, Any]:
        # Other fields, such as a duration, would make the same failure look new in every cycle.
        program = self._program
        fields = program.field_names[index]
        given = {}
        for name in program.free_names[index]:
            if name in values:
                given[name] = self._quoted(fields, values[name])
        return given

    def _quoted(self, fields: set[str], value: Any) -> Any:
        if self._budget.bulky and not self._budget.may_quote(value, fields):
            return unreadable("a value too long to repeat in every failure")
        if isinstance(value, Invalid):
            return copy_json(value.given)
        return _only_fields(fields, value)

    def _run_walks(
        self, step: Step, table: SymbolTable, fields: Sequence[str]
    ) -> StepFailure | None:
        with indexed_lists(step, table, self._budget.charge_search):
            walks = Walks(self._program, step, table, fields, self._spelling)
            fault = run_step(step, table)
            walks.close()
        if fault is None:
            return None
        return fault._replace(at=walks.at)


def _past_limit(fault: StepFailure) -> ClaimVerdict:
    why = f"The rule could not be checked: {fault.message}"
    return ClaimVerdict(False, fault.status, why, {}, {}, past_limit=True)


def _first_fault(
    needs: Iterable[int], faults: Mapping[int, tuple[Step, StepFailure]]
) -> tuple[Step, StepFailure] | None:
    for need in sorted(needs):
        if need in faults:
            return faults[need]
    return None


def _only_fields(fields: set[str], value: Any) -> Any:
    if isinstance(value, list):
        return [_only_fields(fields, item) for item in value]
    if isinstance(value, dict) and not fields.isdisjoint(value):
        return {key: _only_fields(fields, part) for key, part in value.items() if key in fields}
    return copy_json(value)
