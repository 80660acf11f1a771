"""Tries a contract on sample values, so that a line the engine can never run is refused early."""

from collections.abc import Hashable, Iterable, Mapping

from liminate import LiminateResult, SymbolEntry, execute
from liminate import parser as ast
from liminate.analyzer import analyze

from ..._models.errors import ContractError
from ..._models.kinds import Shape
from ..compile.inference import ValueType
from ..compile.lowering import Lowering
from ..compile.parsing import Node, engine_message
from ..compile.scope import NameScope, Step, Symbol
from ..compile.statements import operations, rules_under
from ..engine import EngineError
from ..operands import Empty
from .engine_values import SymbolTable, entry, word_entry
from .execution import TOO_MUCH, WorkBudget, reads_empty_list, run_step
from .membership import indexed_lists
from .questions import Questions
from .samples import PLAIN, Samples
from .views import add_searches, add_views

_SAMPLES = Samples()
_UNCHANGING: tuple[Shape, ...] = ("number", "text")
_HINTS = {
    "at least one plain number": "Name the product first: remember a number called NAME from ...",
    "Unexpected field reference": "Inside 'each', write the field's name alone on the left.",
    "'each' only refers": "Write: require each item in LIST item is ...",
}


def dry_run(
    scope: NameScope,
    lower: Lowering,
    inputs: Mapping[str, Symbol],
    words: Iterable[str],
    constant: set[int],
) -> SymbolTable:
    """The table that every evaluation starts from: definitions, words and constants."""
    base = dict(lower.symbols)
    if scope.tests_empty:
        base["empty"] = SymbolEntry("empty", Empty(), "string")
    base |= {word: word_entry(word) for word in words}
    for name, field in scope.item_fields.items():
        if name in scope.symbols or name in base:
            message = f"'{name}' could be a field of each item, or the name used elsewhere."
            raise ContractError(
                message, field.line, "Write: require each item in LIST FIELD is ..."
            )
        base[name] = entry(name, field.type, _SAMPLES.of(field.type))
    table = base | _sample_entries(inputs)
    unset: set[int] = set()
    tried: set[Hashable] = set()
    budget = WorkBudget(bulky=True)
    add_views(table, lower.phrases)
    add_searches(table, lower.searches, Questions())
    for step in scope.steps:
        if not unset.isdisjoint(step.needs):
            unset.add(step.index)
        elif (step.needs or step.gathered) and not budget.allows(step, table):
            raise _refusal(f"This line cannot be checked: {TOO_MUCH}", step)
        elif step.index in constant:
            with indexed_lists(step, table, budget.charge_search):
                fault = run_step(step, table)
            if fault:
                raise _refusal(fault.message, step)
            base |= {name: table[name] for name in step.writes}
        elif step.needs and reads_empty_list(step, table):
            # No sample was kept, and the engine cannot tell the kind of an empty list's items.
            unset.add(step.index)
        elif (step.checks or step.writes) and not _try(step, table, tried, budget):
            unset.add(step.index)
    return base


def _sample_entries(inputs: Mapping[str, Symbol]) -> SymbolTable:
    # No line can change a number or text input, so all inputs of one such shape share an entry.
    shared = {shape: entry(shape, ValueType(shape), PLAIN[shape]) for shape in _UNCHANGING}
    table = {}
    for name, symbol in inputs.items():
        if symbol.type.shape in shared and symbol.descriptor is None:
            table[name] = shared[symbol.type.shape]
        else:
            table[name] = entry(name, symbol.type, _SAMPLES.of(symbol.type), symbol.descriptor)
    return table


def _likeness(step: Step, table: SymbolTable) -> Hashable:
    """Equal for steps that the engine's analysis cannot tell apart, so that one trial does for all.

    Of a `require` or `forbid` on plain values, it sees only the line's form and the values' kinds.
    """
    template = step.statement.template
    if template is None or not isinstance(step.lowered, (ast.RequireNode, ast.ForbidNode)):
        return step.index
    if step.fields or step.walks or step.phrases:
        return step.index
    kinds = {table[name].type for name in step.reads}
    if len(kinds) != 1:  # With several kinds, it matters which name has which.
        return step.index
    return template, step.gaps, kinds.pop()


def _try(step: Step, table: SymbolTable, tried: set[Hashable], budget: WorkBudget) -> bool:
    """Whether what the step defines is set. Failing on these values, say by zero, is no fault."""
    likeness = _likeness(step, table)
    if likeness in tried:
        return True
    tried.add(likeness)
    with indexed_lists(step, table, budget.charge_search):
        return _run_on_samples(step, table)


def _run_on_samples(step: Step, table: SymbolTable) -> bool:
    node = step.lowered
    parts = operations(node)
    if isinstance(node, ast.WhenNode):
        parts = [ast.RequireNode(node.condition, node.unless), *rules_under(node)]
    if len(parts) == 1 or not step.writes:
        for part in parts:
            _analyse(part, step, table)
        return not step.writes or run_step(step, table) is None
    try:
        return all(execute(_analyse(part, step, table), table).executed for part in parts)
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return False


def _analyse(node: Node, step: Step, table: SymbolTable) -> Node:
    try:
        outcome = analyze(node, table)
    except EngineError:  # From a view, such as the highest of no samples.
        return node
    except Exception as error:  # Raw errors escape, for instance on a date as an argument.
        raise _refusal(f"The engine cannot run this line ({type(error).__name__}).", step) from None
    if isinstance(outcome, LiminateResult):
        raise _refusal(engine_message(outcome.message), step)
    return node


def _refusal(message: str, step: Step) -> ContractError:
    for sign, hint in _HINTS.items():
        if sign in message:
            return ContractError(message, step.statement.line, hint)
    return ContractError(message, step.statement.line)
