"""A cycle's beginning and end: the agent's task, each claim's progress, and the report.

A cycle that closed on pending or unknown ground can be opened again when the run is resumed.
"""

import copy
from typing import Protocol

from .._contract import Rules
from .._models.evidence import Findings
from .._models.exchange import AgentTask, Failure
from .._models.kinds import kinds_of_schema
from .._models.reports import CycleReport, Misreport
from .._models.values import copy_json
from .._models.verdicts import Cause, ClaimState
from .._support.text import clip
from .checks import close_checks
from .feedback import (
    claim_failure,
    find_misreports,
    misreport_failure,
    probe_failure,
    reply_failures,
)
from .sampling import PASSES, ClaimEvaluator, ProbePlan, Standing
from .stalls import repetition
from .state import ClaimProgress, Cycle, State


def open_cycle(plan: ProbePlan, state: State) -> AgentTask:
    last = state.history[-1] if state.history else None
    # A cycle whose agent was cut off is begun again, and its notes are there already.
    for progress in state.all_progress if state.phase != "asking" else ():
        if progress.state in FAILING or (progress.state in TOLD and progress.cause is None):
            progress.corrections.append(
                clip(f"cycle {state.cycle.number}: {progress.message}", 200)
            )
    samples = {name: list(state.baseline.get(name, ())) for name in state.probes}
    state.cycle = Cycle(len(state.history) + 1, samples=samples)
    state.phase = "asking"
    state.attempts = max(state.attempts, len(state.history)) + 1
    schema = state.output_schema
    # The agent gets copies: what it does to them must not rewrite the history.
    return AgentTask(
        contract=plan.rules.contract.text,
        failures=copy_json(last.failures) if last else [],
        cycle=state.cycle.number,
        goal=state.goal,
        hint=state.hint,
        previous=copy_json(last.answer) if last else None,
        wanted=dict(plan.wanted) if schema is None else kinds_of_schema(schema),
        measured=list(state.probes),
        run_id=state.run_id,
        member=None,
        memory=copy_json(state.memory),
        given=list(plan.rules.given),
        checks=[name for name in state.checks if name != state.output_claim],
        output_schema=copy_json(schema),
    )


FAILING = (ClaimState.STABLE_FAIL, ClaimState.FLAKY)
TOLD = (*FAILING, ClaimState.UNKNOWN)
"""The agent is told of such a claim, and is asked again unless the claim has been given up."""
_UNSETTLED = (ClaimState.PENDING, ClaimState.UNKNOWN)


class EvidenceCollector(Protocol):
    """Finds coverage evidence. Both methods must be pure functions of their arguments."""

    def of_cycle(self, rules: Rules, state: State, evaluator: ClaimEvaluator) -> Findings:
        """What the claims show, once they are judged."""

    def of_ending(self, state: State) -> Findings:
        """What guarded effects show only when the run ends."""


def close_cycle(
    plan: ProbePlan,
    state: State,
    evaluator: ClaimEvaluator,
    collector: EvidenceCollector | None,
    *,
    out_of_time: bool,
) -> CycleReport:
    cycle = state.cycle
    failures: list[Failure] = []
    states: dict[str, ClaimState] = {}
    verdicts: dict[str, list[bool]] = {}
    standings = evaluator.standings()
    unsettled = (state.probes or state.calls) and any(s.state in _UNSETTLED for s in standings)
    if not cycle.declined and (
        unsettled or (state.checks and _checks_cut_short(state, out_of_time))
    ):
        cycle.progress_before, cycle.checks_before = copy.deepcopy((state.progress, state.checks))
    claims = zip(plan.rules.claims, plan.probes_of, standings, state.progress, strict=True)
    for index, (claim, probes, standing, progress) in enumerate(claims):
        marks = [True] if standing is PASSES else [verdict.passed for verdict in standing.verdicts]
        states[claim.name], verdicts[claim.name] = standing.state, marks
        progress.passes, progress.samples, progress.message = marks.count(True), len(marks), None
        if standing.state in FAILING:
            failures.append(
                claim_failure(claim, standing, {p: evaluator.series[p] for p in probes})
            )
            progress.message = failures[-1]["message"]
        broken = evaluator.mendable(index) if standing.state is ClaimState.UNKNOWN else []
        if broken:
            failures.append(probe_failure(claim, broken))
        steady = broken or standing.state is ClaimState.STABLE_FAIL
        failure = evaluator.fingerprint(index, standing) if steady else None
        _advance(progress, standing, failure, state, out_of_time)
    if state.checks:
        failures = _with_checks(failures, close_checks(plan, state, standings), state)
        states |= {name: check.state or ClaimState.UNKNOWN for name, check in state.checks.items()}
        verdicts |= {name: [bool(c.passes)] * c.samples for name, c in state.checks.items()}
    if cycle.declined:
        states = _give_up(state, states)
    misreports = find_misreports(plan.rules, cycle, evaluator.series)
    failures = _with_claimless(failures, misreports, state)
    findings, cycle.findings = cycle.findings, Findings(failures=cycle.findings.failures)
    if collector and not cycle.declined:
        findings.absorb(collector.of_cycle(plan.rules, state, evaluator))
    return CycleReport(
        cycle=cycle.number,
        answer=cycle.answer,
        problem=cycle.problem,
        declined=cycle.declined,
        validated=cycle.validated,
        ground=evaluator.ground(),
        samples=cycle.samples,
        probe_runs=len(cycle.in_flight)
        + sum(len(taken) for name, taken in cycle.samples.items() if name not in state.baseline),
        budget_remaining=state.budget_remaining,
        claim_states=states,
        verdicts=verdicts,
        failures=failures,
        misreports=misreports,
        usage=cycle.usage,
        last_words=cycle.last_words,
        members=cycle.members,
        evidence=findings.evidence,
        drift=findings.drift,
    )


def _checks_cut_short(state: State, out_of_time: bool) -> bool:
    results = state.cycle.checked.items()
    return out_of_time or any(one.error for name, one in results if name != state.output_claim)


def _with_checks(of_rules: list[Failure], of_checks: list[Failure], state: State) -> list[Failure]:
    if state.output_claim and state.cycle.validated is None:
        # The type says what is missing or malformed, and by the names that the agent must use.
        of_rules = [f for f in of_rules if f["status"] not in ("MISSING_VALUE", "INVALID_VALUE")]
    return of_checks + of_rules


def _with_claimless(
    failures: list[Failure], misreports: list[Misreport], state: State
) -> list[Failure]:
    cycle, told = state.cycle, list(map(misreport_failure, misreports))
    if state.policy["misreports"] == "fail":
        kept = [failure for failure in cycle.findings.failures if failure["kind"] != "misreport"]
        cycle.findings.failures, told = kept + told, []
    failures = cycle.findings.failures + failures
    unreadable = state.checks and (cycle.problem or any(m.problem for m in cycle.members.values()))
    return [*reply_failures(cycle), *failures, *told] if failures or unreadable else []


def _give_up(state: State, states: dict[str, ClaimState]) -> dict[str, ClaimState]:
    """An agent that declined has not done the job, even where the rules hold without it."""
    for progress in state.all_progress:
        progress.state, progress.cause = ClaimState.STABLE_FAIL, Cause.DECLINED
        progress.message = f"The agent declined: {state.cycle.declined}"
        progress.since = state.cycle.number
    return dict.fromkeys(states, ClaimState.STABLE_FAIL)


def abandon_cycle(state: State, evaluator: ClaimEvaluator) -> None:
    """The agent gave no answer, but independent probes may have belied a pass on its last one."""
    if not state.history:
        return
    evaluator.read_answer(state.history[-1])
    for index, progress in enumerate(state.progress):
        if progress.state is not ClaimState.STABLE_PASS:
            continue
        verdicts = evaluator.standing(index).verdicts
        if failed := [verdict for verdict in verdicts if not verdict.passed]:
            progress.state, progress.was_flaky = ClaimState.FLAKY, True
            progress.message = f"It passed, but a later sample failed. {failed[0].message}"
            progress.passes += len(verdicts) - len(failed)
            progress.samples += len(verdicts)


def _advance(
    progress: ClaimProgress,
    standing: Standing,
    failure: str | None,
    state: State,
    out_of_time: bool,
) -> None:
    """`failure` is the fingerprint of a failure that the agent may mend."""
    cause = None
    if standing.state is PASSES.state:
        progress.failed_on.append(None)
    elif failure is not None:
        progress.failed_on.append(failure)
        cause = repetition(progress.failed_on, state.policy)
        if standing.state is ClaimState.UNKNOWN:
            cause, progress.message = cause and Cause.PROBE_ERROR, standing.why
    elif standing.state is ClaimState.FLAKY:
        # Failures from before the ground shook may have been the ground's, so they stop counting.
        progress.failed_on.clear()
        progress.was_flaky = True
        cause = Cause.FLAKY if progress.state is ClaimState.FLAKY else None
    elif standing.state is ClaimState.PENDING:
        progress.message = standing.why
    else:
        progress.failed_on.clear()
        cause, progress.message = _why_unknown(standing, state, out_of_time)
    if progress.state is not standing.state or progress.cause is not cause:
        progress.since = state.cycle.number
    progress.state, progress.cause = standing.state, cause


def _why_unknown(standing: Standing, state: State, out_of_time: bool) -> tuple[Cause, str]:
    if standing.why:
        return standing.cause, standing.why
    owing = ", ".join(standing.short)
    awaited = set(standing.short) <= set(state.cycle.in_flight)
    if out_of_time and (awaited or state.budget_remaining != 0):
        return Cause.DEADLINE, f"The run's time ran out before {owing} was sampled enough."
    return Cause.OUT_OF_SAMPLES, f"acquisition_budget ran out before {owing} was sampled enough."


def reopen_cycle(state: State) -> bool:
    """Undo the closing of a last cycle whose ground was pending or unknown. True if there is one.

    Usable samples stay for now, so that asking after pending ground costs no other probe's call.
    """
    cycle = state.cycle
    if not state.ended or cycle.progress_before is None:
        return False
    report = state.history.pop()
    state.progress, state.checks = cycle.progress_before, cycle.checks_before or {}
    cycle.progress_before, cycle.checks_before, cycle.in_flight = None, None, []
    cycle.checked = {
        n: r for n, r in cycle.checked.items() if not r.error or n == state.output_claim
    }
    cycle.findings.absorb(Findings([e for e in report.evidence if not _from_claims(e.witness_id)]))
    cycle.samples = {
        name: [sample for sample in samples if sample.error is None and not sample.pending]
        for name, samples in cycle.samples.items()
    }
    cycle.stale = [n for n, samples in cycle.samples.items() if samples and n not in state.baseline]
    state.phase = "probing"
    return True


def drop_stale_samples(state: State, evaluator: ClaimEvaluator) -> bool:
    """The world has moved on during a wait, so no pass may rest on samples from before it."""
    cycle = state.cycle
    if not cycle.stale or any(series.waiting for series in evaluator.series.values()):
        return False
    for index, standing in enumerate(evaluator.standings()):
        failed = [verdict for verdict in standing.verdicts if not verdict.passed]
        if failed and evaluator.reads_any(index, cycle.stale):
            cycle.failed_earlier[index] = failed[0]
    cycle.samples = {
        name: [] if name in cycle.stale else old for name, old in cycle.samples.items()
    }
    cycle.stale = []
    state.attempts += 1
    return True


def _from_claims(witness: str) -> bool:
    return witness.startswith("contract:")


def lift_escalations(state: State) -> None:
    """A person has stepped in, so what came before no longer shows that the agent is stuck."""
    for progress in state.all_progress:
        progress.cause = None
        progress.failed_on.clear()
