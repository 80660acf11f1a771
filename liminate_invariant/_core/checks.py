"""The claims that Python decides: the answer's type, and the caller's checks.

The driver calls them, and the core says when. A check may act on the answer, by running a query for
instance, so it waits until the answer is valid and every rule that reads the answer has passed.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from .._models.exchange import Failure
from .._models.reports import CheckResult
from .._models.verdicts import Cause, ClaimState
from .plan import ProbePlan
from .progress import passed
from .sampling import Standing
from .stalls import fingerprint, repetition
from .state import ClaimProgress, State


class _Hold(NamedTuple):
    """Why no check may run."""

    why: str
    pending: bool = False
    cause: Cause = Cause.NOT_RUN


def due_check(plan: ProbePlan, state: State, standings: Mapping[int, Standing]) -> str | None:
    if _hold(plan, state, standings):
        return None
    for name in state.checking.checks:
        if name not in state.cycle.checked:
            return name
    return None


def _hold(plan: ProbePlan, state: State, standings: Mapping[int, Standing]) -> _Hold | None:
    cycle = state.cycle
    has_unread_member = any(member.problem for member in cycle.members.values())
    if cycle.problem or cycle.declined or has_unread_member:
        return _Hold("there was no answer to check")
    if state.checking.output_claim and cycle.validated is None:
        return _Hold("the answer is not of the output type")
    unmet: dict[int, Standing] = {}
    for index, standing in standings.items():
        if plan.bases[index] != "probe" and standing.state is not ClaimState.STABLE_PASS:
            unmet[index] = standing
    if not unmet:
        return None
    first_unmet = plan.rules.claims[next(iter(unmet))]
    why = f"the rule on line {first_unmet.line} has not passed"
    if all(standing.cause is Cause.TOO_MUCH_WORK for standing in unmet.values()):
        return _Hold(why, cause=Cause.TOO_MUCH_WORK)
    is_pending = all(standing.state is ClaimState.PENDING for standing in unmet.values())
    return _Hold(why, is_pending)


def close_checks(plan: ProbePlan, state: State, standings: Mapping[int, Standing]) -> list[Failure]:
    """Bring each check's progress up to date, and give what the agent is told."""
    hold = _hold(plan, state, standings)
    failures: list[Failure] = []
    checks: dict[str, ClaimProgress] = {}
    for name, before in state.checking.checks.items():
        result = state.cycle.checked.get(name)
        # After a wait, a result from before it stands only if the rules still allow the check.
        if result is None or (hold and name != state.checking.output_claim):
            progress = _skipped(before, hold)
        else:
            progress = _advanced(before, result, state)
            failures += [_failure(name, message, state) for message in result.messages]
        if (progress.state, progress.cause) != (before.state, before.cause):
            progress = replace(progress, since=state.cycle.number)
        checks[name] = progress
    state.checking = replace(state.checking, checks=checks, output=state.cycle.output)
    return failures


def _skipped(before: ClaimProgress, hold: _Hold | None) -> ClaimProgress:
    if hold is None:
        state, cause, why = ClaimState.UNKNOWN, Cause.DEADLINE, "time ran out"
    elif hold.pending:
        state, cause, why = ClaimState.PENDING, None, hold.why
    else:
        state, cause, why = ClaimState.UNKNOWN, hold.cause, hold.why
    message = f"It was not run, because {why}."
    return replace(before, state=state, cause=cause, message=message, passes=0, samples=0)


def _advanced(before: ClaimProgress, result: CheckResult, state: State) -> ClaimProgress:
    if result.error is not None:
        return replace(
            before,
            state=ClaimState.UNKNOWN,
            cause=Cause.PROBE_ERROR,
            message=f"It gave no verdict: {result.error}",
            passes=0,
            samples=0,
            failed_on=(),
        )
    if result.passed:
        return passed(before, state.cycle.number, passes=1, samples=1)
    failed_on = (*before.failed_on, fingerprint(state.cycle.answer, result.messages))
    return replace(
        before,
        state=ClaimState.STABLE_FAIL,
        cause=repetition(failed_on, state.policy),
        message=" ".join(result.messages) or None,
        passes=0,
        samples=1,
        failed_on=failed_on,
    )


def _failure(name: str, message: str, state: State) -> Failure:
    status = "INVALID_OUTPUT" if name == state.checking.output_claim else "CHECK_FAILED"
    return {
        "claim": name,
        "line": None,
        "kind": "claim",
        "status": status,
        "message": message,
        "values": {},
        "detail": None,
    }
