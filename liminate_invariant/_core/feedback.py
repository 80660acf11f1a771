"""Builds the failures that the agent is told of."""

from typing import cast

from .._contract import Claim
from .._models.exchange import Failure, claimless_failure
from .._models.reports import Misreport
from .._models.values import written
from .._models.verdicts import ClaimState
from .._support.text import clip
from .ground import Series
from .state import Cycle
from .tally import Standing

_MAX_FLIPPED = 20


def claim_failure(claim: Claim, standing: Standing, probes: dict[str, Series]) -> Failure:
    """The failure of a claim that is flaky or fails, from its first failing sample."""
    row, verdict = next((i, v) for i, v in enumerate(standing.verdicts) if not v.passed)
    # A failure from before a wait comes after the last row, and its sample is gone.
    shown = probes.values() if any(row < len(series) for series in probes.values()) else ()
    details = [series.samples[series.place(row)].detail for series in shown]
    message = verdict.message
    flaky = standing.state is ClaimState.FLAKY
    if flaky:
        failed = sum(not v.passed for v in standing.verdicts)
        message += f" It is flaky: {failed} of {len(standing.verdicts)} samples failed."
    if flipped := [part for series in probes.values() for part in series.flipped()]:
        more = f" and {len(flipped) - _MAX_FLIPPED} more" if len(flipped) > _MAX_FLIPPED else ""
        note = f"Flipped between samples: {', '.join(flipped[:_MAX_FLIPPED])}{more}."
        details.append(note)
        message += f" {note}" if flaky else ""
    failure: Failure = {
        "claim": claim.name,
        "line": claim.line,
        "kind": "flaky" if flaky else "claim",
        "status": verdict.status,
        "message": message,
        "inputs": list(claim.inputs),
        "values": verdict.values,
        "detail": "\n".join(filter(None, details)) or None,
    }
    return cast(Failure, {**failure, **verdict.engine})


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
    failure = claimless_failure("misreport", "MISREPORT", message, misreport.member)
    return {**failure, "values": {misreport.name: misreport.measured}}
