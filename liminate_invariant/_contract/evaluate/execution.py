"""Has the engine execute one step, within bounds, and lets none of its errors out.

The engine cannot be interrupted, so a step's cost is worked out ahead and taken from a budget.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from liminate import ResultStatus, execute
from liminate import parser as ast

from ..._models.values import MAX_ITEMS
from ..._support.masking import masked_start
from ..compile.parsing import Node, engine_message
from ..compile.phrases import phrase
from ..compile.scope import CHARACTERS_PER_PART, Step
from ..compile.statements import operations, rules_under
from ..empty_lists import EmptyWalk
from ..engine import (
    EngineError,
    PackVerbFailure,
    ProhibitionViolated,
    RequirementNotMet,
    evaluate_condition,
    execute_forbid,
    execute_operation,
    execute_require,
)
from .engine_values import SymbolTable
from .inputs import MAX_NUMBER, Invalid, UnusableValue

ENGINE_ERROR = "ENGINE_ERROR"
_PLAIN = {ast.RequireNode: execute_require, ast.ForbidNode: execute_forbid}
_SUCCESS = ResultStatus.SUCCESS
_FAILED: dict[Any, Any] = {
    RequirementNotMet: ResultStatus.REQUIREMENT_NOT_MET,
    ProhibitionViolated: ResultStatus.PROHIBITION_VIOLATED,
    PackVerbFailure: ResultStatus.PACK_VERB_FAILURE,
}
_FAILURES = tuple(_FAILED)

MAX_COST = 10_000_000
MAX_QUOTED = 250_000
# What a line writes is copied, checked and kept, which costs several times as much as a look.
_WRITE_COST_FACTOR = 4
# Two texts that may be near misses are compared in Python.
_NEAR_MISS_COST_FACTOR = 10
_ALWAYS_AFFORDABLE = 20

TOO_MUCH = f"it is too much work for the limit of {MAX_COST:,} visits."


class OutOfWork(OverflowError):
    """A step has used up the budget on work that could not be foreseen."""


class StepFailure(NamedTuple):
    status: str
    message: str
    metadata: dict[str, Any]
    at: Mapping[str, int] = {}
    """Per list that a plain `each` stopped in, the index of the item."""
    past_limit: bool = False


TOO_MUCH_WORK = StepFailure(ENGINE_ERROR, TOO_MUCH, {}, past_limit=True)


def run_step(step: Step, table: SymbolTable) -> StepFailure | None:
    node = step.lowered
    # For a plain rule the engine's analysis looks only at kinds, and was made when the contract
    # compiled. It takes most of the time, and it cannot tell the kind of an absent value,
    # or of the items of an empty list.
    try:
        needs_analysis = step.walks or step.writes
        analysed = needs_analysis and not step.gaps and not reads_empty_list(step, table)
        if not analysed and type(node) in _PLAIN:
            _PLAIN[type(node)](node, table, None)
            return None
        run = execute if analysed else _unanalysed
        if type(node) is ast.WhenNode:
            result = _when(node, table, run)
        else:
            result = run(node, table)
    except _FAILURES as failure:
        return _failed(_FAILED[type(failure)], failure.message, failure.failure_metadata)
    except EmptyWalk as error:
        return StepFailure(ResultStatus.REQUIREMENT_NOT_MET.name, str(error), {})
    except UnusableValue:
        raise
    except OutOfWork:
        return TOO_MUCH_WORK
    except (OverflowError, EngineError) as error:
        return _error(f"{engine_message(error).rstrip('.')}.")
    except Exception as error:  # The engine lets raw errors out, such as TypeError on mixed lists.
        return _error(f"{type(error).__name__}: {engine_message(error)}")
    if result is None or result.status is _SUCCESS:
        if step.writes:
            return _out_of_range(step, table)
        return None
    if result.status in _FAILED.values():
        return _failed(result.status, result.message, result.metadata)
    # The engine learns a field's kind from the items, and calls it mixed when there are none.
    if str(result.message).endswith("is mixed."):
        return _error("a list has no items to compare.")
    return _error(engine_message(result.message))


def reads_empty_list(step: Step, table: SymbolTable) -> bool:
    paths = [name for name in step.phrases if phrase(name).total is None]
    for name in (*step.reads, *paths):
        # The engine itself reports a path that is not there.
        with suppress(LookupError, TypeError):
            value = table[name].value
            if isinstance(value, list) and not value:
                return True
    return False


def is_plain(step: Step) -> bool:
    """Whether it is a lone `require` or `forbid` that rests on no other line."""
    if type(step.lowered) not in _PLAIN:
        return False
    return not (step.needs or step.walks or step.writes or step.gaps)


def _unanalysed(node: Node, table: SymbolTable) -> None:
    """As `execute`, but a rule that fails raises one of `_FAILURES`."""
    for part in operations(node):
        _PLAIN.get(type(part), execute_operation)(part, table, None)


def _failed(status: Any, message: str, said: Mapping[str, Any] | None) -> StepFailure:
    metadata = dict(said or {})
    if "actual" in metadata:  # It spells out a whole value, and every fault is kept a while.
        metadata["actual"] = masked_start(str(metadata["actual"]), 500)
    return StepFailure(status.name, engine_message(message), metadata)


def _error(why: str) -> StepFailure:
    return StepFailure(ENGINE_ERROR, why, {})


def _when(node: Node, table: SymbolTable, run: Callable[[Node, SymbolTable], Any]) -> Any:
    """The engine's listener skips many guards, so each is put to it as a condition."""
    if not evaluate_condition(node.condition, None, table):
        return None
    if node.unless is not None and evaluate_condition(node.unless, None, table):
        return None
    for rule in rules_under(node):
        result = run(rule, table)
        if result is not None and result.status is not _SUCCESS:
            return result
    return None


def _out_of_range(step: Step, table: SymbolTable) -> StepFailure | None:
    for name in sorted(step.writes):
        if name not in table:
            continue
        value = table[name].value
        if isinstance(value, list) and len(value) > MAX_ITEMS:
            why = f"{name} has grown past the limit of {MAX_ITEMS:,} items."
            return StepFailure(ENGINE_ERROR, why, {}, past_limit=True)
        if not _in_range(value):
            return _error(f"{name} has grown too large to use.")
    return None


def _in_range(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_in_range, value))
    if isinstance(value, dict):
        return all(map(_in_range, value.values()))
    return not isinstance(value, int | float) or abs(value) <= MAX_NUMBER


class _Size(NamedTuple):
    value: Any
    """The value is kept alive, so that Python cannot give its `id` to another object."""
    weight: int
    fields: int
    """For a list of records, how many fields they have in all."""


class WorkBudget:
    """What is left of one judging's allowance. It counts looks, not time, so machines agree."""

    __slots__ = ("_cost_left", "_quotable_left", "_sizes", "bulky")

    def __init__(self, *, bulky: bool) -> None:
        self.bulky = bulky
        """Whether there is a list, record or long text. If not, the contract bounds the work."""
        self._cost_left = MAX_COST
        self._quotable_left = MAX_QUOTED
        self._sizes: dict[int, _Size] = {}

    @property
    def spent(self) -> bool:
        return self._cost_left <= 0

    def spend(self, cost: int) -> None:
        self._cost_left -= cost

    def charge_search(self, candidates: list[Any]) -> None:
        """Pays for a search that an index could not settle. Raises `OutOfWork`."""
        self._cost_left -= _NEAR_MISS_COST_FACTOR * sum(map(weight, candidates))
        if self.spent and len(candidates) > 1:
            raise OutOfWork

    def allows(self, step: Step, table: SymbolTable) -> bool:
        """Takes the step's cost, if it fits. A small one always does: claims stand one by one."""
        cost = self._cost(step, table)
        if cost > self._cost_left and cost > _ALWAYS_AFFORDABLE * step.parts:
            return False
        self._cost_left -= cost
        for name in step.writes:
            if name in table:
                self._sizes.pop(id(table[name].value), None)
        return True

    def may_quote(self, value: Any, fields: set[str]) -> bool:
        """Whether there is room for one more failure to carry a copy of this value."""
        if isinstance(value, dict) and not fields.isdisjoint(value):
            size = sum(self.weigh(value[field]) for field in fields & value.keys())
        else:
            size = self.weigh(value)
        if size > max(self._quotable_left, _ALWAYS_AFFORDABLE):
            return False
        self._quotable_left -= size
        return True

    def weigh(self, value: Any) -> int:
        if not isinstance(value, (list, dict, Invalid)):
            return weight(value)
        return self._size(value).weight

    def _size(self, value: Any) -> _Size:
        if id(value) not in self._sizes:
            self._sizes[id(value)] = _Size(value, weight(value), _fields_in(value))
        return self._sizes[id(value)]

    def _cost(self, step: Step, table: SymbolTable) -> int:
        known, weights = {}, {}
        largest = step.gathered or 1
        for read in step.reads:
            if read in table:
                value = known[read] = table[read].value
                size = weights[read] = self.weigh(value)
                if size > largest:
                    largest = size
        # What the line itself makes or adds to is taken to be as large as it could get.
        unknown = largest << step.growth
        if step.growth:
            for grown in step.resized:
                weights.pop(grown, None)
        cost = step.gathered
        for read, times in step.reads.items():
            cost += times * weights.get(read, unknown)
        for (name, field, walking), times in step.accesses.items():
            if name is None:  # A part of the rule, which looks at the current item.
                walked, walking = walking[-1], walking[:-1]
                size = weights.get(walked, unknown)
                if walked in weights and not (step.writes or step.walked or step.whole):
                    # It reads one field of a record, and each of the others weighs at least 1.
                    size -= self._size(known[walked]).fields
            elif field and name in weights and isinstance(known[name], dict):
                size = self.weigh(known[name].get(field))
            else:
                size = weights.get(name, unknown)
            for each in walking:
                if each in weights:
                    size *= _length(known[each])
                else:
                    size *= unknown
            cost += times * size
        if step.writes:
            cost *= _WRITE_COST_FACTOR
        return cost


def any_bulky(values: Iterable[Any]) -> bool:
    for value in values:
        kind = type(value)
        if (kind is str and len(value) < CHARACTERS_PER_PART) or kind is int or kind is float:
            continue
        if kind is list or kind is dict or weight(value) > 1:
            return True
    return False


def weight(value: Any) -> int:
    """The cost of looking at all of a value."""
    if isinstance(value, str):
        return 1 + len(value) // CHARACTERS_PER_PART
    if isinstance(value, list):
        return 1 + sum(map(weight, value))
    if isinstance(value, dict):
        return 1 + sum(map(len, value)) // CHARACTERS_PER_PART + sum(map(weight, value.values()))
    if isinstance(value, Invalid):
        return weight(value.given)
    return 1


def _fields_in(value: Any) -> int:
    if not isinstance(value, list):
        return 0
    return sum(len(item) for item in value if isinstance(item, dict))


def _length(value: Any) -> int:
    return len(value) if isinstance(value, list) else 1
