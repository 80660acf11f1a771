"""What is said of a cycle's failures: to the agent, and to the proposer of rules."""

from typing import cast

from .._contract import Claim
from .._models.evidence import Findings
from .._models.exchange import Failure, claimless_failure
from .._models.reports import Misreport
from .._models.values import copy_json, is_masked, written
from .._models.verdicts import ClaimState
from .._support.text import clip
from .messages import Consult, JudgeChanged
from .review import JUDGE_CHANGED
from .sampling import ProbePlan, ProbeSamples, Standing
from .state import Cycle, State

_MAX_FLIPPED = 20
_PUT_IT_BACK = "Put it back as it was. If the task needs the edit, keep it: a person will decide."
MASKED_ANSWER = "The answer held a secret and was stored masked, so it cannot be judged again."


def claim_failure(claim: Claim, standing: Standing, probes: list[ProbeSamples]) -> Failure:
    """The failure of a claim that is flaky or fails, from its first failing sample."""
    row = 0
    while standing.verdicts[row].passed:
        row += 1
    verdict = standing.verdicts[row]
    message, detail = verdict.message, None
    if probes:
        remark, detail = _of_samples(standing, probes, row)
        message += remark
    failure = {
        "claim": claim.name,
        "line": claim.line,
        "kind": "flaky" if standing.state is ClaimState.FLAKY else "claim",
        "status": verdict.status,
        "message": message,
        "inputs": list(claim.inputs),
        "values": verdict.values,
        "detail": detail,
        **verdict.engine,
    }
    return cast(Failure, failure)


def _of_samples(standing: Standing, probes: list[ProbeSamples], row: int) -> tuple[str, str | None]:
    """What the samples add to a failure's message, and the detail of those in the failing row."""
    details: list[str | None] = []
    # A failure from before a wait comes after the last row, and its sample is gone.
    if any(row < len(series) for series in probes):
        details = [series.samples[series.place(row)].detail for series in probes]
    remark = ""
    flaky = standing.state is ClaimState.FLAKY
    if flaky:
        failed = sum(not verdict.passed for verdict in standing.verdicts)
        parts = sorted({part for one in probes for sample in one.samples for part in sample.flaky})
        if parts and failed == len(standing.verdicts):
            remark = f" It fails only through what is flaky: {clip(', '.join(parts), 600)}."
        else:
            remark = f" It is flaky: {failed} of {len(standing.verdicts)} samples failed."
    if flipped := [part for series in probes for part in series.flipped()]:
        more = f" and {len(flipped) - _MAX_FLIPPED} more" if len(flipped) > _MAX_FLIPPED else ""
        note = f"Flipped between samples: {', '.join(flipped[:_MAX_FLIPPED])}{more}."
        details.append(note)
        if flaky:
            remark += f" {note}"
    return remark, "\n".join(filter(None, details)) or None


def probe_failure(claim: Claim, probes: list[ProbeSamples]) -> Failure:
    """The failure of a claim whose probes could not measure what the agent left."""
    names = ", ".join(series.name for series in probes)
    return {
        "claim": claim.name,
        "line": claim.line,
        "kind": "claim",
        "status": "PROBE_ERROR",
        "message": f"{names} could not be measured on your work. The detail shows why.",
        "inputs": list(claim.inputs),
        "values": {},
        "detail": "\n".join(series.fault or "" for series in probes),
    }


def reply_failures(cycle: Cycle) -> list[Failure]:
    problems = [(None, cycle.problem), *((name, m.problem) for name, m in cycle.members.items())]
    return [
        claimless_failure("reply", "UNREADABLE_REPLY", why, member)
        for member, why in problems
        if why
    ]


def misreport_failure(misreport: Misreport) -> Failure:
    said, found = (clip(written(value), 200) for value in (misreport.claimed, misreport.measured))
    message = f"You said that {misreport.name} is {said}, but it was measured as {found}."
    message += " Leave it out of your answer."
    failure = claimless_failure("misreport", "MISREPORT", message, misreport.member)
    return {**failure, "values": {misreport.name: misreport.measured}}


def note_changed_judge(cycle: Cycle, news: JudgeChanged) -> None:
    if news.edit not in cycle.edits:
        cycle.edits = [*cycle.edits, news.edit]
    if news.probe and news.probe not in cycle.doubted:
        cycle.doubted = [*cycle.doubted, news.probe]
    failure = claimless_failure("effect", JUDGE_CHANGED, f"{news.message} {_PUT_IT_BACK}")
    cycle.findings += Findings(failures=[failure])


def note_masked_answer(state: State) -> None:
    """A probe cannot measure such an answer, and the agent can mend that by answering again."""
    probes = state.sampling.probes.values()
    if any(probe.takes_answer for probe in probes) and is_masked(state.cycle.answer):
        failure = claimless_failure("effect", "MASKED_ANSWER", MASKED_ANSWER)
        state.cycle.findings += Findings(failures=[failure])


_UNSTEADY = (ClaimState.FLAKY, ClaimState.UNKNOWN, ClaimState.PENDING)
_DEFAULT_TIMEOUT = 120.0


def consultation(plan: ProbePlan, state: State) -> Consult | None:
    """What to ask after the cycle that has just closed, if anything."""
    policy = state.policy
    due = {
        claim.name
        for claim, progress in zip(plan.rules.claims, state.progress, strict=True)
        if progress.state is ClaimState.STABLE_FAIL
        and sum(failure is not None for failure in progress.failed_on) >= policy["narratia_after"]
    }
    if not due:
        return None
    unsteady = (
        index for index, progress in enumerate(state.progress) if progress.state in _UNSTEADY
    )
    return Consult(
        failures=copy_json([f for f in state.history[-1].failures if f["claim"] in due]),
        handlers=list(state.handlers),
        unsteady=sorted({name for index in unsteady for name in plan.probes_of[index]}),
        outcomes={
            name: list(spec.outcomes)
            for name, spec in state.sampling.probes.items()
            if spec.outcomes
        },
        timeout=policy["narratia_timeout"] or policy["agent_timeout"] or _DEFAULT_TIMEOUT,
    )
