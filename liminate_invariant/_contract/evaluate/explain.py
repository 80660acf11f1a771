"""Says in plain words what a failed rule was given and what it wants."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from liminate import parser as ast
from liminate import render

from ..._models.values import why_unreadable
from ..compile.parsing import Node
from ..compile.phrases import name_of, phrase
from ..compile.program import Program
from ..compile.scope import Step
from ..compile.statements import operations
from ..operands import Absent
from .engine_values import SymbolTable
from .execution import ENGINE_ERROR, StepFailure
from .inputs import describe_wanted, place, show

_MAX_FACTS = 6
_MAX_DEMAND = 500
# More comparisons than fit in a demand, so that none is put in words only to be cut.
_MAX_PARTS = 50

# Per operator: what makes it true, and what makes it false.
_DEMANDS = {
    "is": ("be", "not be"),
    "equal_to": ("be", "not be"),
    "not_equal_to": ("not be", "be"),
    "above": ("be above", "be at most"),
    "not_above": ("be at most", "be above"),
    "below": ("be below", "be at least"),
    "not_below": ("be at least", "be below"),
    "includes": ("include", "not include"),
    "not_includes": ("not include", "include"),
    "matches": ("match", "not match"),
    "not_matches": ("not match", "match"),
    "contains": ("contain", "not contain"),
    "not_contains": ("not contain", "contain"),
    "exists": ("be given", "be left out"),
    "not_exists": ("be left out", "be given"),
}
_FOR_DATES = {
    "be above": "be after",
    "be below": "be before",
    "be at most": "be on or before",
    "be at least": "be on or after",
}


def explain(
    program: Program, step: Step, fault: StepFailure, values: Mapping[str, Any], table: SymbolTable
) -> str:
    rule = _failed_rule(program, step, fault)
    facts = _facts(program, step, values, table, stopped_at(fault))
    if rule is None:
        text = fault.message
        if fault.status == ENGINE_ERROR:
            text = f"The rule could not be checked: {text}"
        if facts:
            text = f"{_listed(facts)}. {text}"
    elif isinstance(rule, ast.RequireEachNode):
        demand = _Phrasing(program, table).demand(rule.condition, True, rule.binding_name)
        given = f"{_listed(facts)}, but for" if facts else "For"
        text = f"{given} each {rule.binding_name}, {demand[:_MAX_DEMAND]}."
    else:
        text = _for_rule(step.demand or _demand(program, step, rule, table), facts)
    if fault.status != ENGINE_ERROR:
        text += _reason(step, rule)
    return text


def missing(program: Program, index: int, name: str) -> str:
    """The sentence for an input that has no value."""
    wanted = describe_wanted(program.inputs[name].type)
    text = f"No value was given for {name}, which must be {wanted}."
    if name in program.maybe_fields.get(index, ()):
        text += " It is a value of its own, and not a field of an item."
    return text


def standing_reason(step: Step) -> str:
    """The sentence for a step's `because`, which is the same whichever of its parts failed."""
    return _reason(step, None)


def _reason(step: Step, rule: Node) -> str:
    if rule is None and len(step.checks) == 1:
        rule = step.checks[0]
    # At the end of a line, the reason is on its last part but speaks for them all.
    for node in (rule, step.statement.node, operations(step.statement.node)[-1]):
        reason = getattr(node, "rationale", None)
        if reason:
            return f" Reason: {reason[:_MAX_DEMAND].rstrip('.')}."
    return ""


def stopped_at(fault: StepFailure) -> dict[str, int]:
    """For each list that was being walked, the index of the item that failed."""
    at = dict(fault.at)
    if "element_index" in fault.metadata:
        at[fault.metadata["collection"]] = fault.metadata["element_index"]
    return at


def _demand(program: Program, step: Step, rule: Node, table: SymbolTable) -> str:
    phrasing = _Phrasing(program, table)
    demand = phrasing.demand(rule.condition, isinstance(rule, ast.RequireNode), "each item")
    if rule.exception is not None:
        demand += f", or else {phrasing.demand(rule.exception, True, 'each item')}"
    # Cache the wording only for a plain rule that reads nothing but inputs. The wording quotes the
    # values of words and constants, which may be masked or read in another way next time.
    if program.plain[step.index] and step.reads.keys() <= program.inputs.keys():
        step.demand = demand
    return demand


def _for_rule(demand: str, facts: list[tuple[str, str]]) -> str:
    if len(facts) == 1 and demand.startswith(f"{facts[0][0]} must "):
        demand = "it" + demand.removeprefix(facts[0][0])
    if len(demand) > _MAX_DEMAND:
        demand = demand[: _MAX_DEMAND - 2] + ".."
    if facts:
        return f"{_listed(facts)}, but {demand}."
    return f"{demand}."


def _failed_rule(program: Program, step: Step, fault: StepFailure) -> Node:
    verb = fault.metadata.get("verb")
    condition = fault.metadata.get("condition")
    rules = [check for check in step.checks if not isinstance(check, ast.PackVerbNode)]
    if condition is None or len(rules) == 1:
        if condition and rules:
            return rules[0]
        return None
    for rule in rules:
        same_verb = isinstance(rule, ast.ForbidNode) == (verb == "forbid")
        if same_verb and render(program.lowering.lowered_rule(rule).condition) == condition:
            return rule
    return None


def _facts(
    program: Program, step: Step, values: Mapping[str, Any], table: SymbolTable, at: dict[str, int]
) -> list[tuple[str, str]]:
    """The items that failed, what the rule computed, and then what it was given."""
    facts = []
    covered = set()
    for name, index in at.items():
        with suppress(LookupError):  # A composition's own name for a list is gone by now.
            _, root, fields = phrase(name)
            for path, part in _fields(table[name].value[index], step.fields):
                facts.append((place(root, *fields, index, *path), show(part)))
            covered.add(root)
    for name in dict.fromkeys(step.phrases):
        if not phrase(name).total:
            continue
        with suppress(Exception):  # A total may be the fault itself, as the highest of no items is.
            total = table[name].value
            if type(total) is not Absent:
                facts.append((name, show(total)))
                covered.add(phrase(name).root)
    for name in step.reads:
        computed = name not in values and name in table and name not in program.table
        if computed and name not in covered:
            facts.append((name, show(table[name].value)))
    for name, value in values.items():
        for path, part in islice(_fields(value, step.fields), _MAX_FACTS):
            # A note stands in for a list that is too long to quote.
            is_list = isinstance(part, list) or why_unreadable(part) is not None
            if part is not None and not (name in covered and is_list):
                facts.append((" of ".join([*reversed(path), name]), show(part)))
    return facts[:_MAX_FACTS]


def _fields(value: Any, read: set[str], *path: str) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The fields that the rule reads of a value, at any depth, or else the value itself."""
    if not isinstance(value, dict) or read.isdisjoint(value):
        yield path, value
        return
    for name, part in value.items():
        if name in read:
            yield from _fields(part, read, *path, name)


def _listed(facts: list[tuple[str, str]]) -> str:
    *others, last = [f"{name} is {value}" for name, value in facts]
    if not others:
        return last
    return f"{', '.join(others)} and {last}"


class _Phrasing:
    def __init__(self, program: Program, table: SymbolTable) -> None:
        self._program = program
        self._table = table
        self._room = _MAX_PARTS

    def demand(self, node: Node, holds: bool, item: str, outer: str = "") -> str:
        """What makes the condition true, or with `holds` off, false."""
        if self._room <= 0:
            return "..."
        if isinstance(node, ast.CompoundConditionNode):
            joint = "and" if (node.connector == "and") == holds else "or"
            sides = (self.demand(side, holds, item, joint) for side in (node.left, node.right))
            text = f" {joint} ".join(sides)
            if outer in ("", joint):
                return text
            return f"({text})"
        if isinstance(node, ast.PredicateApplicationNode):
            body = self._program.definitions[node.predicate_name].condition
            return self.demand(body, holds != node.negated, self._name(node.subject, item), outer)
        self._room -= 1
        left, right = self._name(node.field, item), self._value(node.value, item)
        if node.op.endswith("exists"):
            return f"{left} must {_DEMANDS[node.op][not holds]}"
        if node.op == "within":
            target = self._value(node.value2, item)
            verb = "be" if holds else "not be"
            return f"{left} must {verb} within {right} of {target}"
        verb = _DEMANDS[node.op][not holds]
        if isinstance(node.value, ast.DateLiteral):
            verb = _FOR_DATES.get(verb, verb)
        if node.op in ("includes", "not_includes") and self._is_constant(left):
            members = show(self._table[left].value, 300)
            if holds == (node.op == "includes"):
                return f"{right} must be one of {members}"
            return f"{right} must not be one of {members}"
        return f"{left} must {verb} {right}"

    def _is_constant(self, name: str) -> bool:
        symbol = self._program.symbols.get(name)
        return symbol is not None and symbol.writer in self._program.constant

    def _name(self, node: Node, item: str) -> str:
        if isinstance(node, ast.EachPronoun):
            return item
        if isinstance(node, ast.ArithmeticNode):
            left, right = self._value(node.left, item), self._value(node.right, item)
            return f"{left} {node.op.replace('_', ' ')} {right}"
        # The engine would put some names in quotes, as if they were text.
        return name_of(node) or str(render(node))

    def _value(self, node: Node, item: str) -> str:
        if isinstance(node, ast.QuotedString):
            return f'"{node.content}"'
        if isinstance(node, ast.BareWord) and self._is_constant(node.word):
            return f"{node.word} ({show(self._table[node.word].value)})"
        if isinstance(node, ast.BareWord) and node.word in self._program.words:
            return show(self._table[node.word].value)
        return self._name(node, item)
