"""Has the engine execute one step, within bounds, and lets none of its errors out.

The engine cannot be interrupted, so a step's cost is worked out ahead and taken from a budget.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from liminate import ResultStatus, execute, interpreter
from liminate import parser as ast

from ..._models.values import MAX_ITEMS
from ..._support.masking import masked_start
from ..compile.parsing import Node, engine_message
from ..compile.phrases import phrase
from ..compile.scope import CHARACTERS_PER_PART, Step
from ..compile.statements import operations, rules_under
from ..empty_lists import EmptyWalk
from .engine_values import SymbolTable
from .inputs import MAX_NUMBER, Invalid, UnusableValue

ENGINE_ERROR = "ENGINE_ERROR"
evaluate_condition = interpreter._eval_condition
_PLAIN = {ast.RequireNode: interpreter._exec_require, ast.ForbidNode: interpreter._exec_forbid}
_SUCCESS = ResultStatus.SUCCESS
_FAILED: dict[Any, Any] = {
    interpreter._RequirementNotMet: ResultStatus.REQUIREMENT_NOT_MET,
    interpreter._ProhibitionViolated: ResultStatus.PROHIBITION_VIOLATED,
    interpreter._PackVerbFailure: ResultStatus.PACK_VERB_FAILURE,
}
_FAILURES = tuple(_FAILED)

MAX_COST = 10_000_000
MAX_QUOTED = 250_000
# What a line writes is copied, checked and kept, which costs several times as much as a look.
_WRITE_COST_FACTOR = 4
_ALWAYS_AFFORDABLE = 20

TOO_MUCH = "it is too much work. Use shorter lists and texts, or fewer rules on them."


class StepFailure(NamedTuple):
    status: str
    message: str
    metadata: dict[str, Any]
    at: Mapping[str, int] = {}
    """Per list that a plain `each` stopped in, the index of the item."""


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
        result = _when(node, table, run) if type(node) is ast.WhenNode else run(node, table)
    except _FAILURES as failure:
        return _failed(_FAILED[type(failure)], failure.message, failure.failure_metadata)
    except EmptyWalk as error:
        return StepFailure(ResultStatus.REQUIREMENT_NOT_MET.name, str(error), {})
    except UnusableValue:
        raise
    except (OverflowError, interpreter._RuntimeError) as error:
        return _error(f"{engine_message(error).rstrip('.')}.")
    except Exception as error:  # The engine lets raw errors out, such as TypeError on mixed lists.
        return _error(f"{type(error).__name__}: {engine_message(error)}")
    if result is None or result.status is _SUCCESS:
        return _out_of_range(step, table) if step.writes else None
    if result.status in _FAILED.values():
        return _failed(result.status, result.message, result.metadata)
    # The engine learns a field's kind from the items, and calls it mixed when there are none.
    empty = str(result.message).endswith("is mixed.")
    return _error("a list has no items to compare." if empty else engine_message(result.message))


def reads_empty_list(step: Step, table: SymbolTable) -> bool:
    paths = [name for name in step.phrases if phrase(name).total is None]
    for name in (*step.reads, *paths):
        # The engine itself reports a path that is not there.
        with suppress(LookupError, TypeError):
            value = table[name].value
            if isinstance(value, list) and not value:
                return True
    return False


def plain_condition(step: Step) -> tuple[Node, bool] | None:
    """The condition of a lone rule that rests on no other line, and the truth value that passes it.

    That value is True for `require` and False for `forbid`. Any other step gives None.
    """
    node = step.lowered
    if type(node) not in _PLAIN or step.needs or step.walks or step.writes or step.gaps:
        return None
    return node.condition, type(node) is ast.RequireNode


def _unanalysed(node: Node, table: SymbolTable) -> None:
    """As `execute`, but a rule that fails raises one of `_FAILURES`."""
    for part in operations(node):
        _PLAIN.get(type(part), interpreter._exec_op)(part, table, None)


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
        if name in table and not _in_range(table[name].value):
            return _error(f"{name} has grown too large to use.")
    return None


def _in_range(value: Any) -> bool:
    if isinstance(value, list):
        return len(value) <= MAX_ITEMS and all(map(_in_range, value))
    if isinstance(value, dict):
        return all(map(_in_range, value.values()))
    return not isinstance(value, int | float) or abs(value) <= MAX_NUMBER


class WorkBudget:
    """What is left of one judging's allowance. It counts looks, not time, so machines agree."""

    __slots__ = ("_cost_left", "_quotable_left", "_weights", "bulky")

    def __init__(self, *, bulky: bool) -> None:
        self.bulky = bulky
        """Whether there is a list, record or long text. If not, the contract bounds the work."""
        self._cost_left = MAX_COST
        self._quotable_left = MAX_QUOTED
        self._weights: dict[int, tuple[Any, int]] = {}

    @property
    def spent(self) -> bool:
        return self._cost_left <= 0

    def spend(self, cost: int) -> None:
        self._cost_left -= cost

    def allows(self, step: Step, table: SymbolTable) -> bool:
        """Takes the step's cost, if it fits. A small one always does: claims stand one by one."""
        cost = self._cost(step, table)
        if cost > self._cost_left and cost > _ALWAYS_AFFORDABLE * step.parts:
            return False
        self._cost_left -= cost
        for name in step.writes:
            if name in table:
                self._weights.pop(id(table[name].value), None)
        return True

    def may_quote(self, value: Any, fields: set[str]) -> bool:
        """Whether there is room for one more failure to carry a copy of this value."""
        if isinstance(value, dict) and (read := fields & value.keys()):
            size = sum(self.weigh(value[field]) for field in read)
        else:
            size = self.weigh(value)
        if size > max(self._quotable_left, _ALWAYS_AFFORDABLE):
            return False
        self._quotable_left -= size
        return True

    def weigh(self, value: Any) -> int:
        if not isinstance(value, (list, dict, Invalid)):
            return weight(value)
        # The value is kept beside its weight, so that its id cannot pass to another.
        if id(value) not in self._weights:
            self._weights[id(value)] = value, weight(value)
        return self._weights[id(value)][1]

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
        for grown in step.resized if step.growth else ():
            weights.pop(grown, None)
        cost = step.gathered
        for (name, field, walking), times in step.accesses.items():
            if name is None:  # A part of the rule, which may look at the whole current item.
                size, walking = weights.get(walking[-1], unknown), walking[:-1]
            elif field and name in weights and isinstance(known[name], dict):
                size = self.weigh(known[name].get(field))
            else:
                size = weights.get(name, unknown)
            for each in walking:
                size *= _length(known[each]) if each in weights else unknown
            cost += times * size
        return cost * _WRITE_COST_FACTOR if step.writes else cost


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
    return weight(value.given) if isinstance(value, Invalid) else 1


def _length(value: Any) -> int:
    return len(value) if isinstance(value, list) else 1
