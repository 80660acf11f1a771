"""How a policy is read, as the data that `check` shows."""

from typing import Any

from ..._contract import bind, find_conflict
from ..._models.values import normalize_key
from ..._support.clock import utc_today
from ..arguments import argument_of
from ..rules import ToolRule, after_text
from .file import Policy
from .tables import PatternTable, ToolTable


def describe_policy(policy: Policy) -> dict[str, Any]:
    """`passed` is False if some tool's rules allow no call, and otherwise None."""
    tools = {name: _tool(table, policy.rules[name]) for name, table in policy.tools.items()}
    has_conflict = any(tool["conflict"] for tool in tools.values())
    return {
        "format_version": 1,
        "passed": False if has_conflict else None,
        **policy.table.model_dump(exclude={"tools"}),
        "tools": tools,
    }


def _tool(table: ToolTable, rule: ToolRule) -> dict[str, Any]:
    claims: list[str] = []
    conflict: list[str] = []
    if rule.contract:
        rules = bind(rule.contract, (), utc_today())
        claims = [claim.name for claim in rules.claims]
        lines = find_conflict(rules) or ()
        conflict = [claim.name for claim in rules.claims if claim.line in lines]
    failed_if: object = table.failed_if
    if isinstance(failed_if, PatternTable):
        failed_if = failed_if.model_dump()
    return {
        "rules": claims,
        "conflict": conflict,
        "arguments": _arguments(table, rule),
        "facts": {name: fact.model_dump() for name, fact in table.facts.items()},
        "limits": [str(limit) for limit in rule.limits],
        "after": [after_text(*pair) for pair in rule.after],
        "failed_if": failed_if,
        "approve_if": rule.approve_if,
        "repeatable": rule.repeatable,
        "says": list(rule.says),
    }


def _arguments(table: ToolTable, rule: ToolRule) -> list[str]:
    """The names that are assumed to be the tool's arguments. A misspelt fact is among them."""
    either = [limit.per for limit in rule.limits if limit.per]
    for part in (rule, rule.approval):
        if part and part.contract:
            either.extend(part.contract.inputs)
    facts = set(map(normalize_key, table.facts))
    names = [name for name in map(argument_of, either) if normalize_key(name) not in facts]
    names += [argument_of(limit.total) for limit in rule.limits if limit.total]
    names += [argument_of(name) for _, name in rule.after if name]
    if rule.facts:
        names += rule.facts.required
    return sorted({normalize_key(name): name for name in names}.values())
