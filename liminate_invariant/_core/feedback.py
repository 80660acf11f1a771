"""What is said of a cycle's failures: to the agent, and to the proposer of rules."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, cast

from .._contract import Claim, Rules
from .._models.effects import Call
from .._models.evidence import Findings
from .._models.exchange import Failure, claimless_failure
from .._models.masked_values import masked_by_default
from .._models.reports import CycleReport, Misreport
from .._models.values import ANSWER_LIMIT, copy_json, is_masked, is_oversized_answer, written
from .._models.verdicts import ClaimState
from .._support.text import clip
from .messages import Consult, JudgeChanged
from .plan import ProbePlan
from .review import JUDGE_CHANGED
from .sampling import ProbeSamples, Standing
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
    message = verdict.message
    detail = None
    if probes:
        remark, detail = _of_samples(standing, probes, row)
        message += remark
    kind = "flaky" if standing.state is ClaimState.FLAKY else "claim"
    failure = {
        "claim": claim.name,
        "line": claim.line,
        "kind": kind,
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
        remark = _how_flaky(standing, probes)
    flipped: list[str] = []
    for series in probes:
        flipped += series.flipped()
    if flipped:
        listed = ", ".join(flipped[:_MAX_FLIPPED])
        if len(flipped) > _MAX_FLIPPED:
            listed += f" and {len(flipped) - _MAX_FLIPPED} more"
        note = f"Flipped between samples: {listed}."
        details.append(note)
        if flaky:
            remark += f" {note}"
    detail = "\n".join(text for text in details if text)
    return remark, detail or None


def _how_flaky(standing: Standing, probes: list[ProbeSamples]) -> str:
    failed = sum(not verdict.passed for verdict in standing.verdicts)
    parts: set[str] = set()
    for series in probes:
        for sample in series.samples:
            parts.update(sample.flaky)
    if parts and failed == len(standing.verdicts):
        listed = clip(", ".join(sorted(parts)), 600)
        return f" It fails only through what is flaky: {listed}."
    return f" It is flaky: {failed} of {len(standing.verdicts)} samples failed."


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
    failures = []
    if cycle.problem:
        failures.append(claimless_failure("reply", "UNREADABLE_REPLY", cycle.problem))
    for name, member in cycle.members.items():
        if member.problem:
            failures.append(claimless_failure("reply", "UNREADABLE_REPLY", member.problem, name))
    return failures


def misreport_failure(misreport: Misreport) -> Failure:
    said = clip(written(misreport.claimed), 200)
    found = clip(written(misreport.measured), 200)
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
    """Asks the agent again if its answer was stored masked, and a probe or `output` needs it."""
    cycle = state.cycle
    probes = state.sampling.probes.values()
    is_needed = state.checking.output_claim or any(probe.takes_answer for probe in probes)
    if is_needed and is_masked([cycle.answer, cycle.validated]):
        failure = claimless_failure("effect", "MASKED_ANSWER", MASKED_ANSWER)
        state.cycle.findings += Findings(failures=[failure])


def note_oversized_answer(cycle: Cycle) -> None:
    """Refuses an answer that is past the size limit, even if no rule reads it."""
    if is_oversized_answer(cycle.answer):
        message = f"The answer has more than {ANSWER_LIMIT}, so it was not read. Shorten it."
        failure = claimless_failure("effect", "OVERSIZED_ANSWER", message)
        cycle.findings += Findings(failures=[failure])


_UNSTEADY = (ClaimState.FLAKY, ClaimState.UNKNOWN, ClaimState.PENDING)
_NO_RULES = ("contract", "facts", "ledger", "once")
"""What a blocked call has in `broken` if the guard could not judge it, or took it for a repeat."""
PROPOSER_TIMEOUT = 120.0


class Subject(NamedTuple):
    """What failed: a claim, a check, or one rule of a tool."""

    name: str
    tool: str | None


def subject_of(failure: Failure) -> Subject:
    return Subject(failure["claim"], failure.get("tool"))


def failures_worth_a_rule(
    history: Iterable[CycleReport], calls: Iterable[Call]
) -> dict[Subject, dict[int, Failure]]:
    """A run's failed claims, failed checks and blocked calls. Each has one failure for a cycle.

    Only what the agent did counts: a rule cannot mend flaky ground, or hasten an approval.
    """
    found: dict[Subject, dict[int, Failure]] = {}
    for report in history:
        for name, state in report.claim_states.items():
            if state in (ClaimState.FLAKY, ClaimState.UNKNOWN):
                _forget_claim(found, Subject(name, None))
        if report.problem or report.declined:
            continue  # The claims failed for want of an answer.
        for failure in report.failures:
            state_of_claim = report.claim_states.get(failure["claim"])
            if failure["kind"] == "claim" and state_of_claim is ClaimState.STABLE_FAIL:
                found.setdefault(subject_of(failure), {}).setdefault(report.cycle, failure)
    for call in calls:
        for failure in _broken_rules(call):
            found.setdefault(subject_of(failure), {}).setdefault(call.cycle, failure)
    return found


def _forget_claim(found: dict[Subject, dict[int, Failure]], subject: Subject) -> None:
    """Forget a rule's failures from before its probe was unsteady, which may be the probe's."""
    if subject not in found:
        return
    first_failure = next(iter(found[subject].values()))
    # A check has no line, and no samples that could have been unsteady.
    if first_failure["line"] is not None:
        del found[subject]


def _broken_rules(call: Call) -> Iterator[Failure]:
    if call.outcome != "blocked" or call.approval:
        return
    if any(rule in _NO_RULES for rule in call.broken):
        return
    # Only here are the arguments known by their names, such as `password`.
    arguments = masked_by_default(call.arguments, str)
    for rule in call.broken:
        failure = claimless_failure("effect", "EFFECT_BLOCKED", call.reason)
        yield {**failure, "claim": rule, "tool": call.tool, "values": arguments}


def unsteady_claims(report: CycleReport) -> list[str]:
    return [name for name, state in report.claim_states.items() if state in _UNSTEADY]


def probes_of_claims(rules: Rules, names: Iterable[str]) -> list[str]:
    wanted = set(names)
    read: set[str] = set()
    for claim in rules.claims:
        if claim.name in wanted:
            read.update(claim.inputs)
    return sorted(read.intersection(rules.probes))


def consultation(plan: ProbePlan, state: State) -> Consult | None:
    """What to ask after the cycle that has just closed, if anything."""
    if not plan.rules.inputs:
        return None  # A rule would have nothing to read.
    policy = state.policy
    last = state.history[-1]
    due = []
    for by_cycle in failures_worth_a_rule(state.history, state.listed_calls).values():
        if last.cycle in by_cycle and len(by_cycle) >= policy["narratia_after"]:
            due.append(by_cycle[last.cycle])
    if not due:
        return None
    outcomes = {}
    for name, spec in state.sampling.probes.items():
        if spec.outcomes:
            outcomes[name] = list(spec.outcomes)
    return Consult(
        failures=copy_json(due),
        handlers=list(state.handlers),
        unsteady=probes_of_claims(plan.rules, unsteady_claims(last)),
        outcomes=outcomes,
        timeout=policy["narratia_timeout"] or policy["agent_timeout"] or PROPOSER_TIMEOUT,
    )
