"""Says in plain words what a failed rule was given and what it wants."""

from collections.abc import Mapping
from typing import Any

from liminate import parser as ast
from liminate import render

from ..compile.parsing import Node
from ..compile.program import Program
from ..compile.scope import Step
from ..compile.statements import operations
from .engine_values import SymbolTable
from .execution import ENGINE_ERROR, StepFailure
from .inputs import describe_wanted, show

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
    facts = _facts(program, step, values, table)
    if fault.at:
        facts = [fact for fact in facts if fact[0] not in fault.at]
        facts[:0] = [(_item(name, at), show(item)) for name, (at, item) in fault.at.items()]
    if rule is None:
        given = f"{_listed(facts)}. " if facts else ""
        lead = "The rule could not be checked: " if fault.status == ENGINE_ERROR else ""
        text = f"{given}{lead}{fault.message}"
    elif isinstance(rule, ast.RequireEachNode):
        text = _for_item(rule, fault, _Phrasing(program, table), table)
    else:
        text = _for_rule(rule, facts, _Phrasing(program, table))
    return text + ("" if fault.status == ENGINE_ERROR else _reason(step, rule))


def missing(program: Program, index: int, name: str) -> str:
    """The sentence for an input that has no value."""
    wanted = describe_wanted(program.inputs[name].type)
    text = f"No value was given for {name}, which must be {wanted}."
    if name in program.maybe_fields.get(index, ()):
        text += " It is a value of its own, and not a field of an item."
    return text


def _reason(step: Step, rule: Node) -> str:
    candidates = [rule or (step.checks[0] if len(step.checks) == 1 else None)]
    # At the end of a line, the reason is on its last part but speaks for them all.
    candidates += [step.statement.node, operations(step.statement.node)[-1]]
    reason = next(filter(None, (getattr(node, "rationale", None) for node in candidates)), None)
    return f" Reason: {reason[:_MAX_DEMAND].rstrip('.')}." if reason else ""


def _item(name: str, index: int) -> str:
    return f"item {index + 1} of {name}"


def _for_rule(rule: Node, facts: list[tuple[str, str]], phrasing: "_Phrasing") -> str:
    demand = phrasing.demand(rule.condition, isinstance(rule, ast.RequireNode), "each item")
    if rule.exception is not None:
        demand += f", or else {phrasing.demand(rule.exception, True, 'each item')}"
    if len(facts) == 1 and demand.startswith(f"{facts[0][0]} must "):
        demand = "it" + demand.removeprefix(facts[0][0])
    demand = demand if len(demand) <= _MAX_DEMAND else demand[: _MAX_DEMAND - 2] + ".."
    return f"{_listed(facts)}, but {demand}." if facts else f"{demand}."


def _failed_rule(program: Program, step: Step, fault: StepFailure) -> Node:
    verb, condition = fault.metadata.get("verb"), fault.metadata.get("condition")
    rules = [check for check in step.checks if not isinstance(check, ast.PackVerbNode)]
    if condition is None or len(rules) == 1:
        return rules[0] if condition and rules else None
    alike = (rule for rule in rules if isinstance(rule, ast.ForbidNode) == (verb == "forbid"))
    return next((r for r in alike if render(program.lowered[id(r)].condition) == condition), None)


def _facts(
    program: Program, step: Step, values: Mapping[str, Any], table: SymbolTable
) -> list[tuple[str, str]]:
    """What the rule computed, then what it was given."""
    facts = [
        (name, show(table[name].value))
        for name in step.reads
        if name in table and name not in program.table and name not in values
    ]
    for name, value in values.items():
        if isinstance(value, dict) and value and step.fields.issuperset(value):
            facts += [(f"{field} of {name}", show(part)) for field, part in value.items()]
        else:
            facts.append((name, show(value)))
    return facts[:_MAX_FACTS]


def _listed(facts: list[tuple[str, str]]) -> str:
    *others, last = (f"{name} is {value}" for name, value in facts)
    return f"{', '.join(others)} and {last}" if others else last


def _for_item(rule: Node, fault: StepFailure, phrasing: "_Phrasing", table: SymbolTable) -> str:
    name, index = rule.collection.name, fault.metadata.get("element_index", 0)
    items = table[name].value if name in table else []
    found = f"is {show(items[index])}" if index < len(items) else "fails"
    demand = phrasing.demand(rule.condition, True, rule.binding_name)[:_MAX_DEMAND]
    return f"{_item(name, index)} {found}, but for each {rule.binding_name}, {demand}."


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
            return f"({text})" if outer not in ("", joint) else text
        if isinstance(node, ast.PredicateApplicationNode):
            body = self._program.definitions[node.predicate_name].condition
            return self.demand(body, holds != node.negated, self._name(node.subject, item), outer)
        self._room -= 1
        left, right = self._name(node.field, item), self._value(node.value, item)
        if node.op == "within":
            target = self._value(node.value2, item)
            return f"{left} must {'' if holds else 'not '}be within {right} of {target}"
        verb = _DEMANDS[node.op][not holds]
        if isinstance(node.value, ast.DateLiteral):
            verb = _FOR_DATES.get(verb, verb)
        if "include" in verb and self._is_constant(left):
            members = show(self._table[left].value, 300)
            return f"{right} must {verb.replace('include', 'be one of')} {members}"
        return f"{left} must {verb} {right}"

    def _is_constant(self, name: str) -> bool:
        symbol = self._program.symbols.get(name)
        return symbol is not None and symbol.writer in self._program.constant

    def _name(self, node: Node, item: str) -> str:
        return item if isinstance(node, ast.EachPronoun) else str(render(node))

    def _value(self, node: Node, item: str) -> str:
        if isinstance(node, ast.QuotedString):
            return f'"{node.content}"'
        if isinstance(node, ast.BareWord) and self._is_constant(node.word):
            return f"{node.word} ({show(self._table[node.word].value)})"
        if isinstance(node, ast.BareWord) and node.word in self._program.words:
            return show(self._table[node.word].value)
        return self._name(node, item)
