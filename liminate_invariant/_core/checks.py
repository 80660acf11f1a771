"""The claims that Python decides: the answer's type, and the caller's checks.

The driver calls them, and the core says when. A check may act on the answer, by running a query for
instance, so it waits until the answer is valid and every rule that reads the answer has passed.
"""

from collections.abc import Sequence
from typing import NamedTuple

from .._models.exchange import Failure
from .._models.reports import CheckResult
from .._models.verdicts import Cause, ClaimState
from .sampling import ProbePlan, Standing
from .stalls import fingerprint, repetition
from .state import ClaimProgress, State


class _Hold(NamedTuple):
    """Why no check may run."""

    why: str
    pending: bool = False


def due_check(plan: ProbePlan, state: State, standings: Sequence[Standing]) -> str | None:
    if _hold(plan, state, standings):
        return None
    return next((name for name in state.checks if name not in state.cycle.checked), None)


def _hold(plan: ProbePlan, state: State, standings: Sequence[Standing]) -> _Hold | None:
    cycle = state.cycle
    if cycle.problem or cycle.declined or any(m.problem for m in cycle.members.values()):
        return _Hold("there was no answer to check")
    if state.output_claim and cycle.validated is None:
        return _Hold("the answer is not of the output type")
    unmet = [
        (claim, standing.state is ClaimState.PENDING)
        for index, (claim, standing) in enumerate(zip(plan.rules.claims, standings, strict=True))
        if plan.bases[index] != "probe" and standing.state is not ClaimState.STABLE_PASS
    ]
    if not unmet:
        return None
    return _Hold(f"the rule on line {unmet[0][0].line} has not passed", all(p for _, p in unmet))


def close_checks(plan: ProbePlan, state: State, standings: Sequence[Standing]) -> list[Failure]:
    """Bring each check's progress up to date, and give what the agent is told."""
    hold, failures = _hold(plan, state, standings), []
    for name, progress in state.checks.items():
        before = progress.state, progress.cause
        # After a wait, a result from before it stands only if the rules still allow the check.
        result = state.cycle.checked.get(name) if not hold or name == state.output_claim else None
        if result is None:
            _skip(progress, hold)
        else:
            _advance(progress, result, state)
            failures += [_failure(name, message, state) for message in result.messages]
        if (progress.state, progress.cause) != before:
            progress.since = state.cycle.number
    return failures


def _skip(progress: ClaimProgress, hold: _Hold | None) -> None:
    progress.passes = progress.samples = 0
    progress.message = f"It was not run, because {hold.why if hold else 'time ran out'}."
    if hold and hold.pending:
        progress.state, progress.cause = ClaimState.PENDING, None
    else:
        progress.state, progress.cause = (
            ClaimState.UNKNOWN,
            Cause.NOT_RUN if hold else Cause.DEADLINE,
        )


def _advance(progress: ClaimProgress, result: CheckResult, state: State) -> None:
    progress.passes, progress.samples = int(result.passed), int(result.error is None)
    progress.message, progress.cause = " ".join(result.messages) or None, None
    if result.error is not None:
        progress.state, progress.cause = ClaimState.UNKNOWN, Cause.PROBE_ERROR
        progress.message = f"It gave no verdict: {result.error}"
        progress.failed_on.clear()
    elif result.passed:
        progress.state = ClaimState.STABLE_PASS
        progress.failed_on.append(None)
    else:
        progress.state = ClaimState.STABLE_FAIL
        progress.failed_on.append(fingerprint(state.cycle.answer, result.messages))
        progress.cause = repetition(progress.failed_on, state.policy)


def _failure(name: str, message: str, state: State) -> Failure:
    return {
        "claim": name,
        "line": None,
        "kind": "claim",
        "status": "INVALID_OUTPUT" if name == state.output_claim else "CHECK_FAILED",
        "message": message,
        "values": {},
        "detail": None,
    }
