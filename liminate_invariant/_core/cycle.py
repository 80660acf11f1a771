"""A cycle's beginning and end: the agent's task, each claim's progress, and the report.

A closed cycle can be opened again when the run is resumed, if a probe was pending or gave no value,
or if an edit waits for a person's review.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Protocol

from .._contract import Rules
from .._models.evidence import Findings
from .._models.exchange import AgentTask, Failure
from .._models.kinds import kinds_of_schema
from .._models.reports import Misreport, Sample
from .._models.values import copy_json, is_masked
from .._models.verdicts import ClaimState
from .checks import close_checks
from .feedback import (
    claim_failure,
    misreport_failure,
    probe_failure,
    reply_failures,
)
from .misreports import find_misreports
from .plan import ProbePlan
from .progress import FAILING, declined, fed_back, not_passed, passed, with_later_samples
from .review import forget_review, review_of
from .sampling import ClaimEvaluator, Standing
from .state import ClaimProgress, Cycle, State

_UNSETTLED = (ClaimState.PENDING, ClaimState.UNKNOWN)


class EvidenceCollector(Protocol):
    """Finds coverage evidence. Both methods must be pure functions of their arguments."""

    def of_cycle(self, rules: Rules, state: State, evaluator: ClaimEvaluator) -> Findings:
        """What the claims show, once they are judged."""

    def of_ending(self, state: State) -> Findings:
        """What guarded effects show only when the run ends."""


def change_progress(state: State, change: Callable[[ClaimProgress], ClaimProgress]) -> None:
    """Apply a change to every rule's progress, and to every check's."""
    state.progress = list(map(change, state.progress))
    checks = state.checking.checks
    if checks:
        changed = {name: change(progress) for name, progress in checks.items()}
        state.checking = replace(state.checking, checks=changed)


def open_cycle(state: State) -> None:
    if state.phase == "asking":
        # The agent was cut off, so this cycle begins again. Its feedback was noted the first time.
        _restart_sampling(state)
    elif state.history:
        _note_feedback(state)
    state.cycle = Cycle(len(state.history) + 1)
    for name in state.sampling.probes:
        state.cycle.samples[name] = list(state.sampling.baseline.get(name, ()))
    state.phase = "asking"


def _note_feedback(state: State) -> None:
    closed = state.cycle.number
    state.progress = progress = state.progress.copy()
    passing = ClaimState.STABLE_PASS
    for index, before in enumerate(progress):
        if before.state is not passing:
            progress[index] = fed_back(before, closed)
    checks = state.checking.checks
    if checks:
        noted = {name: fed_back(before, closed) for name, before in checks.items()}
        state.checking = replace(state.checking, checks=noted)


def _restart_sampling(state: State) -> None:
    state.sampling = replace(state.sampling, restarts=state.sampling.restarts + 1)


def task_for(plan: ProbePlan, state: State) -> AgentTask:
    """The agent gets copies: what it does to them must not rewrite the history.

    The calls are copied where they are masked, just before the agent is asked.
    """
    task = {
        "contract": plan.rules.contract.text,
        "cycle": state.cycle.number,
        "goal": state.goal,
        "hint": state.hint,
        "run_id": state.run_id,
        "wanted": plan.wanted,
        "words": plan.words.copy(),
        "searched": plan.searched,
        "measured": list(state.sampling.probes),
        "given": list(plan.rules.given),
    }
    if state.history:
        last = state.history[-1]
        task["failures"] = copy_json(last.failures)
        task["previous"] = copy_json(last.answer)
    if state.agent.memory is not None:
        task["memory"] = copy_json(state.agent.memory)
    if state.guard or state.effects:
        task["calls"] = state.listed_calls
    if state.guard:
        task["session"] = state.guard.session
    if state.guard and state.guard.mode != "shadow":
        task["guarded_tools"] = list(state.guard.rule_digests or ())
    checking = state.checking
    if checking.checks:
        task["checks"] = [name for name in checking.checks if name != checking.output_claim]
    if checking.output_schema is not None:
        task["wanted"] = kinds_of_schema(checking.output_schema)
        task["output_schema"] = copy_json(checking.output_schema)
    return AgentTask.model_validate(task)


def close_cycle(
    plan: ProbePlan,
    state: State,
    evaluator: ClaimEvaluator,
    collector: EvidenceCollector | None,
    *,
    out_of_time: bool,
) -> dict[str, Any]:
    """Judge every claim on this cycle, and give the fields of its `CycleReport`."""
    cycle = state.cycle
    standings = evaluator.standings()
    before = state.progress, state.checking.checks
    failures, verdicts = _close_rules(plan, state, evaluator, standings, out_of_time)
    if state.checking.checks:
        failures = _with_checks(failures, close_checks(plan, state, standings), state)
        for name, check in state.checking.checks.items():
            verdicts[name] = [bool(check.passes)] * check.samples
    if cycle.declined:
        change_progress(state, lambda progress: declined(progress, state))

    misreports = find_misreports(plan.rules, cycle, evaluator.series)
    failures = _with_other_failures(failures, misreports, state)
    cycle.review = review_of(plan, state, evaluator)
    if _may_reopen(state, standings, out_of_time):
        cycle.progress_before, cycle.checks_before = before
    findings = cycle.findings
    # The evidence and the drift move to the report, so the cycle keeps only the failures.
    if findings.evidence or findings.drift:
        cycle.findings = Findings(failures=findings.failures)
    if collector and not cycle.declined:
        findings += collector.of_cycle(plan.rules, state, evaluator)
    probe_runs = len(cycle.in_flight)
    for name, taken in cycle.samples.items():
        if name not in state.sampling.baseline:
            probe_runs += len(taken)
    states = [progress.state for progress in state.all_progress]
    return {
        "cycle": cycle.number,
        "answer": cycle.answer,
        "problem": cycle.problem,
        "declined": cycle.declined,
        "validated": cycle.validated,
        "omissions": cycle.omissions,
        "ground": evaluator.ground(),
        "samples": cycle.samples,
        "probe_runs": probe_runs,
        "budget_remaining": state.budget_remaining,
        "claim_states": dict(zip(verdicts, states, strict=True)),
        "verdicts": verdicts,
        "failures": failures,
        "misreports": misreports,
        "usage": cycle.usage,
        "last_words": cycle.last_words,
        "members": cycle.members,
        "evidence": findings.evidence,
        "drift": findings.drift,
        "review": cycle.review,
    }


def _may_reopen(state: State, standings: Mapping[int, Standing], out_of_time: bool) -> bool:
    if state.cycle.declined:
        return False
    if state.cycle.review and not state.cycle.review.approved:
        return True
    if state.checking.checks:
        if out_of_time:
            return True
        for name, result in state.cycle.checked.items():
            if result.error and name != state.checking.output_claim:
                return True
    if state.sampling.probes or state.calls:
        return any(standing.state in _UNSETTLED for standing in standings.values())
    return False


def _close_rules(
    plan: ProbePlan,
    state: State,
    evaluator: ClaimEvaluator,
    standings: Mapping[int, Standing],
    out_of_time: bool,
) -> tuple[list[Failure], dict[str, list[bool]]]:
    """Move each rule's progress on. Gives what the agent is told, and each sample's verdict."""
    number = state.cycle.number
    earlier = state.progress
    # `standings` leaves out the rules that read no probe and pass, so start as if every rule had
    # passed. For speed, adjacent rules that shared one progress record still share one afterwards.
    progress: list[ClaimProgress] = []
    neighbour = after = None
    for before in earlier:
        if after is None or before is not neighbour:
            neighbour = before
            after = passed(before, number, passes=1, samples=1)
        progress.append(after)
    verdicts: dict[str, list[bool]] = {name: [True] for name in plan.names}
    failures: list[Failure] = []
    for index, standing in standings.items():
        claim = plan.rules.claims[index]
        before = earlier[index]
        marks = [verdict.passed for verdict in standing.verdicts]
        verdicts[claim.name] = marks
        if standing.state is ClaimState.STABLE_PASS:
            progress[index] = passed(before, number, marks.count(True), len(marks))
            continue
        message = fingerprint = None
        if standing.state in FAILING:
            series = evaluator.series_of(index)
            failures.append(claim_failure(claim, standing, series))
            message = failures[-1]["message"]
        broken = []
        if standing.state is ClaimState.UNKNOWN:
            broken = evaluator.mendable(index)
        if broken:
            failures.append(probe_failure(claim, broken))
        if broken or standing.state is ClaimState.STABLE_FAIL:
            fingerprint = evaluator.fingerprint(index, standing)
        progress[index] = not_passed(
            before, standing, message, fingerprint, state, out_of_time=out_of_time
        )
    state.progress = progress
    return failures, verdicts


def _with_checks(of_rules: list[Failure], of_checks: list[Failure], state: State) -> list[Failure]:
    if state.checking.output_claim and state.cycle.validated is None:
        # The type says what is missing or malformed, and by the names that the agent must use.
        said_by_type = ("MISSING_VALUE", "INVALID_VALUE")
        of_rules = [failure for failure in of_rules if failure["status"] not in said_by_type]
    return of_checks + of_rules


def _with_other_failures(
    failures: list[Failure], misreports: list[Misreport], state: State
) -> list[Failure]:
    """Add the failures that belong to no claim: those of the reply, of calls and of misreports."""
    cycle = state.cycle
    if not (misreports or cycle.findings.failures or cycle.problem or cycle.members):
        return failures
    remarks = list(map(misreport_failure, misreports))
    # A cycle that is opened again finds its misreports anew.
    of_effects = [failure for failure in cycle.findings.failures if failure["kind"] != "misreport"]
    blocking = of_effects
    if state.policy["misreports"] == "fail":
        blocking = of_effects + remarks
    if blocking != cycle.findings.failures:
        cycle.findings = replace(cycle.findings, failures=blocking)
    if failures or blocking or (state.checking.checks and reply_failures(cycle)):
        return [*reply_failures(cycle), *of_effects, *failures, *remarks]
    return []


def abandon_cycle(state: State, evaluator: ClaimEvaluator) -> None:
    """End a cycle that has no answer. New samples of independent probes may still undo a pass."""
    evaluator.read_answer(state.history[-1])
    progress = list(state.progress)
    for index, before in enumerate(state.progress):
        if before.state is ClaimState.STABLE_PASS:
            progress[index] = with_later_samples(before, evaluator.standing(index))
    state.progress = progress


def reopen_cycle(state: State) -> bool:
    """Undo the closing of a last cycle whose ground was pending or unknown. True if there is one.

    Usable samples are kept but marked stale, so that polling a pending probe calls no other probe.
    """
    cycle = state.cycle
    if not state.ended or cycle.progress_before is None:
        return False
    *state.history, report = state.history
    state.progress = cycle.progress_before
    state.checking = replace(state.checking, checks=cycle.checks_before or {})
    cycle.progress_before = None
    cycle.checks_before = None
    cycle.in_flight = []
    _reopen_checks(cycle, state.checking.output_claim)
    of_effects = [one for one in report.evidence if not one.witness_id.startswith("contract:")]
    cycle.findings += Findings(of_effects)
    cycle.samples = {name: _usable(samples) for name, samples in cycle.samples.items()}
    baseline = state.sampling.baseline
    # A sample that was stored masked is taken again, unless that would forget a failure.
    has_no_failure = all(all(verdicts) for verdicts in report.verdicts.values())
    for name, samples in cycle.samples.items():
        if is_masked([sample.value for sample in samples]) and (has_no_failure or name in baseline):
            cycle.samples[name] = list(baseline.get(name, ()))
    if cycle.review:
        # An approval is for the files as they are now, so nothing that was measured stands.
        forget_review(cycle)
        cycle.samples = {name: list(baseline.get(name, ())) for name in cycle.samples}
        _restart_sampling(state)
    cycle.stale = [name for name, taken in cycle.samples.items() if taken and name not in baseline]
    state.phase = "probing"
    return True


def _reopen_checks(cycle: Cycle, output_claim: str | None) -> None:
    """A check that gave no verdict is run again. So is one that passed, once the wait is over."""
    kept = {}
    stale = []
    for name, result in cycle.checked.items():
        if name == output_claim:
            kept[name] = result
        elif not result.error:
            kept[name] = result
            if result.passed:
                stale.append(name)
    cycle.checked = kept
    cycle.stale_checks = stale


def _usable(samples: list[Sample]) -> list[Sample]:
    return [sample for sample in samples if sample.error is None and not sample.pending]


def drop_stale_samples(state: State, evaluator: ClaimEvaluator) -> bool:
    """Drop the samples from before a wait, since the world may have changed during it.

    Returns False, and drops nothing, while a probe is still pending.
    """
    cycle = state.cycle
    if any(series.waiting for series in evaluator.series.values()):
        return False
    for index, standing in evaluator.standings().items():
        failed = [verdict for verdict in standing.verdicts if not verdict.passed]
        if failed and evaluator.reads_any(index, cycle.stale):
            cycle.failed_earlier[index] = failed[0]
    cycle.samples = cycle.samples | {name: [] for name in cycle.stale}
    checked = cycle.checked.items()
    cycle.checked = {name: result for name, result in checked if name not in cycle.stale_checks}
    if cycle.stale:
        _restart_sampling(state)
    cycle.stale = []
    cycle.stale_checks = []
    return True
