"""Derives a graph and invariants from a contract or a guard, for those who have declared none."""

from collections.abc import Container, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from liminate_coverage import CoverageError, validate

from .._contract import InputBound, NotABound, Rules, bind, bounds_of, cached_per_contract, text_of
from .._guards.guard import Guard
from .._guards.limits import Limit, terms_of
from .._guards.rules import ToolRule, after_text
from .._guards.tools import state_of
from .._models.errors import OptionError
from .._models.result import SkippedRule
from .._support.clock import utc_today
from .._support.numbers import exact
from .fields import HOLDS, UNAPPROVED, computed_field, name_of, short_id, truth_field
from .left_out import MAX_INVARIANTS, skipped

Wire = dict[str, Any]

_MAX_DERIVED = MAX_INVARIANTS - 1
"""One place is kept for the rules that are left out."""


class Derived:
    """What the resolver can say of some rules."""

    def __init__(self) -> None:
        self.invariants: dict[str, Wire] = {}
        self.skipped: list[SkippedRule] = []
        self._sources: list[tuple[str, int, list[str]]] = []
        """Each rule's name and line, and the ids of its invariants."""

    def lacking_in(self, held: Container[str]) -> list[SkippedRule]:
        """The rules that a tracker with these invariants leaves out."""
        reason = "the tracker was made without its invariant"
        lacking = list(self.skipped)
        for name, line, ids in self._sources:
            if any(one not in held for one in ids):
                lacking.append(skipped(name, reason, line))
        return lacking

    def add_claims(self, rules: Rules, effect: str, prefix: str = "") -> None:
        """`prefix` begins each id, and each rule's name."""
        for index, claim in enumerate(rules.claims):
            invariants = _of_claim(rules, index, effect, prefix)
            self._add(prefix + claim.name, invariants, claim.line)
        for rule in rules.out_of_window:
            self.skipped.append(skipped(prefix + rule.name, rule.reason, rule.line))

    def _add(self, name: str, invariants: list[Wire], line: int = 0) -> None:
        new = {invariant["id"]: invariant for invariant in invariants}
        if len(self.invariants | new) > _MAX_DERIVED:
            reason = f"a tracker holds at most {_MAX_DERIVED} derived invariants"
            self.skipped.append(skipped(name, reason, line))
            return
        self.invariants |= new
        self._sources.append((name, line, list(new)))


def _derive_contract(rules: Rules, effect: str) -> Derived:
    derived = Derived()
    derived.add_claims(rules, effect)
    return derived


derive_contract = cached_per_contract(_derive_contract, lambda rules: rules.contract.text)


class DerivedGuard(Derived):
    """For a guard's rules as they are now."""

    def __init__(self, guard: Guard) -> None:
        super().__init__()
        self.limits: dict[str, Limit] = {}
        self.orders: dict[str, str] = {}
        """By an invariant's id, its `after` as a `Breach` names it."""
        self._before: dict[str, set[str]] = {tool: set() for tool in guard.tools}
        for rule in state_of(guard).rules.values():
            self._add_tool(rule)

    def graph(self, modes: Sequence[str]) -> Wire:
        """One agent reaches every tool, and a tool leads to those that must come after it."""
        used = {invariant["effect"] for invariant in self.invariants.values()}
        used = used.union(*self._before.values())
        tools = [tool for tool in self._before if tool in used]
        agent = "agent"
        while agent in tools:
            agent = f"the {agent}"
        edges = []
        for tool in tools:
            edges += [{"from": agent, "to": tool, "mode": mode} for mode in modes]
        for tool in tools:
            for earlier in sorted(self._before[tool]):
                edges.append({"from": earlier, "to": tool, "mode": "DIRECT"})
        effects = [{"id": tool, "type": "effect", "repeatable": True} for tool in tools]
        return {
            "nodes": [{"id": agent, "type": "agent"}, *effects],
            "edges": edges,
        }

    def _add_tool(self, rule: ToolRule) -> None:
        tool = rule.tool
        prefix = f"{tool}: "
        if rule.contract:
            self.add_claims(bind(rule.contract, (), utc_today()), tool, prefix)
        if rule.approval and rule.approval.contract:
            rules = bind(rule.approval.contract, (), utc_today())
            invariants = _of_claim(rules, 0, tool, prefix, within=UNAPPROVED)
            self._add(prefix + rule.approval_text, invariants)
        for limit in rule.limits:
            self._add_limit(tool, limit)
        for earlier, name in rule.after:
            self._add_order(tool, earlier, after_text(earlier, name))

    def _add_limit(self, tool: str, limit: Limit) -> None:
        name = f"{tool}: {limit}"
        try:
            invariant = _checked(name, tool, _form_of_limit(limit))
        except NotABound as why:
            self.skipped.append(skipped(name, str(why)))
            return
        self.limits[invariant["id"]] = limit
        self._add(name, [invariant])

    def _add_order(self, tool: str, earlier: str, text: str) -> None:
        name = f"{tool}: {text}"
        try:
            TopologicalSorter({**self._before, tool: self._before[tool] | {earlier}}).prepare()
        except CycleError:
            self.skipped.append(skipped(name, "its tools wait for each other"))
            return
        self._before[tool].add(earlier)
        self.orders[name[:200]] = text
        order = {"operator": "SEQUENCE", "comparison": "BEFORE", "before": earlier, "after": tool}
        self._add(name, [{"id": name[:200], "effect": tool, **order}])


def derive_graph(effect: str, *, delegated: bool) -> Wire:
    agent = "agent" if effect != "agent" else "the agent"
    first_mode = "DELEGATED" if delegated else "DIRECT"
    modes = (first_mode, "RETRY")
    return {
        "nodes": [{"id": agent, "type": "agent"}, {"id": effect, "type": "effect"}],
        "edges": [{"from": agent, "to": effect, "mode": mode} for mode in modes],
    }


def _of_claim(rules: Rules, index: int, effect: str, prefix: str, within: str = "") -> list[Wire]:
    """Bounds that together say what a claim says, or else a membership on its own truth."""
    invariants = []
    try:
        bounds = bounds_of(rules, index)
        if len(bounds) > _MAX_DERIVED:
            raise NotABound("it has too many parts")
        for bound in bounds:
            field = bound.field
            if bound.operands:
                field = computed_field(field)
            form = {"field": within + field, **_form_of_bound(bound)}
            invariants.append(_checked(prefix + within + name_of(bound), effect, form))
    except NotABound:
        text = text_of(rules, index)
        form = {"field": within + truth_field(text), "operator": "MEMBERSHIP"}
        form |= {"comparison": "IN", "values": [True]}
        return [_checked(prefix + within + HOLDS + text, effect, form)]
    return invariants


def _form_of_bound(bound: InputBound) -> Wire:
    if bound.comparison == "COUNT":
        return {"operator": "CARDINALITY", "comparison": "<=", "value": bound.value}
    if bound.comparison in ("IN", "NOT_IN"):
        return {"operator": "MEMBERSHIP", "comparison": bound.comparison, "values": bound.value}
    return {"operator": "BOUND", "comparison": bound.comparison, "value": bound.value}


def _form_of_limit(limit: Limit) -> Wire:
    if isinstance(limit.at_most, str):
        field = computed_field(f"{limit.total or 'calls'} minus {limit.at_most}")
        scope = "cumulative" if limit.total else "single"
        return {"operator": "BOUND", "field": field, "scope": scope, "comparison": "<=", "value": 0}
    most = terms_of(limit).most
    value = int(most) if most.denominator == 1 else float(most)
    if exact(value) != most:
        raise NotABound("its number has more digits than a float holds")
    form = {"operator": "CARDINALITY", "field": "calls"}
    if limit.total:
        form = {"operator": "BOUND", "field": limit.total, "scope": "cumulative"}
    return {**form, "comparison": "<=", "value": value}


def _checked(name: str, effect: str, form: Wire) -> Wire:
    invariant = {"id": short_id(name), "effect": effect, **form}
    try:
        graph = derive_graph(effect, delegated=False)
        validate({"graph": graph, "invariants": [invariant], "evidence": []})
    except CoverageError as error:
        if error.code != "INVALID_INVARIANT":
            raise OptionError(f"effect={effect!r} cannot name a surface: {error.message}") from None
        raise NotABound(f"the resolver cannot take it: {error.message}") from None
    return invariant
