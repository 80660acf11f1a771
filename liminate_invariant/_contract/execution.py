"""Has the engine execute one step, within bounds, and lets none of its errors out."""

from typing import Any, NamedTuple

from liminate import ResultStatus, execute, interpreter
from liminate import parser as ast

from .._models.values import MAX_ITEMS
from .entries import Table
from .parsing import Node, engine_message
from .reading import MAX_NUMBER
from .scope import Step

MAX_VISITS = 10_000_000

ENGINE_ERROR = "ENGINE_ERROR"
_PLAIN = (ast.RequireNode, ast.ForbidNode)
_SUCCESS = ResultStatus.SUCCESS
_FAILED = (
    ResultStatus.REQUIREMENT_NOT_MET,
    ResultStatus.PROHIBITION_VIOLATED,
    ResultStatus.PACK_VERB_FAILURE,
)


class Fault(NamedTuple):
    status: str
    message: str
    metadata: dict[str, Any]


def run_step(step: Step, table: Table) -> Fault | None:
    node = step.statement.node
    if type(node) in _PLAIN and not step.loops and _holds(node, table):
        return None
    try:
        if step.loops > 1 and _longest(step, table) ** step.loops > MAX_VISITS:
            return _error("its lists are too long to be walked one inside the other.")
        result = _when(node, table) if type(node) is ast.WhenNode else execute(node, table)
    except Exception as error:  # The engine lets raw errors out, such as OverflowError on dates.
        return _error(f"{type(error).__name__}: {engine_message(error)}")
    if result is None or result.status is _SUCCESS:
        return _out_of_range(step, table) if step.writes else None
    if result.status in _FAILED:
        return Fault(result.status.name, engine_message(result.message), result.metadata or {})
    # The engine learns a field's kind from the items, and calls it mixed when there are none.
    empty = str(result.message).endswith("is mixed.")
    return _error("a list has no items to compare." if empty else engine_message(result.message))


def _holds(node: Node, table: Table) -> bool:
    """The engine's verdict without `execute`'s analysis and rendering, which take most of its time.

    For a plain rule the analysis looks only at kinds, and was made when the contract compiled.
    Whatever is not a pass goes to `execute` for the full result.
    """
    try:
        interpreter._exec_op(node, table)
    except Exception:
        return False
    return True


def _error(why: str) -> Fault:
    return Fault(ENGINE_ERROR, why, {})


def _when(node: Node, table: Table) -> Any:
    """The engine's listener skips many guards, so each is asked as a `require`."""
    for guard, fires_if_met in ((node.condition, True), (node.unless, False)):
        if guard is None:
            continue
        result = execute(ast.RequireNode(guard), table)
        if result.status not in (_SUCCESS, ResultStatus.REQUIREMENT_NOT_MET):
            return result
        if (result.status is _SUCCESS) != fires_if_met:
            return None
    for rule in node.action.operations:
        if (result := execute(rule, table)).status is not _SUCCESS:
            return result
    return None


def _longest(step: Step, table: Table) -> int:
    values = (table[name].value for name in step.reads if name in table)
    return max((len(value) for value in values if isinstance(value, list)), default=0)


def _out_of_range(step: Step, table: Table) -> Fault | None:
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
