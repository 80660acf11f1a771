"""Decides when a cycle needs a person, and takes their approval.

An edit comes up for review in two ways. An edit to the contract, the settings or a probe's own file
always blocks a pass. A probe can also list edits in a sample, with `if_approved` as the sample to
use once they are accepted. Those edits count only if a claim on that probe fails.
"""

from dataclasses import replace

from .._models.reports import Sample
from .._models.review import Edit, Review, token_of
from .._models.verdicts import Cause, ClaimState
from .plan import ProbePlan
from .sampling import ClaimEvaluator
from .state import Cycle, State

JUDGE_CHANGED = "JUDGE_CHANGED"
_SETTLED = (ClaimState.STABLE_PASS, ClaimState.PENDING)


def take_approval(plan: ProbePlan, state: State, evaluator: ClaimEvaluator) -> bool:
    """Accept the cycle's edits if the run has their token. True if that changes any sample."""
    cycle = state.cycle
    edits = _edits(plan, cycle, evaluator)
    if not edits or token_of(edits) != state.approval:
        return False
    cycle.review = Review(edits=edits, token=token_of(edits), approved=True)
    _drop_judge_failures(cycle)
    earlier = cycle.samples
    cycle.samples = _as_approved(earlier)
    return cycle.samples != earlier


def review_of(plan: ProbePlan, state: State, evaluator: ClaimEvaluator) -> Review | None:
    """Return the review for a cycle whose claims have been judged.

    A review that the cycle already has is kept if its edits are the same. Otherwise there is one
    only if approving the edits would leave every claim passing or pending.
    """
    cycle = state.cycle
    if not cycle.edits and not state.sampling.probes:
        return None
    edits = _edits(plan, cycle, evaluator)
    if not edits:
        return None
    token = token_of(edits)
    if cycle.review and cycle.review.token == token:
        return cycle.review
    if not _would_settle(plan, state):
        return None
    return Review(edits=edits, token=token, lapsed=state.approval not in (None, token))


def forget_review(cycle: Cycle) -> None:
    """Clear a reopened cycle's review and edits, since files may have changed while it waited."""
    cycle.review = None
    cycle.edits = []
    cycle.doubted = []
    _drop_judge_failures(cycle)


def _edits(plan: ProbePlan, cycle: Cycle, evaluator: ClaimEvaluator) -> list[Edit]:
    edits = list(cycle.edits)
    if cycle.review:
        edits += cycle.review.edits
    for name, samples in cycle.samples.items():
        offered: list[Edit] = []
        for sample in samples:
            offered += sample.edits
        if offered and _fails_a_claim(name, plan, evaluator):
            edits += offered
    return list({edit.digest: edit for edit in edits}.values())


def _fails_a_claim(probe: str, plan: ProbePlan, evaluator: ClaimEvaluator) -> bool:
    standings = map(evaluator.standing, plan.readers[probe])
    return any(standing.state not in _SETTLED for standing in standings)


def _would_settle(plan: ProbePlan, state: State) -> bool:
    cycle = state.cycle
    if cycle.declined or any(one["status"] != JUDGE_CHANGED for one in cycle.findings.failures):
        return False
    if cycle.problem and state.checking.checks:
        return False
    for check in state.checking.checks.values():
        # A check waits for the rules that read the answer, and one of those may be under review.
        if check.state not in _SETTLED and check.cause is not Cause.NOT_RUN:
            return False
    approved = state.copy()
    approved.cycle.samples = _as_approved(cycle.samples)
    standings = ClaimEvaluator(plan, approved).standings().values()
    return all(standing.state in _SETTLED for standing in standings)


def _as_approved(samples: dict[str, list[Sample]]) -> dict[str, list[Sample]]:
    approved = {}
    for name, taken in samples.items():
        approved[name] = [sample.if_approved or sample for sample in taken]
    return approved


def _drop_judge_failures(cycle: Cycle) -> None:
    others = [one for one in cycle.findings.failures if one["status"] != JUDGE_CHANGED]
    cycle.findings = replace(cycle.findings, failures=others)
