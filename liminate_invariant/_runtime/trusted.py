"""The values that a caller gives a run: which they are, and whether they fit its contract."""

import operator
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .._contract import Contract, Invalid, Rules, probes_read
from .._core.plan import plan_for
from .._core.sampling import ClaimEvaluator
from .._core.state import State, TrustedSlot
from .._models.checks import Hidden, revealed
from .._models.errors import CheckpointError, OptionError
from .._models.reports import CycleReport
from .._models.values import is_masked, normalize_key, snapshot
from .._models.verdicts import ClaimState


def hidden_names(given: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(name for name, value in given.items() if isinstance(value, Hidden))


def with_stored(given: Mapping[str, Any], stored: State, contract: Contract) -> dict[str, Any]:
    """These values, and those of a stored run that are not given again and are still read."""
    again = set(map(normalize_key, given))
    kept = {}
    for name in probes_read(contract, stored.trusted.given):
        if normalize_key(name) in again:
            continue
        value = stored.trusted.given[name]
        if is_masked(value):
            raise CheckpointError(f"The given value {name!r} was stored masked. Give it again.")
        kept[name] = value
    return kept | dict(given)


def trusted_slot(rules: Rules, given: Mapping[str, Any]) -> TrustedSlot:
    """Copies of the values, as they are judged."""
    shown: dict[str, Any] = {}
    secrets: dict[str, Any] = {}
    for name, spelled in rules.given.items():
        if spelled not in given:  # A guard supplies it.
            continue
        hidden = name in rules.hidden
        value = given[spelled]
        if hidden:
            value = revealed(value)
        value = rules.read(name, snapshot(value))
        if isinstance(value, Invalid):
            why = f"the contract reads it as {rules.inputs[name]}." if hidden else value.why
            raise OptionError(f"The given value {spelled!r} does not fit: {why}")
        if hidden:
            secrets[name] = value
        else:
            shown[name] = value
    return TrustedSlot(shown, tuple(sorted(rules.hidden)), secrets)


def masked_inputs(report: CycleReport) -> set[str]:
    """The names, normalized, of a cycle's values that were stored masked."""
    values = dict(report.validated or report.answer)
    for name, samples in report.samples.items():
        values[name] = [sample.value for sample in samples]
    return {normalize_key(name) for name, value in values.items() if is_masked(value)}


def secrets_differ(rules: Rules, stored: State, trusted: TrustedSlot) -> bool:
    """Whether today's hidden or masked values change a verdict of the stored run's last cycle.

    No digest of such a value is kept, so judging again is the only way to notice a change.
    """
    masked = {name for name, value in stored.trusted.given.items() if is_masked(value)}
    unknown = rules.hidden | masked
    if not unknown or len(stored.history) < stored.judged_from:
        return False
    last = stored.history[-1]
    then = replace(stored, trusted=trusted, cycle=replace(stored.cycle, samples=last.samples))
    evaluator = ClaimEvaluator(plan_for(rules), then)
    evaluator.read_answer(last)
    # A claim that reads a masked answer or sample cannot show a change. That matters only if its
    # old verdict could make the run pass.
    may_pass = all(one.state is ClaimState.STABLE_PASS for one in stored.all_progress)
    lost: set[str] = set()
    if stored.cut_off or not may_pass:
        lost = masked_inputs(last)
    for index, claim in enumerate(rules.claims):
        if unknown.isdisjoint(claim.inputs) or lost.intersection(map(normalize_key, claim.inputs)):
            continue
        recorded = last.verdicts.get(claim.name, ())
        now = [verdict.passed for verdict in evaluator.standing(index).verdicts]
        if any(map(operator.ne, recorded, now)) or (any(recorded) and not now):
            return True
    return False
