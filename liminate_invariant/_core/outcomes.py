"""Turns the claims' progress into the run's result."""

import math
from dataclasses import replace
from typing import Any

from .._contract import Claim, Rules, unmet_expectations
from .._models.checkpoints import LazyText
from .._models.reports import Misreport
from .._models.result import Basis, ClaimOutcome, InvariantResult
from .._models.values import normalize_key
from .._models.verdicts import Cause, ClaimState, ClaimStatus, EscalationReason
from .._support.text import count
from .calls import lists_in
from .plan import ProbePlan
from .sampling import judged_answer
from .state import ClaimProgress, State
from .waiting import is_waiting

_PASSING = (ClaimStatus.VERIFIED, ClaimStatus.CORRECTED)
_DOUBTED = "It holds, but a file that its probe judges with has changed."
_Z95 = 1.959964

_Owners = dict[str, list[tuple[int, str]]]
"""By input, the members that own it, each with its place in the team."""


def build_result(
    given: Rules, plan: ProbePlan, state: State, stop: Cause | None, stored: LazyText
) -> InvariantResult:
    """`given` are the rules as the run began, and `stored` is the state to resume from.

    `stop` is why a claim that might yet have been mended got no further cycle.
    """
    rules, cycle = plan.rules, state.cycle
    claims = _outcomes(plan, state, stop)
    passed = all(claim.status in _PASSING for claim in claims)
    finished = stop is not Cause.UNFINISHED
    effect_failures = cycle.findings.failures
    if not effect_failures and state.history and state.phase == "asking":
        # If the agent was cut off, it has not put right what was blocked in the cycle before.
        effect_failures = [one for one in state.history[-1].failures if one["kind"] == "effect"]
    if _awaits_a_person(state, stop):
        effect_failures = []
    if state.waiting or _awaits_a_person(state, stop):
        passed = False
    misreports: list[Misreport] = []
    for report in state.history:
        misreports += report.misreports
    last_answer = state.history[-1].answer if state.history else {}
    fields = {
        "run_id": state.run_id,
        "run_date": state.run_date,
        "started_at": state.started_at,
        "duration": state.duration,
        "tags": state.tags,
        "contract": given.contract.text,
        "goal": state.goal,
        "change": state.change,
        "converged": finished and passed and not effect_failures and not state.cut_off,
        "finished": finished,
        "effect_failures": effect_failures,
        "final_evidence": cycle.findings.evidence,
        "claims": claims,
        "total_cycles": len(state.history),
        "values": state.values,
        "answer": last_answer,
        "output": state.checking.output,
        "declined": cycle.declined,
        "misreports": misreports,
        "history": state.history,
        "usage": state.agent.usage,
        "usage_by_member": state.agent.usage_by_member,
        "error": state.error,
        "resume_state": stored,
    }
    # What is empty in most runs is left to its default, which is quicker.
    if state.accepted_changes:
        fields["accepted_changes"] = state.accepted_changes
    if cycle.review and finished and not state.cut_off:
        fields["review"] = cycle.review
    if state.waiting:
        fields["waiting"] = state.waiting
    if state.guard or state.effects:
        fields["calls"] = state.listed_calls
    if rules.out_of_window:
        fields["out_of_window"] = rules.out_of_window
    if rules.has_expectations and len(state.history) >= state.judged_from:
        answer, typed = judged_answer(state.history[-1])
        supplied = state.values | state.trusted.secrets
        fields["unmet_expectations"] = unmet_expectations(rules, answer, typed, supplied)
    if given.handlers:
        fields["inherited_handlers"] = given.handlers
    decisions = state.narratia.decisions
    if decisions:
        fields["new_handlers"] = state.handlers
        fields["admitted_proposals"] = [decision for decision in decisions if decision.admitted]
        fields["rejected_proposals"] = [decision for decision in decisions if not decision.admitted]
    return InvariantResult.model_validate(fields)


def _awaits_a_person(state: State, stop: Cause | None) -> bool:
    review = state.cycle.review
    if (review is None or review.approved) and not is_waiting(state):
        return False
    return stop is not Cause.UNFINISHED and not state.cut_off


def _outcomes(plan: ProbePlan, state: State, stop: Cause | None) -> list[ClaimOutcome]:
    outcomes = []
    # In a plain run, a claim that reads no probe and has always passed has the same outcome every
    # time, so that outcome is cached in the plan.
    plain_run = not (state.cut_off or state.guard or state.cycle.members)
    passing = ClaimState.STABLE_PASS
    owners = _owners_by_input(state)
    for index, progress in enumerate(state.progress):
        never_failed = progress.since == 1 and progress.state is passing
        is_usual = plain_run and never_failed and not (progress.was_flaky or plan.probes_of[index])
        outcome = plan.first_passes.get(index) if is_usual else None
        # A cached outcome has empty lists. If it does not, a caller has edited the result that
        # shares it, and it must be made again.
        if outcome is None or outcome.corrections or outcome.owners or outcome.flaky:
            claim = plan.rules.claims[index]
            basis = plan.bases[index]
            outcome = _outcome(claim, basis, plan.probes_of[index], progress, state, stop, owners)
            if is_usual:
                plan.first_passes[index] = outcome
        outcomes.append(outcome)
    for name, progress in state.checking.checks.items():
        basis = "agent" if name == state.checking.output_claim else "check"
        outcomes.append(_outcome(Claim(name, 0, (), False), basis, (), progress, state, stop, {}))
    return outcomes


def _outcome(
    claim: Claim,
    basis: Basis,
    probes: tuple[str, ...],
    progress: ClaimProgress,
    state: State,
    stop: Cause | None,
    owners: _Owners,
) -> ClaimOutcome:
    on_calls = state.guard is not None and bool(lists_in(claim.inputs, state.tools))
    if on_calls and basis == "given":
        basis = "calls"
    outcome = {
        "name": claim.name,
        "line": claim.line,
        "basis": basis,
        "cycles": progress.since,
        "corrections": progress.corrections,
        "handler": claim.handler,
        "passes": progress.passes,
        "samples": progress.samples,
        "was_flaky": progress.was_flaky,
        "flaky_samples": progress.flaky_samples,
    }
    cut_off = stale = state.cut_off
    if cut_off:
        # Since the claim was judged, the agent may have made more calls, or changed what these
        # probes measured.
        in_reach = any(not state.sampling.probes[name].independent for name in probes)
        stale = on_calls or basis == "check" or in_reach
    if progress.state is ClaimState.STABLE_PASS and not stale and _is_doubted(probes, state):
        progress = replace(progress, state=ClaimState.STABLE_FAIL, message=_DOUBTED)
    if progress.state is ClaimState.STABLE_PASS and not stale:
        outcome["status"] = ClaimStatus.VERIFIED
        if progress.corrections or progress.was_flaky:
            outcome["status"] = ClaimStatus.CORRECTED
        if progress.was_flaky:
            outcome["message"] = _passed_after_flaking(progress)
    elif (progress.state is ClaimState.PENDING and not cut_off) or _awaits_a_person(state, stop):
        outcome |= {"status": ClaimStatus.PENDING, "message": progress.message}
    else:
        outcome |= _escalated(progress, state, stop)
    if owners:
        found: set[tuple[int, str]] = set()
        for name in claim.inputs:
            found.update(owners.get(name, ()))
        outcome["owners"] = [member for _, member in sorted(found)]
    if probes:
        outcome |= _sampled(probes, progress, state, accepted=outcome["status"] in _PASSING)
    return ClaimOutcome.model_validate(outcome)


def _is_doubted(probes: tuple[str, ...], state: State) -> bool:
    cycle = state.cycle
    if not cycle.doubted or (cycle.review and cycle.review.approved):
        return False
    return any(normalize_key(name) in cycle.doubted for name in probes)


def _escalated(progress: ClaimProgress, state: State, stop: Cause | None) -> dict[str, Any]:
    reason, cause = _blame(progress, stop)
    message = progress.message or _why_not_checked(progress, stop)
    if state.phase == "baseline" and state.error is not None:
        reason = EscalationReason.GROUND
        message = state.error.message
    if cause is Cause.FLAKY and progress.state is not ClaimState.FLAKY:
        message += " It was flaky earlier in this run."
    cycles = progress.since if progress.cause else state.cycle.number
    return {
        "status": ClaimStatus.ESCALATED,
        "escalation_reason": reason,
        "cause": cause,
        "message": message,
        "cycles": cycles,
    }


def _passed_after_flaking(progress: ClaimProgress) -> str:
    failed = count(progress.flaky_samples, "sample")
    return f"It passes now, but its ground was flaky: {failed} failed earlier in this run."


def _sampled(
    probes: tuple[str, ...], progress: ClaimProgress, state: State, *, accepted: bool
) -> dict[str, Any]:
    """The interval of the pass rate, what the samples show, and the tests that flaked."""
    samples = state.history[-1].samples if state.history else {}
    flaky_parts: set[str] = set()
    for name in probes:
        for sample in samples.get(name, ()):
            flaky_parts.update(sample.flaky)
    flaky = sorted(flaky_parts)
    open_ended = [name for name in probes if not state.sampling.probes[name].samples]
    test = state.sequential_test(open_ended)
    if test is None or not progress.samples:
        return {"pass_rate_interval": wilson(progress.passes, progress.samples), "flaky": flaky}
    counts = progress.passes, progress.samples - progress.passes
    return {
        "pass_rate_interval": (test.lower_bound(*counts), 1.0),
        "shown": test.sentence(*counts, accepted=accepted),
        "flaky": flaky,
    }


def _owners_by_input(state: State) -> _Owners:
    members = state.cycle.members
    if not members and state.cut_off and state.history:
        members = state.history[-1].members
    owners: _Owners = {}
    for place, (member, report) in enumerate(members.items()):
        for name in report.owns:
            owners.setdefault(name, []).append((place, member))
    return owners


def _blame(
    progress: ClaimProgress, stop: Cause | None
) -> tuple[EscalationReason | None, Cause | None]:
    if stop is Cause.UNFINISHED and progress.cause is None:
        return None, stop
    if progress.cause is Cause.NOT_RUN:
        return EscalationReason.CLAIM, progress.cause
    if progress.state is ClaimState.FLAKY:
        return EscalationReason.GROUND, Cause.FLAKY
    if progress.state is ClaimState.UNKNOWN:
        return EscalationReason.GROUND, progress.cause or Cause.PROBE_ERROR
    # Unless it has stalled since, its failures may be more of the same bad luck.
    unproven = progress.state is ClaimState.STABLE_FAIL and progress.cause is None
    if progress.was_flaky and unproven and stop is not Cause.AGENT_ERROR:
        return EscalationReason.GROUND, Cause.FLAKY
    return EscalationReason.CLAIM, progress.cause or stop


def _why_not_checked(progress: ClaimProgress, stop: Cause | None) -> str:
    if stop is Cause.UNFINISHED:
        return "The run has not yet checked this claim against the agent's latest work."
    if progress.state is None and stop is Cause.AGENT_ERROR:
        return "The agent failed before this claim could be checked. The run's error says why."
    if progress.state is None:
        return "The agent was cut off before this claim could be checked."
    return "It passed, but the agent was then cut off and may have changed what was measured."


def wilson(passes: int, samples: int) -> tuple[float, float] | None:
    """Wilson's 95% interval for the pass rate."""
    if not samples:
        return None
    square = _Z95**2
    centre = (passes + square / 2) / (samples + square)
    half = _Z95 * math.sqrt(passes * (samples - passes) / samples + square / 4) / (samples + square)
    return round(max(0.0, centre - half), 4), round(min(1.0, centre + half), 4)
