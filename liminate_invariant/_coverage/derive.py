"""A graph and invariants for a contract, for those who have declared none."""

import hashlib
import json
from typing import Any

from liminate_coverage import Cardinality, CoverageError, validate

from .._contract import InputBound, NotABound, Rules, bounds_of
from .._models.errors import OptionError
from .._models.result import SkippedRule

MAX_INVARIANTS = 100
_MAX_ID = 80


def derive_graph(effect: str, *, delegated: bool) -> dict[str, Any]:
    agent = "agent" if effect != "agent" else "the agent"
    modes = ("DELEGATED" if delegated else "DIRECT", "RETRY")
    return {
        "nodes": [{"id": agent, "type": "agent"}, {"id": effect, "type": "effect"}],
        "edges": [{"from": agent, "to": effect, "mode": mode} for mode in modes],
    }


def derive_invariants(rules: Rules, effect: str) -> tuple[list[dict[str, Any]], list[SkippedRule]]:
    found: dict[str, dict[str, Any]] = {}
    skipped = []
    for index, claim in enumerate(rules.claims):
        try:
            invariants = [invariant_for(limit, effect) for limit in bounds_of(rules, index)]
            found |= {invariant["id"]: invariant for invariant in invariants}
        except NotABound as reason:
            skipped.append(SkippedRule(name=claim.name, line=claim.line, reason=str(reason)))
    if not found:
        reasons = "; ".join(f"line {rule.line}: {rule.reason}" for rule in skipped[:10])
        raise OptionError(f"No claim is a plain bound, membership or count ({reasons}).")
    check_number("contract", len(found))
    return list(found.values()), skipped


def check_number(source: str, invariants: int) -> None:
    if invariants > MAX_INVARIANTS:
        raise OptionError(
            f"The {source} gives {invariants} invariants, and a tracker takes {MAX_INVARIANTS}. "
            "Declare those that matter: CoverageTracker(graph, invariants)."
        )


def counts_items(invariant: Cardinality) -> bool:
    """Whether it came from a contract's `count`. Only its id can say so in a saved tracker."""
    name = f"count of {invariant.field}"
    return invariant.id.startswith((name[:_MAX_ID], f"{invariant.effect}: {name}"[:_MAX_ID]))


def invariant_for(limit: InputBound, effect: str, prefix: str = "") -> dict[str, Any]:
    field, comparison, value = limit
    shown = json.dumps(value, ensure_ascii=False)
    if comparison == "COUNT":
        name = f"count of {field} <= {shown}"
        rest = {"operator": "CARDINALITY", "comparison": "<=", "value": value}
    elif comparison in ("IN", "NOT_IN"):
        name = f"{field} {'in' if comparison == 'IN' else 'not in'} {shown}"
        rest = {"operator": "MEMBERSHIP", "comparison": comparison, "values": value}
    else:
        name = f"{field} {comparison} {shown}"
        rest = {"operator": "BOUND", "comparison": comparison, "value": value}
    return checked(prefix + name, effect, {"field": field, **rest})


def checked(name: str, effect: str, form: dict[str, Any]) -> dict[str, Any]:
    # Named by what it says and not by its line, so that evidence outlives an edit elsewhere.
    if len(name) > _MAX_ID:
        name = f"{name[:_MAX_ID]}... {hashlib.sha256(name.encode()).hexdigest()[:8]}"
    invariant = {"id": name, "effect": effect, **form}
    try:
        graph = derive_graph(effect, delegated=False)
        validate({"graph": graph, "invariants": [invariant], "evidence": []})
    except CoverageError as error:
        if error.code != "INVALID_INVARIANT":
            raise OptionError(f"effect={effect!r} cannot name a surface: {error.message}") from None
        raise NotABound(f"the resolver cannot take it: {error.message}") from None
    return invariant
