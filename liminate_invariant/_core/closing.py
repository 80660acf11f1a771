"""Ends a cycle: moves each claim's track on, and writes the cycle's report."""

from typing import Protocol

from .._contract import Rules
from .._models.evidence import Findings
from .._models.exchange import Failure
from .._models.reports import CycleReport
from .._models.verdicts import Cause, ClaimState
from .feedback import claim_failure, misreport_failure, reply_failures
from .misreports import find_misreports
from .plan import Plan
from .state import State, Track
from .streaks import fingerprint, repetition
from .tally import PASSES, Standing, Tally

FAILING = (ClaimState.STABLE_FAIL, ClaimState.FLAKY)
_UNSETTLED = (ClaimState.PENDING, ClaimState.UNKNOWN)


class Witness(Protocol):
    """Finds coverage evidence. Both methods must be pure functions of their arguments."""

    def of_cycle(self, rules: Rules, state: State, tally: Tally) -> Findings:
        """What the claims show, once they are judged."""

    def of_ending(self, state: State) -> Findings:
        """What guarded effects show only when the run ends."""


def close_cycle(
    plan: Plan, state: State, tally: Tally, witness: Witness | None, *, out_of_time: bool
) -> CycleReport:
    cycle = state.cycle
    failures: list[Failure] = []
    states: dict[str, ClaimState] = {}
    verdicts: dict[str, list[bool]] = {}
    standings = tally.standings()
    if state.probes and any(standing.state in _UNSETTLED for standing in standings):
        cycle.tracks_before = [track.copy() for track in state.tracks]
    claims = zip(plan.rules.claims, plan.probes_of, standings, state.tracks, strict=True)
    for claim, probes, standing, track in claims:
        marks = [True] if standing is PASSES else [verdict.passed for verdict in standing.verdicts]
        states[claim.name], verdicts[claim.name] = standing.state, marks
        track.passes, track.samples, track.message = marks.count(True), len(marks), None
        if standing.state in FAILING:
            failures.append(claim_failure(claim, standing, {p: tally.series[p] for p in probes}))
            track.message = failures[-1]["message"]
        _advance(track, standing, state, out_of_time)
    misreports = find_misreports(plan.rules, cycle, tally.series)
    failures[:0] = cycle.findings.failures
    if failures:
        failures[:0] = reply_failures(cycle)
        failures += map(misreport_failure, misreports)
    findings, cycle.findings = cycle.findings, Findings(failures=cycle.findings.failures)
    if witness:
        findings.absorb(witness.of_cycle(plan.rules, state, tally))
    fields = {
        "cycle": cycle.number,
        "answer": cycle.answer,
        "problem": cycle.problem,
        "ground": tally.ground(),
        "samples": cycle.samples,
        "probe_runs": sum(map(len, cycle.samples.values())) + len(cycle.in_flight),
        "budget_remaining": state.budget_remaining,
        "claim_states": states,
        "verdicts": verdicts,
        "failures": failures,
        "misreports": misreports,
        "usage": cycle.usage,
        "members": cycle.members,
        "evidence": findings.evidence,
        "drift": findings.drift,
    }
    return CycleReport._of_own(fields)


def abandon_cycle(state: State, tally: Tally) -> None:
    """The agent gave no answer, but independent probes may have belied a pass on its last one."""
    if not state.history:
        return
    tally.read_answer(state.history[-1].answer)
    for index, track in enumerate(state.tracks):
        if track.state is not ClaimState.STABLE_PASS:
            continue
        verdicts = tally.standing(index).verdicts
        if failed := [verdict for verdict in verdicts if not verdict.passed]:
            track.state, track.was_flaky = ClaimState.FLAKY, True
            track.message = f"It passed, but a later sample failed. {failed[0].message}"
            track.passes += len(verdicts) - len(failed)
            track.samples += len(verdicts)


def _advance(track: Track, standing: Standing, state: State, out_of_time: bool) -> None:
    cause = None
    if standing.state is PASSES.state:
        track.failed_on.append(None)
    elif standing.state is ClaimState.STABLE_FAIL:
        track.failed_on.append(fingerprint(standing.verdicts[0]))
        cause = repetition(track.failed_on, state.policy)
    elif standing.state is ClaimState.FLAKY:
        # Failures from before the ground shook may have been the ground's, so they stop counting.
        track.failed_on.clear()
        track.was_flaky = True
        cause = Cause.FLAKY if track.state is ClaimState.FLAKY else None
    elif standing.state is ClaimState.PENDING:
        track.message = standing.why
    else:
        track.failed_on.clear()
        cause, track.message = _why_unknown(standing, state, out_of_time)
    if track.state is not standing.state or track.cause is not cause:
        track.since = state.cycle.number
    track.state, track.cause = standing.state, cause


def _why_unknown(standing: Standing, state: State, out_of_time: bool) -> tuple[Cause, str]:
    if standing.why:
        return Cause.PROBE_ERROR, standing.why
    owing = ", ".join(standing.short)
    awaited = set(standing.short) <= set(state.cycle.in_flight)
    if out_of_time and (awaited or state.budget_remaining != 0):
        return Cause.DEADLINE, f"The run's time ran out before {owing} was sampled enough."
    return Cause.OUT_OF_SAMPLES, f"acquisition_budget ran out before {owing} was sampled enough."
