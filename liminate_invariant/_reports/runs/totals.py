"""Counts runs as they stream by, newest first. No run is kept."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from ..._core.flakiness import probe_records
from ..._models.exchange import Failure
from ..._models.result import InvariantResult, began, claim_labels, standing_of
from ..._models.verdicts import ClaimStatus
from ..waiting import is_waiting, name_of
from .comparison import MEANS, RATES, Measure, compare, estimate

T = TypeVar("T")

STANDINGS = ("converged", "not converged", "pending", "unfinished")
_MOST_NAMES = 10_000
"""Of one kind. Contracts, tests and tags may be generated, with new names in every run."""
_OTHERS = "(others)"
_MOST_GROUPS = 12
_NO_RULE = "(not recorded)"
_CAUSE = "cause "
"""Among a claim's counts, it begins the key of each cause."""


@dataclass
class _Group:
    measures: dict[str, Measure] = field(
        default_factory=lambda: {name: Measure() for name in (*RATES, *MEANS)}
    )
    since: float = 0

    @property
    def runs(self) -> int:
        return self.measures["cycles"].runs

    def add(self, result: InvariantResult, *, converged: bool) -> None:
        cycles = result.total_cycles
        self.measures["converged"].add(converged)
        self.measures["first_cycle"].add(converged and cycles <= 1)
        self.measures["cycles"].add(cycles)
        self.measures["tokens"].add(result.usage.total_tokens)
        self.since = began(result).timestamp()

    def as_data(self) -> dict[str, Any]:
        estimates = {name: estimate(name, measure) for name, measure in self.measures.items()}
        return {"runs": self.runs, **estimates}


class Totals:
    """Rates and means are over finished runs. Flakiness and blocked calls are over all."""

    def __init__(self, by: str | None = None) -> None:
        self._by = by
        self._standings: Counter[str] = Counter()
        self._first: datetime | None = None
        self._last: datetime | None = None
        self._all = _Group()
        self._cost = 0.0
        self._groups: dict[str, _Group] = {}
        self._claims: dict[str, Counter[str]] = {}
        self._probes: dict[str, Counter[str]] = {}
        self._tests: dict[tuple[str, str], Counter[str]] = {}
        self._rules: dict[tuple[str, str], Counter[str]] = {}
        self._waiting = 0
        self._waiting_calls: dict[str, Counter[str]] = {}
        self.tag_names: dict[str, None] = {}

    def add(self, result: InvariantResult) -> None:
        standing = standing_of(result)
        self._standings[standing] += 1
        self._first = began(result)
        self._last = self._last or self._first
        self._cost += result.usage.cost
        self._add_probes(result)
        self._add_blocks(result)
        self._add_waits(result)
        if len(self.tag_names) < _MOST_GROUPS:
            self.tag_names |= dict.fromkeys(result.tags)
        if not result.finished:
            return
        self._add_claims(result)
        self._all.add(result, converged=standing == "converged")
        if not self._by or self._by not in result.tags:
            return
        value = result.tags[self._by]
        if value not in self._groups and len(self._groups) < _MOST_NAMES:
            self._groups[value] = _Group()
        if value in self._groups:
            self._groups[value].add(result, converged=standing == "converged")

    def _add_claims(self, result: InvariantResult) -> None:
        for label, claim in claim_labels(result):
            counts = _counts(self._claims, label, _OTHERS)
            counts[claim.status] += 1
            counts["cycles"] += claim.cycles
            for cycle in result.history[: claim.cycles]:
                counts["tokens"] += cycle.usage.total_tokens
            if claim.status is ClaimStatus.ESCALATED:
                counts[f"{_CAUSE}{claim.cause}"] += 1

    def _add_probes(self, result: InvariantResult) -> None:
        for name, record in probe_records(result.history).items():
            counts = _counts(self._probes, name, _OTHERS)
            counts["runs"] += 1
            counts["flaky"] += record.flaky
            counts["errors"] += record.erred
            for test in record.tests:
                _counts(self._tests, (name, test), ("", _OTHERS))["flaky"] += 1

    def _add_blocks(self, result: InvariantResult) -> None:
        found: list[tuple[str, str, str]] = []
        for call in result.calls:
            if call.approval:  # It met every rule, and only a person stood in its way.
                continue
            if call.broken or call.outcome == "blocked":
                kind = "blocked" if call.outcome == "blocked" else "shadow"
                found += [(call.tool, rule, kind) for rule in call.broken or [_NO_RULE]]
        # In older results, those of `tracker.effect` are known only by what the agent was told.
        listed = {rule for _, rule, _ in found}
        for failure in _all_failures(result):
            if failure["status"] == "EFFECT_BLOCKED":
                unnamed = () if result.calls else [_NO_RULE]
                rules = failure.get("broken", unnamed)
                found += [("", rule, "blocked") for rule in rules if rule not in listed]
        for tool, rule, kind in found:
            _counts(self._rules, (tool, rule), ("", _OTHERS))[kind] += 1
        for key in {(tool, rule) for tool, rule, _ in found}:
            _counts(self._rules, key, ("", _OTHERS))["runs"] += 1

    def _add_waits(self, result: InvariantResult) -> None:
        self._waiting += is_waiting(result)
        for tool, number in Counter(map(name_of, result.waiting)).items():
            _counts(self._waiting_calls, tool, _OTHERS).update(calls=number, runs=1)

    def as_data(self) -> dict[str, Any]:
        waits = [{"tool": tool, **counts} for tool, counts in self._waiting_calls.items()]
        claims = [_claim(name, counts) for name, counts in self._claims.items()]
        probes = [{"probe": name, **counts} for name, counts in self._probes.items()]
        tests = []
        for (probe, test), counts in self._tests.items():
            runs = self._probes.get(probe, Counter())["runs"]
            tests.append({"test": test, "probe": probe, "runs": runs, **counts})
        rules = []
        for (tool, rule), counts in self._rules.items():
            numbers = {key: counts[key] for key in ("blocked", "shadow", "runs")}
            rules.append({"rule": rule, "tool": tool or None, **numbers})
        return {
            "runs": self._standings.total(),
            **{name.replace(" ", "_"): self._standings[name] for name in STANDINGS},
            "waiting": self._waiting,
            "first": self._first and self._first.isoformat(),
            "last": self._last and self._last.isoformat(),
            "cost": round(self._cost, 6),
            "finished": self._all.as_data(),
            "claims": _ranked(claims, "claim", "escalated", "corrected", "pending"),
            "probes": _ranked(probes, "probe", "flaky", "errors"),
            "tests": _ranked(tests, "test", "flaky"),
            "rules": _ranked(rules, "rule", "blocked", "shadow"),
            "waiting_calls": _ranked(waits, "tool", "calls"),
            "by": self._comparison(),
        }

    def _comparison(self) -> dict[str, Any] | None:
        if not self._by:
            return None
        largest = sorted(self._groups.items(), key=lambda item: -item[1].runs)[:_MOST_GROUPS]
        groups = dict(sorted(largest, key=lambda item: (item[1].since, item[0])))
        return {
            "tag": self._by,
            "groups": [{"value": value, **group.as_data()} for value, group in groups.items()],
            "left_out": self._all.runs - sum(group.runs for group in groups.values()),
            "comparisons": compare({value: group.measures for value, group in groups.items()}),
        }


def _all_failures(result: InvariantResult) -> list[Failure]:
    """Those that the agent was told of, and then those that came too late for that."""
    told: list[Failure] = []
    for cycle in result.history:
        told += cycle.failures
    return told + [failure for failure in result.effect_failures if failure not in told]


def _counts(table: dict[T, Counter[str]], key: T, others: T) -> Counter[str]:
    if key not in table:
        if len(table) >= _MOST_NAMES:
            key = others
        table.setdefault(key, Counter())
    return table[key]


def _claim(name: str, counts: Counter[str]) -> dict[str, Any]:
    statuses = {status.value: counts[status] for status in ClaimStatus}
    runs = sum(statuses.values())
    causes = {}
    for key, number in counts.most_common():
        if key.startswith(_CAUSE):
            causes[key.removeprefix(_CAUSE)] = number
    return {
        "claim": name,
        "runs": runs,
        **statuses,
        "causes": causes,
        "cycles": round(counts["cycles"] / runs, 4),
        "tokens": round(counts["tokens"] / runs, 4),
    }


def _ranked(rows: list[dict[str, Any]], name: str, *counts: str) -> list[dict[str, Any]]:
    return sorted(rows, key=lambda row: ([-row[key] for key in counts], row[name]))
