"""Turns the claims' progress into the run's result."""

import math

from .._contract import Claim, Rules
from .._models.exchange import MemberReport
from .._models.result import Basis, ClaimOutcome, InvariantResult
from .._models.verdicts import Cause, ClaimState, ClaimStatus, EscalationReason
from .._support.numbers import rounded
from .calls import lists_in
from .sampling import ProbePlan
from .state import ClaimProgress, State

_PASSING = (ClaimStatus.VERIFIED, ClaimStatus.CORRECTED)
_Z95 = 1.959964


def build_result(
    given: Rules, plan: ProbePlan, state: State, stop: Cause | None, stored: str
) -> InvariantResult:
    """`given` are the rules as the run began, and `stored` is the state to resume from.

    `stop` is why a claim that might yet have been mended got no further cycle.
    """
    rules = plan.rules
    claims = [
        _outcome(claim, basis, probes, progress, state, stop)
        for claim, basis, probes, progress in zip(
            rules.claims, plan.bases, plan.probes_of, state.progress, strict=True
        )
    ]
    claims += [
        _outcome(
            Claim(name, 0, (), False),
            "agent" if name == state.output_claim else "check",
            (),
            progress,
            state,
            stop,
        )
        for name, progress in state.checks.items()
    ]
    passed = all(claim.status in _PASSING for claim in claims)
    finished = stop is not Cause.UNFINISHED
    # If the agent was cut off, it has not put right what was blocked in the cycle before.
    earlier = state.history[-1].failures if state.history and state.phase == "asking" else []
    effect_failures = state.cycle.findings.failures or [f for f in earlier if f["kind"] == "effect"]
    return InvariantResult(
        run_id=state.run_id,
        run_date=state.run_date,
        started_at=state.started_at,
        duration=state.duration,
        tags=state.tags,
        contract=given.contract.text,
        goal=state.goal,
        converged=finished and passed and not effect_failures and not state.cut_off,
        finished=finished,
        effect_failures=effect_failures,
        calls=state.calls,
        final_evidence=state.cycle.findings.evidence,
        claims=claims,
        out_of_window=list(rules.out_of_window),
        total_cycles=len(state.history),
        values=rounded(state.values),
        answer=state.history[-1].answer if state.history else {},
        output=state.output,
        declined=state.cycle.declined,
        misreports=[found for report in state.history for found in report.misreports],
        history=state.history,
        usage=state.usage,
        usage_by_member=state.usage_by_member,
        error=state.error,
        resume_state=stored,
        inherited_handlers=[claim.name for claim in given.claims if claim.handler],
        new_handlers=state.handlers,
        admitted_proposals=[decision for decision in state.decisions if decision.admitted],
        rejected_proposals=[decision for decision in state.decisions if not decision.admitted],
    )


def _outcome(
    claim: Claim,
    basis: Basis,
    probes: tuple[str, ...],
    progress: ClaimProgress,
    state: State,
    stop: Cause | None,
) -> ClaimOutcome:
    cut_off = state.cut_off
    on_calls = bool(state.tools and lists_in(claim.inputs, state.tools))
    basis = "calls" if on_calls and basis == "given" else basis
    # An agent that was cut off may have made more calls, or changed what these probes measured.
    stale = cut_off and (
        on_calls or basis == "check" or not all(state.probes[p].independent for p in probes)
    )
    reason, cause, message, cycles = None, None, progress.message, progress.since
    if progress.state is ClaimState.STABLE_PASS and not stale:
        status = _PASSING[bool(progress.corrections) or progress.was_flaky]
    elif progress.state is ClaimState.PENDING and not cut_off:
        status = ClaimStatus.PENDING
    else:
        status = ClaimStatus.ESCALATED
        reason, cause = _blame(progress, stop)
        if state.phase == "baseline" and state.error is not None:
            reason, message = EscalationReason.GROUND, state.error.message
        message = message or _cut_off(progress, stop)
        if cause is Cause.FLAKY and progress.state is not ClaimState.FLAKY:
            message += " It was flaky earlier in this run."
        cycles = cycles if progress.cause else state.cycle.number
    members = state.cycle.members or (
        state.history[-1].members if cut_off and state.history else None
    )
    interval, shown, flaky = (
        _sampled(probes, progress, state, status) if probes else (None, None, [])
    )
    return ClaimOutcome(
        name=claim.name,
        line=claim.line,
        status=status,
        escalation_reason=reason,
        cause=cause,
        message=message,
        basis=basis,
        owners=_owners(members, claim.inputs) if members else [],
        cycles=cycles,
        corrections=progress.corrections,
        handler=claim.handler,
        passes=progress.passes,
        samples=progress.samples,
        pass_rate_interval=interval,
        shown=shown,
        flaky=flaky,
    )


def _sampled(
    probes: tuple[str, ...], progress: ClaimProgress, state: State, status: ClaimStatus
) -> tuple[tuple[float, float] | None, str | None, list[str]]:
    """The interval of the pass rate, what the samples show, and the tests that flaked."""
    samples = state.history[-1].samples if state.history else {}
    flaky = sorted({name for p in probes for s in samples.get(p, ()) for name in s.flaky})
    rated = [name for name in probes if not state.probes[name].samples]
    if not (progress.samples and (test := state.sequential_test(rated))):
        return wilson(progress.passes, progress.samples), None, flaky
    counts = progress.passes, progress.samples - progress.passes
    shown = test.sentence(*counts, accepted=status in _PASSING)
    return (test.lower_bound(*counts), 1.0), shown, flaky


def _owners(members: dict[str, MemberReport], inputs: tuple[str, ...]) -> list[str]:
    return [name for name, member in members.items() if not set(member.owns).isdisjoint(inputs)]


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


def _cut_off(progress: ClaimProgress, stop: Cause | None) -> str:
    if stop is Cause.UNFINISHED:
        return "The run has not yet checked this claim against the agent's latest work."
    if progress.state is None:
        return "The agent was cut off before this claim could be checked."
    return "It passed, but the agent was then cut off and may have changed what was measured."


def wilson(passes: int, samples: int) -> tuple[float, float] | None:
    if not samples:
        return None
    square = _Z95**2
    centre = (passes + square / 2) / (samples + square)
    half = _Z95 * math.sqrt(passes * (samples - passes) / samples + square / 4) / (samples + square)
    return round(max(0.0, centre - half), 4), round(min(1.0, centre + half), 4)
