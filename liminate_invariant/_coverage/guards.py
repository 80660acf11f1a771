"""Derives a graph and invariants from a `Guard`'s rules, and makes evidence of its calls."""

from collections.abc import Callable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from .._contract import Invalid, NotABound, Rules, bind, bounds_of
from .._guards.guard import Guard
from .._guards.limits import Limit
from .._guards.rules import ToolRule, after_text
from .._guards.state import Ended
from .._models.evidence import Findings
from .._models.result import SkippedRule
from .._support.clock import utc_today
from .._support.numbers import exact
from .claims import bindings
from .derive import checked, invariant_for
from .evidence import Obligations, condition_of, guard_witness
from .positions import Position, bound_position, count_position

Wire = dict[str, Any]


class Source(NamedTuple):
    """The part of a tool's rule that an invariant repeats."""

    text: str
    """As a `Breach` names it."""
    limit: Limit | None = None


class Derived:
    """What the resolver can say of a guard's rules as they are now."""

    def __init__(self, guard: Guard) -> None:
        self.invariants: dict[str, Wire] = {}
        self.sources: dict[str, Source] = {}
        self.skipped: list[SkippedRule] = []
        self._before: dict[str, set[str]] = {tool: set() for tool in guard.tools}
        for rule in guard._rules.values():
            if rule.contract:
                self._add_claims(rule.tool, bind(rule.contract, (), utc_today()))
            for limit in rule.limits:
                self._add(rule.tool, Source(str(limit), limit), _of_limit, limit)
            for earlier, name in rule.after:
                self._add(
                    rule.tool, Source(after_text(earlier, name)), self._of_after, earlier, name
                )

    def graph(self, modes: Sequence[str]) -> Wire:
        """One agent reaches every tool, and a tool leads to those that must come after it."""
        used = {invariant["effect"] for invariant in self.invariants.values()}
        used = used.union(*self._before.values())
        tools, agent = [tool for tool in self._before if tool in used], "agent"
        while agent in tools:
            agent = f"the {agent}"
        edges = [(agent, tool, mode) for tool in tools for mode in modes]
        edges += [(a, b, "DIRECT") for b in tools for a in sorted(self._before[b])]
        effects = [{"id": tool, "type": "effect", "repeatable": True} for tool in tools]
        return {
            "nodes": [{"id": agent, "type": "agent"}, *effects],
            "edges": [{"from": a, "to": b, "mode": mode} for a, b, mode in edges],
        }

    def _add_claims(self, tool: str, rules: Rules) -> None:
        for index, claim in enumerate(rules.claims):
            self._add(tool, Source(claim.name), _of_claim, rules, index, line=claim.line)
        for rule in rules.out_of_window:
            self.skipped.append(rule.model_copy(update={"name": f"{tool}: {rule.name}"}))

    def _add(
        self, tool: str, source: Source, derive: Callable[..., list[Wire]], *of: Any, line: int = 0
    ) -> None:
        try:
            for invariant in derive(tool, *of):
                self.invariants[invariant["id"]] = invariant
                self.sources[invariant["id"]] = source
        except NotABound as why:
            name = f"{tool}: {source.text}"
            self.skipped.append(SkippedRule(name=name, line=line, reason=str(why)))

    def _of_after(self, tool: str, earlier: str, name: str | None) -> list[Wire]:
        try:
            TopologicalSorter({**self._before, tool: self._before[tool] | {earlier}}).prepare()
        except CycleError:
            raise NotABound("its tools wait for each other") from None
        self._before[tool].add(earlier)
        order = {"operator": "SEQUENCE", "comparison": "BEFORE", "before": earlier, "after": tool}
        return [{"id": f"{tool}: {after_text(earlier, name)}"[:200], "effect": tool, **order}]


def _of_claim(tool: str, rules: Rules, index: int) -> list[Wire]:
    return [invariant_for(bound, tool, f"{tool}: ") for bound in bounds_of(rules, index)]


def _of_limit(tool: str, limit: Limit) -> list[Wire]:
    if isinstance(limit.at_most, str):
        raise NotABound("its cap is a fact")
    most = limit._most
    value = int(most) if most.denominator == 1 else float(most)
    if exact(value) != most:
        raise NotABound("its number has more digits than a float holds")
    form = {"operator": "CARDINALITY", "field": "calls"}
    if limit.total:
        form = {"operator": "BOUND", "field": limit.total, "scope": "cumulative"}
    return [checked(f"{tool}: {limit}", tool, {**form, "comparison": "<=", "value": value})]


class GuardEvidence:
    """Hears of each of a guard's calls, live or in an audit, once it has ended."""

    def __init__(
        self, obligations: Obligations, sources: dict[str, Source], keep: Callable[[Findings], None]
    ) -> None:
        self._obligations, self._sources, self._keep = obligations, sources, keep

    def __call__(self, ended: Ended) -> None:
        made, findings = ended.call, Findings()
        if made.outcome == "unknown":
            return
        witness = f"{'audit' if ended.recorded else 'session'}/call:{made.id}"[:200]
        witness = guard_witness(made.run_id, made.cycle) if made.run_id else witness
        for name, position in self._positions(ended):
            breaches = [b for b in ended.breaches if b.rule == self._sources[name].text]
            # A call that obeys a rule and is refused all the same shows nothing about that rule.
            if position.satisfies and made.outcome != "succeeded":
                continue
            if not all(b.judged for b in breaches) or not (position.satisfies or breaches):
                continue
            invariant = self._obligations.by_id[name]
            early = invariant.operator == "SEQUENCE" and not position.satisfies
            if condition := "B_ONLY" if early else condition_of(invariant, position):
                passed = position.satisfies or made.outcome != "succeeded"
                key = (name, ended.mode, condition)
                self._obligations.note(findings, key, passed=passed, witness=witness)
        self._keep(findings)

    def _positions(self, ended: Ended) -> Iterator[tuple[str, Position]]:
        broken = {breach.rule for breach in ended.breaches}
        for name, source in self._sources.items():
            invariant = self._obligations.by_id[name]
            if invariant.effect != ended.call.tool:
                continue
            if invariant.operator == "SEQUENCE":
                yield name, Position(source.text not in broken)
            for limit, meter, amount, *_ in ended.caps:
                if limit == source.limit and (before := ended.totals.get(meter)) is not None:
                    total, most = before + amount, limit._most
                    if limit.total:
                        yield name, bound_position("<=", total, most, summed=before > 0)
                    else:
                        yield name, count_position(int(total), int(most))
        if ended.rule.contract and "contract" not in broken:
            yield from self._on_inputs(ended, ended.rule)

    def _on_inputs(self, ended: Ended, rule: ToolRule) -> Iterator[tuple[str, Position]]:
        rules, values, _ = rule.read(ended.call.arguments, ended.facts, utc_today())
        for binding in bindings(rules, self._obligations):
            name, value = binding.invariant.id, values.get(binding.name)
            # Where a hidden value falls, beside a limit, would tell of it.
            if binding.invariant.effect != rule.tool or self._sources[name].limit or binding.hidden:
                continue
            readable = value is not None and not isinstance(value, Invalid)
            if readable and (position := binding.position(value)):
                yield name, position
