"""Turns a cycle's verdicts into evidence."""

from collections.abc import Container, Iterator
from typing import Any

from .._contract import Rules
from .._core.sampling import ClaimEvaluator
from .._core.state import State
from .._models.evidence import Findings
from .._models.values import normalize_key
from .._models.verdicts import ClaimState
from .bindings import Binding, InputBinding, JudgedValues, bindings
from .evidence import Obligations, witness_id
from .fields import is_from_guard

_STABLE = (ClaimState.STABLE_PASS, ClaimState.STABLE_FAIL)


def claim_bindings(
    rules: Rules, obligations: Obligations, guarded: Container[str]
) -> list[Binding]:
    """For the invariants that a run's claims may be about, which are on no `guarded` effect."""
    found = []
    for binding in bindings(rules, obligations, False):
        if binding.invariant.effect not in guarded and not is_from_guard(binding.invariant):
            found.append(binding)
    return found


def claim_evidence(
    obligations: Obligations,
    guarded: Container[str],
    rules: Rules,
    state: State,
    evaluator: ClaimEvaluator,
) -> Findings:
    """`guarded` holds the surfaces that take their evidence from a guard alone."""
    findings = Findings()
    witness = witness_id(state.contract.digest, state.run_id, state.cycle.number)
    values = evaluator.given | evaluator.ground()
    for binding in _on_one_effect(claim_bindings(rules, obligations, guarded)):
        mode = _mode(binding, rules, state)
        # Where a hidden value falls, beside a limit, would tell of it.
        if mode is None or binding.hidden:
            continue
        for judged in _judged(binding, values, rules, state, evaluator):
            sighting = binding.sight(judged)
            if sighting is not None:
                obligations.observe(findings, binding.invariant, *sighting, mode, witness)
    return findings


def _on_one_effect(found: list[Binding]) -> list[Binding]:
    """Drop the bindings whose field is on two effects, since an answer names no effect."""
    effects: dict[str, set[str]] = {}
    for binding in found:
        field = normalize_key(binding.invariant.field)
        effects.setdefault(field, set()).add(binding.invariant.effect)
    return [one for one in found if len(effects[normalize_key(one.invariant.field)]) == 1]


def _mode(binding: Binding, rules: Rules, state: State) -> str | None:
    """None if the value rests only on members' earlier answers."""
    answered = [name for name in binding.inputs if name not in rules.supplied]
    for name in answered or binding.inputs or [""]:
        mode = state.mode_of(name)
        if mode is not None:
            return mode
    return None


def _judged(
    binding: Binding, values: dict[str, Any], rules: Rules, state: State, evaluator: ClaimEvaluator
) -> Iterator[JudgedValues]:
    """Each set of values on which the binding's claims have come to a steady verdict."""
    progress = {index: state.progress[index] for index in binding.claims}
    if any(claim.state not in _STABLE for claim in progress.values()):
        return
    accepted = all(claim.passes == claim.samples for claim in progress.values())
    refusing = []
    # What a probe measures has happened already, so nothing refused it.
    if any(name not in rules.supplied for name in binding.inputs):
        own = len(rules.claims) - len(state.handlers)
        for index, claim in progress.items():
            if index < own and claim.state is ClaimState.STABLE_FAIL:
                refusing.append(index)
    judged = JudgedValues(values, evaluator.extras, accepted, refusing)
    if not isinstance(binding, InputBinding):
        # The probes' last samples need not be ones that were judged together.
        if not accepted or not rules.failures(values, binding.claims, evaluator.extras):
            yield judged
    elif binding.name in evaluator.series:
        for sample in evaluator.series[binding.name].distinct:
            yield judged._replace(values={**values, binding.name: sample})
    else:
        yield judged
