"""Groups the failures of many runs, in memory that does not grow with their number."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from .._core.feedback import Subject, failures_worth_a_rule, unsteady_claims
from .._core.sampling import judged_answer
from .._models.exchange import Failure
from .._models.learnings import RunExample
from .._models.reports import CycleReport
from .._models.result import InvariantResult
from .._models.values import normalize_key
from .._support.masking import MARK
from .examples import example_of

_MOST_GROUPS = 10_000
_MOST_EXAMPLES = 5
_NO_SECRETS = (int, float, bool)


class _KeptExample(NamedTuple):
    example: RunExample
    in_clear: frozenset[str]
    """The names, normalized, that the failing claim read and that its run did not hide."""
    unsteady: list[str]
    """The claims that were flaky or unmeasured in its cycle."""


@dataclass
class RecurringFailure:
    subject: Subject
    kind: Literal["claim", "check", "call"]
    blank: Failure
    """What its failures have in common."""
    runs: int = 0
    kept: dict[bytes, _KeptExample] = field(default_factory=dict)
    """By digest. Keeping the lowest digests gives a fair sample, whatever the order of the runs."""

    def examples(self, hidden: Collection[str]) -> list[RunExample]:
        """`hidden` are normalized names. What any run hides is kept out of every example."""
        examples = []
        for digest in sorted(self.kept):
            example, in_clear, _ = self.kept[digest]
            values = {}
            for name, value in example.values.items():
                if normalize_key(name) not in hidden:
                    values[name] = value
            message = example.message
            if not in_clear.isdisjoint(hidden):
                message = "The rule does not hold. It reads a hidden value."
            examples.append(RunExample(run_id=example.run_id, message=message, values=values))
        return examples

    def failures(self, hidden: Collection[str]) -> list[Failure]:
        """The examples, as a proposer takes them."""
        failures = []
        for example in self.examples(hidden):
            failure = self.blank.copy()
            failure["message"] = example.message
            failure["values"] = example.values
            failure["runs"] = self.runs
            failures.append(failure)
        return failures

    @property
    def unsteady(self) -> list[str]:
        names = []
        for kept in self.kept.values():
            names += kept.unsteady
        return names


class RecurringFailures:
    def __init__(self, inputs: Collection[str]) -> None:
        """`inputs` are the contract's. No rule could read an answer's other values."""
        self._inputs = set(map(normalize_key, inputs))
        self._groups: dict[Subject, RecurringFailure] = {}

    def add(self, result: InvariantResult, hidden: Collection[str]) -> None:
        """`hidden` names the run's own hidden values."""
        reports = {report.cycle: report for report in result.history}
        for subject, by_cycle in failures_worth_a_rule(result.history, result.calls).items():
            cycle, failure = next(iter(by_cycle.items()))
            if subject not in self._groups:
                if len(self._groups) >= _MOST_GROUPS:
                    continue
                self._groups[subject] = _new_group(subject, failure)
            group = self._groups[subject]
            group.runs += 1
            # A call may be of a cycle that never closed.
            self._offer(group, result, reports.get(cycle), failure, hidden)

    def commonest(self, min_runs: int) -> list[RecurringFailure]:
        recurring = [group for group in self._groups.values() if group.runs >= min_runs]
        return sorted(recurring, key=_commonest_first)

    def _offer(
        self,
        group: RecurringFailure,
        result: InvariantResult,
        report: CycleReport | None,
        failure: Failure,
        hidden: Collection[str],
    ) -> None:
        values = self._values(report, failure, had_secrets=_had_secrets(result))
        digest = hashlib.sha256(ascii([failure["message"], values]).encode()).digest()
        is_full = len(group.kept) >= _MOST_EXAMPLES
        if digest in group.kept or (is_full and digest > max(group.kept)):
            return
        if is_full:
            del group.kept[max(group.kept)]
        read = frozenset(map(normalize_key, failure.get("inputs", ())))
        in_clear = read.difference(map(normalize_key, hidden))
        unsteady = unsteady_claims(report) if report else []
        example = example_of(result, failure["message"], values)
        group.kept[digest] = _KeptExample(example, in_clear, unsteady)

    def _values(
        self, report: CycleReport | None, failure: Failure, *, had_secrets: bool
    ) -> dict[str, Any]:
        """The values that failed, then the other inputs, which a rule's condition may need."""
        values = dict(failure["values"])
        if report is None:
            return values
        known = set(map(normalize_key, values))
        answer, _ = judged_answer(report)
        for name, value in (*report.ground.items(), *answer.items()):
            key = normalize_key(name)
            if key in self._inputs and key not in known:
                known.add(key)
                # An answer is stored unmasked, and a text in it may repeat a call's secret.
                if had_secrets and type(value) not in _NO_SECRETS:
                    continue
                values[name] = value
        return values


def _commonest_first(group: RecurringFailure) -> tuple[int, str, str]:
    return -group.runs, group.subject.name, group.subject.tool or ""


def _had_secrets(result: InvariantResult) -> bool:
    return any(MARK in str([call.arguments, call.result]) for call in result.calls)


def _new_group(subject: Subject, failure: Failure) -> RecurringFailure:
    blank: Failure = {
        "claim": failure["claim"],
        "line": failure["line"],
        "kind": failure["kind"],
        "status": failure["status"],
        "message": "",
        "values": {},
        "detail": None,
    }
    if subject.tool is not None:
        return RecurringFailure(subject, "call", {**blank, "tool": subject.tool})
    if failure["line"] is None:
        return RecurringFailure(subject, "check", blank)
    return RecurringFailure(subject, "claim", {**blank, "inputs": failure.get("inputs", [])})
