"""Has the engine execute one step, within bounds, and lets none of its errors out."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from liminate import ResultStatus, execute, interpreter
from liminate import parser as ast

from .._models.values import MAX_ITEMS
from .entries import Table
from .parsing import Node, engine_message
from .reading import MAX_NUMBER
from .scope import Step

# A float ends at 1e308, which leaves room for the sum of such products.
_MAX_DIGITS = 300

ENGINE_ERROR = "ENGINE_ERROR"
_PLAIN = {ast.RequireNode: interpreter._exec_require, ast.ForbidNode: interpreter._exec_forbid}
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
    if type(node) in _PLAIN and not step.walks and _holds(node, table):
        return _overflow(step, table) if step.products else None
    try:
        result = _when(node, table) if type(node) is ast.WhenNode else execute(node, table)
    except Exception as error:  # The engine lets raw errors out, such as OverflowError on dates.
        return _error(f"{type(error).__name__}: {engine_message(error)}")
    if result is None or result.status is _SUCCESS:
        return _out_of_range(step, table) or _overflow(step, table)
    if result.status in _FAILED:
        metadata = dict(result.metadata or {})
        if "actual" in metadata:  # It spells out a whole value, and every fault is kept a while.
            metadata["actual"] = str(metadata["actual"])[:500]
        return Fault(result.status.name, engine_message(result.message), metadata)
    # The engine learns a field's kind from the items, and calls it mixed when there are none.
    empty = str(result.message).endswith("is mixed.")
    return _error("a list has no items to compare." if empty else engine_message(result.message))


def _holds(node: Node, table: Table) -> bool:
    """The engine's verdict without `execute`'s analysis and rendering, which take most of its time.

    For a plain rule the analysis looks only at kinds, and was made when the contract compiled.
    Whatever is not a pass goes to `execute` for the full result.
    """
    try:
        _PLAIN[type(node)](node, table, None)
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


def _overflow(step: Step, table: Table) -> Fault | None:
    """Infinity less infinity is NaN, which the engine finds neither above nor below anything."""
    if not step.products:
        return None
    values = [table[name].value for name in step.reads if name in table]
    powers = [0.0, *(math.log10(abs(number)) for number in _numbers(values, step.fields) if number)]
    large, small = max(powers), -min(powers)
    if any(p.factors * large + p.divisors * small + p.digits > _MAX_DIGITS for p in step.products):
        return _error("its arithmetic could give a number too large to use.")
    return None


def _numbers(value: Any, fields: set[str]) -> Iterator[float]:
    if isinstance(value, dict):
        value = [value[field] for field in fields & value.keys()]
    if isinstance(value, list):
        for item in value:
            yield from _numbers(item, fields)
    elif isinstance(value, int | float):
        yield value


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
