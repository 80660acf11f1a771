"""How a claim's progress moves on from one cycle to the next."""

from dataclasses import replace

from .._contract import PASSED
from .._models.verdicts import Cause, ClaimState
from .._support.text import clip
from .sampling import Standing
from .stalls import repetition
from .state import ClaimProgress, State

FAILING = frozenset((ClaimState.STABLE_FAIL, ClaimState.FLAKY))
TOLD = FAILING | {ClaimState.UNKNOWN}
"""The agent is told of such a claim, and is asked again unless the claim has been given up."""


def passed(before: ClaimProgress, cycle: int, passes: int, samples: int) -> ClaimProgress:
    unchanged = before.state is ClaimState.STABLE_PASS and before.cause is None
    since = before.since if unchanged else cycle
    failed_on = before.failed_on
    if failed_on and failed_on[-1] is not None:
        failed_on = (*failed_on, None)
    return ClaimProgress(
        state=ClaimState.STABLE_PASS,
        since=since,
        passes=passes,
        samples=samples,
        was_flaky=before.was_flaky,
        flaky_samples=before.flaky_samples,
        failed_on=failed_on,
        corrections=before.corrections,
    )


def not_passed(
    before: ClaimProgress,
    standing: Standing,
    message: str | None,
    failure: str | None,
    state: State,
    *,
    out_of_time: bool,
) -> ClaimProgress:
    """`failure` is the fingerprint of a failure that the agent may mend."""
    samples = len(standing.verdicts)
    passes = standing.verdicts.count(PASSED)
    flaky = standing.state is ClaimState.FLAKY
    cause = None
    # Failures from before a probe was unsteady may have been the probe's, so they stop counting.
    failed_on: tuple[str | None, ...] = ()
    if failure is not None:
        failed_on = (*before.failed_on, failure)
        cause = repetition(failed_on, state.policy)
        if standing.state is ClaimState.UNKNOWN:
            message = standing.why
            if cause:
                cause = Cause.PROBE_ERROR
    elif flaky:
        if before.state is ClaimState.FLAKY:
            cause = Cause.FLAKY
    elif standing.state is ClaimState.PENDING:
        failed_on = before.failed_on
        message = standing.why
    else:
        cause, message = _why_unknown(standing, state, out_of_time)
    unchanged = before.state is standing.state and before.cause is cause
    since = before.since if unchanged else state.cycle.number
    flaky_samples = before.flaky_samples
    if flaky:
        flaky_samples += samples - passes
    return ClaimProgress(
        state=standing.state,
        cause=cause,
        message=message,
        since=since,
        passes=passes,
        samples=samples,
        was_flaky=before.was_flaky or flaky,
        flaky_samples=flaky_samples,
        failed_on=failed_on,
        corrections=before.corrections,
    )


def _why_unknown(standing: Standing, state: State, out_of_time: bool) -> tuple[Cause, str]:
    if standing.why:
        return standing.cause, standing.why
    owing = ", ".join(standing.short)
    awaited = set(standing.short) <= set(state.cycle.in_flight)
    if out_of_time and (awaited or state.budget_remaining != 0):
        return Cause.DEADLINE, f"The run's time ran out before {owing} was sampled enough."
    return Cause.OUT_OF_SAMPLES, f"acquisition_budget ran out before {owing} was sampled enough."


def with_later_samples(before: ClaimProgress, standing: Standing) -> ClaimProgress:
    """The progress of a passed claim after later samples. A failing one makes it flaky."""
    failed = [verdict for verdict in standing.verdicts if not verdict.passed]
    if not failed:
        return before
    return replace(
        before,
        state=ClaimState.FLAKY,
        message=f"It passed, but a later sample failed. {failed[0].message}",
        passes=before.passes + len(standing.verdicts) - len(failed),
        samples=before.samples + len(standing.verdicts),
        was_flaky=True,
        flaky_samples=before.flaky_samples + len(failed),
    )


def fed_back(before: ClaimProgress, cycle: int) -> ClaimProgress:
    """The progress with a note of the failure, if the agent is told of one."""
    if before.state not in TOLD or (before.state not in FAILING and before.cause is not None):
        return before
    note = clip(f"cycle {cycle}: {before.message}", 200)
    # This is `replace`, in a fifth of its time.
    return ClaimProgress(**{**vars(before), "corrections": (*before.corrections, note)})


def declined(before: ClaimProgress, state: State) -> ClaimProgress:
    """An agent that declined has not done the job, even where the rules hold without it."""
    return replace(
        before,
        state=ClaimState.STABLE_FAIL,
        cause=Cause.DECLINED,
        message=f"The agent declined: {state.cycle.declined}",
        since=state.cycle.number,
    )


def renewed(before: ClaimProgress) -> ClaimProgress:
    """A person has stepped in, so what came before no longer shows that the agent is stuck."""
    return replace(before, cause=None, failed_on=())
