"""Decides when a proposer is consulted, and about what."""

from .._models.values import copy_json
from .._models.verdicts import ClaimState
from .messages import Consult
from .plan import Plan
from .state import State

_UNSTEADY = (ClaimState.FLAKY, ClaimState.UNKNOWN, ClaimState.PENDING)
_DEFAULT_TIMEOUT = 120.0


def consultation(plan: Plan, state: State) -> Consult | None:
    """What to ask after the cycle that has just closed, if anything."""
    policy = state.policy
    due = {
        claim.name
        for claim, track in zip(plan.rules.claims, state.tracks, strict=True)
        if track.state is ClaimState.STABLE_FAIL
        and sum(failure is not None for failure in track.failed_on) >= policy.narratia_after
    }
    if not due:
        return None
    unsteady = (index for index, track in enumerate(state.tracks) if track.state in _UNSTEADY)
    return Consult(
        failures=copy_json([f for f in state.history[-1].failures if f["claim"] in due]),
        handlers=list(state.handlers),
        unsteady=sorted({name for index in unsteady for name in plan.probes_of[index]}),
        outcomes={
            name: list(spec.outcomes) for name, spec in state.probes.items() if spec.outcomes
        },
        timeout=policy.narratia_timeout or policy.agent_timeout or _DEFAULT_TIMEOUT,
    )
